"""Log densities in saddle-point form (after Loader, 2000), which stay accurate for counts of 1e12.

A difference of log-gamma values that large keeps two digits; here no large terms are subtracted.
"""

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats

_HALF_LOG_TAU = 0.5 * np.log(2 * np.pi)


def _stirling_rest(x: Floats) -> Floats:
    """log Γ(x + 1) - (x log x - x), which is 0 at 0."""
    x = floats(x)
    large = np.maximum(x, 15.0)
    step = 1 / (large * large)
    series = (1 / 12 - step * (1 / 360 - step * (1 / 1260 - step / 1680))) / large
    rest = np.asarray(_HALF_LOG_TAU + 0.5 * np.log(large) + series)
    if (small := x < 15).any():
        rest[small] = special.gammaln(x[small] + 1) - special.xlogy(x[small], x[small]) + x[small]
    return floats(rest)


def _deviance(observed: Floats, expected: Floats, excess: Floats) -> Floats:
    """observed·log(observed / expected) - excess, given excess = observed - expected without rounding."""
    expected = np.maximum(expected, 1e-280)
    v = excess / (observed + expected)
    square = v * v
    series = excess * v + 2 * observed * v * square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9)))
    direct = observed * np.log(np.maximum(observed / expected, 1e-300)) - excess
    return floats(np.where(square < 1e-3, series, direct))


def _log_choose_rest(x: Floats, y: Floats) -> Floats:
    return _stirling_rest(x + y) - _stirling_rest(x) - _stirling_rest(y)


def disagreement(clicks: Floats, misses: Floats, alpha: Floats, beta: Floats) -> Floats:
    """Log likelihood ratio of two rates against one shared rate, for two pairs of counts. Never negative."""
    shown, strength = clicks + misses, alpha + beta
    total = np.maximum(shown + strength, 1e-280)
    p, q = (clicks + alpha) / total, (misses + beta) / total
    excess = (clicks * beta - alpha * misses) / total
    return (
        _deviance(clicks, shown * p, excess)
        + _deviance(misses, shown * q, -excess)
        + _deviance(alpha, strength * p, -excess)
        + _deviance(beta, strength * q, excess)
    )


def beta_binomial_log_pmf(clicks: Floats, misses: Floats, alpha: Floats, beta: Floats) -> Floats:
    """Counts need not be whole, so a long sum of terms can be taken as an integral."""
    up, down = alpha + clicks, beta + misses
    return floats(
        _log_choose_rest(clicks, misses)
        + _log_choose_rest(alpha, beta)
        - _log_choose_rest(up, down)
        + np.log(alpha * beta / (alpha + beta) * (up + down) / (up * down))
        - disagreement(clicks, misses, alpha, beta)
    )


def binomial_log_pmf(clicks: Floats, misses: Floats, p: Floats, q: Floats) -> Floats:
    """Takes q = 1 - p as well, since the caller may know it more exactly."""
    shown, excess = clicks + misses, clicks * q - misses * p
    deviance = _deviance(clicks, shown * p, excess) + _deviance(misses, shown * q, -excess)
    return _log_choose_rest(clicks, misses) - deviance


def logit_log_density(logit: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The log density of logit(p) when p is Beta(alpha, beta)."""
    # Past ±600 the smaller of p and q would underflow; there the log density is a straight line.
    inner = np.clip(logit, -600, 600)
    beyond = np.where(logit < 0, alpha, -beta) * (logit - inner)
    kernel = binomial_log_pmf(alpha, beta, special.expit(inner), special.expit(-inner))
    return floats(kernel + np.log(alpha * beta / (alpha + beta)) + beyond)
