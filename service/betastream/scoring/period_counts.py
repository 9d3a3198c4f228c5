"""Counts over a period of whole days, and whether the history has all of them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from betastream.counts.buckets import NO_BUCKET, Buckets
from betastream.counts.record import AdCounts
from betastream.stats.arrays import Bools, Floats, Ints, floats

_NEVER = -NO_BUCKET


class Period(NamedTuple):
    """The numbers of its first and its last day."""

    first: int
    last: int

    @property
    def days(self) -> int:
        return self.last - self.first + 1

    @property
    def before(self) -> Self:
        """The period of the same length that ends where this one begins."""
        return type(self)(self.first - self.days, self.first - 1)

    def of(self, buckets: Buckets) -> Buckets:
        return buckets[np.flatnonzero((buckets.number >= self.first) & (buckets.number <= self.last))]


class PeriodSums(NamedTuple):
    """An entry for each record, or for each group of them."""

    impressions: Floats
    clicks: Floats
    retracted_clicks: Floats
    is_partial: Bools
    """Whether some counts that may belong to the period are in no day."""

    def by(self, group: Ints, groups: int) -> Self:
        """Added up by each entry's group."""
        impressions, clicks, retracted, partial = (floats(np.bincount(group, each, groups)) for each in self)
        return type(self)(impressions, clicks, retracted, partial > 0)


class DailyRecords:
    """Records whose days are unpacked once, a chunk at a time. A period of None stands for their lifetime counts.

    `history_since_ms` is when the history began, if the store had counts before that.
    """

    def __init__(self, counts: AdCounts, history_since_ms: float = 0) -> None:
        self.counts = counts
        self.chunks = list(counts.chunks())
        self._history_since_ms = history_since_ms

    @property
    def has_days(self) -> bool:
        return any(len(part.days) for _, part in self.chunks)

    def sums(self, period: Period | None) -> PeriodSums:
        counts = self.counts
        if period is None:
            return PeriodSums(counts.impressions, counts.clicks, counts.retracted_clicks, np.zeros(len(counts), bool))
        clicks, impressions = np.zeros((2, len(counts)))
        for rows, part in self.chunks:
            clicks[rows], impressions[rows] = period.of(part.days).totals(len(part))
        retracted, _ = period.of(counts.retracted).totals(len(counts))
        first_day = np.where(counts.first_ms > 0, counts.calendar.day(counts.first_ms), NO_BUCKET)
        is_partial = (period.first < self._complete_from) & (period.last >= first_day)
        return PeriodSums(impressions, clicks, retracted, is_partial)

    def tables(self, period: Period, group: Ints, groups: int) -> tuple[Floats, Floats]:
        """Clicks and impressions, with a row for each group and a column for each day. The group -1 is left out."""
        return daily_tables(((rows, part.days) for rows, part in self.chunks), period, group, groups)

    @cached_property
    def _complete_from(self) -> Ints:
        """For each record, the day from which its days have all its counts."""
        counts, calendar = self.counts, self.counts.calendar
        oldest, in_days = np.zeros(len(counts), np.intp), np.zeros(len(counts))
        for rows, part in self.chunks:
            oldest[rows], _ = part.days.oldest_and_newest(len(part))
            in_days[rows] = sum(part.days.totals(len(part)))
        # What is in no day is taken to end where the record's days begin.
        after_last = np.where(counts.last_ms > 0, calendar.day(counts.last_ms) + 1, _NEVER)
        complete_from = np.where(oldest == NO_BUCKET, after_last, oldest)
        if self._history_since_ms:
            first_whole_day = calendar.day(self._history_since_ms) + 1
            complete_from = np.where(oldest == first_whole_day - 1, first_whole_day, complete_from)
        return np.where(counts.impressions + counts.clicks > in_days, complete_from, NO_BUCKET)


def daily_tables(
    days: Iterator[tuple[slice, Buckets]], period: Period, group: Ints, groups: int
) -> tuple[Floats, Floats]:
    """As `DailyRecords.tables`, from the days of each chunk of records."""
    clicks, impressions = np.zeros((2, (groups + 1) * period.days))
    for rows, buckets in days:
        buckets = period.of(buckets)
        entry = (group[rows][buckets.ad].astype(np.intp) + 1) * period.days + buckets.number - period.first
        np.add.at(clicks, entry, buckets.clicks)
        np.add.at(impressions, entry, buckets.impressions)
    return clicks.reshape(-1, period.days)[1:], impressions.reshape(-1, period.days)[1:]
