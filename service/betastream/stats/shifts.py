"""One test for a change in any unit: what was observed in a window, against what its own past leads one to expect.

A unit is an ad, a campaign, a segment or the store, and what is observed is its clicks or its impressions.
docs/incidents.md gives the method. The constants are calibrated by the simulations in tests/simulations/.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, Ints, Rows, floats
from betastream.stats.drift import Drift
from betastream.stats.timeline import DECAYED_HOUR, DECAYED_MINUTES, FIRST_DAYS, HOUR_DAYS, Timeline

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
# A period tells a unit's own noise if this many counts were expected in it, and that takes this many such periods.
_TELLING_COUNT, _TELLING_PERIODS = 5, 4
_MEDIAN_OF_SQUARED_NORMAL = 0.455
# Only what exceeds this multiple of the variance by chance is a unit's own noise.
_NOISE_MARGIN = 1.7
_WEEK_DAYS = 7
_LEANING_COUNT = 2
_EPISODE_RATIO = 2
_TINY = 1e-30


class Direction(NamedTuple):
    """Down or up, and the ratios of observed to expected counts at which a shift begins and ends."""

    sign: int
    begins: float
    ends: float

    def passes(self, ratio: Floats, limit: Floats | float) -> Bools:
        return self.sign * (ratio - limit) > 0


DROP = Direction(-1, begins=0.75, ends=0.85)
SPIKE = Direction(+1, begins=1.5, ends=1.25)


class Series(NamedTuple):
    """Tables with a row for each unit and the columns of a Timeline, and how much the units' rates vary by nature."""

    observed: Floats
    exposure: Floats
    """What the observed counts are proportional to while nothing changes."""
    concentration: Floats
    """The sum of the squared shares of the unit's ads, which is 1 for an ad. Their own noise shrinks by this."""

    def of_units(self, rows: Rows) -> Self:
        return type(self)(self.observed[rows], self.exposure[rows], self.concentration[rows])


class Noise(NamedTuple):
    """How rates vary while nothing is wrong."""

    of_ads: Drift
    shared: float
    """The variance of the log rate that all ads have in common."""
    trails: bool
    """Whether the observed counts come some time after their exposure, as clicks do."""
    deepest_cycle: float = 0
    """No cycle takes a rate below this share of its usual, so such a drop is one even if it came yesterday too."""

    @classmethod
    def of_clicks(cls, drift: Drift, shared: float) -> Self:
        return cls(drift, shared, trails=True, deepest_cycle=0.3)


class Shifts(NamedTuple):
    """For each unit, the window in which its rate has shifted and not come back, or NO_WINDOW."""

    window: Ints
    unusual: Floats
    """The log likelihood ratio of the shift against the unit's natural noise, or 0."""


