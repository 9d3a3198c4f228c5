"""What a unit showed in each window, beside what its own past leads one to expect.

A unit is an ad, a campaign, a segment or the store, and what is observed is its clicks or its impressions.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, Rows, floats
from betastream.stats.drift import Drift
from betastream.stats.timeline import Timeline

TINY = 1e-30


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
        is_known = before > 1e-6 * (series.exposure @ timeline.own) * (timeline.information - 1) + TINY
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

    @cached_property
    def baseline_variance(self) -> Floats:
        """That of the log of `rate`, by chance."""
        exposure = self.series.exposure
        counted = self.rate * (exposure @ self.timeline.baseline) ** 2 / (1 + self.noise.of_ads.clumping)
        return floats(np.abs(ratio_of(exposure @ self.timeline.baseline_squared, counted)) + 1e-9)


def ratio_of(observed: Floats, expected: Floats) -> Floats:
    """It is 1 where nothing is expected."""
    ones = np.ones(np.broadcast(observed, expected).shape)
    return floats(np.divide(observed, expected, out=ones, where=expected > TINY))


def sure(observed: Floats, expected: Floats) -> Floats:
    """The log likelihood ratio of Poisson counts at their own rate, against the expected one."""
    return floats(special.xlogy(observed, ratio_of(observed, expected)) - observed + expected)


def unusual(observed: Floats, expected: Floats, variance: Floats) -> Floats:
    """The same against a negative binomial, whose rate has about that `variance` in its logarithm."""
    shrunken_ratio = (1 + observed * variance) / (1 + expected * variance)
    return floats(
        special.xlogy(observed, ratio_of(observed, expected) / shrunken_ratio) - np.log(shrunken_ratio) / variance
    )
