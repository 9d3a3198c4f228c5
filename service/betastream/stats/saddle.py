"""Log densities by the saddle-point expansion (after Loader, 2000), which stay accurate for counts of 1e12.

A difference of log-gamma values that large keeps two digits. Here each log density is instead a sum of remainders of
Stirling's formula, less a deviance. Both are small, so no large terms are subtracted.
"""

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, floats

# Past this logit, in either direction, the smaller of p and 1 - p would underflow.
MAX_LOGIT = 600

_HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
_STIRLING_SERIES_FROM = 15.0
_DEVIANCE_SERIES_BELOW = 1e-3
# These floors keep a division and a logarithm finite where a count is 0.
_MIN_DIVISOR = 1e-280
_MIN_RATIO = 1e-300


def _stirling_remainder(x: Floats) -> Floats:
    """log Γ(x + 1) - (x log x - x), which is 0 at 0. It is Stirling's series for large x, and direct for small x."""
    x = floats(x)
    large = np.maximum(x, _STIRLING_SERIES_FROM)
    inverse_square = 1 / (large * large)
    series = (1 / 12 - inverse_square * (1 / 360 - inverse_square * (1 / 1260 - inverse_square / 1680))) / large
    remainder = np.asarray(_HALF_LOG_TWO_PI + 0.5 * np.log(large) + series)
    small = x < _STIRLING_SERIES_FROM
    if small.any():
        remainder[small] = special.gammaln(x[small] + 1) - special.xlogy(x[small], x[small]) + x[small]
    return floats(remainder)


def _deviance(observed: Floats, expected: Floats, excess: Floats) -> Floats:
    """observed·log(observed / expected) - excess, given excess = observed - expected without rounding."""
    expected = np.maximum(expected, _MIN_DIVISOR)
    # Where observed and expected are close, the two terms nearly cancel, so a power series in v is used instead.
    v = excess / (observed + expected)
    square = v * v
    series = excess * v + 2 * observed * v * square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9)))
    direct = observed * np.log(np.maximum(observed / expected, _MIN_RATIO)) - excess
    return floats(np.where(square < _DEVIANCE_SERIES_BELOW, series, direct))


def _log_choose_remainder(x: Floats, y: Floats) -> Floats:
    """What is left of the log binomial coefficient C(x + y, x) without the large terms of Stirling's formula."""
    return _stirling_remainder(x + y) - _stirling_remainder(x) - _stirling_remainder(y)


def homogeneity_log_ratio(clicks: Floats, misses: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The log likelihood ratio of two rates against one shared rate, for two pairs of counts.

    This is half the G statistic of the 2-by-2 table with the rows (clicks, misses) and (alpha, beta).
    It is never negative.
    """
    impressions = clicks + misses
    strength = alpha + beta
    total = np.maximum(impressions + strength, _MIN_DIVISOR)
    p = (clicks + alpha) / total
    q = (misses + beta) / total
    # All four cells of the table differ from their expected counts by this same amount, up or down.
    excess = (clicks * beta - alpha * misses) / total
    return (
        _deviance(clicks, impressions * p, excess)
        + _deviance(misses, impressions * q, -excess)
        + _deviance(alpha, strength * p, -excess)
        + _deviance(beta, strength * q, excess)
    )


def beta_binomial_log_pmf(clicks: Floats, misses: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The log probability of these counts when the CTR is Beta(alpha, beta).

    Counts need not be whole, so a long sum of terms can be taken as an integral.
    """
    new_alpha = alpha + clicks
    new_beta = beta + misses
    return floats(
        _log_choose_remainder(clicks, misses)
        + _log_choose_remainder(alpha, beta)
        - _log_choose_remainder(new_alpha, new_beta)
        + np.log(alpha * beta / (alpha + beta) * (new_alpha + new_beta) / (new_alpha * new_beta))
        - homogeneity_log_ratio(clicks, misses, alpha, beta)
    )


def binomial_log_pmf(clicks: Floats, misses: Floats, p: Floats, q: Floats) -> Floats:
    """The log probability of these counts at a CTR of p. The caller gives q = 1 - p, as it may know it more exactly."""
    impressions = clicks + misses
    excess = clicks * q - misses * p
    deviance = _deviance(clicks, impressions * p, excess) + _deviance(misses, impressions * q, -excess)
    return _log_choose_remainder(clicks, misses) - deviance


def logit_log_density(logit: Floats, alpha: Floats, beta: Floats) -> Floats:
    """The log density of logit(p) when p is Beta(alpha, beta)."""
    clipped = np.clip(logit, -MAX_LOGIT, MAX_LOGIT)
    # Past MAX_LOGIT the log density is a straight line, with a slope of alpha on the left and -beta on the right.
    linear_tail = np.where(logit < 0, alpha, -beta) * (logit - clipped)
    kernel = binomial_log_pmf(alpha, beta, special.expit(clipped), special.expit(-clipped))
    return floats(kernel + np.log(alpha * beta / (alpha + beta)) + linear_tail)
