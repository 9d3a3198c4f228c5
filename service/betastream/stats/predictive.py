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
_END_TERMS = 192
_WIDEST_SD = 2500
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
# Rounding must not decide a tie such as P(X <= 0) = 1/40 exactly.
_TIE = 1e-11


@dataclass(frozen=True)
class Predictive:
    """Clicks in `impressions` further impressions of an ad whose CTR is Beta(alpha, beta).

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
        clicks = floats(clicks)
        inside = np.clip(clicks, 0, self.impressions)
        return floats(np.where(inside == clicks, self._terms(inside, self.impressions - inside), 0))

    def at_most(self, clicks: int) -> float:
        return self.tails(clicks)[0]

    def at_least(self, clicks: int) -> float:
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
            return 0 if self.at_most(0) >= probability * (1 - _TIE) else self.impressions
        upper = bool(probability > 0.5)
        sign, wanted = (-1, 1 - probability) if upper else (1, probability)

        def newton(clicks: int) -> tuple[bool, float]:
            tail = self.tails(clicks)[upper]
            reached = sign * (tail - wanted) >= -_TIE * wanted
            slope = float(self.pmf(clicks if reached else clicks + 1))
            if tail <= 0 or slope <= 0:
                return reached, math.nan
            return reached, clicks - sign * math.log(tail / wanted) * tail / slope

        return _first(newton, self._guess(probability), -1, self.impressions)

    def interval(self, level: float = 0.95) -> tuple[int, int]:
        tail = (1 - level) / 2
        if tail < 1e-5 or (window := self._window()) is None:
            return self.quantile(tail), self.quantile(1 - tail)
        first, pmf = window
        below = np.searchsorted(pmf.cumsum(), tail * (1 - _TIE))
        above = np.searchsorted(pmf[::-1].cumsum(), tail * (1 + _TIE), side="right")
        return first + int(below), first + len(pmf) - 1 - int(above)

    def _window(self) -> tuple[int, Floats] | None:
        """Where the pmf has one peak and is narrow: its first count that matters, and every term from there."""
        if self.beta < 1 or self.alpha < 0.3 or (sd := math.sqrt(self.variance)) > _WIDEST_SD:
            return None
        # The fewer clicks or misses there are behind it, the longer the tail on that side.
        down, up = (9 + 26 / math.sqrt(shape) for shape in (self.beta, self.alpha))
        first, last = max(0, int(self.mean - down * sd) - 30), min(self.impressions, int(self.mean + up * sd) + 30)
        clicks = np.arange(first, last, dtype=np.float64)
        misses = self.impressions - clicks
        ratios = misses * (clicks + self.alpha) / ((clicks + 1) * (misses + (self.beta - 1)))
        # Multiplied outwards from the mean, the terms cannot overflow.
        middle = int(self.mean) - first
        pmf = np.concatenate([(1 / ratios[:middle][::-1]).cumprod()[::-1], [1], ratios[middle:].cumprod()])
        if max(pmf[0] * (first > 0), pmf[-1] * (last < self.impressions)) > 1e-13 or (first and self.alpha < 1):
            return None
        return first, floats(pmf / pmf.sum())

    def plug_in_interval(self, level: float = 0.95) -> tuple[int, int]:
        """The binomial interval at the posterior mean: too narrow, as it takes the CTR for known."""
        certain = 1e30 / (self.alpha + self.beta)
        return Predictive(self.alpha * certain, self.beta * certain, self.impressions).interval(level)

    def _guess(self, probability: float) -> float:
        """The quantile of a continuous distribution with the same mean and variance."""
        mean, sd = self.mean, math.sqrt(self.variance)
        rest = self.impressions - mean
        strength = mean * rest / self.variance - 1
        if min(mean, rest) > 1e3 * sd or strength <= 0:
            return mean + sd * float(special.ndtri(probability))
        share = mean / self.impressions
        return self.impressions * float(special.betaincinv(strength * share, strength * (1 - share), probability)) - 0.5

    def _terms(self, clicks: Floats, misses: Floats) -> Floats:
        return floats(np.exp(beta_binomial_log_pmf(clicks, misses, floats(self.alpha), floats(self.beta))))

    def _sum(self, first: int, last: int) -> float:
        """Terms near either end one by one; between them the pmf is smooth, and panels double in width."""
        if last - first <= 4 * _END_TERMS:
            clicks = np.arange(first, last + 1.0)
            return min(1.0, float(self._terms(clicks, self.impressions - clicks).sum()))
        start, middle = _END_TERMS - 0.5, (last - first) / 2
        edges = np.geomspace(start, middle, math.ceil(math.log2(middle / start)) + 1)
        half = np.diff(edges)[:, None] / 2
        distance = np.concatenate([np.arange(_END_TERMS + 1.0), (edges[:-1, None] + half * (1 + _NODES)).ravel()])
        # The last two single terms carry the Euler-Maclaurin correction, a 24th of the slope at the seam.
        weights = np.concatenate([np.ones(_END_TERMS - 1), [23 / 24, 1 / 24], (half * _WEIGHTS).ravel()])
        clicks = np.stack([first + distance, last - distance])
        misses = np.stack([(self.impressions - first) - distance, (self.impressions - last) + distance])
        return min(1.0, float((self._terms(clicks, misses) * weights).sum()))


def impressions_needed(alpha: float, beta: float, clicks: int, probability: float) -> int | None:
    """The fewest impressions that bring `clicks` with that probability; None if 1e12 are not enough."""
    if clicks == 0:
        return 0

    def newton(impressions: int) -> tuple[bool, float]:
        shortfall = probability - Predictive(alpha, beta, impressions).at_least(clicks)
        one_short = float(Predictive(alpha, beta, impressions).pmf(clicks - 1))
        slope = one_short * (alpha + clicks - 1) / (alpha + beta + impressions)
        return shortfall <= _TIE * probability, impressions + shortfall / slope if slope > 0 else math.nan

    if not newton(MAX_IMPRESSIONS)[0]:
        return None
    cautious_rate = max(float(special.betaincinv(alpha, beta, 1 - probability)), 1e-300)
    return _first(newton, clicks / cautious_rate, clicks - 1, MAX_IMPRESSIONS)


def _first(probe: Callable[[int], tuple[bool, float]], guess: float, failing: int, passing: int) -> int:
    """The first whole number that passes. `probe` gives a verdict and a guess; poor guesses give way to halving."""
    tries = 0
    while passing - failing > 1:
        tries += 1
        if math.isfinite(guess) and (tries <= 8 or tries % 2):
            point = min(max(math.ceil(guess), failing + 1), passing - 1)
        else:
            point = (failing + passing) // 2
        passes, guess = probe(point)
        failing, passing = (failing, point) if passes else (point, passing)
    return passing
