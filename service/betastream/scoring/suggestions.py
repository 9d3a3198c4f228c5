"""What to do with each ad, from how it did beside its campaign's other ads. docs/reports.md gives the rules."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.combinations import segments_in
from betastream.counts.record import AdCounts
from betastream.scoring.incidents import Incident
from betastream.scoring.mix import at_usual_mix
from betastream.scoring.period_counts import DailyRecords, Period, PeriodSums, daily_tables
from betastream.scoring.scores import Flag, Scores
from betastream.scoring.watch_list import ads_named
from betastream.stats import change
from betastream.stats.arrays import Bools, Floats, Ints, among, floats
from betastream.stats.lift import Lift, Strata

Suggestion = Literal["more", "pause", "refresh", "wait"]
# A smaller difference is not worth acting on, however sure it is. Pausing an ad is the larger step.
_BETTER_RATIO, _WORSE_RATIO = 1.1, 0.8
# An incident in a segment explains the drop of an ad that had this share of its impressions there.
_LEAST_SHARE_IN_SEGMENT = 0.2
_LIFETIME = Period(0, 0)


class Standpoint(NamedTuple):
    """What is known of the ads beyond their counts in the period."""

    flags: dict[Flag, Bools]
    lacks_cells: Bools
    """Which ads' cells were not read. They can be set against no other ad."""
    incidents: Sequence[Incident]


class Rule(NamedTuple):
    """`reason` may name the ad's `{peers}`, the size of its `{lift}` over them, and `{needed}` impressions."""

    suggestion: Suggestion
    reason: str
    applies: Bools


class Advice(NamedTuple):
    """The first rule that applies to an ad decides. The arrays have an entry for each ad."""

    rules: list[Rule]
    ratio: Floats
    """The ad's CTR over that of its campaign's other ads, on the same days."""
    impressions_needed: Floats


def advice_for(
    scores: Scores, records: DailyRecords, period: Period | None, sums: PeriodSums, known: Standpoint
) -> Advice:
    """`sums` are the ads' counts in the period."""
    (flags, lacks_cells, incidents), error = known, 1 - scores.settings.level
    # No ad is to be paused in favour of one that has stopped working.
    lift = _against_peers(scores, records, period, left_out=lacks_cells | flags["ctr_drop"])
    lower, upper = lift.sequence(error)
    has_peers = lift.information > 0
    is_better = (lower > 1) & (lift.ratio >= _BETTER_RATIO)
    is_worse = (upper < 1) & (lift.ratio <= _WORSE_RATIO)
    is_level = (lower > _WORSE_RATIO) & (upper < 1 / _WORSE_RATIO)

    for_evidence = np.maximum(impressions_for_evidence(scores) - sums.impressions, 0)
    is_low = for_evidence > 0
    needed = np.where(is_low, for_evidence, (lift.growth_needed(error) - 1) * sums.impressions * has_peers)
    is_open = is_low | ((lower <= 1) & (upper >= 1))
    needed *= is_open & (sums.impressions > 0)
    shares_drop, fell_behind = _drops(scores, sums, flags["ctr_drop"])
    shares_drop |= flags["ctr_drop"] & _in_wider_incident(scores.counts, incidents)
    beats_target = _beats_target(scores, sums) & ~has_peers & ~is_low
    # In a campaign that gets no clicks, no number of impressions is enough evidence.
    at_usual_rate = sums.impressions * scores.book.default.prior.mean
    is_unclicked = (sums.clicks == 0) & (at_usual_rate >= scores.thresholds.min_expected_clicks)
    rules = [
        Rule(
            "wait", "The history does not have its counts for this period.", sums.is_partial & (sums.impressions == 0)
        ),
        Rule("wait", "It was not shown in this period.", sums.impressions == 0),
        Rule("wait", "Its CTR has dropped along with those of other ads. Find the common cause first.", shares_drop),
        Rule("pause", "Its CTR has dropped sharply. Check its link and its tracking.", fell_behind),
        Rule("refresh", "Its CTR has been wearing off for two weeks or more.", flags["fatigue"]),
        Rule("refresh", "Its CTR has dropped, though not below that of {peers}.", flags["ctr_drop"]),
        Rule("wait", "Its CTR has jumped. Rule out invalid clicks first.", flags["ctr_spike"]),
        Rule("wait", "It has more clicks than impressions. Check its tracking.", flags["excess_clicks"]),
        Rule("wait", "It has had no clicks at all. Check its link and its tracking.", is_low & is_unclicked),
        Rule("wait", "It has too few impressions to judge, and needs about {needed} more.", is_low),
        Rule("wait", "Its segments were not read. The report on its campaign can judge it.", lacks_cells),
        Rule("pause", "Its CTR is {lift} lower than that of {peers}.", is_worse),
        Rule("refresh", "Its CTR is below its target.", flags["below_target"]),
        Rule("more", "It gets clicks where {peers} get none.", is_better & (lift.rival == 0)),
        Rule("more", "Its CTR is {lift} higher than that of {peers}.", is_better),
        Rule("more", "Its CTR is above its target.", beats_target),
        Rule("wait", "It ran beside no working ad that it could be compared with.", ~has_peers),
        Rule("wait", "Its CTR is {lift} lower than that of {peers}, which is too little to pause it.", upper < 1),
        Rule("wait", "Its CTR is {lift} higher than that of {peers}, which is too little to give it more.", lower > 1),
        Rule("wait", "It does about as well as {peers}.", is_level),
        Rule("wait", "It takes about {needed} more impressions to tell it from {peers}.", has_peers),
    ]
    return Advice(rules, lift.ratio, _two_digits(needed))


