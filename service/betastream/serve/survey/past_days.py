"""Work on a store's past days is not repeated at every survey, since they hardly change."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from betastream.counts.record import AdCounts

T = TypeVar("T")
_LONGEST_MS = 600_000
_TOLERANCE = 0.01


class _PastState(NamedTuple):
    at_ms: float
    today: int
    impressions: float
    clicks: float


class PastDaysCache(Generic[T]):
    """Keeps a result until a day ends, the past days' counts have moved by 1%, or ten minutes have passed."""

    def __init__(self) -> None:
        self._kept: tuple[_PastState, T] | None = None

    def get(self, counts: AdCounts, now_ms: float, work_out: Callable[[], T]) -> T:
        """`counts` are the few ads that the result is about."""
        today = int(counts.calendar.day(now_ms))
        is_past = counts.days.number < today
        impressions, clicks = counts.days.impressions.sum(where=is_past), counts.days.clicks.sum(where=is_past)
        state = _PastState(now_ms, today, impressions, clicks)
        if self._kept is None or not _is_alike(self._kept[0], state):
            self._kept = state, work_out()
        return self._kept[1]

    def clear(self) -> None:
        self._kept = None


def _is_alike(earlier: _PastState, now: _PastState) -> bool:
    return (
        now.at_ms - earlier.at_ms < _LONGEST_MS
        and now.today == earlier.today
        and math.isclose(now.impressions, earlier.impressions, rel_tol=_TOLERANCE)
        and math.isclose(now.clicks, earlier.clicks, rel_tol=_TOLERANCE)
    )
