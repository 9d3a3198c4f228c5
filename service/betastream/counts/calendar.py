"""Hours and days in one time zone, as numbers counted from 1970. store/lua/calendar.lua does the same inside Redis."""

from bisect import bisect_left
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from betastream.stats.arrays import Ints

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
SHORTEST_DAY_MS, LONGEST_DAY_MS = DAY_MS - HOUR_MS, DAY_MS + HOUR_MS
# Every time zone's offset is a multiple of this.
QUARTER_HOUR_MS = HOUR_MS // 4
_UTC = ZoneInfo("UTC")
_FIRST_DATE = date(1970, 1, 1)
_WEEK_SECONDS = 7 * 86_400
_YEAR_2100_SECONDS = 4_102_444_800


def date_of(day: int) -> date:
    """The date of the day with that number."""
    return _FIRST_DATE + timedelta(days=day)


def day_number(day: date) -> int:
    """The days from 1 January 1970 to that date."""
    return (day - _FIRST_DATE).days


def parse_date(text: str) -> date:
    """Raises ValueError, with a message for the user."""
    with suppress(ValueError):
        if 1970 <= (day := date.fromisoformat(text.strip())).year < 3000:
            return day
    raise ValueError("it must be a date such as 2026-12-31")


class Calendar:
    """Hours begin on the zone's full hour, and each lies within one day. A day may have 23 or 25 of them.

    Get one from `calendar_of`, since making one takes some milliseconds.
    """

    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone
        changes = [0, *self._changes_seconds()]
        self.changes_ms = np.array(changes) * 1000
        """The times from which each of `offsets_ms` holds."""
        self.offsets_ms = np.array([self._offset_seconds(change) for change in changes]) * 1000

    def hour(self, time_ms: ArrayLike) -> Ints:
        whole_ms = np.asarray(time_ms, dtype=np.int64)
        return (whole_ms + self._offset_ms(whole_ms) % HOUR_MS) // HOUR_MS

    def day_of_hour(self, hour: Ints) -> Ints:
        offset_hours = self._offset_ms(hour.astype(np.int64) * HOUR_MS) // HOUR_MS
        return (hour + offset_hours) // 24

    def day(self, time_ms: ArrayLike) -> Ints:
        return self.day_of_hour(self.hour(time_ms))

    def local(self, time_ms: float) -> datetime:
        return datetime.fromtimestamp(time_ms / 1000, self.zone)

    def start_of_hour(self, hour: int) -> datetime:
        within = datetime.fromtimestamp(hour * 3600, self.zone)
        return within.replace(minute=0, second=0)

    def start_of_day(self, day: int) -> datetime:
        midnight = datetime.combine(date_of(day), time(), self.zone)
        # Where the clocks skip midnight, this gives the time that they skip to.
        return datetime.fromtimestamp(midnight.timestamp(), self.zone)

    def start_of_day_ms(self, day: int) -> float:
        return self.start_of_day(day).timestamp() * 1000

    def _offset_ms(self, time_ms: Ints) -> Ints:
        # Most stores are in UTC, and need no search.
        period = np.searchsorted(self.changes_ms[1:], time_ms, side="right") if len(self.changes_ms) > 1 else 0
        return np.asarray(self.offsets_ms[period])

    def _offset_seconds(self, epoch_seconds: int) -> int:
        offset = datetime.fromtimestamp(epoch_seconds, self.zone).utcoffset() or timedelta()
        return int(offset.total_seconds())

    def _changes_seconds(self) -> list[int]:
        """When the clocks change. zoneinfo does not list that, so each week with a change is bisected."""
        weeks = range(0, _YEAR_2100_SECONDS, _WEEK_SECONDS)
        offsets = map(self._offset_seconds, weeks)
        return [
            self._first_second_at(after, range(start, start + _WEEK_SECONDS))
            for start, (before, after) in zip(weeks, pairwise(offsets), strict=False)
            if before != after
        ]

    def _first_second_at(self, offset_seconds: int, seconds: range) -> int:
        return seconds.start + bisect_left(seconds, True, key=lambda each: self._offset_seconds(each) == offset_seconds)


@cache
def calendar_of(zone: ZoneInfo = _UTC) -> Calendar:
    """The calendar of that zone."""
    return Calendar(zone)
