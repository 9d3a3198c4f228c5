"""Clicks in the next impressions: the beta-binomial distribution, at a cost that barely grows with its size."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.saddle import beta_binomial_log_pmf

MAX_IMPRESSIONS = 10**12
# Rounding must not decide a tie such as P(X <= 0) = 1/40 exactly.
_TIE_TOLERANCE = 1e-11

# A long sum takes this many terms at each end one by one, and integrates between them.
_END_TERMS = 192
_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(16)

# An interval is read from a table of the pmf, unless the distribution is too wide or the tail too thin for that.
_TABLE_MAX_SD = 2500
_TABLE_MIN_TAIL = 1e-5
_TABLE_MARGIN_CLICKS = 30
# Where the table cuts the distribution off, its last term must be at most this share of the term at the mean.
_TABLE_MAX_EDGE_TERM = 1e-13

# A Beta of this strength is as good as a known CTR.
_CERTAIN_STRENGTH = 1e30
# A search follows this many guesses. After that every second step bisects, so that poor guesses cannot stall it.
_TRUSTED_GUESSES = 8


@dataclass(frozen=True)
class Predictive:
    """The posterior predictive distribution of the clicks X in `impressions` more, at a CTR of Beta(alpha, beta).

    >>> Predictive(21, 1029, 1000).interval()
    (9, 33)
    """

    alpha: float
    beta: float
    impressions: int

    @property
    def mean(self) -> float:
        return self.impressions * self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> float:
        strength = float(self.alpha + self.beta)
        return self.mean * (self.beta / strength) * (strength + self.impressions) / (strength + 1)

    def pmf(self, clicks: ArrayLike) -> Floats:
        """P(X = clicks), which is 0 for a count below 0 or above the impressions."""
        clicks = floats(clicks)
        inside = np.clip(clicks, 0, self.impressions)
        return floats(np.where(inside == clicks, self._terms(inside, self.impressions - inside), 0))

    def at_most(self, clicks: int) -> float:
        """P(X <= clicks)."""
        return self.tails(clicks)[0]

    def at_least(self, clicks: int) -> float:
        """P(X >= clicks)."""
        return self.tails(clicks - 1)[1]

    def tails(self, clicks: int) -> tuple[float, float]:
        """P(X <= clicks) and P(X > clicks). The tail without the mean is summed, so a tiny one keeps its digits."""
        if clicks < 0:
            return 0.0, 1.0
        if clicks >= self.impressions:
            return 1.0, 0.0
        if clicks < self.mean:
            lower = self._sum(0, clicks)
            return lower, 1 - lower
        upper = self._sum(clicks + 1, self.impressions)
        return 1 - upper, upper

    def quantile(self, probability: float) -> int:
        """The fewest clicks k with P(X <= k) >= probability."""
        if self.impressions <= 1:
            zero_is_enough = self.at_most(0) >= probability * (1 - _TIE_TOLERANCE)
            return 0 if zero_is_enough else self.impressions
        # The search follows the smaller tail, which keeps its digits. The upper tail falls as the clicks rise.
        use_upper_tail = probability > 0.5
        wanted_tail = 1 - probability if use_upper_tail else probability
        direction = -1 if use_upper_tail else 1

        def newton_step(clicks: int) -> tuple[bool, float]:
            """Whether `clicks` is enough, and the next guess by Newton's method on the logarithm of the tail."""
            lower_tail, upper_tail = self.tails(clicks)
            tail = upper_tail if use_upper_tail else lower_tail
            reached = direction * (tail - wanted_tail) >= -_TIE_TOLERANCE * wanted_tail
            slope = float(self.pmf(clicks if reached else clicks + 1))
            if tail <= 0 or slope <= 0:
                return reached, math.nan
            return reached, clicks - direction * math.log(tail / wanted_tail) * tail / slope

        guess = self._approximate_quantile(probability)
        return _first_passing(newton_step, guess, failing=-1, passing=self.impressions)

    def interval(self, level: float = 0.95) -> tuple[int, int]:
        """The equal-tailed prediction interval. Both ends are part of it."""
        tail = (1 - level) / 2
        table = None if tail < _TABLE_MIN_TAIL else self._pmf_table()
        if table is None:
            return self.quantile(tail), self.quantile(1 - tail)
        first, pmf = table
        last = first + len(pmf) - 1
        counts_below = np.searchsorted(pmf.cumsum(), tail * (1 - _TIE_TOLERANCE))
        counts_above = np.searchsorted(pmf[::-1].cumsum(), tail * (1 + _TIE_TOLERANCE), side="right")
        return first + int(counts_below), last - int(counts_above)

    def _pmf_table(self) -> tuple[int, Floats] | None:
        """The first count that matters and the pmf from there on, or None unless the pmf is narrow with one peak."""
        if self.beta < 1 or self.alpha < 0.3:
            return None
        sd = math.sqrt(self.variance)
        if sd > _TABLE_MAX_SD:
            return None
        # The fewer clicks there are behind the CTR, the longer the upper tail; the fewer misses, the longer the lower.
        sds_below = 9 + 26 / math.sqrt(self.beta)
        sds_above = 9 + 26 / math.sqrt(self.alpha)
        first = max(0, int(self.mean - sds_below * sd) - _TABLE_MARGIN_CLICKS)
        last = min(self.impressions, int(self.mean + sds_above * sd) + _TABLE_MARGIN_CLICKS)

        clicks = np.arange(first, last, dtype=np.float64)
        misses = self.impressions - clicks
        # Each ratio is P(X = clicks + 1) / P(X = clicks).
        ratios = misses * (clicks + self.alpha) / ((clicks + 1) * (misses + (self.beta - 1)))
        # Multiplied outwards from the mean, the terms cannot overflow.
        middle = int(self.mean) - first
        downwards = (1 / ratios[:middle][::-1]).cumprod()
        upwards = ratios[middle:].cumprod()
        terms = np.concatenate([downwards[::-1], [1], upwards])

        # With alpha below 1 the pmf is highest at 0, so the table must start there.
        cut_short_below = first > 0 and (terms[0] > _TABLE_MAX_EDGE_TERM or self.alpha < 1)
        cut_short_above = last < self.impressions and terms[-1] > _TABLE_MAX_EDGE_TERM
        if cut_short_below or cut_short_above:
            return None
        terms /= terms.sum()
        return first, floats(terms)

    def plug_in_interval(self, level: float = 0.95) -> tuple[int, int]:
        """The binomial interval at the posterior mean. It is too narrow, as it takes the CTR for known."""
        factor = _CERTAIN_STRENGTH / (self.alpha + self.beta)
        binomial = Predictive(self.alpha * factor, self.beta * factor, self.impressions)
        return binomial.interval(level)

    def _approximate_quantile(self, probability: float) -> float:
        """The quantile of a normal or a scaled Beta distribution with the same mean and variance (moment matching)."""
        mean = self.mean
        sd = math.sqrt(self.variance)
        mean_misses = self.impressions - mean
        strength = mean * mean_misses / self.variance - 1
        far_from_both_ends = min(mean, mean_misses) > 1e3 * sd
        if far_from_both_ends or strength <= 0:
            return mean + sd * float(special.ndtri(probability))
        ctr = mean / self.impressions
        ctr_quantile = float(special.betaincinv(strength * ctr, strength * (1 - ctr), probability))
        # The half is the continuity correction.
        return self.impressions * ctr_quantile - 0.5

    def _terms(self, clicks: Floats, misses: Floats) -> Floats:
        """The pmf without a check of the range. The counts need not be whole."""
        return floats(np.exp(beta_binomial_log_pmf(clicks, misses, floats(self.alpha), floats(self.beta))))

    def _sum(self, first: int, last: int) -> float:
        """P(first <= X <= last).

        Terms near either end are added one by one. Between them the pmf is smooth, so the sum is taken as an integral,
        by Gauss-Legendre quadrature on panels that double in width towards the middle.
        """
        if last - first <= 4 * _END_TERMS:
            clicks = np.arange(first, last + 1.0)
            return min(1.0, float(self._terms(clicks, self.impressions - clicks).sum()))
        # Positions are distances from an end, so the same nodes and weights serve both halves of the range.
        seam = _END_TERMS - 0.5
        middle = (last - first) / 2
        panels = math.ceil(math.log2(middle / seam))
        edges = np.geomspace(seam, middle, panels + 1)
        half_widths = np.diff(edges)[:, None] / 2
        panel_nodes = (edges[:-1, None] + half_widths * (1 + _LEGENDRE_NODES)).ravel()
        panel_weights = (half_widths * _LEGENDRE_WEIGHTS).ravel()
        distance = np.concatenate([np.arange(_END_TERMS + 1.0), panel_nodes])
        # The last two single terms carry the Euler-Maclaurin correction, a 24th of the slope at the seam.
        weights = np.concatenate([np.ones(_END_TERMS - 1), [23 / 24, 1 / 24], panel_weights])
        clicks = np.stack([first + distance, last - distance])
        misses = np.stack([(self.impressions - first) - distance, (self.impressions - last) + distance])
        return min(1.0, float((self._terms(clicks, misses) * weights).sum()))


