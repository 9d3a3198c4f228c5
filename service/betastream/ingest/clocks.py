"""Event time by partition: which events are late for the join, and which partitions must wait for the others."""

from dataclasses import dataclass

import numpy as np

from betastream.arrays import Bools, Floats
from betastream.store.status import PartitionState

_AHEAD_STREAK = 100
_AT_END_MS = 5000


@dataclass
class Clock:
    newest_ms: float = 0
    _ahead_streak: int = 0

    def advance(self, time_ms: Floats, ahead: Bools, lateness_ms: float) -> Bools:
        """Takes the partition's next joinable events, and says which are late."""
        # In a replay of old events, one stamped with Kafka's time of today would make all that follow late.
        # Where every time is wrong, though, Kafka's must do, or nothing would ever expire.
        self._ahead_streak = self._ahead_streak + len(ahead) if ahead.all() else 0
        trusted = time_ms if self._ahead_streak >= _AHEAD_STREAK else time_ms * ~ahead
        newest = np.maximum(np.maximum.accumulate(trusted), self.newest_ms)
        self.newest_ms = float(newest[-1])
        return time_ms < newest - lateness_ms


def backlog_clocks(partitions: dict[str, PartitionState], now_ms: float) -> dict[str, float]:
    """The clocks of the partitions that have records still to be read."""
    return {
        source: state.clock_ms for source, state in partitions.items() if now_ms - state.last_at_end_ms > _AT_END_MS
    }
