"""Asks a slow question every few seconds, in another thread, so that counting never waits for the answer."""

import threading
from collections.abc import Callable
from contextlib import suppress

from betastream.ingest.kafka.records import Clock, KafkaUnavailable
from betastream.store.connection import REDIS_ERRORS

_INTERVAL_SECONDS = 2


class BackgroundCheck:
    """A question that fails counts as no change. Counting will meet the fault itself, if it matters."""

    def __init__(self, has_changed: Callable[[], bool], clock: Clock) -> None:
        self._has_changed = has_changed
        self._clock = clock
        self._changed = False
        self._is_asking = False
        self._ask_at = clock() + _INTERVAL_SECONDS

    def has_seen_change(self) -> bool:
        """Never blocks."""
        if not self._is_asking and self._clock() >= self._ask_at:
            self._is_asking = True
            threading.Thread(target=self._ask, daemon=True).start()
        return self._changed

    def _ask(self) -> None:
        try:
            with suppress(KafkaUnavailable, *REDIS_ERRORS):
                self._changed = self._has_changed()
        finally:
            self._ask_at = self._clock() + _INTERVAL_SECONDS
            self._is_asking = False
