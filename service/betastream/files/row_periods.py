"""How long a file's rows are. A row for a longer period than a bucket is not put into that bucket."""

from dataclasses import replace

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import DAY_MS, HOUR_MS, LONGEST_DAY_MS, QUARTER_HOUR_MS, SHORTEST_DAY_MS, Calendar
from betastream.counts.record import COLUMN, AdCounts
from betastream.events.event_table import Events
from betastream.stats.arrays import Bools, Floats

_HOURS_TO_MIDDLE = 11
_SHORTEST_WEEK_MS = 7 * DAY_MS - HOUR_MS


class RowPeriods:
    """Sees all of a file's events, and then says which buckets they may fill.

    A row may state its end. Otherwise the file's times tell: those of a report are round, and a period apart.
    `own_calendar` is that of the zone in which the file's dates are read.
    """

    def __init__(self, own_calendar: Calendar) -> None:
        self._own_calendar = own_calendar
        self._all_round = True
        self._starts_ms: Floats = np.zeros(0)
        self._has_totals = False
        self._has_stated_ends = False
        self._longest_stated_ms = 0.0

    def note(self, events: Events, states_ends: bool) -> Bools:
        """Returns which events may go into the history. With `states_ends`, each row gave its start and its end."""
        dated = events.time_ms > 0
        if states_ends and len(events):
            self._has_stated_ends = True
            end_ms = np.zeros(events.record.max() + 1)
            np.maximum.at(end_ms, events.record, events.time_ms)
            length_ms = end_ms[events.record] - events.time_ms
            is_start = events.impressions + events.clicks > 0
            dated &= is_start & (length_ms <= LONGEST_DAY_MS)
            self._longest_stated_ms = length_ms[dated].max(initial=self._longest_stated_ms)
        self._has_totals = self._has_totals or bool((events.impressions > 1).any())
        times_ms = events.time_ms[dated]
        self._all_round = self._all_round and not (times_ms % QUARTER_HOUR_MS).any()
        if self._all_round:
            self._starts_ms = np.union1d(self._starts_ms, times_ms)
        return dated

    def fitted(self, counts: AdCounts) -> AdCounts:
        """The counts without the buckets that are shorter than the rows."""
        starts_ms = self._starts_ms if self._all_round else np.zeros(0)
        # The median is not misled by a first week that is cut short, or by one stray date.
        gap_ms = np.quantile(np.diff(starts_ms), 0.5, method="lower") if len(starts_ms) > 1 else np.inf
        is_midnight = self._own_calendar.day(starts_ms) != self._own_calendar.day(starts_ms - 1)
        shortest_gap_ms = np.diff(starts_ms).min(initial=np.inf)
        is_dates = len(starts_ms) > 0 and (is_midnight.all() or SHORTEST_DAY_MS <= shortest_gap_ms < np.inf)
        # An end on the next date leaves that date out only if other rows begin on it.
        ends_on_next_date = self._longest_stated_ms % HOUR_MS == 0 and self._longest_stated_ms >= SHORTEST_DAY_MS
        is_two_days = is_dates and ends_on_next_date and gap_ms > LONGEST_DAY_MS
        is_weeks = _SHORTEST_WEEK_MS <= gap_ms < np.inf and self._has_totals and not self._has_stated_ends
        if is_two_days or is_weeks:
            return counts.with_buckets(days=Buckets.none(), hours=Buckets.none())
        if is_dates:
            return counts.with_buckets(days=self._by_date(counts.hours), hours=Buckets.none())
        if self._longest_stated_ms > HOUR_MS:
            return counts.with_buckets(counts.days, hours=Buckets.none())
        if self._has_totals:
            # A report may give its earlier days by date and its latest by the hour.
            _, day, times_of_day = np.unique(self._own_calendar.day(starts_ms), return_inverse=True, return_counts=True)
            is_date = is_midnight & (times_of_day[day] == 1) & (starts_ms < starts_ms.max(initial=0))
            is_whole_day = np.isin(counts.hours.number, counts.calendar.hour(starts_ms[is_date]))
            return counts.with_buckets(counts.days, counts.hours[~is_whole_day])
        return counts

    def _by_date(self, hours: Buckets) -> Buckets:
        """A row for a date goes to that date, whatever the history's zone. The row's middle tells which date it is."""
        dates = self._own_calendar.day_of_hour(hours.number + _HOURS_TO_MIDDLE)
        return Buckets.summed(hours.ad, dates, hours.impressions, hours.clicks)


def ending_in_newest_day(counts: AdCounts) -> AdCounts:
    """Moves an ad's last time on to the start of its newest day, where that is later.

    A date may begin later in the history's zone than in the file's, and no bucket may lie after its ad's last time.
    """
    days, position = np.unique(counts.days.number, return_inverse=True)
    starts_ms = np.array([counts.calendar.start_of_day_ms(day) for day in days.tolist()])
    numbers = counts.numbers.copy()
    np.maximum.at(numbers[:, COLUMN["last_ms"]], counts.days.ad, starts_ms[position])
    return replace(counts, numbers=numbers)


def end_of_file_ms(counts: AdCounts) -> float:
    """The time of the last event, but within the newest day that has counts, if any has."""
    if not len(counts.days):
        return float(counts.last_ms.max())
    newest = int(counts.days.number.max())
    start_ms, end_ms = (counts.calendar.start_of_day_ms(day) for day in (newest, newest + 1))
    return float(np.clip(counts.last_ms.max(), start_ms, end_ms - 1))
