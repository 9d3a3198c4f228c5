"""Which ad is better. By quadrature over logit(CTR), so the same state always gives the same answer."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.saddle import logit_log_density

_STEP = 0.125
_SPREAD = np.arange(-4.5, 4.51, _STEP)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_NEGLIGIBLE_LOG_DENSITY = 30.0


def _logit_sd(rate: Beta) -> Floats:
    # Within 10% of the exact trigamma sum, which is all that placing nodes needs.
    return floats(np.sqrt((1 + 1 / rate.alpha) / rate.alpha + (1 + 1 / rate.beta) / rate.beta))


def _below(logit: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The distribution function, with its tails right where the CTR itself would round to 0 or 1."""
    logit, alpha, beta = np.broadcast_arrays(logit, alpha, beta)
    result = np.empty(logit.shape)
    left = logit < 0
    result[left] = special.betainc(alpha[left], beta[left], special.expit(logit[left]))
    result[~left] = special.betaincc(beta[~left], alpha[~left], special.expit(-logit[~left]))
    if (far := np.abs(logit) > 600).any():
        shape = np.where(left, alpha, beta)[far]
        tail = np.exp(logit_log_density(logit[far], alpha[far], beta[far])) / shape
        result[far] = np.where(left[far], tail, 1 - tail)
    return result


def probability_greater(one: Beta, other: Beta) -> Floats:
    """P(one > other), pair by pair along one axis. Integrates over the narrower of each pair."""
    swap = _logit_sd(one) > _logit_sd(other)
    # P(A > B) = P(1 - B > 1 - A), so swapping needs no subtraction from 1.
    narrow = Beta(np.where(swap, other.beta, one.alpha), np.where(swap, other.alpha, one.beta))
    wide = Beta(np.where(swap, one.beta, other.alpha), np.where(swap, one.alpha, other.beta))
    result = np.empty(len(swap))
    for start in range(0, len(swap), 4096):
        rows = slice(start, start + 4096)
        alpha, beta = narrow.alpha[rows, None], narrow.beta[rows, None]
        logit = np.log(alpha / beta) + _logit_sd(narrow[rows])[:, None] * np.sinh(_SPREAD) / 2
        mass = np.exp(logit_log_density(logit, alpha, beta)) * np.cosh(_SPREAD)
        result[rows] = (mass * _below(logit, wide.alpha[rows, None], wide.beta[rows, None])).sum(1) / mass.sum(1)
    return result


@dataclass(frozen=True)
class Ranking:
    p_best: Floats
    expected_loss: Floats
    """The CTR given up, on average, by showing this ad in place of whichever is really best."""


def rank(rates: Beta) -> Ranking:
    """Compare independent posteriors."""
    lowest, highest = _reach(rates, -1), _reach(rates, 1)
    start = lowest.max()
    live = highest > start
    alpha, beta = rates.alpha[live, None], rates.beta[live, None]
    edges = _panels(start, highest.max(), rates[live])
    half = np.diff(edges)[:, None] / 2
    logit, weights = (edges[:-1, None] + half * (1 + _NODES)).ravel(), (half * _WEIGHTS).ravel()
    log_below = np.log(np.maximum(_below(logit, alpha, beta), 1e-300))
    winning = np.exp(logit_log_density(logit, alpha, beta) + log_below.sum(0) - log_below) * weights
    winning /= winning.sum()
    p_best = np.zeros(len(live))
    p_best[live] = winning.sum(1)
    best_rate = (winning.sum(0) * special.expit(logit)).sum()
    return Ranking(p_best, np.maximum(best_rate - rates.mean, 0))


def _reach(rates: Beta, side: int) -> Floats:
    """The logit on one side of each peak beyond which the density is negligible."""
    peak = np.log(rates.alpha / rates.beta)
    steps = peak[:, None] + side * _logit_sd(rates)[:, None] * np.geomspace(0.002, 64, 96)
    log_density = logit_log_density(steps, rates.alpha[:, None], rates.beta[:, None])
    inside = (log_density > log_density[:, :1] - _NEGLIGIBLE_LOG_DENSITY).sum(1)
    return floats(steps[np.arange(len(peak)), np.minimum(inside, steps.shape[1] - 1)])


def _panels(start: float, end: float, rates: Beta) -> Floats:
    """Edges that are close together wherever some ad's density bends quickly."""
    peak = np.log(rates.alpha / rates.beta)
    sharpness = np.minimum(_logit_sd(rates), 1.0)
    edges = [start]
    while edges[-1] < end:
        edges.append(edges[-1] + float((sharpness + np.abs(edges[-1] - peak) / 3).min()))
    return floats(edges)
