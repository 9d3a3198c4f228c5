"""Confidence intervals and p-values, to set beside the Bayesian answers."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.saddle import binomial_log_pmf

# Counts whose log probabilities differ by less than this are equally likely, so that rounding cannot decide a tie.
_TIE_TOLERANCE = 1e-7


def wilson(clicks: ArrayLike, impressions: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
    """The lower and upper bounds of the Wilson score interval for the CTR. Without impressions they are 0 and 1."""
    k = floats(clicks)
    n = floats(impressions)
    z = special.ndtri((1 + level) / 2)
    # The centre and the half-width are in clicks until they are divided by n + z².
    centre = k + z * z / 2
    half_width = z * np.sqrt(k * (n - k) / np.maximum(n, 1) + z * z / 4)
    lower = np.where(k > 0, (centre - half_width) / (n + z * z), 0)
    upper = np.where(k < n, (centre + half_width) / (n + z * z), 1)
    return floats(lower), floats(upper)


def clopper_pearson(clicks: ArrayLike, impressions: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
    """The bounds of the Clopper-Pearson ("exact") interval for the CTR, whose coverage is never below `level`."""
    k = floats(clicks)
    n = floats(impressions)
    lower = special.betaincinv(np.maximum(k, 1), n - k + 1, (1 - level) / 2)
    upper = special.betaincinv(k + 1, np.maximum(n - k, 1), (1 + level) / 2)
    return floats(np.where(k > 0, lower, 0)), floats(np.where(k < n, upper, 1))


def p_value(clicks: int, impressions: int, rate: float) -> float:
    """The exact two-sided binomial test: the chance, at `rate`, of a count no likelier than `clicks`."""
    if clicks > impressions * rate:
        # Too many clicks are too few misses.
        return _p_value_from_below(impressions - clicks, impressions, 1 - rate, rate)
    return _p_value_from_below(clicks, impressions, rate, 1 - rate)


def _p_value_from_below(k: int, n: int, p: float, q: float) -> float:
    """The two-sided p-value of k successes in n trials, where k is at most the mean n·p, and q is 1 - p."""

    def log_pmf(count: int) -> float:
        return float(binomial_log_pmf(floats(count), floats(n - count), floats(p), floats(q)))

    # Bisection finds where the upper tail starts: at the first count from the mean up that is no likelier than k.
    threshold = log_pmf(k) + _TIE_TOLERANCE
    before_tail = math.ceil(n * p) - 1
    tail_start = n + 1
    while tail_start - before_tail > 1:
        middle = (before_tail + tail_start) // 2
        if log_pmf(middle) <= threshold:
            tail_start = middle
        else:
            before_tail = middle
    # At most k successes are at least n - k failures.
    lower_tail = _binomial_at_least(n - k, n, q, p)
    upper_tail = _binomial_at_least(tail_start, n, p, q)
    return min(1.0, lower_tail + upper_tail)


def _binomial_at_least(count: int, n: int, p: float, q: float) -> float:
    """The chance of at least `count` successes in n trials. It uses the smaller of p and q, which has more digits."""
    if count <= 0:
        return 1.0
    if count > n:
        return 0.0
    if p < 0.5:
        return float(special.betainc(count, n - count + 1.0, p))
    return float(special.betaincc(n - count + 1.0, count, q))
