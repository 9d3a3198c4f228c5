"""Flags that are safe to check continuously: a change from the ad's own past, and a CTR below its target."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, floats
from betastream.stats.saddle import binomial_log_pmf

# For the half-lives of 5 minutes, 1 hour and 1 day. Calibrated by simulation: see tests/simulations/watching.py.
_DROP_RATIO, _DROP_AGAINST, _DROP_LOG_ODDS = 0.75, np.array([0.8, 0.9, 0.9]), np.array([8, 4, 4])
_SPIKE_RATIO, _SPIKE_AGAINST, _SPIKE_LOG_ODDS = 1.5, np.array([1.5, 1.3, 1.3]), 8
_SURGE = 1.3 * 300 / 3600


@dataclass(frozen=True)
class Change:
    """The figures have one column per half-life."""

    ratio: Floats
    """Recent CTR over the CTR before; NaN where either is unknown."""
    log_odds: Floats
    """The log likelihood ratio of that against the largest change that would not matter."""
    drop: Bools
    spike: Bools


def change(recent_clicks: Floats, recent_impressions: Floats, clicks: Floats, impressions: Floats) -> Change:
    """Sets the 5-minute and 1-hour counts against the rest of the day's, and the day's against the rest of all."""

    def before(recent: Floats, lifetime: Floats) -> Floats:
        return np.maximum(np.column_stack([recent[:, 2], recent[:, 2], lifetime]) - recent, 0)

    k, n, past_k, past_n = (
        recent_clicks,
        recent_impressions,
        before(recent_clicks, clicks),
        before(recent_impressions, impressions),
    )
    known = (np.minimum(n, past_n) > 1e-6) & (k + past_k > 1e-6)
    n, past_n, both = np.where(known, n, 1), np.where(known, past_n, 1), np.where(known, k + past_k, 1)
    # Given the clicks of both periods, the recent ones are binomial with a chance that depends only on the ratio.
    ratio = k * past_n / (n * np.maximum(past_k, 1e-9))
    against = np.where(ratio < 1, _DROP_AGAINST, _SPIKE_AGAINST)
    weight = against * n + past_n
    log_odds = special.rel_entr(k, both * against * n / weight) + special.rel_entr(past_k, both * past_n / weight)
    log_odds = np.where(known & ((ratio < against) == (ratio < 1)), log_odds, 0)
    drop = (ratio < _DROP_RATIO) & (log_odds > _DROP_LOG_ODDS)
    # Clicks trail impressions, so for a few minutes a surge of traffic looks like a drop.
    drop[:, 0] &= n[:, 0] < _SURGE * n[:, 1]
    spike = (ratio > _SPIKE_RATIO) & (log_odds > _SPIKE_LOG_ODDS)
    return Change(np.where(known & (past_k > 1e-6), ratio, np.nan), log_odds, drop.sum(1) > 0, spike.sum(1) > 0)


def log_odds_below(clicks: Floats, impressions: Floats, target: Floats) -> Floats:
    """The log Bayes factor of "anywhere below the target" against "at the target"; 0 unless the raw CTR is below.

    Its prior is fixed before the data, so an ad that meets its target ever reaches odds of x with a chance of 1 / x.
    """
    result, below = np.zeros(len(clicks)), clicks < impressions * target
    if below.any():
        k, n, rate = clicks[below], impressions[below], target[below]
        mass = special.betainc(k + 1, n - k + 1, rate)
        result[below] = np.log(mass / (rate * (n + 1))) - binomial_log_pmf(k, n - k, rate, 1 - rate)
    return floats(result)
