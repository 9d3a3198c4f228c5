"""Which ad is better. The integrals are taken by quadrature over logit(CTR), so equal counts give equal answers."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.saddle import MAX_LOGIT, logit_log_density

# These are the evenly spaced points of the trapezoidal rule, before sinh stretches them out into the tails.
_SINH_GRID = np.arange(-4.5, 4.51, 0.125)
_PAIRS_PER_CHUNK = 4096

_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = np.polynomial.legendre.leggauss(8)
# A density is negligible where its logarithm is this far below that of its peak.
_NEGLIGIBLE_LOG_DENSITY = 30.0
# That place is looked for at these distances from the peak, in standard deviations.
_PROBE_DISTANCES = np.geomspace(0.002, 64, 96)
# This floor keeps the logarithm of a probability finite.
_MIN_PROBABILITY = 1e-300


def _logit_sd(rate: Beta) -> Floats:
    """Roughly the standard deviation of logit(CTR)."""
    # This is within 10% of the exact trigamma sum, which is all that placing nodes needs.
    return floats(np.sqrt((1 + 1 / rate.alpha) / rate.alpha + (1 + 1 / rate.beta) / rate.beta))


def _logit_cdf(logit: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The distribution function of logit(CTR). Its tails are right even where the CTR would round to 0 or 1."""
    logit, alpha, beta = np.broadcast_arrays(logit, alpha, beta)
    result = np.empty(logit.shape)
    left = logit < 0
    result[left] = special.betainc(alpha[left], beta[left], special.expit(logit[left]))
    result[~left] = special.betaincc(beta[~left], alpha[~left], special.expit(-logit[~left]))
    far = np.abs(logit) > MAX_LOGIT
    if far.any():
        # This far out the density falls exponentially, so the tail's mass is the density over its rate of decay.
        decay_rate = np.where(left, alpha, beta)[far]
        tail = np.exp(logit_log_density(logit[far], alpha[far], beta[far])) / decay_rate
        result[far] = np.where(left[far], tail, 1 - tail)
    return result


def probability_greater(one: Beta, other: Beta) -> Floats:
    """P(one > other) for independent CTRs, pair by pair along one axis.

    The wider one's distribution function is averaged over the narrower one's density, by the trapezoidal rule after a
    sinh substitution (double-exponential quadrature).
    """
    swap = _logit_sd(one) > _logit_sd(other)
    # P(A > B) = P(1 - B > 1 - A), so swapping needs no subtraction from 1.
    narrow = Beta(np.where(swap, other.beta, one.alpha), np.where(swap, other.alpha, one.beta))
    wide = Beta(np.where(swap, one.beta, other.alpha), np.where(swap, one.alpha, other.beta))
    result = np.empty(len(swap))
    for start in range(0, len(swap), _PAIRS_PER_CHUNK):
        rows = slice(start, start + _PAIRS_PER_CHUNK)
        alpha = narrow.alpha[rows, None]
        beta = narrow.beta[rows, None]
        peak = np.log(alpha / beta)
        sd = _logit_sd(narrow[rows])[:, None]
        logit = peak + sd * np.sinh(_SINH_GRID) / 2
        # cosh is the derivative of the substitution. Constant factors cancel in the division by the total mass.
        mass = np.exp(logit_log_density(logit, alpha, beta)) * np.cosh(_SINH_GRID)
        winning_mass = (mass * _logit_cdf(logit, wide.alpha[rows, None], wide.beta[rows, None])).sum(axis=1)
        result[rows] = winning_mass / mass.sum(axis=1)
    return result


@dataclass(frozen=True)
class Ranking:
    """How each of several ads stands against all the others."""

    p_best: Floats
    """The probability that this ad has the highest CTR."""
    expected_loss: Floats
    """The CTR given up, on average, by showing this ad in place of whichever is really best."""


def rank(rates: Beta) -> Ranking:
    """Compare independent posteriors, by composite Gauss-Legendre quadrature over the best ad's logit(CTR)."""
    lowest = _tail_end(rates, direction=-1)
    highest = _tail_end(rates, direction=1)
    # The best CTR is at least as high as every ad's lowest, so an ad that cannot reach that has no chance.
    start = lowest.max()
    contenders = highest > start
    alpha = rates.alpha[contenders, None]
    beta = rates.beta[contenders, None]

    edges = _panel_edges(start, highest.max(), rates[contenders])
    half_widths = np.diff(edges)[:, None] / 2
    logit = (edges[:-1, None] + half_widths * (1 + _LEGENDRE_NODES)).ravel()
    weights = (half_widths * _LEGENDRE_WEIGHTS).ravel()

    # An ad wins at a node if its CTR is there and every other ad's is below. Rows are ads, and columns are nodes.
    log_below = np.log(np.maximum(_logit_cdf(logit, alpha, beta), _MIN_PROBABILITY))
    log_all_below = log_below.sum(axis=0)
    winning = np.exp(logit_log_density(logit, alpha, beta) + log_all_below - log_below) * weights
    winning /= winning.sum()

    p_best = np.zeros(len(contenders))
    p_best[contenders] = winning.sum(axis=1)
    expected_best_ctr = (winning.sum(axis=0) * special.expit(logit)).sum()
    expected_loss = np.maximum(expected_best_ctr - rates.mean, 0)
    return Ranking(p_best, expected_loss)


def _tail_end(rates: Beta, direction: int) -> Floats:
    """The logit below (-1) or above (1) each peak beyond which the density is negligible."""
    peak = np.log(rates.alpha / rates.beta)
    probes = peak[:, None] + direction * _logit_sd(rates)[:, None] * _PROBE_DISTANCES
    log_density = logit_log_density(probes, rates.alpha[:, None], rates.beta[:, None])
    at_peak = log_density[:, :1]
    probes_inside = np.count_nonzero(log_density > at_peak - _NEGLIGIBLE_LOG_DENSITY, axis=1)
    first_outside = np.minimum(probes_inside, len(_PROBE_DISTANCES) - 1)
    return floats(probes[np.arange(len(peak)), first_outside])


def _panel_edges(start: float, end: float, rates: Beta) -> Floats:
    """Edges of the quadrature's panels, which are close together wherever some ad's density bends quickly."""
    peak = np.log(rates.alpha / rates.beta)
    width_at_peak = np.minimum(_logit_sd(rates), 1.0)
    edges = [start]
    while edges[-1] < end:
        distance_to_peak = np.abs(edges[-1] - peak)
        width_allowed = width_at_peak + distance_to_peak / 3
        edges.append(edges[-1] + float(width_allowed.min()))
    return floats(edges)
