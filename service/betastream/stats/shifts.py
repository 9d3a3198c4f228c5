"""One test for a lasting change in any unit's rate.

docs/incidents.md gives the method. The constants are calibrated by the simulations in tests/simulations/.
"""

from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.own_past import differs_from_own_cycle, differs_from_usual_days, own_noise
from betastream.stats.timeline import DECAYED_HOUR, DECAYED_MINUTES, FIRST_DAYS, HOUR_DAYS
from betastream.stats.windows import DROP, SPIKE, TINY, Direction, Windows, ratio_of, sure, unusual

NO_WINDOW = -1
# The log likelihood ratio against chance alone that any shift needs. It keeps small counts quiet at every look.
_SURE = 11
# The same for a shift that is already known to go on.
_STILL_SURE = 3
# One person's clicks can come in a burst, so a spike needs this many.
_LEAST_IN_SPIKE = 20
# This much of a day's noise is left in a baseline, since that averages about three days.
_NOISE_IN_BASELINE = 0.35
# With less drift than this, a slow decline would pass for a step.
_LEAST_DRIFT = 0.003


class Shifts(NamedTuple):
    """For each unit, the window in which its rate has shifted and not come back, or NO_WINDOW."""

    window: Ints
    unusual: Floats
    """The log likelihood ratio of the shift against the unit's natural noise, or 0."""


def find_shifts(windows: Windows, direction: Direction, threshold: Floats | float, doubt: float) -> Shifts:
    """The most unusual window of each unit, among those that are more unusual than its `threshold`.

    A shift is over once some later window is back to normal by `doubt` standard errors.
    """
    window, best_score = np.full(len(windows.rate), NO_WINDOW), np.zeros(len(windows.rate))
    threshold = np.broadcast_to(threshold, len(window))[:, None]
    # Each stage takes longer than the one before, and sees only the units that have passed that.
    rows = np.flatnonzero(may_shift(windows, direction) & np.isfinite(threshold[:, 0]))
    if len(rows):
        score = _scores(windows.of_units(rows), direction, least_variance=0)
        passed = (score > threshold[rows]).any(axis=1)
        rows, score = rows[passed], score[passed]
    if len(rows):
        window[rows], best_score[rows] = _strongest(windows.of_units(rows), direction, score, threshold[rows], doubt)
    return Shifts(window, best_score)


def may_shift(windows: Windows, direction: Direction) -> Bools:
    """A quick test that no unit with such a shift fails."""
    is_far = direction.passes(windows.observed, direction.ends * windows.expected)
    is_far &= (windows.observed - windows.expected) ** 2 > _SURE * windows.expected
    rows = np.flatnonzero(is_far.any(axis=1))
    unit, window = np.nonzero(is_far[rows])
    by_chance = windows.of_units(rows).baseline_variance[unit, window]
    is_sure = unusual(windows.observed[rows[unit], window], windows.expected[rows[unit], window], by_chance) > _SURE
    return np.bincount(rows[unit[is_sure]], minlength=len(is_far)) > 0


def lasting_window(windows: Windows, direction: Direction, since: float, doubt: float) -> int:
    """For one unit whose shift began at that time: the window that shows best that it goes on, or NO_WINDOW."""
    ends = np.concatenate([windows.timeline.period_ends, [0, 0]])
    evidence = sure(windows.observed, windows.expected) * (ends > since - HOUR_DAYS)
    goes_on = direction.passes(windows.ratio, direction.ends) & ~_is_over(windows, direction, doubt)
    window = int((evidence * goes_on).argmax())
    return window if (evidence * goes_on)[0, window] > _STILL_SURE else NO_WINDOW


