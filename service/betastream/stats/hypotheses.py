"""Weighing hypotheses about a CTR against each other."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.saddle import beta_binomial_log_pmf, binomial_log_pmf

# Each grade goes up to this Bayes factor, and anything beyond the last is strong.
_GRADE_LIMITS = {"negligible": 3, "weak": 10, "substantial": 30}


def log_likelihood(clicks: ArrayLike, impressions: ArrayLike, rate: ArrayLike) -> Floats:
    """The binomial log likelihood of a CTR of `rate`."""
    k = floats(clicks)
    p = floats(rate)
    return binomial_log_pmf(k, floats(impressions) - k, p, 1 - p)


def log_bayes_factor(prior: Beta, clicks: ArrayLike, impressions: ArrayLike, rate: ArrayLike) -> Floats:
    """The log Bayes factor of "the CTR follows the prior" against "the CTR is `rate`".

    >>> round(math.exp(log_bayes_factor(Beta(1, 1), 15, 20, 0.5)), 4)
    3.2206
    """
    k = floats(clicks)
    log_marginal_likelihood = beta_binomial_log_pmf(k, floats(impressions) - k, prior.alpha, prior.beta)
    return log_marginal_likelihood - log_likelihood(k, impressions, rate)


def grade(log_factor: float) -> str:
    """A word for how strong a log Bayes factor is, whichever side it favours."""
    for word, limit in _GRADE_LIMITS.items():
        if abs(log_factor) <= math.log(limit):
            return word
    return "strong"


def posterior_probabilities(prior_odds: ArrayLike, log_likelihoods: ArrayLike) -> Floats:
    """Bayes' rule over a finite set of hypotheses. Raises ValueError if the data rule out all of them."""
    odds = floats(prior_odds)
    log_prior = np.log(odds, out=np.full(odds.shape, -np.inf), where=odds > 0)
    log_posterior = log_prior + floats(log_likelihoods)
    if np.isneginf(log_posterior).all():
        raise ValueError("every hypothesis has probability 0")
    return floats(special.softmax(log_posterior))
