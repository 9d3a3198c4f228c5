"""Folding turns many events into one change for each ad, so that Redis's work follows ads and not events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betastream.counts.buckets import BucketHistory, Buckets
from betastream.counts.calendar import Calendar
from betastream.counts.combinations import combinations_of, reference_of
from betastream.counts.merge import add_up
from betastream.counts.record import COLUMN, HALF_LIVES_MS, AdCounts, Cells
from betastream.events.event_table import NO_AD, Events
from betastream.stats.arrays import Bools, Floats, Ints, objects
from betastream.stats.samples import pooled


class Fold(NamedTuple):
    """What some events add to each ad that they name."""

    counts: AdCounts
    events: Ints
    """How many of the events each ad had."""


class JoinFold(NamedTuple):
    """Events with impression ids, and what they add if no impression among them is a copy and no click counts."""

    events: Events
    fold: Fold


def fold(events: Events, calendar: Calendar, dated: Bools | None = None) -> Fold:
    """For accepted events that all name their ad. The history gets those in `dated`, or else all with a time."""
    dated = events.time_ms > 0 if dated is None else dated
    counts, events_of_ad = _fold_records(events, calendar, dated)
    return Fold(replace(counts, cells=_fold_cells(events, calendar, dated)), events_of_ad)


def _fold_cells(events: Events, calendar: Calendar, dated: Bools) -> Cells | None:
    """Each cell is folded as if it were an ad, and its combination a campaign."""
    if len(events.segments) == 1:
        return None
    in_cell = np.flatnonzero(events.segment.any(axis=1))
    if not len(in_cell):
        return None
    row_of_ad = np.cumsum(np.bincount(events.ad) > 0) - 1
    events = events[in_cell]
    combinations, combination = combinations_of(events)
    keys, cell = np.unique(events.ad.astype(np.int64) * len(combinations) + combination, return_inverse=True)
    own_ad, own_combination = np.divmod(keys, len(combinations))
    ids = objects(list(map(reference_of, combinations)))[own_combination] + events.ads[own_ad]
    as_ads = replace(events, ads=ids, ad=cell, campaigns=combinations, campaign=combination, measures={})
    return Cells(row_of_ad[own_ad], _fold_records(as_ads, calendar, dated[in_cell]).counts)


def _fold_records(events: Events, calendar: Calendar, dated: Bools) -> Fold:
    time_ms, campaign_ms = events.time_ms, events.time_ms
    if events.joinable.any():
        # A joined click only names the campaign of an ad that has no other.
        joined_click = events.joinable & (events.impressions == 0)
        campaign_ms = np.where(joined_click, 0, time_ms)
    # An event is a record of its own, with nothing decayed yet.
    recent = [events.impressions] * len(HALF_LIVES_MS) + [events.clicks] * len(HALF_LIVES_MS)
    columns = [events.impressions, events.clicks, time_ms, time_ms, campaign_ms, *recent]
    sums = add_up(events.ad, events.campaign, columns, len(events.ads))

    events_of_ad = np.bincount(events.ad, minlength=len(events.ads))
    present = np.flatnonzero(events_of_ad)
    samples = {name: _measure_samples(events, name, sums.numbers)[present] for name in events.measures}
    hours = _hours(events, calendar, dated).of_ads(present)
    counts = AdCounts(
        ids=events.ads[present],
        campaign=sums.campaign[present],
        campaigns=events.campaigns,
        numbers=sums.numbers[present],
        samples=samples,
        history=BucketHistory(hours.by_day(calendar), hours),
        calendar=calendar,
    )
    return Fold(counts, events_of_ad[present])


def fold_for_join(events: Events, calendar: Calendar, size: int, require_impression: bool) -> Iterator[JoinFold]:
    """Cuts accepted events with impression ids into parts of at most `size`, and folds each part.

    Clicks and the values of measures count only once the store has seen that they are no copies. They are folded with
    amounts of 0, which makes their ad exist.
    """
    events = events.separated()
    # An ad's events stay together, so that few parts have to touch its record.
    by_ad = np.argsort(events.ad, kind="stable")
    for start in range(0, len(events), size):
        part = events[by_ad[start : start + size]].compacted()
        no_values = {name: np.zeros_like(table) for name, table in part.observed.items()}
        impressions_only = replace(part, clicks=np.zeros(len(part)), observed=no_values)
        needs_ad = part.ad != NO_AD
        if require_impression:
            needs_ad &= (part.clicks == 0) | part.observes
        # A click's cell is that of its impression, which only the store knows.
        impressions_only = replace(impressions_only, segment=part.segment * (part.clicks == 0)[:, None])
        yield JoinFold(part, fold(impressions_only[needs_ad], calendar))


def _hours(events: Events, calendar: Calendar, dated: Bools) -> Buckets:
    events = events[dated]
    return Buckets.summed(events.ad, calendar.hour(events.time_ms), events.impressions, events.clicks)


def _measure_samples(events: Events, name: str, numbers: Floats) -> Floats:
    """Each ad's row of (exposure, n, mean, m2). `numbers` are the ads' folded records."""
    measure, observed = events.measures[name], events.observed[name]
    used = np.flatnonzero(observed[:, 1])
    no_spread = np.zeros(len(used))
    rows = np.column_stack([observed[used], no_spread])
    samples = pooled(rows, events.ad[used], len(events.ads), by_exposure=bool(measure.exposure))
    if measure.counted_per:
        samples[:, 0] = numbers[:, COLUMN["clicks" if measure.counted_per == "click" else "impressions"]]
    return samples