@dataclass(frozen=True)
class Windows:
    """Each unit's counts in each window. They are scaled so that they vary as Poisson counts do."""

    series: Series
    timeline: Timeline
    noise: Noise
    rate: Floats
    """Observed over exposure before the window; 0 where nothing was observed."""
    observed: Floats
    expected: Floats

    @classmethod
    def of(cls, series: Series, timeline: Timeline, noise: Noise) -> Self:
        before = series.exposure @ timeline.baseline
        # A difference of decayed counts may be no more than their rounding error.
        is_known = before > 1e-6 * (series.exposure @ timeline.own) * (timeline.information - 1) + _TINY
        rate = np.maximum(series.observed @ timeline.baseline, 0) / np.where(is_known, before, np.inf)
        scale = timeline.information / (1 + noise.of_ads.clumping)
        observed, exposure = series.observed @ timeline.until_now, series.exposure @ timeline.until_now
        return cls(series, timeline, noise, rate, observed * scale * (rate > 0), exposure * rate * scale)

    def of_units(self, rows: Rows) -> Self:
        tables = self.rate[rows], self.observed[rows], self.expected[rows]
        return type(self)(self.series.of_units(rows), self.timeline, self.noise, *tables)

    @property
    def ratio(self) -> Floats:
        return ratio_of(self.observed, self.expected)

    @property
    def scale(self) -> Floats:
        return self.timeline.information / (1 + self.noise.of_ads.clumping)

    def may_shift(self, direction: Direction) -> Bools:
        """A quick test that no unit with such a shift fails."""
        is_far = direction.passes(self.observed, direction.ends * self.expected)
        is_far &= (self.observed - self.expected) ** 2 > _SURE * self.expected
        rows = np.flatnonzero(is_far.any(axis=1))
        unit, window = np.nonzero(is_far[rows])
        by_chance = self.of_units(rows)._baseline_variance[unit, window]
        is_sure = unusual(self.observed[rows[unit], window], self.expected[rows[unit], window], by_chance) > _SURE
        return np.bincount(rows[unit[is_sure]], minlength=len(is_far)) > 0

    def shifts(self, direction: Direction, threshold: Floats | float, doubt: float) -> Shifts:
        """The most unusual window of each unit, among those that are more unusual than its `threshold`.

        A shift is over once some later window is back to normal by `doubt` standard errors.
        """
        window, unusual = np.full(len(self.rate), NO_WINDOW), np.zeros(len(self.rate))
        threshold = np.broadcast_to(threshold, len(window))[:, None]
        # Each stage takes longer than the one before, and sees only the units that have passed that.
        rows = np.flatnonzero(self.may_shift(direction) & np.isfinite(threshold[:, 0]))
        if len(rows):
            score = self.of_units(rows)._scores(direction, own_noise=0)
            passed = (score > threshold[rows]).any(axis=1)
            rows, score = rows[passed], score[passed]
        if len(rows):
            window[rows], unusual[rows] = self.of_units(rows)._strongest(direction, score, threshold[rows], doubt)
        return Shifts(window, unusual)

    def lasting_window(self, direction: Direction, since: float, doubt: float) -> int:
        """For one unit whose shift began at that time: the window that shows best that it goes on, or NO_WINDOW."""
        ends = np.concatenate([self.timeline.period_ends, [0, 0]])
        evidence = sure(self.observed, self.expected) * (ends > since - HOUR_DAYS)
        goes_on = direction.passes(self.ratio, direction.ends) & ~self._is_over(direction, doubt)
        window = int((evidence * goes_on).argmax())
        return window if (evidence * goes_on)[0, window] > _STILL_SURE else NO_WINDOW

    def _scores(self, direction: Direction, own_noise: Floats | float) -> Floats:
        """How unusual each window is, in all or in its first days. It is 0 unless it is surely past the limit."""
        days = -self.timeline.starts
        expected = self._allowing_for_lag(direction)
        is_sure = direction.passes(ratio_of(self.observed, expected), direction.begins)
        is_sure &= unusual(self.observed, expected, self._baseline_variance) > _SURE
        if direction is SPIKE:
            is_sure &= self.observed > _LEAST_IN_SPIKE * self.timeline.information
        # A window in which nothing happened at first says the same as the next.
        is_sure &= self.series.exposure @ self.timeline.own > 0
        in_all = unusual(self.observed, expected, np.maximum(self._natural_variance(days), own_noise))

        observed, exposure = self._first_days()
        variance = np.maximum(self._natural_variance(np.minimum(days, FIRST_DAYS)), own_noise)
        began_so = (days > FIRST_DAYS) & direction.passes(ratio_of(observed, exposure * self.rate), direction.begins)
        return floats(np.maximum(in_all, unusual(observed, exposure * self.rate, variance) * began_so) * is_sure)

    def _strongest(self, direction: Direction, first_scores: Floats, threshold: Floats, doubt: float) -> Shifts:
        stands = self._differs_from_usual_days(direction) & self._differs_from_own_cycle(direction)
        stands &= ~self._is_over(direction, doubt)
        score = self._scores(direction, self._own_noise(before=(first_scores * stands).argmax(axis=1)))
        score *= stands & (score > threshold)

        # A rate that shifted again days later is reported from the second time.
        units, best, starts = np.arange(len(score)), score.argmax(axis=1), self.timeline.starts
        first_rate = ratio_of(*self._first_days())[units, best, None]
        shifted_again = direction.passes(self.ratio * self.rate, direction.begins * first_rate)
        later_score = score * shifted_again * (starts > starts[best, None] + FIRST_DAYS)
        best = np.where(later_score.any(axis=1), later_score.argmax(axis=1), best)
        return Shifts(np.where(score.any(axis=1), best, NO_WINDOW), score[units, best])

    def _first_days(self) -> tuple[Floats, Floats]:
        """What was observed in each window's first days, and the exposure."""
        matrix = self.timeline.first_days * self.scale
        return self.series.observed @ matrix, self.series.exposure @ matrix

    def _allowing_for_lag(self, direction: Direction) -> Floats:
        """The expected counts, moved towards a shift by as many clicks as may be on their way or come from before."""
        exposure = self.series.exposure
        if not self.noise.trails:
            return self.expected
        if direction is SPIKE:
            return floats(self.expected + exposure @ self.timeline.late * self.rate * self.scale)
        surge = np.maximum(exposure[:, DECAYED_MINUTES] - exposure[:, DECAYED_HOUR] / 12, 0)
        return floats(np.maximum(self.expected - surge[:, None] * self.rate * self.scale, 0))

    @cached_property
    def _baseline_variance(self) -> Floats:
        """That of the log of `rate`, by chance."""
        exposure = self.series.exposure
        counted = self.rate * (exposure @ self.timeline.baseline) ** 2 / (1 + self.noise.of_ads.clumping)
        return floats(np.abs(ratio_of(exposure @ self.timeline.baseline_squared, counted)) + 1e-9)

    def _natural_variance(self, days: Floats) -> Floats:
        """That of the log of observed over expected, beyond the window's own Poisson noise, in windows of `days`."""
        q, r, _ = self.noise.of_ads
        exposure = self.series.exposure
        age = ratio_of(exposure @ self.timeline.baseline_age, exposure @ self.timeline.baseline)
        of_one_ad = max(q, _LEAST_DRIFT) * (age / 2 + days / 3) + r * (_NOISE_IN_BASELINE + 1 / np.maximum(days, 1))
        return floats(self._baseline_variance + self.series.concentration[:, None] * of_one_ad + self.noise.shared)

    def _own_noise(self, before: Ints) -> Floats:
        """The variance that each unit's earlier hours and days have shown, for each window.

        It is taken from the median of the periods `before` a window, so earlier incidents do not raise it.
        """
        timeline, periods = self.timeline, slice(self.timeline.periods)
        scale = self.scale[periods]
        observed = self.series.observed[:, periods] * scale
        expected = self.series.exposure[:, periods] * self.rate[:, periods] * scale
        squared_error = np.log((observed + 0.5) / (expected + 0.5)) ** 2
        excess = squared_error / _MEDIAN_OF_SQUARED_NORMAL - _NOISE_MARGIN / (expected + 0.5)
        is_telling = (expected > _TELLING_COUNT) & (np.arange(timeline.periods) < before[:, None])
        of_hours = _median(excess, is_telling & timeline.is_hour, _TELLING_PERIODS)
        of_days = _median(excess, is_telling & ~timeline.is_hour, _TELLING_PERIODS)
        return floats(np.maximum(of_days[:, None], of_hours[:, None] * (timeline.starts > -1)))

    def _is_over(self, direction: Direction, doubt: float) -> Bools:
        """Whether some later window has a rate that is back on the usual side of the limit."""
        observed = self.series.observed @ self.timeline.until_now * self.scale
        exposure = self.series.exposure @ self.timeline.until_now * self.scale
        bound = (observed + direction.sign * doubt * np.sqrt(observed + 1)) / np.maximum(exposure, _TINY)
        has_enough = (observed if direction is DROP else self.expected) > _SURE
        nearest = np.where(has_enough, direction.sign * bound, np.inf)
        nearest_later = np.minimum.accumulate(nearest[:, :0:-1], axis=1)[:, ::-1]
        nearest_later = np.pad(nearest_later, ((0, 0), (0, 1)), constant_values=np.inf)
        return np.asarray(nearest_later < direction.sign * direction.begins * self.rate)

    def _differs_from_usual_days(self, direction: Direction) -> Bools:
        """Whether the rate has also left the median of the seven days before. The end of a spike is no drop."""
        timeline = self.timeline
        days_before = timeline.starts[:, None] - np.arange(3 * _WEEK_DAYS + 1) + HOUR_DAYS / 60
        edges = np.searchsorted(timeline.period_starts, days_before, "right").clip(1) - 1
        observed, exposure = (np.diff((table @ timeline.until_now)[:, edges]) for table in self.series[:2])
        expected = exposure * self.rate[:, :, None]
        # A day with few counts would be too far off by chance, so it leans towards the baseline.
        ratios = -direction.sign * (observed + _LEANING_COUNT) / (expected + _LEANING_COUNT)
        is_telling = np.maximum(observed, expected) > _LEANING_COUNT
        week, earlier = (
            np.abs(_median(ratios[..., days], is_telling[..., days], least=1))
            for days in (slice(_WEEK_DAYS), slice(_WEEK_DAYS, None))
        )
        # Where that whole week was far from the two before it, a return to those is no shift either.
        was_episode = (earlier > 0) & direction.passes(earlier, week * _EPISODE_RATIO**direction.sign)
        usual = np.where(was_episode, earlier, week)
        differs = np.where(usual > 0, direction.passes(self.ratio, direction.begins * usual), True)
        return np.where(is_telling.sum(axis=2) < 2, differs & self._differs_from_usual_hours(direction), differs)

    def _differs_from_usual_hours(self, direction: Direction) -> Bools:
        """The same with hours, for a unit that is too young for days. Its first hour may hold earlier totals."""
        timeline, periods = self.timeline, slice(self.timeline.periods)
        observed, expected = self.series.observed[:, None, periods], self.series.exposure[:, None, periods]
        expected = expected * self.rate[:, :, None]
        is_before = timeline.is_hour & (timeline.period_ends <= timeline.starts[:, None] + HOUR_DAYS / 60)
        ratios = -direction.sign * (observed + _LEANING_COUNT) / (expected + _LEANING_COUNT)
        usual = np.abs(_median(ratios, is_before & (expected > _LEANING_COUNT), least=2))
        # A rate of clicks can be judged without that, but a pace cannot.
        return np.where(usual > 0, direction.passes(self.ratio, direction.begins * usual), self.noise.trails)

    def _differs_from_own_cycle(self, direction: Direction) -> Bools:
        """Whether the shift goes beyond what the same time of day, and the same day a week ago, surely saw."""
        timeline, (observed, exposure, _) = self.timeline, self.series
        earlier: list[tuple[Floats, Floats]] = [
            (observed @ hours, exposure @ hours * self.rate) for hours in timeline.day_before
        ]
        weekday = [timeline.period_at(-_WEEK_DAYS)]
        is_this_weekend = timeline.starts > -FIRST_DAYS
        earlier.append((observed[:, weekday], exposure[:, weekday] * self.rate[:, weekday] * is_this_weekend))

        differs = np.ones(self.rate.shape, bool)
        for counts in earlier:
            seen, expected = (each / (1 + self.noise.of_ads.clumping) for each in counts)
            bound = ratio_of(seen - direction.sign * (2 * np.sqrt(seen) + 3), expected)
            limit = bound - (1 - DROP.begins) if direction is DROP else bound * SPIKE.begins
            had_shifted = direction.passes(bound, direction.ends) & (expected > _TELLING_COUNT)
            differs &= direction.passes(self.ratio, limit) | ~had_shifted
        return differs | (self.ratio < self.noise.deepest_cycle)


