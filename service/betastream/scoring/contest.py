"""Which of some ads leads, and whether it is safe to call it the winner. docs/winners.md gives the rules."""

import math
from typing import NamedTuple

import numpy as np

from betastream.counts.calendar import DAY_MS, HOUR_MS, Calendar
from betastream.counts.record import AdCounts
from betastream.scoring.overlap import Showings, Slots, latest_slots, showings_of
from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.drift import Drift
from betastream.stats.lift import USUAL_LOG_LIFT, Lift, Strata
from betastream.stats.windows import ratio_of

# The traffic of this many latest days is taken to go on.
_PACE_DAYS = 3
_MOST_DAYS_NEEDED = 3650
_TELLING_CLICKS = USUAL_LOG_LIFT**-2
# Ads that ran at different times can beat one another in a circle.
_MOST_CHANGES_OF_LEADER = 4


class ContestRules(NamedTuple):
    """What a contest takes from the settings and from what the store has learned."""

    level: float
    days_kept: int
    drift: Drift
    ctr_cycle: Floats
    """The store's usual CTR at each hour's number modulo 24."""


class Contest(NamedTuple):
    """Ads are named by their rows. The arrays have an entry for each ad, with the leader's CTR over that ad's."""

    leader: int
    runner_up: int
    is_compared: Bools
    """Whether the ad is another one than the leader, and ran somewhere beside it."""
    ratio: Floats
    lower: Floats
    upper: Floats
    is_unbeaten: Bools
    """Whether the ad is a rival that the leader has not surely beaten."""
    period_ms: tuple[float, float] | None
    days_needed: int | None


def contest_of(counts: AdCounts, rules: ContestRules, now_ms: float, first_day: int | None = None) -> Contest | None:
    """None if no two of the ads have run in one place at one time, from `first_day` on."""
    slots = latest_slots(counts, rules.days_kept)
    day_of_slot = slots.day if slots else np.zeros(1, np.intp)
    shown = showings_of(counts, slots)
    shown = _since_todays_ads_began(shown, day_of_slot[shown.slot], first_day)
    has_company = np.bincount(shown.stratum)[shown.stratum] > 1
    if not has_company.any():
        return None
    day = day_of_slot[shown.slot]
    leader = _leader(shown, _surest(shown.only(has_company)), day - day.min(), rules.drift)

    # An ad that ended before the leader began is no rival. One that ran elsewhere, later or in no day is unbeaten.
    is_rival = np.bincount(shown.ad, day >= day[shown.ad == leader].min(), len(counts)) > 0
    if slots:
        is_rival |= (counts.impressions > 0) & (counts.days.totals(len(counts))[1] == 0)
    is_rival[leader] = False
    strata = _beside(leader, shown, day - day.min())
    is_shared = (strata.impressions > 0) & (shown.ad != leader)
    is_compared = np.bincount(shown.ad, is_shared, len(counts)) > 0
    error = (1 - rules.level) / math.comb(int(is_rival.sum()) + 1, 2)

    # Counts without days cover an unknown number of them.
    drift = rules.drift if slots else rules.drift._replace(daily_noise=0)
    lift = Lift.of(strata, len(counts), drift)
    lower, upper = lift.sequence(error)
    period_ms = None
    if slots:
        at_own_hours = _beside(leader, _at_own_hours(shown, slots, rules.ctr_cycle), strata.day)
        other_lower, other_upper = Lift.of(at_own_hours, len(counts), drift).sequence(error)
        lower, upper = np.minimum(lower, other_lower), np.maximum(upper, other_upper)
        period_ms = _period_ms(slots, shown.slot[is_shared], counts.calendar, now_ms)

    unbeaten = is_rival & (lower <= 1)
    days_needed = None if unbeaten.any() else 0
    if period_ms and unbeaten.any():
        pace_day = int(counts.calendar.day(now_ms)) - _PACE_DAYS + 1
        pace_days = (now_ms - max(counts.calendar.start_of_day_ms(pace_day), period_ms[0])) / DAY_MS
        latest = np.bincount(shown.ad, strata.terms()[2] * (day >= pace_day), len(counts))
        days_needed = _days_needed(lift.of_pairs(unbeaten), error, floats(latest[unbeaten] / max(pace_days, 0.01)))
    runner_up = int(np.flatnonzero(is_compared)[upper[is_compared].argmin()])
    return Contest(leader, runner_up, is_compared, lift.ratio, lower, upper, unbeaten, period_ms, days_needed)


