"""One ad's CTR over a rival's, from the strata in which both ran. docs/winners.md gives the method.

The ratio is Mantel and Haenszel's, its interval is Sato's (1990), and the boundary that makes the interval hold at
every look is the normal mixture of Robbins (1970).
"""

from typing import NamedTuple, Self

import numpy as np

from betastream.stats.arrays import Floats, Ints, Rows, floats
from betastream.stats.drift import Drift

# The boundary is tightest for log ratios of about this size.
USUAL_LOG_LIFT = 0.2
# A dispersion is shrunk towards what was known before as if that rested on this many strata, or days.
_PRIOR_STRATA, _PRIOR_DAYS = 4, 2
# Most daily noise is shared by ads that run side by side, and cancels. At first, up to this much is taken not to.
_MOST_OWN_NOISE = 0.005
_LARGEST_LOG_LIFT = 5
_TINY = 1e-12


class Strata(NamedTuple):
    """An entry for each pair of ads in each stratum. Pairs and days are numbered from 0."""

    pair: Ints
    day: Ints
    clicks: Floats
    impressions: Floats
    rival_clicks: Floats
    rival_impressions: Floats

    def terms(self) -> tuple[Floats, Floats, Floats]:
        """What each entry adds to the first three fields of a Lift. That is nothing unless both ads were shown."""
        share = self.impressions / np.maximum(self.impressions + self.rival_impressions, _TINY)
        both_ran = (self.impressions > 0) & (self.rival_impressions > 0)
        own, rival = self.clicks * (1 - share) * both_ran, self.rival_clicks * share * both_ran
        return floats(own), floats(rival), floats(own * share + rival * (1 - share))


class Lift(NamedTuple):
    """An entry for each pair."""

    own: Floats
    rival: Floats
    """With `own`, the two ads' clicks, weighted as if they had had the same impressions in every stratum."""
    information: Floats
    """The variance of `own` minus `rival`, if the ads are alike and clicks are independent."""
    dispersion: Floats
    """How many times as much as that it really varies."""

    @classmethod
    def of(cls, strata: Strata, pairs: int, drift: Drift) -> Self:
        """The dispersion begins where the `drift` puts it, and follows how much the strata and the days disagree."""
        own, rival, information = strata.terms()
        sums = [floats(np.bincount(strata.pair, each, pairs)) for each in (own, rival, information)]
        root_ratio = np.sqrt((sums[0] + _TINY) / (sums[1] + _TINY))[strata.pair]
        error = own / root_ratio - rival * root_ratio
        of_strata = _dispersion(strata.pair, error, information, np.full(pairs, 1 + drift.clumping), _PRIOR_STRATA)

        days = int(strata.day.max(initial=0)) + 1
        entry = strata.pair.astype(np.intp) * days + strata.day
        daily_error, daily = (floats(np.bincount(entry, each, pairs * days)) for each in (error, information))
        of_usual_day = (daily**2).reshape(pairs, days).sum(axis=1) / (sums[2] + _TINY)
        expected = of_strata + 2 * min(drift.daily_noise, _MOST_OWN_NOISE) * of_usual_day
        of_days = _dispersion(np.repeat(np.arange(pairs), days), daily_error, daily, expected, _PRIOR_DAYS)
        return cls(sums[0], sums[1], sums[2], np.maximum(np.maximum(of_strata, of_days), 1))

    def of_pairs(self, rows: Rows) -> Self:
        return type(self)(*(array[rows] for array in self))

    @property
    def ratio(self) -> Floats:
        """It is infinite if only the rival has no clicks, and NaN if neither has any."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return floats(self.own / self.rival)

    def interval(self, squared_z: Floats | float) -> tuple[Floats, Floats]:
        """The ratios from which the counts are at most that many squared standard errors away."""
        allowed = squared_z * self.dispersion * self.information
        middle = self.own * self.rival + allowed / 2
        farthest = middle + np.sqrt(allowed * (self.own * self.rival + allowed / 4))
        with np.errstate(divide="ignore"):
            return floats(self.own**2 / (farthest + _TINY)), floats((farthest + _TINY) / self.rival**2)

    @property
    def _gain(self) -> Floats:
        """The variance of usual lifts over that of this pair's estimate."""
        return floats(np.maximum(self._precision * USUAL_LOG_LIFT**2, _TINY))

    def sequence(self, error: float) -> tuple[Floats, Floats]:
        """The confidence sequence: the chance that it ever misses the true ratio, at any look, is `error`."""
        gain = self._gain
        return self.interval((1 + 1 / gain) * _boundary(gain, error))

    def growth_needed(self, error: float) -> Floats:
        """How many times its information a pair needs until `sequence` leaves out 1, at the lift that it likely has."""
        gain = self._gain
        seen = np.log((self.own + _TINY) / (self.rival + _TINY)).clip(-_LARGEST_LOG_LIFT, _LARGEST_LOG_LIFT)
        # This is the posterior mean of the squared log ratio, in units of the usual one.
        squared = (seen / USUAL_LOG_LIFT * gain / (1 + gain)) ** 2 + 1 / (1 + gain)
        needed = gain
        for _ in range(4):
            boundary = _boundary(needed, error)
            needed = (boundary + np.sqrt(boundary**2 + 4 * squared * boundary)) / (2 * squared)
        return floats(np.maximum(needed / gain, 1.05))

    @property
    def _precision(self) -> Floats:
        """The inverse of the variance of the log ratio."""
        return self.information / self.dispersion


def _boundary(gain: Floats, error: float) -> Floats:
    return floats(np.log1p(gain) - 2 * np.log(error))


def _dispersion(pair: Ints, error: Floats, information: Floats, prior: Floats, prior_weight: float) -> Floats:
    """Pearson's statistic over its degrees of freedom, where entries of unequal sizes count for fewer."""
    total, squares, squared_errors = (
        np.bincount(pair, each, len(prior)) + _TINY for each in (information, information**2, error**2)
    )
    entries = np.maximum(total**2 / squares, 1)
    return floats((prior_weight * prior + entries * squared_errors / (total + 1e-6)) / (prior_weight + entries - 1))


def change_between(
    clicks: Floats, impressions: Floats, before: tuple[Floats, Floats], clumping: float, variance: float
) -> Lift:
    """Each CTR over that of the clicks and impressions `before`. By nature, the log ratio has that `variance` too."""
    rows = np.arange(len(clicks))
    own, rival, information = Strata(rows, rows, clicks, impressions, *before).terms()
    precision = own * rival / (information + _TINY)
    return Lift(own, rival, information, 1 + clumping + variance * precision)
