"""Whether a worker is doing its job, for its own probes and for the store's list of workers."""

import logging
import time

from betastream.ingest.audit import Gap
from betastream.ingest.kafka.records import Clock, KafkaRefusal, KafkaUnavailable
from betastream.runtime.watchdog import Watchdog
from betastream.settings import Settings
from betastream.settings.agreement import worker_fingerprints
from betastream.store.connection import REDIS_ERRORS
from betastream.store.members import MemberReport

log = logging.getLogger(__name__)

STARTING = "starting"
_STALLED_SECONDS = 15


class Health:
    """The consumer writes it, and other threads read it. Each change of state is logged once."""

    def __init__(self, watchdog: Watchdog, clock: Clock = time.monotonic) -> None:
        self.watchdog = watchdog
        self.gaps: list[Gap] = []
        self._clock = clock
        self._redis_errors = 0
        self._failure: str | None = STARTING
        self._blocker: str | None = None
        self._out_of_reach: str | None = None
        self._restart_may_help = False
        self._succeeded_at = clock()

    def succeeded(self) -> None:
        """A commit went through, with or without events."""
        if self._failure:
            log.info("counting")
        self._failure = None
        self._succeeded_at = self._clock()
        if not self._restart_may_help:
            self.watchdog.note_progress()

    def waiting(self, cause: str) -> None:
        """As `failed`, for a cause that a restart would certainly not mend."""
        self.failed(cause)
        self.watchdog.note_progress()

    def failed(self, cause: str) -> None:
        """Something that retrying may mend."""
        if cause != self._failure:
            log.warning("%s; retrying", cause)
        self._failure = cause

    def met(self, error: Exception) -> None:
        """As `failed`, and an error from Redis is also counted."""
        if isinstance(error, REDIS_ERRORS):
            self._redis_errors += 1
            self.failed(f"Redis: {error}")
        elif isinstance(error, KafkaUnavailable) and not isinstance(error, KafkaRefusal):
            self.failed(str(error))
        else:
            self.waiting(str(error))

    def blocked(self, cause: str | None) -> None:
        """Something that retrying will not mend, or None once it is mended."""
        if cause and cause != self._blocker:
            log.error("%s", cause)
        self._blocker = cause

    def out_of_reach(self, problems: list[KafkaUnavailable]) -> None:
        """One for each partition that Kafka does not serve at the moment, while the others are counted."""
        self._restart_may_help = not all(isinstance(each, KafkaRefusal) for each in problems)
        problem = str(problems[0]) if problems else None
        if problem and problem != self._out_of_reach:
            log.warning("%s; retrying", problem)
        elif self._out_of_reach and not problem:
            log.info("Kafka serves every partition again")
        self._out_of_reach = problem

    @property
    def problem(self) -> str | None:
        """Why the worker is not ready, if it is not."""
        is_stalled = self._clock() - self._succeeded_at > _STALLED_SECONDS
        stall = f"no batch finished for {_STALLED_SECONDS} s" if is_stalled else None
        return self._failure or self._blocker or self._out_of_reach or stall

    def report(self, settings: Settings) -> MemberReport:
        return MemberReport(
            settings=worker_fingerprints(settings),
            topics=settings.topics,
            problem=self.problem,
            redis_errors=self._redis_errors,
            unread_lost=sum(gap.lost for gap in self.gaps),
            halted_partitions=len(self.gaps),
            is_stuck=bool(self.watchdog.problem),
        )
