"""Where a partition ends, and how long ago it ended at the point that the worker has reached."""

import time
from collections import deque

_SAMPLES = 120
_SAMPLE_SECONDS = 1


class LogEnd:
    """A busy or transactional producer is always a little ahead, so being at the very end is no test of keeping up."""

    def __init__(self, high_watermark: int) -> None:
        self.at_opening = high_watermark
        self.high_watermark = high_watermark
        """Just past the last record, also one in an open transaction."""
        self.readable = high_watermark
        """Just past the last record that a fetch can get now."""
        self._seen = deque([(high_watermark, time.monotonic())], _SAMPLES)
        self._complete_at: float | None = None

    def note(self, high_watermark: int, readable: int) -> None:
        """Called for every reply to a fetch."""
        self.high_watermark, self.readable = high_watermark, readable
        now = time.monotonic()
        if len(self._seen) > 1 and self._seen[-1][1] - self._seen[-2][1] < _SAMPLE_SECONDS:
            self._seen.pop()
        self._seen.append((high_watermark, now))

    def complete_ago_ms(self, position: int) -> float | None:
        """How long ago the partition was last seen to end at or before `position`; None if it never was."""
        while self._seen and self._seen[0][0] <= position:
            self._complete_at = self._seen.popleft()[1]
        return None if self._complete_at is None else (time.monotonic() - self._complete_at) * 1000