def ratio_of(observed: Floats, expected: Floats) -> Floats:
    """It is 1 where nothing is expected."""
    ones = np.ones(np.broadcast(observed, expected).shape)
    return floats(np.divide(observed, expected, out=ones, where=expected > _TINY))


def sure(observed: Floats, expected: Floats) -> Floats:
    """The log likelihood ratio of Poisson counts at their own rate, against the expected one."""
    return floats(special.xlogy(observed, ratio_of(observed, expected)) - observed + expected)


def unusual(observed: Floats, expected: Floats, variance: Floats) -> Floats:
    """The same against a negative binomial, whose rate has about that `variance` in its logarithm."""
    shrunken_ratio = (1 + observed * variance) / (1 + expected * variance)
    return floats(
        special.xlogy(observed, ratio_of(observed, expected) / shrunken_ratio) - np.log(shrunken_ratio) / variance
    )


def _median(values: Floats, counts: Bools, least: int) -> Floats:
    """The lower median of the values that count, along the last axis. It is 0 with fewer than `least` of them."""
    size = counts.sum(axis=-1, keepdims=True)
    ordered = np.sort(np.where(counts, values, np.inf), axis=-1)
    return floats(np.where(size >= least, np.take_along_axis(ordered, (size - 1) // 2, axis=-1), 0)[..., 0])