def impressions_needed(predict: Callable[[int], Predictive], clicks: int, probability: float) -> int | None:
    """The fewest impressions that bring `clicks` with that probability; None if 1e12 are not enough.

    `predict` gives the distribution of the clicks in any number of impressions. If that has one Beta for them all,
    the answer is a quantile of the beta negative binomial distribution.
    """
    if clicks == 0:
        return 0

    def newton_step(impressions: int) -> tuple[bool, float]:
        """Whether `impressions` are enough, and the next guess by Newton's method."""
        predictive = predict(impressions)
        shortfall = probability - predictive.at_least(clicks)
        enough = shortfall <= _TIE_TOLERANCE * probability
        # One more impression helps only if the ad is one click short and that impression is clicked.
        one_short = float(predictive.pmf(clicks - 1))
        slope = one_short * (predictive.alpha + clicks - 1) / (predictive.alpha + predictive.beta + impressions)
        next_guess = impressions + shortfall / slope if slope > 0 else math.nan
        return enough, next_guess

    attainable, _ = newton_step(MAX_IMPRESSIONS)
    if not attainable:
        return None
    # The first guess takes a CTR that the ad exceeds with the wanted probability. The floor keeps the guess finite.
    in_the_long_run = predict(MAX_IMPRESSIONS)
    cautious_ctr = float(special.betaincinv(in_the_long_run.alpha, in_the_long_run.beta, 1 - probability))
    guess = clicks / max(cautious_ctr, 1e-300)
    return _first_passing(newton_step, guess, failing=clicks - 1, passing=MAX_IMPRESSIONS)


def _first_passing(probe: Callable[[int], tuple[bool, float]], guess: float, failing: int, passing: int) -> int:
    """The first whole number above `failing` that passes, by Newton's method safeguarded with bisection.

    `probe` says whether a number passes, and gives the next guess or NaN. Every number after one that passes must pass.
    """
    tries = 0
    while passing - failing > 1:
        tries += 1
        must_bisect = tries > _TRUSTED_GUESSES and tries % 2 == 0
        if math.isfinite(guess) and not must_bisect:
            point = min(max(math.ceil(guess), failing + 1), passing - 1)
        else:
            point = (failing + passing) // 2
        passes, guess = probe(point)
        if passes:
            passing = point
        else:
            failing = point
    return passing