def _since_todays_ads_began(shown: Showings, day: Ints, first_day: int | None) -> Showings:
    """Without the days before `first_day`, or before any of the ads of the last day ran. Those were other contests."""
    if not len(day):
        return shown
    began = day[np.isin(shown.ad, shown.ad[day == day.max()])].min()
    return shown.only(day >= max(began, first_day or began))


def _surest(shown: Showings) -> int:
    """The ad whose clicks are most surely above those that the average ad had in its strata."""
    clicks, impressions = (
        np.bincount(shown.stratum, each)[shown.stratum] for each in (shown.clicks, shown.impressions)
    )
    observed = np.bincount(shown.ad, shown.clicks)
    expected = np.bincount(shown.ad, shown.impressions * clicks / impressions)
    lower_bound = (observed - 2 * np.sqrt(observed)) / (expected + 1)
    return int(np.where(np.bincount(shown.ad) > 0, lower_bound, -np.inf).argmax())


def _leader(shown: Showings, leader: int, day: Ints, drift: Drift) -> int:
    """The `leader` gives way to an ad that did better where both ran, unless that is a small ad with a few clicks."""
    clicks = np.bincount(shown.ad, shown.clicks)
    for _ in range(_MOST_CHANGES_OF_LEADER):
        lift = Lift.of(_beside(leader, shown, day), len(clicks), drift)
        is_better = (lift.ratio < 1) & ((lift.information > _TELLING_CLICKS) | (clicks >= clicks[leader]))
        if not is_better.any():
            break
        leader = int(np.where(is_better, lift.ratio, 1).argmin())
    return leader


def _beside(leader: int, shown: Showings, day: Ints) -> Strata:
    """Every showing as the rival's side of a pair, which is numbered by the rival's row."""
    is_leader = shown.ad == leader
    clicks, impressions = (
        floats(np.bincount(shown.stratum, each * is_leader))[shown.stratum]
        for each in (shown.clicks, shown.impressions)
    )
    return Strata(shown.ad, day, clicks, impressions, shown.clicks, shown.impressions)


def _at_own_hours(shown: Showings, slots: Slots, ctr_cycle: Floats) -> Showings:
    """As if each ad had run on the earlier days at the times of day at which it ran on the last whole one.

    The cycle is only roughly known, so its effect is taken twice.
    """
    is_hour = shown.slot >= slots.days
    factor = ctr_cycle[slots.hour[np.maximum(shown.slot - slots.days, 0)] % 24]
    hourly = shown.impressions * is_hour * (slots.day[shown.slot] == slots.day[-1] - 1)
    own_factor = ratio_of(floats(np.bincount(shown.ad, hourly * factor)), floats(np.bincount(shown.ad, hourly)))
    return shown._replace(impressions=shown.impressions * np.where(is_hour, 1, own_factor[shown.ad] ** 2))


def _period_ms(slots: Slots, shared: Ints, calendar: Calendar, now_ms: float) -> tuple[float, float]:
    """From the start of the first of the `shared` slots to the end of the last, but not past now."""
    days = slots.day[shared[shared < slots.days]].tolist()
    hours = slots.hour[shared[shared >= slots.days] - slots.days].tolist()
    edges_ms = []
    if hours:
        first_ms, last_ms = (calendar.start_of_hour(hour).timestamp() * 1000 for hour in (min(hours), max(hours)))
        edges_ms += [first_ms, last_ms + HOUR_MS]
    if days:
        edges_ms += [calendar.start_of_day_ms(min(days)), calendar.start_of_day_ms(max(days) + 1)]
    return min(edges_ms), max(min(max(edges_ms), now_ms // 1000 * 1000), min(edges_ms))


def _days_needed(lift: Lift, error: float, daily_information: Floats) -> int | None:
    """Until the last of these pairs is decided. None if one of them gains nothing, or would take ten years."""
    if not daily_information.all():
        return None
    days = float(((lift.growth_needed(error) - 1) * lift.information / daily_information).max())
    return math.ceil(days) if days <= _MOST_DAYS_NEEDED else None
