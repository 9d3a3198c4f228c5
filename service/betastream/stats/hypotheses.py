"""Weighing hypotheses about a CTR against each other."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.saddle import beta_binomial_log_pmf, binomial_log_pmf


def log_likelihood(clicks: ArrayLike, impressions: ArrayLike, rate: ArrayLike) -> Floats:
    k, p = floats(clicks), floats(rate)
    return binomial_log_pmf(k, floats(impressions) - k, p, 1 - p)


def log_bayes_factor(prior: Beta, clicks: ArrayLike, impressions: ArrayLike, rate: ArrayLike) -> Floats:
    """Of "the CTR follows the prior" against "the CTR is `rate`".

    >>> round(math.exp(log_bayes_factor(Beta(1, 1), 15, 20, 0.5)), 4)
    3.2206
    """
    k = floats(clicks)
    return beta_binomial_log_pmf(k, floats(impressions) - k, prior.alpha, prior.beta) - log_likelihood(
        k, impressions, rate
    )


def grade(log_factor: float) -> str:
    """How strong the evidence is, whichever side it favours."""
    limits = {"negligible": 3, "weak": 10, "substantial": 30}
    return next((word for word, limit in limits.items() if abs(log_factor) <= math.log(limit)), "strong")


def posterior_probabilities(prior_odds: ArrayLike, log_likelihoods: ArrayLike) -> Floats:
    """Over a finite set of hypotheses. Raises ValueError if the data rule out all of them."""
    odds = floats(prior_odds)
    score = np.log(odds, out=np.full(odds.shape, -np.inf), where=odds > 0) + floats(log_likelihoods)
    if np.isneginf(score).all():
        raise ValueError("every hypothesis has probability 0")
    return floats(special.softmax(score))
