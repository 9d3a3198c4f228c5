"""Flags that are safe to check continuously: a change from the ad's own past, and a CTR below its target."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, floats
from betastream.stats.saddle import binomial_log_pmf

# The recent counts have one column per half-life.
_FIVE_MINUTES, _HOUR, _DAY = range(3)

# A flag needs the ratio of the CTRs to pass RATIO, with more than LOG_ODDS against a true ratio of NULL_RATIO.
# Arrays have one entry per half-life. The values are calibrated by simulation: see tests/simulations/watching.py.
_DROP_RATIO = 0.75
_DROP_NULL_RATIO = np.array([0.8, 0.9, 0.9])
_DROP_LOG_ODDS = np.array([8, 4, 4])
_SPIKE_RATIO = 1.5
_SPIKE_NULL_RATIO = np.array([1.5, 1.3, 1.3])
_SPIKE_LOG_ODDS = 8

# In steady traffic the 5-minute count is 300 / 3600 of the 1-hour count. From 1.3 times that, traffic is surging.
_SURGE_SHARE = 1.3 * 300 / 3600
# A decayed count never quite reaches 0, so one below this is taken for none.
_NEGLIGIBLE_COUNT = 1e-6


@dataclass(frozen=True)
class Change:
    """How each ad's recent CTR compares with its past. `ratio` and `log_odds` have one column per half-life."""

    ratio: Floats
    """The recent CTR over the CTR before; NaN where either is unknown."""
    log_odds: Floats
    """The log likelihood ratio of that ratio against the largest change that would not matter."""
    drop: Bools
    """By ad: whether the CTR fell, at any half-life."""
    spike: Bools
    """By ad: whether the CTR rose, at any half-life."""


def change(recent_clicks: Floats, recent_impressions: Floats, clicks: Floats, impressions: Floats) -> Change:
    """Test each ad for a change of CTR, by the conditional binomial likelihood ratio test of two rates.

    The 5-minute and 1-hour counts are set against the rest of the day's, and the day's against the rest of the
    lifetime's. `clicks` and `impressions` are the lifetime counts.
    """
    # As in docs/statistics.md, k is clicks and n is impressions.
    k = recent_clicks
    n = recent_impressions
    past_k = _past_counts(recent_clicks, clicks)
    past_n = _past_counts(recent_impressions, impressions)
    known = (np.minimum(n, past_n) > _NEGLIGIBLE_COUNT) & (k + past_k > _NEGLIGIBLE_COUNT)
    # Where there is nothing to compare, a 1 keeps the arithmetic finite, and the result is masked below.
    n = np.where(known, n, 1)
    past_n = np.where(known, past_n, 1)
    total_k = np.where(known, k + past_k, 1)

    ratio = k * past_n / (n * np.maximum(past_k, 1e-9))
    log_odds = np.where(known, _log_likelihood_ratio(ratio, k, n, past_k, past_n, total_k), 0)

    drop = (ratio < _DROP_RATIO) & (log_odds > _DROP_LOG_ODDS)
    # Clicks trail impressions, so for a few minutes a surge of traffic looks like a drop.
    no_surge = n[:, _FIVE_MINUTES] < _SURGE_SHARE * n[:, _HOUR]
    drop[:, _FIVE_MINUTES] &= no_surge
    spike = (ratio > _SPIKE_RATIO) & (log_odds > _SPIKE_LOG_ODDS)
    ratio = np.where(known & (past_k > _NEGLIGIBLE_COUNT), ratio, np.nan)
    return Change(ratio, log_odds, np.any(drop, axis=1), np.any(spike, axis=1))


def _log_likelihood_ratio(
    ratio: Floats, k: Floats, n: Floats, past_k: Floats, past_n: Floats, total_k: Floats
) -> Floats:
    """The evidence for the observed `ratio` of the CTRs, against the null ratio on its side of 1."""
    null_ratio = np.where(ratio < 1, _DROP_NULL_RATIO, _SPIKE_NULL_RATIO)
    # Given the clicks of both periods, the recent ones are binomial with a chance that depends only on the ratio.
    # Each period adds observed · log(observed / expected), where the expected clicks are those at the null ratio.
    weighted_n = null_ratio * n + past_n
    log_odds = special.rel_entr(k, total_k * null_ratio * n / weighted_n)
    log_odds += special.rel_entr(past_k, total_k * past_n / weighted_n)
    # The test is one-sided: a ratio between 1 and the null ratio is no evidence of a change that matters.
    beyond_null = np.where(ratio < 1, ratio < null_ratio, ratio >= null_ratio)
    return floats(np.where(beyond_null, log_odds, 0))


def _past_counts(recent: Floats, lifetime: Floats) -> Floats:
    """What each recent count is compared with: the count of a longer period, less the recent count itself."""
    day = recent[:, _DAY]
    longer_period = np.column_stack([day, day, lifetime])
    return np.maximum(longer_period - recent, 0)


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
