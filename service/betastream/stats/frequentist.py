"""Confidence intervals and p-values, to set beside the Bayesian answers."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.saddle import binomial_log_pmf


def wilson(clicks: ArrayLike, impressions: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
    k, n, z = floats(clicks), floats(impressions), special.ndtri((1 + level) / 2)
    centre, reach = k + z * z / 2, z * np.sqrt(k * (n - k) / np.maximum(n, 1) + z * z / 4)
    return floats(np.where(k > 0, (centre - reach) / (n + z * z), 0)), floats(
        np.where(k < n, (centre + reach) / (n + z * z), 1)
    )


def clopper_pearson(clicks: ArrayLike, impressions: ArrayLike, level: float = 0.95) -> tuple[Floats, Floats]:
    k, n = floats(clicks), floats(impressions)
    lower = special.betaincinv(np.maximum(k, 1), n - k + 1, (1 - level) / 2)
    upper = special.betaincinv(k + 1, np.maximum(n - k, 1), (1 + level) / 2)
    return floats(np.where(k > 0, lower, 0)), floats(np.where(k < n, upper, 1))


def p_value(clicks: int, impressions: int, rate: float) -> float:
    """The exact two-sided binomial test: the chance, at `rate`, of a count no likelier than `clicks`."""
    if clicks > impressions * rate:
        return _p_value_from_below(impressions - clicks, impressions, 1 - rate, rate)
    return _p_value_from_below(clicks, impressions, rate, 1 - rate)


def _p_value_from_below(k: int, n: int, p: float, q: float) -> float:
    def log_pmf(count: int) -> float:
        return float(binomial_log_pmf(floats(count), floats(n - count), floats(p), floats(q)))

    def at_least(count: int, rate: float, rest: float) -> float:
        if not 0 < count <= n:
            return float(count <= 0)
        shapes = (count, n - count + 1.0)
        return float(special.betainc(*shapes, rate) if rate < 0.5 else special.betaincc(*shapes[::-1], rest))

    seen, likelier, mirror = log_pmf(k) + 1e-7, math.ceil(n * p) - 1, n + 1
    while mirror - likelier > 1:
        middle = (likelier + mirror) // 2
        likelier, mirror = (likelier, middle) if log_pmf(middle) <= seen else (middle, mirror)
    return min(1.0, at_least(n - k, q, p) + at_least(mirror, p, q))
