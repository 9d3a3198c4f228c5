"""Whether a worker is doing its job, for its own probes and for the store's list of workers."""

import logging
import time
from dataclasses import dataclass, field

from betastream.ingest.audit import Gap
from betastream.settings import Settings
from betastream.settings.agreement import worker_fingerprints
from betastream.store.members import MemberReport

log = logging.getLogger(__name__)
_STALLED_SECONDS = 15


@dataclass
class Health:
    """Written by the pump and read from other threads."""

    redis_errors: int = 0
    gaps: list[Gap] = field(default_factory=list)
    _failure: str | None = "starting"
    _blocker: str | None = None
    _progressed: float = field(default_factory=time.monotonic)

    def succeeded(self) -> None:
        """A commit went through, with or without events."""
        if self._failure:
            log.info("counting")
        self._failure, self._progressed = None, time.monotonic()

    def failed(self, cause: str) -> None:
        if cause != self._failure:
            log.warning("%s; retrying", cause)
        self._failure = cause

    def blocked(self, cause: str | None) -> None:
        """Something that retrying will not mend, or None once it is mended."""
        if cause and cause != self._blocker:
            log.error("%s", cause)
        self._blocker = cause

    @property
    def problem(self) -> str | None:
        stalled = time.monotonic() - self._progressed > _STALLED_SECONDS
        return self._failure or self._blocker or (f"no batch finished for {_STALLED_SECONDS} s" if stalled else None)

    def report(self, settings: Settings) -> MemberReport:
        return MemberReport(
            settings=worker_fingerprints(settings),
            topics=settings.topics,
            problem=self.problem,
            redis_errors=self.redis_errors,
            unread_lost=sum(gap.lost for gap in self.gaps),
            halted_partitions=len(self.gaps),
        )
