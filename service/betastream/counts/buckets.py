"""A bucket is one ad's impressions and clicks in one hour or one day."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from betastream.counts.calendar import Calendar
from betastream.stats.arrays import Bools, Floats, Ints, floats, rows_of_groups

HOURS_KEPT = 48
NO_BUCKET = -1_000_000
_MOST_SUMMED = 500_000
BucketLength = Literal["day", "hour"]


@dataclass(frozen=True)
class Buckets:
    """The hours, or the days, of any number of ads, ordered by ad. Only an ad's oldest bucket may be empty."""

    ad: Ints
    """The ad's row in the AdCounts that these buckets belong to."""
    number: Ints
    """The hour or day, as a Calendar counts them."""
    impressions: Floats
    clicks: Floats

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))

    @classmethod
    def summed(cls, ad: Ints, number: Ints, impressions: Floats, clicks: Floats) -> Self:
        """Adds up the rows that have the same ad and number. Each ad's buckets come out oldest first."""
        if not len(ad):
            return cls.none()
        oldest = int(number.min())
        span = int(number.max()) - oldest + 1
        key = ad.astype(np.int64, copy=False) * span + (number - oldest)
        # Counting into a table of all keys is far quicker than sorting, as long as that table is small.
        keys, position = (None, key) if key.max() < 4 * len(key) else np.unique(key, return_inverse=True)
        shown = floats(np.bincount(position, impressions))
        clicked = floats(np.bincount(position, clicks))
        used = np.flatnonzero((shown != 0) | (clicked != 0))
        own_ad, age = np.divmod(used if keys is None else keys[used], span)
        return cls(own_ad.astype(np.int32), (age + oldest).astype(np.int32), shown[used], clicked[used])

    @classmethod
    def merged(cls, parts: Sequence["Buckets"], new_rows: Sequence[Ints]) -> Self:
        """Adds up several parts. For each part, `new_rows` gives the row in the result of each of its ads."""
        pairs = zip(parts, new_rows, strict=True)
        renumbered = [replace(part, ad=rows.astype(np.int32)[part.ad]) for part, rows in pairs]
        # Summing takes several times the memory of its rows, so many are summed a range of ads at a time.
        ads = max((int(part.ad.max(initial=0)) + 1 for part in renumbered), default=1)
        ranges = 1 + sum(map(len, parts)) // _MOST_SUMMED
        width = math.ceil(ads / ranges)
        sums = []
        for first in range(0, ads, width):
            own = cls._joined([part[(part.ad >= first) & (part.ad < first + width)] for part in renumbered])
            total = cls.summed(own.ad - first, own.number, own.impressions, own.clicks)
            sums.append(replace(total, ad=total.ad + first))
        return cls._joined(sums)

    @classmethod
    def _joined(cls, parts: Sequence["Buckets"]) -> Self:
        columns = ([getattr(part, field.name) for part in (cls.none(), *parts)] for field in fields(cls))
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.ad)

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.ad[chosen], self.number[chosen], self.impressions[chosen], self.clicks[chosen])

    def of_ads(self, rows: Ints) -> Self:
        """The buckets of the ads in those rows, which are numbered afresh in that order."""
        own, ad = rows_of_groups(self.ad, rows)
        return replace(self[own], ad=ad)

    def by_day(self, calendar: Calendar) -> Self:
        """Hours, added up to days."""
        return self.summed(self.ad, calendar.day_of_hour(self.number), self.impressions, self.clicks)

    def latest(self, count: int, newest: Ints) -> Self:
        """Only each ad's last `count` hours or days, up to its entry in `newest`."""
        return self[self.number > newest[self.ad] - count]

    def totals(self, ads: int) -> tuple[Floats, Floats]:
        """Each ad's clicks and impressions in all its buckets."""
        return floats(np.bincount(self.ad, self.clicks, ads)), floats(np.bincount(self.ad, self.impressions, ads))

    def lumped(self, count: int, newest: Ints) -> Self:
        """With all that is older than each ad's `latest` hours or days added up in the one before those."""
        oldest = (newest - count)[self.ad]
        if (self.number >= oldest).all():
            return self
        return self.summed(self.ad, np.maximum(self.number, oldest), self.impressions, self.clicks)

    def oldest_and_newest(self, ads: int) -> tuple[Ints, Ints]:
        """The numbers of each ad's first bucket, and of its last with counts. Both are NO_BUCKET without that."""
        oldest, newest = np.full((2, ads), NO_BUCKET, self.number.dtype)
        np.maximum.at(newest, self.ad, np.where(self.impressions + self.clicks > 0, self.number, NO_BUCKET))
        oldest[:] = newest
        np.minimum.at(oldest, self.ad, self.number)
        return oldest, newest

    def tables(self, count: int, newest: Ints) -> tuple[Floats, Floats]:
        """Clicks and impressions, with a column for each ad, and `count` rows that end with its entry in `newest`."""
        age = newest[self.ad] - self.number
        within = np.flatnonzero((age >= 0) & (age < count))
        cell = (count - 1 - age[within].astype(np.intp)) * len(newest) + self.ad[within]
        clicks, impressions = np.zeros((2, count * len(newest)))
        clicks[cell] = self.clicks[within]
        impressions[cell] = self.impressions[within]
        return clicks.reshape(count, len(newest)), impressions.reshape(count, len(newest))


class BucketHistory(NamedTuple):
    """Ads' days and hours as arrays, which is how a fold makes them."""

    days: Buckets = Buckets.none()
    hours: Buckets = Buckets.none()

    def of_ads(self, rows: Ints) -> Self:
        return type(self)(self.days.of_ads(rows), self.hours.of_ads(rows))
