"""An ad's recent counts against its past, and a test of its CTR against a target that may be repeated at will."""

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.saddle import binomial_log_pmf

# A decayed count never quite reaches 0, so one below this is taken for none.
_NEGLIGIBLE_COUNT = 1e-6


def against_past(k: Floats, n: Floats, clicks: Floats, impressions: Floats) -> tuple[Floats, Floats]:
    """The recent CTR over the earlier one, or NaN, and the conditional binomial log likelihood ratio of that against 1.

    `k` and `n` are decayed clicks and impressions, with a column for each half-life. Those of 5 minutes and an hour
    are set against the rest of the day's, and the day's against the rest of the lifetime `clicks` and `impressions`.
    """
    past_k, past_n = _past_counts(k, clicks), _past_counts(n, impressions)
    known = np.minimum(np.minimum(n, past_n), past_k) > _NEGLIGIBLE_COUNT
    # Where there is nothing to compare, a 1 keeps the arithmetic finite.
    k, n, past_k, past_n = (np.where(known, each, 1) for each in (k, n, past_k, past_n))
    pooled_ctr = (k + past_k) / (n + past_n)
    log_odds = special.rel_entr(k, n * pooled_ctr) + special.rel_entr(past_k, past_n * pooled_ctr)
    return floats(np.where(known, k * past_n / (n * past_k), np.nan)), floats(np.maximum(log_odds, 0))


def _past_counts(recent: Floats, lifetime: Floats) -> Floats:
    day = recent[:, -1]
    return np.maximum(np.column_stack([day, day, lifetime]) - recent, 0)


def log_odds_below(clicks: Floats, impressions: Floats, target: Floats) -> Floats:
    """The log Bayes factor of "anywhere below the target" against "at the target"; 0 unless the raw CTR is below.

    This is a mixture sequential probability ratio test, with a uniform prior below the target. That prior is fixed
    before the data, so an ad that meets its target ever reaches odds of x with a chance of at most 1 / x (Ville's
    inequality).
    """
    result = np.zeros(len(clicks))
    below = clicks < impressions * target
    if below.any():
        k = clicks[below]
        n = impressions[below]
        rate = target[below]
        # The binomial likelihood, averaged over the CTRs from 0 to the target, is an incomplete beta function.
        likelihood_below = special.betainc(k + 1, n - k + 1, rate) / (rate * (n + 1))
        result[below] = np.log(likelihood_below) - binomial_log_pmf(k, n - k, rate, 1 - rate)
    return floats(result)
