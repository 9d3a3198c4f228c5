"""An ad's record: the sufficient statistics that a batch folds into, and that the store keeps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from betastream.counts.buckets import BucketHistory, BucketLength, Buckets
from betastream.counts.calendar import Calendar, calendar_of
from betastream.counts.packed_history import PackedHistory
from betastream.stats.arrays import Floats, Ints, Objects, Rows, objects, row_numbers, rows_of_groups

HALF_LIVES_SECONDS = {"5m": 300, "1h": 3600, "1d": 86_400}
HALF_LIVES_MS = np.array(list(HALF_LIVES_SECONDS.values())) * 1000.0

# The numbers of a record, in the order that the store packs them. The scripts get their format from this list.
# Times are epoch milliseconds, and 0 if unknown. The recent counts are decayed to `last_ms`.
FIELDS = (
    "impressions",
    "clicks",
    "first_ms",
    "last_ms",
    "campaign_ms",  # The time of the event that named the ad's campaign.
    *(f"impressions_{half_life}" for half_life in HALF_LIVES_SECONDS),
    *(f"clicks_{half_life}" for half_life in HALF_LIVES_SECONDS),
)
COLUMN = {name: position for position, name in enumerate(FIELDS)}
RECENT_IMPRESSIONS = [COLUMN[f"impressions_{half_life}"] for half_life in HALF_LIVES_SECONDS]
RECENT_CLICKS = [COLUMN[f"clicks_{half_life}"] for half_life in HALF_LIVES_SECONDS]
# The tables of this many ads' days fit the processor's cache.
_ADS_PER_CHUNK = 2000


@dataclass(frozen=True)
class Cells:
    """Ads' counts in each combination of segments, ordered by ad. Events without any segment are in no cell."""

    ad: Ints
    """The ad's row in the AdCounts that these cells belong to."""
    counts: "AdCounts"
    """A record for each cell, which has the cell's combination in place of a campaign."""

    def of_ads(self, rows: Ints) -> Self | None:
        """The cells of the ads in those rows, which are numbered afresh in that order. None if they have none."""
        own, ad = rows_of_groups(self.ad, rows)
        return type(self)(ad, self.counts[own]) if len(own) else None


@dataclass(frozen=True)
class AdCounts:
    """The records of any number of ads, one row for each."""

    ids: Objects
    campaign: Ints
    """An index into `campaigns`."""
    campaigns: list[str]
    """Distinct names; the empty one stands for no campaign."""
    numbers: Floats
    """A column for each of FIELDS."""
    samples: dict[str, Floats] = field(default_factory=dict)
    """For each measure, rows of (exposure, n, mean, m2)."""
    history: BucketHistory | PackedHistory = field(default_factory=BucketHistory)
    """Their latest days and hours. Counts that are older, or that have no time, are only in the totals."""
    calendar: Calendar = field(default_factory=calendar_of)
    """The one that numbers the days and hours."""
    cells: Cells | None = None
    """None if no ad has any, or if they were not read."""
    retracted: Buckets = field(default_factory=Buckets.none)
    """The clicks that were taken back, by their day or under NO_BUCKET. No other figure includes them."""

    @classmethod
    def of(cls, ids: list[str], campaigns: list[str], impressions: Floats | float, clicks: Floats | float) -> Self:
        """Ads known only by their totals."""
        numbers = np.zeros((len(ids), len(FIELDS)))
        numbers[:, COLUMN["impressions"]] = impressions
        numbers[:, COLUMN["clicks"]] = clicks
        names, index = np.unique(objects(campaigns), return_inverse=True)
        return cls(objects(ids), index, names.tolist(), numbers)

    @classmethod
    def none(cls) -> Self:
        """No ads at all."""
        return cls.of([], [], 0, 0)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Rows) -> Self:
        """Those ads, with only the campaigns that they have."""
        used, campaign = np.unique(self.campaign[rows], return_inverse=True)
        campaigns = [self.campaigns[index] for index in used]
        samples = {name: table[rows] for name, table in self.samples.items()}
        numbered = row_numbers(rows, len(self))
        history = self.history.of_ads(numbered)
        cells = self.cells and self.cells.of_ads(numbered)
        numbers = self.numbers[rows]
        retracted = self.retracted.of_ads(numbered) if len(self.retracted) else self.retracted
        ids = self.ids[rows]
        return type(self)(ids, campaign, campaigns, numbers, samples, history, self.calendar, cells, retracted)

    def chunks(self) -> Iterator[tuple[slice, Self]]:
        """The ads in parts, each with its rows. Work on a whole store's buckets goes part by part, to save memory."""
        for start in range(0, len(self), _ADS_PER_CHUNK):
            rows = slice(start, start + _ADS_PER_CHUNK)
            yield rows, self[rows] if len(self) > _ADS_PER_CHUNK else self

    def with_buckets(self, days: Buckets, hours: Buckets) -> Self:
        return replace(self, history=BucketHistory(days, hours))

    def also_cells(self, change: Callable[["AdCounts"], "AdCounts"]) -> "AdCounts":
        """With the same change made to the ads' records and to those of their cells."""
        cells = self.cells and Cells(self.cells.ad, change(self.cells.counts))
        return replace(change(self), cells=cells)

    def buckets(self, by: BucketLength) -> Buckets:
        if isinstance(self.history, BucketHistory):
            return self.history.days if by == "day" else self.history.hours
        newest = self.calendar.day(self.last_ms) if by == "day" else self.calendar.hour(self.last_ms)
        # An ad without any time has no buckets, so none of its totals may go into one.
        totals = np.column_stack([self.impressions, self.clicks]) * (self.last_ms > 0)[:, None]
        return self.history.unpack(by, newest, totals)

    @cached_property
    def days(self) -> Buckets:
        return self.buckets("day")

    @cached_property
    def hours(self) -> Buckets:
        return self.buckets("hour")

    def without_unused_campaigns(self) -> Self:
        return self[:]

    @property
    def impressions(self) -> Floats:
        return self.numbers[:, COLUMN["impressions"]]

    @property
    def clicks(self) -> Floats:
        return self.numbers[:, COLUMN["clicks"]]

    @property
    def retracted_clicks(self) -> Floats:
        return self.retracted.totals(len(self))[0]

    @property
    def first_ms(self) -> Floats:
        return self.numbers[:, COLUMN["first_ms"]]

    @property
    def last_ms(self) -> Floats:
        return self.numbers[:, COLUMN["last_ms"]]

    def recent(self, now_ms: float) -> tuple[Floats, Floats]:
        """Decayed clicks and impressions as of `now_ms`, one column per half-life."""
        age_ms = np.maximum(now_ms - self.last_ms, 0)
        decay = np.exp2(-age_ms[:, None] / HALF_LIVES_MS)
        return self.numbers[:, RECENT_CLICKS] * decay, self.numbers[:, RECENT_IMPRESSIONS] * decay