def _scores(windows: Windows, direction: Direction, least_variance: Floats | float) -> Floats:
    """How unusual each window is, in all or in its first days. It is 0 unless it is surely past the limit."""
    days = -windows.timeline.starts
    expected = _allowing_for_lag(windows, direction)
    is_sure = direction.passes(ratio_of(windows.observed, expected), direction.begins)
    is_sure &= unusual(windows.observed, expected, windows.baseline_variance) > _SURE
    if direction is SPIKE:
        is_sure &= windows.observed > _LEAST_IN_SPIKE * windows.timeline.information
    # A window in which nothing happened at first says the same as the next.
    is_sure &= windows.series.exposure @ windows.timeline.own > 0
    in_all = unusual(windows.observed, expected, np.maximum(_natural_variance(windows, days), least_variance))

    observed, exposure = _first_days(windows)
    variance = np.maximum(_natural_variance(windows, np.minimum(days, FIRST_DAYS)), least_variance)
    began_so = (days > FIRST_DAYS) & direction.passes(ratio_of(observed, exposure * windows.rate), direction.begins)
    return floats(np.maximum(in_all, unusual(observed, exposure * windows.rate, variance) * began_so) * is_sure)


def _strongest(windows: Windows, direction: Direction, first_scores: Floats, threshold: Floats, doubt: float) -> Shifts:
    stands = differs_from_usual_days(windows, direction) & differs_from_own_cycle(windows, direction)
    stands &= ~_is_over(windows, direction, doubt)
    score = _scores(windows, direction, own_noise(windows, before=(first_scores * stands).argmax(axis=1)))
    score *= stands & (score > threshold)

    # A rate that shifted again days later is reported from the second time.
    units, best, starts = np.arange(len(score)), score.argmax(axis=1), windows.timeline.starts
    first_rate = ratio_of(*_first_days(windows))[units, best, None]
    shifted_again = direction.passes(windows.ratio * windows.rate, direction.begins * first_rate)
    later_score = score * shifted_again * (starts > starts[best, None] + FIRST_DAYS)
    best = np.where(later_score.any(axis=1), later_score.argmax(axis=1), best)
    return Shifts(np.where(score.any(axis=1), best, NO_WINDOW), score[units, best])


def _first_days(windows: Windows) -> tuple[Floats, Floats]:
    """What was observed in each window's first days, and the exposure."""
    matrix = windows.timeline.first_days * windows.scale
    return windows.series.observed @ matrix, windows.series.exposure @ matrix


def _allowing_for_lag(windows: Windows, direction: Direction) -> Floats:
    """The expected counts, moved towards a shift by as many clicks as may be on their way or come from before."""
    exposure = windows.series.exposure
    if not windows.noise.trails:
        return windows.expected
    if direction is SPIKE:
        return floats(windows.expected + exposure @ windows.timeline.late * windows.rate * windows.scale)
    surge = np.maximum(exposure[:, DECAYED_MINUTES] - exposure[:, DECAYED_HOUR] / 12, 0)
    return floats(np.maximum(windows.expected - surge[:, None] * windows.rate * windows.scale, 0))


def _natural_variance(windows: Windows, days: Floats) -> Floats:
    """That of the log of observed over expected, beyond the window's own Poisson noise, in windows of `days`."""
    q, r, _ = windows.noise.of_ads
    exposure = windows.series.exposure
    age = ratio_of(exposure @ windows.timeline.baseline_age, exposure @ windows.timeline.baseline)
    of_one_ad = max(q, _LEAST_DRIFT) * (age / 2 + days / 3) + r * (_NOISE_IN_BASELINE + 1 / np.maximum(days, 1))
    return floats(windows.baseline_variance + windows.series.concentration[:, None] * of_one_ad + windows.noise.shared)


def _is_over(windows: Windows, direction: Direction, doubt: float) -> Bools:
    """Whether some later window has a rate that is back on the usual side of the limit."""
    observed = windows.series.observed @ windows.timeline.until_now * windows.scale
    exposure = windows.series.exposure @ windows.timeline.until_now * windows.scale
    bound = (observed + direction.sign * doubt * np.sqrt(observed + 1)) / np.maximum(exposure, TINY)
    has_enough = (observed if direction is DROP else windows.expected) > _SURE
    nearest = np.where(has_enough, direction.sign * bound, np.inf)
    nearest_later = np.minimum.accumulate(nearest[:, :0:-1], axis=1)[:, ::-1]
    nearest_later = np.pad(nearest_later, ((0, 0), (0, 1)), constant_values=np.inf)
    return np.asarray(nearest_later < direction.sign * direction.begins * windows.rate)
