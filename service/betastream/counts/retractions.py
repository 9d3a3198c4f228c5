"""A retraction takes back clicks that were found to be invalid. docs/retractions.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from betastream.counts.buckets import NO_BUCKET, BucketHistory, Buckets
from betastream.counts.combinations import combinations_of, reference_of
from betastream.counts.record import COLUMN, HALF_LIVES_MS, RECENT_CLICKS, AdCounts, Cells
from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import DIGEST_BYTES
from betastream.settings import Measure
from betastream.stats.arrays import Bools, Floats, Ints, Objects, Rows, floats, objects


@dataclass(frozen=True)
class Retractions:
    """One row for each. They are few beside impressions, so each row has its own names."""

    ad_id: Objects
    """Empty if only the impression id tells the ad."""
    combination: Objects
    time_ms: Floats
    """That of the click, or 0."""
    has_hour: Bools
    """False if the time only tells the day."""
    clicks: Floats
    digest: Ints
    """That of the impression id, or zeros."""

    @classmethod
    def none(cls) -> Self:
        return cls(
            objects([]), objects([]), np.zeros(0), np.zeros(0, bool), np.zeros(0), np.zeros((0, DIGEST_BYTES), np.uint8)
        )

    @classmethod
    def of(cls, events: Events) -> Self:
        """From accepted events that are all retractions."""
        named = events.ad != NO_AD
        ad_id = np.full(len(events), "", object)
        ad_id[named] = events.ads[events.ad[named]]
        names, combination = combinations_of(events)
        digest = np.array(events.digest)
        # One that relies on its id says nothing of the click's day by the time at which Kafka got it.
        time_ms = np.where(events.joinable & ~events.own_time, 0, events.time_ms)
        return cls(ad_id, objects(names)[combination], time_ms, time_ms > 0, events.retracted, digest)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of one or more parts, one after another."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.clicks)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def has_id(self) -> Bools:
        return np.asarray(self.digest.any(axis=1))


def without_retracted(counts: AdCounts, retractions: Retractions, measures: dict[str, Measure]) -> AdCounts:
    """For counts that no store holds, and retractions without copies. store/lua/retract.lua does the same in Redis."""
    net = _taken_back(counts, retractions.ad_id, retractions)
    samples = {name: table.copy() for name, table in counts.samples.items()}
    for name, table in samples.items():
        if measures[name].counted_per == "click":
            table[:, 0] -= counts.clicks - net.clicks
    cell_ids = objects(list(map(reference_of, retractions.combination))) + retractions.ad_id
    cells = counts.cells and Cells(counts.cells.ad, _taken_back(counts.cells.counts, cell_ids, retractions))
    return replace(net, samples=samples, cells=cells)


def _taken_back(counts: AdCounts, ids: Objects, retractions: Retractions) -> AdCounts:
    """`ids` names the record that each retraction is for."""
    rows = {record_id: row for row, record_id in enumerate(counts.ids)}
    is_known = np.array([record_id in rows for record_id in ids], bool)
    row = np.array([rows[record_id] for record_id in ids[is_known]], np.intp)
    retractions = retractions[is_known]
    hour = counts.calendar.hour(retractions.time_ms)
    day = counts.calendar.day_of_hour(hour)
    oldest_day, _ = counts.days.oldest_and_newest(len(counts))
    is_dated = (retractions.time_ms > 0) & (oldest_day[row] != NO_BUCKET)

    def asked(number: Ints, chosen: Bools) -> Buckets:
        return Buckets.summed(row[chosen], number[chosen], np.zeros(chosen.sum()), retractions.clicks[chosen])

    days, from_days = _less(counts.days, asked(day, is_dated))
    hours, _ = _less(counts.hours, asked(hour, retractions.has_hour))
    left = counts.clicks - from_days.totals(len(counts))[0]
    undated = np.minimum(np.bincount(row, retractions.clicks * ~is_dated, len(counts)), left)
    every_row = np.arange(len(counts))
    from_totals = Buckets.summed(every_row, np.full(len(counts), NO_BUCKET), np.zeros(len(counts)), undated)

    numbers = counts.numbers.copy()
    numbers[:, COLUMN["clicks"]] = left - undated
    age_ms = np.maximum(counts.last_ms[row] - retractions.time_ms, 0)
    for column, half_life_ms in zip(RECENT_CLICKS, HALF_LIVES_MS, strict=True):
        decayed = retractions.clicks * retractions.has_hour * np.exp2(-age_ms / half_life_ms)
        numbers[:, column] = np.maximum(numbers[:, column] - np.bincount(row, decayed, len(counts)), 0)
    retracted = Buckets.merged([from_days, from_totals], [every_row, every_row])
    return replace(counts, numbers=numbers, history=BucketHistory(days, hours), retracted=retracted)


def _less(buckets: Buckets, asked: Buckets) -> tuple[Buckets, Buckets]:
    """The buckets without as many of the `asked` clicks as they have, and the clicks that this took."""

    def keys(each: Buckets) -> Ints:
        return each.ad.astype(np.int64) << 32 | each.number

    _, own, others = np.intersect1d(keys(buckets), keys(asked), assume_unique=True, return_indices=True)
    taken = np.zeros(len(buckets))
    taken[own] = np.minimum(buckets.clicks[own], asked.clicks[others])
    took = replace(buckets, impressions=np.zeros(len(buckets)), clicks=taken)[taken > 0]
    return replace(buckets, clicks=floats(buckets.clicks - taken)), took
