"""Lays records out in the columns of a Timeline, so that all ads and cells can be compared and added up."""

import math
from functools import cached_property, lru_cache

import numpy as np

from betastream.counts.buckets import HOURS_KEPT, Buckets
from betastream.counts.calendar import DAY_MS, HOUR_MS, Calendar
from betastream.counts.record import AdCounts
from betastream.stats.arrays import Floats, Ints
from betastream.stats.fatigue import FATIGUE_DAYS
from betastream.stats.rhythm import Rhythm, learn_rhythm
from betastream.stats.timeline import DECAYED_DAY, Timeline

_DAYS = FATIGUE_DAYS


class Periods:
    """The last 28 days and the last 48 hours up to one moment. Get it from `periods_until`.

    A day's column holds only the counts that are in none of the hours. The first column holds all that is older than
    the days, or that has no time.
    """

    def __init__(self, calendar: Calendar, now_ms: float) -> None:
        self.now_ms = now_ms
        self._hour = int(calendar.hour(now_ms))
        self.day = int(calendar.day(now_ms))
        hour_start_ms = calendar.start_of_hour(self._hour).timestamp() * 1000
        self.now_hours = self._hour + (now_ms - hour_start_ms) / HOUR_MS
        """The moment as an hour's number, with its fraction."""

        day_edges_ms = [calendar.start_of_day_ms(day) for day in range(self.day - _DAYS, self.day + 2)]
        hour_edges_ms = hour_start_ms + HOUR_MS * np.arange(1 - HOURS_KEPT, 2)
        starts_ms = np.concatenate([day_edges_ms[:-1], hour_edges_ms[:-1]])
        ends_ms = np.minimum(np.concatenate([day_edges_ms[1:], hour_edges_ms[1:]]), now_ms)
        day_of_hour = calendar.day_of_hour(np.arange(self._hour + 1 - HOURS_KEPT, self._hour + 1))
        first_day = day_of_hour[0] - self.day + _DAYS
        ends_ms[first_day] = hour_edges_ms[0]

        order = np.argsort(starts_ms, kind="stable")
        self._column = np.argsort(order)
        self._day_of_column = np.concatenate([np.arange(-1, _DAYS), day_of_hour - self.day + _DAYS - 1])[order]
        self.timeline = Timeline(
            self.days_from_now(starts_ms[order]), self.days_from_now(ends_ms[order]), order > _DAYS
        )

    def days_from_now(self, time_ms: Floats) -> Floats:
        return (time_ms - self.now_ms) / DAY_MS

    def time_ms(self, days_from_now: float) -> float:
        """To the nearest minute."""
        return round((self.now_ms + days_from_now * DAY_MS) / 60_000) * 60_000

    @cached_property
    def by_day(self) -> Floats:
        """The matrix that adds a table's columns up to whole days, oldest first."""
        return np.pad(self._day_of_column[:, None] == np.arange(_DAYS), ((0, 3), (0, 0))).astype(float)

    def with_cycle(self, impressions: Floats, rhythm: Rhythm) -> Floats:
        """A table of impressions, each times the usual CTR of its time of day."""
        return rhythm.with_ctr_cycle(impressions, self.timeline, self.now_hours)

    def tables(self, counts: AdCounts) -> tuple[Floats, Floats]:
        """The clicks and the impressions, with a row for each record."""
        clicks, impressions = np.empty((2, len(counts), self.timeline.periods + 3))
        for rows, part in counts.chunks():
            clicks[rows], impressions[rows] = self._tables_of_chunk(part)
        return clicks, impressions

    def _tables_of_chunk(self, counts: AdCounts) -> tuple[Floats, Floats]:
        day_columns, hour_columns = self._column[1 : 1 + _DAYS], self._column[1 + _DAYS :]
        days = self._spread(counts.buckets("day"), len(counts), self.day, day_columns)
        hours = self._spread(counts.buckets("hour"), len(counts), self._hour, hour_columns)
        # Totals by the day say nothing of the last minutes.
        has_hours = hours[1].any(axis=1, keepdims=True)
        recent = counts.recent(self.now_ms)
        for table, of_days, totals, decayed in zip(
            hours, days, (counts.clicks, counts.impressions), recent, strict=True
        ):
            table[:, day_columns] = np.maximum(of_days[:, day_columns] - table @ self.by_day, 0)
            table[:, 0] = np.maximum(totals - table.sum(axis=1), 0)
            table[:, DECAYED_DAY:] = decayed[:, ::-1] * has_hours
        return hours

    def _spread(self, buckets: Buckets, records: int, newest: int, columns: Ints) -> tuple[Floats, Floats]:
        """Tables with the buckets in those columns. One that lies a little in the future goes into the last."""
        position = buckets.number - (newest + 1 - len(columns))
        kept = np.flatnonzero((position >= 0) & (position <= len(columns)))
        width = self.timeline.periods + 3
        entry = buckets.ad[kept].astype(np.intp) * width + columns[np.minimum(position[kept], len(columns) - 1)]
        clicks, impressions = (
            np.bincount(entry, each[kept], records * width).reshape(records, width).astype(float, copy=False)
            for each in (buckets.clicks, buckets.impressions)
        )
        return clicks, impressions

    def rhythm(self, store_hours: Buckets) -> Rhythm:
        """The rhythm of a store with these hours. Its first hour and the present one are not whole, and left out."""
        whole = store_hours[store_hours.number < self._hour]
        hours = min(self._hour - 1 - int(whole.number.min(initial=self._hour)), 24 * _DAYS)
        if hours < 1:
            return Rhythm()
        clicks, impressions = whole.tables(hours, np.array([self._hour - 1]))
        return learn_rhythm(clicks[:, 0], impressions[:, 0], self._hour - 1)


@lru_cache(maxsize=4)
def _periods(calendar: Calendar, now_seconds: int) -> Periods:
    return Periods(calendar, now_seconds * 1000)


def periods_until(calendar: Calendar, now_ms: float) -> Periods:
    """Queries within one second share it, since its matrices take longer to make than to use."""
    return _periods(calendar, math.floor(now_ms / 1000))
