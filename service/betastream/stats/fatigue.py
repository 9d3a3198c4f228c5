"""A CTR that wears out slowly: a log-linear trend in an ad's days, beyond that of the other ads."""

from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Bools, Floats, floats
from betastream.stats.drift import Drift
from betastream.stats.windows import ratio_of, sure

FATIGUE_DAYS = 28
_SPANS_DAYS = (14, FATIGUE_DAYS)
_LEAST_SHOWN_SHARE = 0.7
_END_OVER_START = 0.7
_Z_SCORE = -3
# The ad's own CTR must have fallen too, and not only against the others: in its later half to this share or less.
_LATER_HALF = 0.9
# A trend may fit this much worse than the best step, in log likelihood, since a step has more freedom.
_STEP_ALLOWANCE = 3
_PEER_SHRINKAGE_CLICKS = 50
_NEWTON_STEPS = 6


class Peers(NamedTuple):
    """For each of the last FATIGUE_DAYS, all ads' clicks, and those that their own average CTRs would have brought."""

    clicks: Floats = np.zeros(FATIGUE_DAYS)
    expected: Floats = np.zeros(FATIGUE_DAYS)

    def later(self, days: int) -> "Peers":
        """As of that many days later, in which nothing was counted."""
        return Peers(*(np.pad(each, (0, days))[days:] for each in self))


def peers_of(clicks: Floats, impressions: Floats) -> Peers:
    """The tables have a row for each ad and a column for each day."""
    return Peers(clicks.sum(axis=0), _at_own_rate(clicks, impressions).sum(axis=0))


def fatigued(clicks: Floats, impressions: Floats, peers: Peers, drift: Drift) -> Bools:
    """Which ads' CTRs have fallen steadily over the last two or four weeks."""
    found = np.zeros(len(clicks), bool)
    for days in _SPANS_DAYS:
        earlier, later = slice(-days, -days // 2), slice(-days // 2, None)
        earlier_ctr, later_ctr = (
            ratio_of(clicks[:, half].sum(1), impressions[:, half].sum(1)) for half in (earlier, later)
        )
        is_shown = np.count_nonzero(impressions[:, -days:], axis=1) >= _LEAST_SHOWN_SHARE * days
        rows = np.flatnonzero(is_shown & (later_ctr < _LATER_HALF * earlier_ctr))
        if len(rows):
            exposure = impressions[rows] * _others_ctr(clicks[rows], impressions[rows], peers)
            found[rows] |= _declines(clicks[rows, -days:], exposure[:, -days:], drift)
    return found


def _at_own_rate(clicks: Floats, exposure: Floats) -> Floats:
    return exposure * ratio_of(clicks.sum(axis=1, keepdims=True), exposure.sum(axis=1, keepdims=True))


def _others_ctr(clicks: Floats, impressions: Floats, peers: Peers) -> Floats:
    """For each ad and day, how the other ads did against their own averages."""
    observed = np.maximum(peers.clicks - clicks, 0)
    expected = np.maximum(peers.expected - _at_own_rate(clicks, impressions), 0)
    return floats((observed + _PEER_SHRINKAGE_CLICKS) / (expected + _PEER_SHRINKAGE_CLICKS))


def _declines(clicks: Floats, exposure: Floats, drift: Drift) -> Bools:
    """A weighted Poisson regression on time, which runs from -1/2 on the first day to 1/2 on the last."""
    expected = _at_own_rate(clicks, exposure)
    weight = 1 / (1 + drift.clumping + drift.daily_noise * expected)
    observed = clicks * weight
    expected = _at_own_rate(observed, expected * weight)
    time = np.linspace(-0.5, 0.5, clicks.shape[1])

    slope = np.zeros(len(clicks))
    for _ in range(_NEWTON_STEPS):
        fitted = _at_own_rate(observed, expected * np.exp(slope[:, None] * time))
        information = np.maximum(fitted @ time**2 - (fitted @ time) ** 2 / fitted.sum(axis=1), 1e-9)
        slope += np.clip((observed - fitted) @ time / information, -1, 1)

    gain_of_trend = (sure(observed, expected) - sure(observed, fitted)).sum(axis=1)
    is_gradual = gain_of_trend > _gain_of_best_step(observed, expected) - _STEP_ALLOWANCE
    return np.asarray(is_gradual & (slope < np.log(_END_OVER_START)) & (slope * np.sqrt(information) < _Z_SCORE))


def _gain_of_best_step(observed: Floats, expected: Floats) -> Floats:
    early_observed, early_expected = observed.cumsum(axis=1), expected.cumsum(axis=1)
    late_observed, late_expected = (np.maximum(each[:, -1:] - each, 0) for each in (early_observed, early_expected))
    return floats((sure(early_observed, early_expected) + sure(late_observed, late_expected)).max(axis=1))
