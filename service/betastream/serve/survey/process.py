"""Runs the survey in a process of its own, so that it never holds up a query."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from betastream.runtime import logs
from betastream.runtime.processes import end_with_parent
from betastream.serve.survey.loop import SurveyLoop, SurveyStatus
from betastream.settings import Settings

T = TypeVar("T")


class SurveyProcess:
    """The serving process's handle on it. Its methods block, and raise BrokenExecutor if that process has died."""

    def __init__(self, settings: Settings, replica: str) -> None:
        self.status = SurveyStatus()
        self._interval_seconds = settings.survey_seconds
        context = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, context, initializer=_start, initargs=(settings, replica))

    def refresh(self) -> None:
        """Fetches `status` if a survey has finished or failed since the last call."""
        news = self._process.submit(_status_unless, self.status.began_ms, self.status.problem).result()
        self.status = news or self.status

    def use(self, settings: Settings) -> None:
        """Has the next survey begin without a pause, and under these settings."""
        self._process.submit(_use, settings).result()

    @property
    def problem(self) -> str | None:
        """Why the latest snapshot must not be shown as current, if it must not."""
        age_seconds = time.time() - self.status.began_ms / 1000
        too_old = age_seconds > 60 + 4 * (self._interval_seconds + self.status.seconds)
        return self.status.problem or (f"the latest survey is {age_seconds:.0f} s old" if too_old else None)

    def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        """Calls a method of the latest Snapshot, in the survey's process."""
        return self._process.submit(_answer, question, *arguments).result()

    def close(self) -> None:
        with suppress(Exception):
            self._process.submit(_resign).result(1)
        for child in list(self._process._processes.values()):
            child.kill()
        self._process.shutdown(cancel_futures=True)


# The rest runs in the survey's process.
_loop: SurveyLoop


def _start(settings: Settings, replica: str) -> None:
    global _loop
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    end_with_parent()
    os.nice(10)
    logs.configure(settings.log.level, settings.log.format)
    _loop = SurveyLoop(settings, replica)
    threading.Thread(target=_loop.run, daemon=True).start()


def _status_unless(began_ms: float, problem: str | None) -> SurveyStatus | None:
    status = _loop.status
    return None if (status.began_ms, status.problem) == (began_ms, problem) else status


def _answer(question: Callable[..., T], *arguments: Any) -> T:
    return question(_loop.snapshot, *arguments)


def _use(settings: Settings) -> None:
    _loop.use(settings)


def _resign() -> None:
    _loop.resign()
