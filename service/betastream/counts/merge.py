"""How records add up. This is the one place in Python; store/lua/ads.lua does the same inside Redis."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from betastream.counts.buckets import HOURS_KEPT, BucketHistory, BucketLength, Buckets
from betastream.counts.calendar import Calendar
from betastream.counts.combinations import REFERENCE_DIGITS, segments_in
from betastream.counts.record import COLUMN, FIELDS, HALF_LIVES_MS, RECENT_CLICKS, RECENT_IMPRESSIONS, AdCounts, Cells
from betastream.settings import Measure
from betastream.stats.arrays import Floats, Ints, objects, rows_of_groups
from betastream.stats.samples import pooled


class Sums(NamedTuple):
    """One row for each ad."""

    numbers: Floats
    campaign: Ints


def add_up(ad: Ints, campaign: Ints, columns: Sequence[Floats], ads: int) -> Sums:
    """Adds up the rows of each ad. The result does not depend on their order.

    `ad` numbers each row's ad from 0, and `columns` has an array for each of the record's FIELDS. `campaign` numbers
    the campaigns in the order of their names, with 0 for none. An ad gets the campaign that was named last, and the
    greatest name on a tie.
    """
    given = dict(zip(FIELDS, columns, strict=True))
    sums = np.zeros((len(FIELDS), ads))
    total = dict(zip(FIELDS, sums, strict=True))

    total["impressions"][:] = np.bincount(ad, given["impressions"], ads)
    total["clicks"][:] = np.bincount(ad, given["clicks"], ads)

    np.maximum.at(total["last_ms"], ad, given["last_ms"])
    total["first_ms"][:] = total["last_ms"]
    np.minimum.at(total["first_ms"], ad, np.where(given["first_ms"] > 0, given["first_ms"], np.inf))

    # Each row decays to its ad's last event. One without a time is infinitely old.
    minus_age_ms = np.where(given["last_ms"] > 0, given["last_ms"] - total["last_ms"][ad], -np.inf)
    clicked = np.flatnonzero(given["clicks"] != 0)
    for half_life_ms, impressions, clicks in zip(HALF_LIVES_MS, RECENT_IMPRESSIONS, RECENT_CLICKS, strict=True):
        decay = np.exp2(minus_age_ms / half_life_ms)
        sums[impressions] = np.bincount(ad, decay * columns[impressions], ads)
        sums[clicks] = np.bincount(ad[clicked], decay[clicked] * columns[clicks][clicked], ads)

    latest_campaign = np.zeros(ads, dtype=np.intp)
    if campaign.any():
        np.maximum.at(total["campaign_ms"], ad, given["campaign_ms"] * (campaign > 0))
        latest = np.flatnonzero(given["campaign_ms"] == total["campaign_ms"][ad])
        np.maximum.at(latest_campaign, ad[latest], campaign[latest])
    return Sums(sums.T, latest_campaign)


def merged(parts: Sequence[AdCounts], measures: dict[str, Measure], calendar: Calendar) -> AdCounts:
    """One record for each ad that any of `parts` has."""
    ids = list(dict.fromkeys(chain.from_iterable(part.ids for part in parts)))
    campaigns = sorted({"", *chain.from_iterable(part.campaigns for part in parts)})
    ad_numbers = {ad_id: number for number, ad_id in enumerate(ids)}
    campaign_numbers = {name: number for number, name in enumerate(campaigns)}

    # The empty arrays stand in when there are no parts.
    ads: list[Ints] = [np.zeros(0, np.intp)]
    named: list[Ints] = [np.zeros(0, np.intp)]
    numbers: list[Floats] = [np.zeros((0, len(FIELDS)))]
    for part in parts:
        renumbered = np.array([campaign_numbers[name] for name in part.campaigns], np.intp)
        ads.append(np.fromiter(map(ad_numbers.__getitem__, part.ids), np.intp, len(part)))
        named.append(renumbered[part.campaign])
        numbers.append(part.numbers)
    ad = np.concatenate(ads)
    sums = add_up(ad, np.concatenate(named), list(np.concatenate(numbers).T), len(ids))

    samples = {}
    for name, measure in measures.items():
        rows = np.concatenate([np.zeros((0, 4)), *(part.samples[name] for part in parts)])
        samples[name] = pooled(rows, ad, len(ids), by_exposure=bool(measure.exposure))
    days = Buckets.merged([part.days for part in parts], ads[1:])
    hours = Buckets.merged([part.hours for part in parts], ads[1:])
    history = BucketHistory(days, hours)
    cells = _merged_cells([part.cells for part in parts if part.cells], ad_numbers, calendar)
    retracted = Buckets.merged([part.retracted for part in parts], ads[1:])
    return AdCounts(objects(ids), sums.campaign, campaigns, sums.numbers, samples, history, calendar, cells, retracted)


def _merged_cells(parts: list[Cells], ad_numbers: dict[str, int], calendar: Calendar) -> Cells | None:
    if not parts:
        return None
    counts = merged([part.counts for part in parts], {}, calendar)
    ad = np.array([ad_numbers[cell_id[REFERENCE_DIGITS:]] for cell_id in counts.ids])
    order = np.argsort(ad, kind="stable")
    return Cells(ad[order], counts[order])


def by_campaign(counts: AdCounts, days_kept: int, hours_kept: int = 0) -> AdCounts:
    """A record for each campaign, as if it were one ad with the campaign's name.

    Given the records of cells, it adds them up by combination.
    """
    campaigns = len(counts.campaigns)
    sums = add_up(counts.campaign, counts.campaign, list(counts.numbers.T), campaigns)
    last_hour = counts.calendar.hour(sums.numbers[:, COLUMN["last_ms"]])
    days = _buckets_by_campaign(counts, "day", counts.calendar.day_of_hour(last_hour), days_kept)
    hours = _buckets_by_campaign(counts, "hour", last_hour, hours_kept) if hours_kept else Buckets.none()
    names, history = objects(counts.campaigns), BucketHistory(days, hours)
    records = AdCounts(names, np.arange(campaigns), counts.campaigns, sums.numbers, {}, history, counts.calendar)
    return replace(records, retracted=Buckets.merged([counts.retracted], [counts.campaign]))


def _buckets_by_campaign(counts: AdCounts, by: BucketLength, newest: Ints, kept: int) -> Buckets:
    """Each campaign's buckets, back from its `newest`. Before those, only ads that ended early still have theirs."""
    impressions, clicks = np.zeros((2, len(newest) * kept))
    for rows, part in counts.chunks():
        buckets = part.buckets(by)
        campaign = counts.campaign[rows][buckets.ad].astype(np.intp)
        age = newest[campaign] - buckets.number
        is_kept = (age >= 0) & (age < kept)
        entry = (campaign * kept + age)[is_kept]
        np.add.at(impressions, entry, buckets.impressions[is_kept])
        np.add.at(clicks, entry, buckets.clicks[is_kept])
    campaign, age = np.divmod(np.arange(len(clicks)), kept)
    return Buckets.summed(campaign, newest[campaign] - age, impressions, clicks)


def in_segments(cells: AdCounts) -> tuple[Ints, Ints, list[str]]:
    """Every pair of a cell's row and one of its segments, as two arrays, and the sorted names of the segments."""
    pairs = [(number, name) for number, each in enumerate(cells.campaigns) for name in segments_in(each)]
    combination = np.array([number for number, _ in pairs], np.intp)
    names, segment = np.unique(objects([name for _, name in pairs]), return_inverse=True)
    pair, cell = rows_of_groups(combination, cells.campaign)
    return cell, segment[pair], names.tolist()


def by_segment(cells: AdCounts, days_kept: int) -> AdCounts:
    """A record for each segment, from those of cells."""
    combinations = by_campaign(cells, days_kept, HOURS_KEPT)
    row, segment, names = in_segments(combinations)
    return by_campaign(replace(combinations[row], campaign=segment, campaigns=names), days_kept, HOURS_KEPT)


def all_together(counts: AdCounts, by: BucketLength) -> Buckets:
    """The days or hours of all the ads, as those of one."""
    total, one_row = Buckets.none(), np.zeros(len(counts) + 1, np.int32)
    for _, part in counts.chunks():
        total = Buckets.merged([total, part.buckets(by)], [one_row, one_row])
    return total