def impressions_for_evidence(scores: Scores) -> Floats:
    """The impressions with which each ad is no longer low on evidence."""
    return scores.thresholds.min_expected_clicks / scores.evidence.reference_rate


def _against_peers(scores: Scores, records: DailyRecords, period: Period | None, left_out: Bools) -> Lift:
    """The strata are the days. Segments are allowed for by weighting the impressions."""
    counts, drift = scores.counts, scores.book.drift.values
    days = [(rows, _weighted_days(part, scores, period)) for rows, part in records.chunks]
    if period is None:
        period, drift = _LIFETIME, drift._replace(daily_noise=0)
    campaign: Ints = np.where(left_out, -1, counts.campaign)
    clicks, impressions = daily_tables(iter(days), period, campaign, len(counts.campaigns))

    lift = Lift._make(np.zeros((len(Lift._fields), len(counts))))
    for rows, own in days:
        own = own[~left_out[rows][own.ad]] if left_out[rows].any() else own
        day = own.number - period.first
        entry = campaign[rows][own.ad].astype(np.intp) * period.days + day
        # Weighted impressions leave a rounding error where an ad ran alone.
        others = np.round(impressions.ravel()[entry] - own.impressions, 3)
        strata = Strata(own.ad, day, own.clicks, own.impressions, clicks.ravel()[entry] - own.clicks, others)
        for of_all, of_part in zip(lift, Lift.of(strata, len(campaign[rows]), drift), strict=True):
            of_all[rows] = of_part
    return lift


def _weighted_days(counts: AdCounts, scores: Scores, period: Period | None) -> Buckets:
    counts = at_usual_mix(counts, scores.book.patterns.mix).counts
    if period:
        return period.of(counts.days)
    return Buckets(np.arange(len(counts)), np.zeros(len(counts), np.intp), counts.impressions, counts.clicks)


def _drops(scores: Scores, sums: PeriodSums, has_dropped: Bools) -> tuple[Bools, Bools]:
    """Which ads' drops are shared by most of the other traffic, and which have taken the ad below its peers."""
    campaign = scores.counts.campaign

    def of_peers(values: Floats) -> Floats:
        return floats(np.bincount(campaign, values)[campaign] - values)

    in_drop, of_others = sums.impressions * has_dropped, of_peers(sums.impressions)
    is_store_wide = in_drop.sum() - in_drop > (sums.impressions.sum() - sums.impressions) / 2
    is_shared = has_dropped & np.where(of_others > 0, of_peers(in_drop) > of_others / 2, is_store_wide)

    rows = np.flatnonzero(has_dropped & ~is_shared)
    usual = np.where(of_others > 0, of_peers(sums.clicks) / np.maximum(of_others, 1), 0)
    fell_behind = np.zeros(len(scores), bool)
    if len(rows):
        _, upper = scores[rows].current_interval
        fell_behind[rows] = upper < np.maximum(usual, scores.posterior.mean / 2)[rows]
    return is_shared, fell_behind


def _in_wider_incident(counts: AdCounts, incidents: Sequence[Incident]) -> Bools:
    """Which ads are hit by a drop of the store, their campaign or a segment, and have no incident of their own."""
    names = {
        scope: {each.name for each in incidents if (each.kind, each.scope) == ("ctr_drop", scope)}
        for scope in ("store", "segment", "campaign", "ad")
    }
    is_hit = ads_named(counts, (), names["campaign"]) | bool(names["store"])
    if counts.cells and names["segment"]:
        cells = counts.cells.counts
        is_there = np.array([not names["segment"].isdisjoint(segments_in(name)) for name in cells.campaigns])
        there = np.bincount(counts.cells.ad, cells.impressions * is_there[cells.campaign], len(counts))
        is_hit |= there > _LEAST_SHARE_IN_SEGMENT * counts.impressions
    return is_hit & ~among(counts.ids, names["ad"])


def _beats_target(scores: Scores, sums: PeriodSums) -> Bools:
    """The test behind `below_target`, turned round."""
    rows = np.flatnonzero(sums.clicks > _BETTER_RATIO * sums.impressions * scores.target)
    misses = np.maximum(sums.impressions - sums.clicks, 0)[rows]
    log_odds = change.log_odds_below(misses, sums.impressions[rows], 1 - scores.target[rows])
    beats = np.zeros(len(scores), bool)
    beats[rows] = log_odds > np.log(scores.settings.flags.below_target_odds)
    return beats


def _two_digits(numbers: Floats) -> Floats:
    unit = 10 ** np.maximum(np.floor(np.log10(np.maximum(numbers, 1))) - 1, 0)
    return floats(np.ceil(numbers / unit) * unit)
