"""Where a partition ends, and how long ago it ended at the point that the worker has reached."""

from collections import deque
from typing import NamedTuple

from betastream.ingest.kafka.records import Clock

_SAMPLES = 120
_SAMPLE_SECONDS = 1


class _SeenEnd(NamedTuple):
    offset: int
    at: float


class LogEnd:
    """A busy or transactional producer is always a little ahead, so being at the very end is no test of keeping up."""

    def __init__(self, high_watermark: int, clock: Clock) -> None:
        self.at_opening = high_watermark
        self.high_watermark = high_watermark
        """Just past the last record, also one in an open transaction."""
        self.readable = high_watermark
        """Just past the last record that a fetch can get now."""
        self._clock = clock
        self._seen = deque([_SeenEnd(high_watermark, clock())], _SAMPLES)
        self._complete_at: float | None = None

    def note(self, high_watermark: int, readable: int) -> None:
        """Called for every reply to a fetch."""
        self.high_watermark = high_watermark
        self.readable = readable
        if len(self._seen) > 1 and self._seen[-1].at - self._seen[-2].at < _SAMPLE_SECONDS:
            self._seen.pop()
        self._seen.append(_SeenEnd(high_watermark, self._clock()))

    def complete_ago_ms(self, position: int) -> float | None:
        """How long ago the partition was last seen to end at or before `position`; None if it never was."""
        while self._seen and self._seen[0].offset <= position:
            self._complete_at = self._seen.popleft().at
        return None if self._complete_at is None else (self._clock() - self._complete_at) * 1000
