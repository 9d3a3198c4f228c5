"""Reference values from mpmath, which shares no code with NumPy or SciPy."""

import mpmath
from mpmath import mpf

mpmath.mp.dps = 40


def log_beta(alpha, beta):
    return mpmath.loggamma(alpha) + mpmath.loggamma(beta) - mpmath.loggamma(mpf(alpha) + beta)


def beta_below(alpha, beta, rate):
    """By the continued fraction, which converges quickly a little way from the mean at any size."""
    alpha, beta, rate = mpf(alpha), mpf(beta), mpf(rate)
    if rate > (alpha + 1) / (alpha + beta + 2):
        return 1 - beta_below(beta, alpha, 1 - rate)
    value, upper, lower, step = mpf(1), mpf(1), mpf(0), 0
    while step < 2 or abs(upper * lower - 1) > 1e-25:
        step += 1
        m = step // 2
        top = m * (beta - m) if step % 2 == 0 else -(alpha + m) * (alpha + beta + m)
        term = top * rate / ((alpha + step - 1) * (alpha + step))
        lower, upper = 1 / (1 + term * lower), 1 + term / upper
        value *= upper * lower
    return mpmath.exp(alpha * mpmath.log(rate) + beta * mpmath.log1p(-rate) - log_beta(alpha, beta)) / alpha / value


def beta_quantile(alpha, beta, probability):
    low, high = mpf(0), mpf(1)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if beta_below(alpha, beta, middle) < probability else (low, middle)
    return low


def predictive_term(alpha, beta, impressions, clicks):
    alpha, beta, clicks = mpf(alpha), mpf(beta), mpf(clicks)
    ways = -mpmath.log(impressions + 1) - log_beta(clicks + 1, impressions - clicks + 1)
    return mpmath.exp(ways + log_beta(alpha + clicks, beta + impressions - clicks) - log_beta(alpha, beta))


def predictive_pmf(alpha, beta, impressions):
    """Every term, each from the one before."""
    terms = [predictive_term(alpha, beta, impressions, 0)]
    for k in range(impressions):
        terms.append(terms[-1] * (impressions - k) * (mpf(alpha) + k) / ((k + 1) * (mpf(beta) + impressions - k - 1)))
    return terms
