"""When a shift began, and how large it has been since: a step, fitted by weighted Poisson likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.timeline import DECAYED_DAY, DECAYED_HOUR, FIRST_DAYS, HOUR_DAYS, Timeline
from betastream.stats.windows import Direction, Windows, ratio_of, sure

_NEAR_DAYS = 2
_SURELY_BEGUN = 20
# A shift that shows best in decayed counts began at most this long ago.
_RECENT_DAYS = 3 * HOUR_DAYS
_MINUTE_DAYS = HOUR_DAYS / 60
# An hour holds what came in its first seconds before a stop, so whole minutes would not fit that step.
_EARLY_IN_HOUR = np.geomspace(1 / 120, 3, 16) * _MINUTE_DAYS
# The variance of the log rate from hour to hour, and that of the level just before the step around the baseline.
_HOURLY_VARIANCE, _LEVEL_VARIANCE = 0.002, 0.03
_DEPTHS = np.linspace(0, 0.9, 46)
_HEIGHTS = np.geomspace(1.1, 1000, 120)
# Things more often stop than nearly stop, so a ratio of 0 is preferred by this much log likelihood.
_FOR_A_FULL_STOP = 3
# The whole periods after the onset give the ratio by themselves once this many counts were expected in them.
_ENOUGH_EXPECTED = 30


class Onset(NamedTuple):
    """A shift, measured from its start."""

    time: float
    """In days from now."""
    ratio: float
    """The rate since then over the rate before."""
    missing: float
    """How many fewer were observed since then than expected. It is negative for a spike."""
    usual: float
    """What the unit's latest exposure would bring at the rate before, as a count that decays by the day."""


def find_onset(unit: Windows, window: int, direction: Direction) -> Onset:
    """For one unit whose shift shows in that window. A time is found to the minute within the hours that are kept."""
    timeline = unit.timeline
    if window >= timeline.periods:
        return _fit(unit, window, direction, _times_between(timeline, -_RECENT_DAYS, 0))
    period = _first_period(unit, window, direction)
    start = timeline.period_starts[period]
    if not timeline.is_hour[period]:
        return _fit(unit, period, direction, np.array([start]))
    return _fit(unit, period, direction, _times_between(timeline, start - HOUR_DAYS, min(start + 2 * HOUR_DAYS, 0)))


def measured_from(unit: Windows, time: float, direction: Direction) -> Onset:
    """For one unit whose shift is known to have begun at that time."""
    period = unit.timeline.period_at(time)
    has_baseline = unit.rate[0, period] > 0
    return _fit(unit, period if has_baseline else -1, direction, np.array([time]))


def _times_between(timeline: Timeline, first: float, end: float) -> Floats:
    """The times at which a step is tried, in order: each minute, and more often early in an hour."""
    early = timeline.period_starts[timeline.is_hour, None] + _EARLY_IN_HOUR
    return floats(np.union1d(np.arange(first, end, _MINUTE_DAYS), early[(first < early) & (early < end)]))


def _weighted(unit: Windows, window: int) -> tuple[Floats, Floats]:
    """The observed and the expected count of each column, weighted by how much it can be trusted."""
    _, r, c = unit.noise.of_ads
    expected = unit.series.exposure[0] * unit.rate[0, window]
    daily_variance = r * unit.series.concentration[0] + unit.noise.shared
    variance = np.concatenate(
        [np.where(unit.timeline.is_hour, _HOURLY_VARIANCE, daily_variance), [_HOURLY_VARIANCE] * 3]
    )
    weight = 1 / (1 + c + variance * expected)
    return unit.series.observed[0] * weight, expected * weight


def _first_period(unit: Windows, window: int, direction: Direction) -> int:
    """The period near the window's start from which on the counts differ most surely."""
    timeline = unit.timeline
    is_considered = np.append(timeline.period_starts < timeline.starts[window] + _NEAR_DAYS + FIRST_DAYS, [False] * 3)
    observed, expected = (column * is_considered @ timeline.until_now for column in _weighted(unit, window))
    is_near = np.abs(timeline.starts - timeline.starts[window]) <= _NEAR_DAYS
    is_possible = is_near & (unit.rate[0] > 0) & (unit.series.exposure[0] @ timeline.own > 0)
    evidence = sure(observed, expected) * is_possible * direction.passes(ratio_of(observed, expected), 1)
    # A stretch in which all was well parts this shift from an earlier one.
    best_later = np.maximum.accumulate(evidence[::-1])[::-1]
    was_well = np.flatnonzero(is_possible & (best_later > _SURELY_BEGUN) & (evidence < best_later / 2))
    evidence[: was_well.max(initial=0)] = 0
    return int(evidence.argmax()) if evidence.any() else window


def _fit(unit: Windows, window: int, direction: Direction, times: Floats) -> Onset:
    """The likeliest step at one of these times."""
    timeline = unit.timeline
    observed, expected = _weighted(unit, window)
    is_recent = times[-1] > -_RECENT_DAYS
    used = np.append(timeline.period_ends > times[0] - _RECENT_DAYS, [False, is_recent, is_recent]) & (expected > 0)
    used[:DECAYED_DAY] &= timeline.period_starts < times[-1] + FIRST_DAYS
    after = timeline.share_after(times)

    # The axes are the times, the ratios and the columns. The level before the step is free, within its variance.
    ratios = _DEPTHS if direction.sign < 0 else _HEIGHTS
    shape = np.maximum(1 + after[:, None, used] * (ratios[:, None] - 1), 1e-3)
    total = observed[used].sum() + 1 / _LEVEL_VARIANCE
    level = total / (shape @ expected[used] + 1 / _LEVEL_VARIANCE)
    log_likelihood = np.log(shape) @ observed[used] + special.xlogy(total, level)
    log_likelihood += _FOR_A_FULL_STOP * (ratios == 0)
    time, ratio = np.unravel_index(log_likelihood.argmax(), log_likelihood.shape)
    return _measured(unit, window, float(times[time]), floats(after[time]), float(ratios[ratio]))


def _measured(unit: Windows, window: int, time: float, after: Floats, fitted_ratio: float) -> Onset:
    periods = slice(DECAYED_DAY)
    observed, expected = unit.series.observed[0, periods], unit.series.exposure[0, periods] * unit.rate[0, window]
    after = after[periods]
    # The step may lie anywhere in its period, so that is left out where the later ones suffice.
    is_later = unit.timeline.period_starts > time + _MINUTE_DAYS
    if expected[is_later].sum() < _ENOUGH_EXPECTED and unit.series.exposure[0, DECAYED_HOUR] > 0:
        ratio = fitted_ratio
    else:
        whole = is_later if expected[is_later].sum() >= _ENOUGH_EXPECTED else after > 0
        ratio = ratio_of(observed[whole].sum(), expected[whole].sum()).item()
    usual = unit.series.exposure[0, DECAYED_DAY] * unit.rate[0, window]
    return Onset(time, ratio, float(expected @ after * (1 - ratio)), float(usual))
