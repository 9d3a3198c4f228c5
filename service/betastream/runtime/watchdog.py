"""Decides when a process should fail its liveness probe: it gets nothing done, although a new process could."""

import logging
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

STUCK_SECONDS = 120
_CHECKS = 12


class Watchdog:
    """`servers_answer` must try the servers through new connections. An outage never counts, as no restart ends it."""

    def __init__(self, servers_answer: Callable[[], bool], grace_seconds: float = 0) -> None:
        self._servers_answer = servers_answer
        self._limit_seconds = STUCK_SECONDS + grace_seconds
        self._checks_since_progress = 0

    def note_progress(self) -> None:
        self._checks_since_progress = 0

    @property
    def problem(self) -> str | None:
        if self._checks_since_progress <= _CHECKS:
            return None
        return f"stuck for {self._limit_seconds:.0f} s although its servers answer; restart this process"

    def start(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(self._limit_seconds / _CHECKS)
            if self._checks_since_progress and not self._servers_answer():
                self.note_progress()
            self._checks_since_progress += 1
            if self._checks_since_progress == _CHECKS + 1:
                log.error("%s", self.problem)
