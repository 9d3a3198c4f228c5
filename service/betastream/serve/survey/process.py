"""Runs the survey over and over in a process of its own, so that it never holds up a query."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import redis

from betastream.counts.record import AdCounts
from betastream.runtime import logs
from betastream.runtime.errors import UserError
from betastream.runtime.processes import end_with_parent
from betastream.scoring.fitting import learn_book
from betastream.scoring.priorbook import PriorBook
from betastream.scoring.scores import Moment, Scores
from betastream.serve.metrics.ad_metrics import SurveyMetrics
from betastream.serve.survey.shared_priors import LearnedPriors, learned_priors
from betastream.serve.survey.snapshot import Survey
from betastream.settings import Settings
from betastream.store import stored_priors
from betastream.store.connection import REDIS_ERRORS, connect
from betastream.store.reads import read_all_ads
from betastream.store.status import read_caught_up
from betastream.store.store import Store

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Digest:
    """What the serving process keeps of the latest survey."""

    began_ms: float = 0
    seconds: float = 0
    exposition: bytes = b""
    problem: str | None = "the first survey has not finished"
    own_priors: PriorBook | None = None
    """The learned priors, if they could not be shared through Redis."""


class Surveys:
    """Takes one survey after another."""

    def __init__(self, settings: Settings, replica: str) -> None:
        self._settings, self._name = settings, replica
        self._metrics = SurveyMetrics(settings.metrics)
        self._client: redis.Redis | None = None
        self._store: Store | None = None
        self.latest: Survey | None = None
        self.digest = Digest()

    def take(self) -> None:
        began, settings = time.time(), self._settings
        self._client = self._client or connect(settings)
        self._store = store = Store.find(self._client, settings)
        moment = Moment(began * 1000, read_caught_up(store))
        counts = read_all_ads(store, settings.measures) if store else AdCounts.of([], [], 0, 0)
        if store is None:
            learned = LearnedPriors(learn_book(counts, settings), is_stored=False)
        else:
            lease_seconds = 5 + 3 * (settings.survey_seconds + self.digest.seconds)
            learned = learned_priors(store, settings, counts, self._name, lease_seconds)
        survey = Survey(Scores(counts, learned.book.with_stated(settings, counts), settings, moment))
        exposition = self._metrics.render(survey)
        self.latest = survey
        self.digest = Digest(
            began * 1000, time.time() - began, exposition, None, None if learned.is_stored else learned.book
        )

    def repeat(self) -> None:
        while True:
            try:
                self.take()
            except (*REDIS_ERRORS, UserError) as error:
                self._failed(f"the survey cannot read Redis: {error}")
            except Exception as error:
                log.exception("the survey failed")
                self._failed(f"the survey failed: {error!r}")
            # A large store is surveyed at most half of the time.
            time.sleep(1 if self.digest.problem else max(self._settings.survey_seconds, self.digest.seconds))

    def resign(self) -> None:
        with suppress(*REDIS_ERRORS):
            if self._store:
                stored_priors.release_lease(self._store, self._name)

    def _failed(self, problem: str) -> None:
        if problem != self.digest.problem:
            log.warning("%s", problem)
        self.digest = replace(self.digest, exposition=b"", problem=problem)


_surveys: Surveys


def _start(settings: Settings, replica: str) -> None:
    global _surveys
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    end_with_parent()
    os.nice(10)
    logs.configure(settings.log)
    _surveys = Surveys(settings, replica)
    threading.Thread(target=_surveys.repeat, daemon=True).start()


def _digest_unless(began_ms: float, problem: str | None) -> Digest | None:
    digest = _surveys.digest
    return None if (digest.began_ms, digest.problem) == (began_ms, problem) else digest


def _answer(question: Callable[..., T], *arguments: Any) -> T:
    return question(_surveys.latest, *arguments)


def _resign() -> None:
    _surveys.resign()


class Surveyor:
    """The serving process's end. Its methods raise BrokenExecutor if the survey's process has died."""

    def __init__(self, settings: Settings, replica: str) -> None:
        self._interval_seconds = settings.survey_seconds
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (settings, replica))
        self.digest = Digest()

    def refresh(self) -> None:
        self.digest = (
            self._process.submit(_digest_unless, self.digest.began_ms, self.digest.problem).result() or self.digest
        )

    @property
    def problem(self) -> str | None:
        """Why the latest survey must not be shown as current."""
        age = time.time() - self.digest.began_ms / 1000
        too_old = age > 60 + 4 * (self._interval_seconds + self.digest.seconds)
        return self.digest.problem or (f"the latest survey is {age:.0f} s old" if too_old else None)

    def ask(self, question: Callable[..., T], *arguments: Any) -> T:
        """Call a function of the latest Survey, such as Survey.ad_page."""
        return self._process.submit(_answer, question, *arguments).result()

    def close(self) -> None:
        with suppress(Exception):
            self._process.submit(_resign).result(1)
        for child in list(self._process._processes.values()):
            child.kill()
        self._process.shutdown(cancel_futures=True)
