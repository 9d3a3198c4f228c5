"""What a store would hold of simulated traffic, kept in plain tables."""

import copy

import numpy as np

from betastream.counts.buckets import HOURS_KEPT, BucketHistory, Buckets
from betastream.counts.record import COLUMN, HALF_LIVES_MS, RECENT_CLICKS, RECENT_IMPRESSIONS, AdCounts
from betastream.stats.arrays import objects

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
START = 20_700 * DAY
DAYS_KEPT = 35


class SimulatedRecords:
    """Every table has clicks and impressions on its first axis, and the records on its second.

    The decayed counts are one such table for each half-life.
    """

    def __init__(self, size):
        self.now_ms = START
        self.first_ms, self.last_ms = np.full(size, np.inf), np.zeros(size)
        self._totals, self._decayed = np.zeros((2, size)), np.zeros((3, 2, size))
        self._hours, self._days, self._store_hours = {}, {}, {}

    def __deepcopy__(self, memo):
        other = copy.copy(self)
        vars(other).update({name: copy.copy(value) for name, value in vars(self).items()})
        return other

    def add(self, clicks, impressions, minutes):
        """Counts that are spread over the next minutes, which lie within one hour."""
        counts, hour = np.array([clicks, impressions], float), self.now_ms // HOUR
        halvings = minutes * MINUTE / HALF_LIVES_MS
        self._totals += counts
        for decayed, own in zip(self._decayed, halvings, strict=True):
            decayed *= 0.5**own
            decayed += counts * ((1 - 0.5**own) / (own * np.log(2)))
        self._hours[hour] = self._hours.get(hour, 0) + counts
        self._days[hour // 24] = self._days.get(hour // 24, 0) + counts
        self._store_hours[hour] = self._store_hours.get(hour, 0) + counts.sum(axis=1)
        self._hours.pop(hour - HOURS_KEPT, None)
        self._days.pop(hour // 24 - DAYS_KEPT, None)

        had_events = counts.any(axis=0)
        self.first_ms[had_events & (self.last_ms == 0)] = self.now_ms
        self.now_ms += minutes * MINUTE
        self.last_ms[had_events] = self.now_ms - 1

    def counts(self, rows, ids, group, names, starts=None):
        """The records in those rows. With `starts`, each run of rows from one start to the next is added up."""
        tables = [self._totals[:, rows], np.moveaxis(self._decayed[:, :, rows], 0, 2)]
        tables += [np.stack(list(each.values()), axis=2)[:, rows] for each in (self._days, self._hours)]
        first_ms, last_ms = self.first_ms[rows], self.last_ms[rows]
        if starts is not None:
            tables = [np.add.reduceat(table, starts, axis=1) for table in tables]
            first_ms, last_ms = np.minimum.reduceat(first_ms, starts), np.maximum.reduceat(last_ms, starts)

        totals, decayed, days, hours = tables
        numbers = np.zeros((len(ids), len(COLUMN)))
        numbers[:, COLUMN["clicks"]], numbers[:, COLUMN["impressions"]] = totals
        numbers[:, COLUMN["first_ms"]], numbers[:, COLUMN["last_ms"]] = np.minimum(first_ms, last_ms), last_ms
        undone = 2 ** np.minimum((self.now_ms - last_ms)[:, None] / HALF_LIVES_MS, 500)
        numbers[:, RECENT_CLICKS], numbers[:, RECENT_IMPRESSIONS] = decayed * undone
        history = BucketHistory(_buckets(days, min(self._days)), _buckets(hours, min(self._hours)))
        return AdCounts(objects(list(ids)), group, names, numbers, history=history)

    def store_hours(self):
        return _buckets(np.stack(list(self._store_hours.values()), axis=1)[:, None], min(self._store_hours))


def _buckets(table, first):
    clicks, impressions = table
    row, column = np.nonzero(clicks + impressions)
    return Buckets(row.astype(np.int32), column + first, impressions[row, column], clicks[row, column])
