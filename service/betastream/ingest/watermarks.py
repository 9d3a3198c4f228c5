"""A partition's watermark is the event time that it has been read up to. store/lua/watermark.lua combines them."""

from collections import deque
from statistics import median_low
from time import time_ns

from betastream.counts.calendar import DAY_MS
from betastream.stats.arrays import Bools, Floats
from betastream.store.byte_formats import PartitionState

SAMPLE_EVENTS = 200
# An earlier time comes from a clock that was never set.
YEAR_2000_MS = 946_684_800_000
_STORED_VOTES = 10
_BEHIND_MS = 5000
_CATCHING_UP_MS = 10_000
# A whole topic may have its times in the wrong time zone.
_WIDEST_OFFSET_MS = DAY_MS


class PartitionWatermark:
    """The median time of a partition's latest events, so that a few wrong times neither move it nor hold it back."""

    def __init__(self, stored_ms: float = 0) -> None:
        self.time_ms = stored_ms
        self.has_joined = False
        """Whether any event so far had an impression id."""
        # Each entry is a time and whether it is plausible. The stored watermark stands in for the events before.
        self._sample = deque([(stored_ms, stored_ms >= YEAR_2000_MS)] * _STORED_VOTES, SAMPLE_EVENTS)
        self._unreported = 0

    def advance(self, time_ms: Floats, own_time: Bools, joined: int) -> None:
        """Takes the last SAMPLE_EVENTS of the partition's next events, and how many of them all were joined."""
        plausible = own_time & (time_ms >= YEAR_2000_MS)
        self._sample.extend(zip(time_ms.tolist(), plausible.tolist(), strict=True))
        times = [time for time, is_plausible in self._sample if is_plausible]
        # In a backfill Kafka's times are today's. They only count where hardly any event has a time of its own.
        if len(times) <= _STORED_VOTES and len(self._sample) > 2 * _STORED_VOTES:
            times = [time for time, _ in self._sample]
        self.time_ms = median_low(times or [0])
        self.has_joined |= joined > 0
        self._unreported += joined

    def take_weight(self) -> int:
        """The joined events since the last call. A watermark in 1970 has no weight."""
        joined = self._unreported
        self._unreported = 0
        return joined if self.time_ms >= YEAR_2000_MS else 0


def latest_true_time(watermarks: list[PartitionWatermark]) -> float:
    """The latest that the events just read from these partitions can have happened. On a live stream that is now."""
    read_until_ms = max((each.time_ms for each in watermarks), default=0)
    return min(read_until_ms + _WIDEST_OFFSET_MS, time_ns() // 1_000_000)


def backlog_watermarks(partitions: dict[str, PartitionState], now_ms: float) -> dict[str, float]:
    """Those of the partitions that are behind and catching up. Waiting for a stalled one would stop all the others."""
    return {
        source: state.watermark_ms
        for source, state in partitions.items()
        if now_ms - state.complete_ms > _BEHIND_MS and now_ms - state.catching_up_ms < _CATCHING_UP_MS
    }
