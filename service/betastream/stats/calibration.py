"""How well beta-binomial predictions held, once the clicks are known."""

from dataclasses import dataclass

import numpy as np

from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.comparison import probability_greater
from betastream.stats.saddle import beta_binomial_log_pmf

# Below this probability, a count is too thin a slice of its distribution to be cut.
_THINNEST = 1e-9
# Adding up this many probabilities is still much quicker than an integral.
_MOST_TERMS = 100


@dataclass(frozen=True)
class Outcomes:
    """Where each of many counts fell in the distribution that was predicted for it."""

    expected_clicks: Floats
    p_fewer: Floats
    log_probability: Floats
    """That of the very count, whose mean is the log score."""

    def inside(self, level: float) -> Floats:
        """For each count, the share of its probability that lies within the central `level` of its distribution.

        An interval of whole clicks holds more than its level, and nearly everything where clicks are rare. So a count
        at the interval's edge is inside only in part (the non-randomised probability integral transform of Czado,
        Gneiting and Held). Right predictions then average `level`, however few the clicks.
        """
        low, high = (1 - level) / 2, (1 + level) / 2
        probability = np.maximum(np.exp(self.log_probability), _THINNEST)
        overlap = np.minimum(self.p_fewer + probability, high) - np.maximum(self.p_fewer, low)
        return floats(np.clip(overlap / probability, 0, 1))


def outcomes(rate: Beta, clicks: Floats, impressions: Floats) -> Outcomes:
    """For counts that were each predicted by the beta-binomial with that `rate`."""
    clicks = np.minimum(clicks, impressions)
    misses = impressions - clicks
    p_fewer = np.zeros(len(clicks))
    has_many = clicks > _MOST_TERMS
    for count in range(_MOST_TERMS):
        rows = np.flatnonzero((clicks > count) & ~has_many)
        fewer = np.full(len(rows), float(count))
        own = rate[rows]
        p_fewer[rows] += np.exp(beta_binomial_log_pmf(fewer, impressions[rows] - fewer, own.alpha, own.beta))
    # There are fewer than k clicks if the rate is below the k-th smallest of n uniform draws.
    p_fewer[has_many] = probability_greater(Beta(clicks[has_many], misses[has_many] + 1), rate[has_many])
    return Outcomes(impressions * rate.mean, p_fewer, beta_binomial_log_pmf(clicks, misses, rate.alpha, rate.beta))
