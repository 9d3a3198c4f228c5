"""The beta-binomial likelihood of many groups of ads at once, over each group's mean CTR and strength.

The CTRs of a group's ads are draws from Beta(m · strength, (1 - m) · strength). At a fixed strength, the likelihood
of the mean m is very nearly m^K (1 - m)^F, as if the group were one ad with K effective clicks and F effective misses.
Three evaluations give K and F, and every integral over m is then a Beta function.
Strength is handled on a grid, which is narrowed around the peak until it resolves it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, Ints, floats

# The log precision is log(strength · m · (1 - m)), which is about -2 log of the CTRs' relative spread.
# Unlike the strength, it means the same at any CTR.
MIN_LOG_PRECISION = np.log(0.3)
MAX_LOG_PRECISION = np.log(1e5)

_GRID_NODES = 16
_MAX_GRID_ROUNDS = 6
# A node belongs to the peak if its log posterior is within this much of the highest.
_PEAK_LOG_DEPTH = 10
# The grid is narrowed until the peak spans this many steps, or is this narrow in log strength.
_RESOLVED_STEPS = 7
_RESOLVED_WIDTH = 0.02

# Beyond a billion impressions an ad's rate is as good as known, and log Γ would start to lose digits.
_MAX_AD_IMPRESSIONS = 1e9
_COUNTS_PER_CHUNK = 8192

# These are distances in logit(m) between the three points at which the likelihood is evaluated.
_FIRST_STEP = 0.3
_MIN_STEP = 0.01
_MAX_STEP = 0.7


class _LogRisingFactorials:
    """Each group's sum of log Γ(x + count) - log Γ(x). Equal counts in a group are evaluated once."""

    def __init__(self, group: Ints, counts: Floats, groups: int) -> None:
        order = np.lexsort((counts, group))
        # A count of 0 adds nothing to the sum.
        order = order[counts[order] > 0]
        group = group[order]
        counts = counts[order]
        # A run is a stretch of ads with the same group and the same count.
        run_starts = np.flatnonzero(np.diff(group, prepend=-1) | (np.diff(counts, prepend=-1) != 0))
        self._group = group[run_starts]
        self._counts = counts[run_starts]
        self._repeats = np.diff(run_starts, append=len(group))
        self._terms_per_group = np.bincount(group, minlength=groups)

    def __call__(self, x: Floats) -> Floats:
        """`x` and the result have one column per group."""
        total = -special.gammaln(x) * self._terms_per_group
        for start in range(0, len(self._group), _COUNTS_PER_CHUNK):
            rows = slice(start, start + _COUNTS_PER_CHUNK)
            group = self._group[rows]
            group_starts = np.flatnonzero(np.diff(group, prepend=-1))
            terms = special.gammaln(x.take(group, axis=1) + self._counts[rows]) * self._repeats[rows]
            total[:, group[group_starts]] += np.add.reduceat(terms, group_starts, axis=1)
        return floats(total)


@dataclass(frozen=True)
class Profile:
    """The likelihood along a grid of strengths. Each array has one row per strength and one column per group.

    At each strength, the log likelihood of the mean m is log_scale + clicks · log m + misses · log(1 - m).
    A profile likelihood would keep only the maximum over m. This keeps the curve, so that m can be integrated out.
    """

    log_strength: Floats
    """The grid, from the highest strength down."""
    log_scale: Floats
    clicks: Floats
    """The effective clicks, K."""
    misses: Floats
    """The effective misses, F."""

    @property
    def log_precision(self) -> Floats:
        """log(strength · m · (1 - m)), with m at its posterior mean under Jeffreys's prior."""
        total = self.clicks + self.misses + 1
        bernoulli_variance = (self.clicks + 0.5) * (self.misses + 0.5) / total**2
        return floats(self.log_strength + np.log(bernoulli_variance))

    def log_marginal_likelihood(self, alpha: float, beta: float) -> Floats:
        """The log likelihood of each strength, with the mean integrated out under the prior Beta(alpha, beta)."""
        log_integral = special.betaln(self.clicks + alpha, self.misses + beta)
        return floats(self.log_scale + log_integral - special.betaln(alpha, beta))


def profile(group: Ints, clicks: Floats, impressions: Floats, groups: int) -> Profile:
    """Each group's likelihood, on a grid of strengths that is refined around that group's peak.

    `group` gives each ad's group as a number from 0, and `groups` says how many groups there are.
    """
    scale = np.minimum(1, _MAX_AD_IMPRESSIONS / np.maximum(impressions, 1))
    clicks = clicks * scale
    impressions = impressions * scale

    # The first grid covers the whole range of log precisions, at the group's pooled CTR.
    pooled_ctr = (np.bincount(group, clicks, groups) + 0.5) / (np.bincount(group, impressions, groups) + 1)
    precision_to_strength = -np.log(pooled_ctr * (1 - pooled_ctr))
    grid_high = MAX_LOG_PRECISION + precision_to_strength
    grid_low = MIN_LOG_PRECISION + precision_to_strength
    logit_mean = special.logit(pooled_ctr)

    result = Profile(*np.zeros((4, _GRID_NODES, groups)))
    unresolved: Bools = np.ones(groups, dtype=bool)
    for _ in range(_MAX_GRID_ROUNDS):
        ads = unresolved[group]
        pending = np.flatnonzero(unresolved)
        number_among_pending = np.cumsum(unresolved) - 1
        grid = np.linspace(grid_high[pending], grid_low[pending], _GRID_NODES)
        part = _sweep(number_among_pending[group[ads]], clicks[ads], impressions[ads], grid, logit_mean[pending])
        result.log_strength[:, pending] = part.log_strength
        result.log_scale[:, pending] = part.log_scale
        result.clicks[:, pending] = part.clicks
        result.misses[:, pending] = part.misses

        # The next grid covers only the peak.
        top, bottom = _nodes_around_peak(part)
        columns = np.arange(len(pending))
        grid_high[pending] = part.log_strength[top, columns]
        grid_low[pending] = part.log_strength[bottom, columns]
        logit_mean[pending] = np.log((part.clicks + 0.5) / (part.misses + 0.5))[top, columns]

        too_few_steps = bottom - top < _RESOLVED_STEPS
        still_wide = grid_high[pending] - grid_low[pending] > _RESOLVED_WIDTH
        unresolved[pending] = too_few_steps & still_wide
        if not unresolved.any():
            break
    return result


def _nodes_around_peak(likelihood: Profile) -> tuple[Ints, Ints]:
    """For each group, the node just before the peak of the strength's posterior, and the node just after it."""
    # These are the priors that hyperprior.py starts from: Jeffreys's for the mean, and strength^(-1/2).
    log_posterior = likelihood.log_marginal_likelihood(0.5, 0.5) - likelihood.log_strength / 2
    in_peak = log_posterior > log_posterior.max(axis=0) - _PEAK_LOG_DEPTH
    last_node = _GRID_NODES - 1
    first_in_peak = in_peak.argmax(axis=0)
    last_in_peak = last_node - in_peak[::-1].argmax(axis=0)
    return np.maximum(first_in_peak - 1, 0), np.minimum(last_in_peak + 1, last_node)


def _sweep(group: Ints, clicks: Floats, impressions: Floats, log_strength: Floats, logit_mean: Floats) -> Profile:
    """Fit K and F at each strength from the highest down, each time near the best mean of the strength before."""
    groups = log_strength.shape[1]
    click_terms = _LogRisingFactorials(group, clicks, groups)
    miss_terms = _LogRisingFactorials(group, impressions - clicks, groups)
    impression_terms = _LogRisingFactorials(group, impressions, groups)
    max_effective_size = np.bincount(group, impressions, groups) + 1e-9
    result = Profile(log_strength, *np.zeros((3, _GRID_NODES, groups)))
    step = np.full(groups, _FIRST_STEP)
    # The first node has no node before it, so it is fitted twice: the first fit only finds the mean and the step.
    for node in [0, *range(_GRID_NODES)]:
        strength = np.exp(log_strength[node])
        # The three rows are a step below the mean, the mean itself and a step above it. p is m, and q is 1 - m.
        points = logit_mean + step * np.array([[-1.0], [0.0], [1.0]])
        log_p = special.log_expit(points)
        log_q = special.log_expit(-points)
        alpha = strength * np.exp(log_p)
        beta = strength * np.exp(log_q)
        log_likelihood = click_terms(alpha) + miss_terms(beta) - impression_terms(strength[None])

        # K·log p + F·log q is K·logit + (K + F)·log q, and only the second term is curved.
        # So the second difference gives K + F, and the first difference then gives K.
        effective_size = _second_difference(log_likelihood) / _second_difference(log_q)
        effective_size = np.clip(effective_size, 1e-9, max_effective_size)
        linear_rise = log_likelihood[2] - log_likelihood[0] - effective_size * (log_q[2] - log_q[0])
        effective_clicks = np.clip(linear_rise / (2 * step), 0, effective_size)
        effective_misses = effective_size - effective_clicks
        result.log_scale[node] = log_likelihood[1] - effective_clicks * log_p[1] - effective_misses * log_q[1]
        result.clicks[node] = effective_clicks
        result.misses[node] = effective_misses

        # The next three points are centred nearer to the best mean, and lie about a standard error apart.
        best_logit = np.log((effective_clicks + 0.5) / (effective_misses + 0.5))
        logit_mean = logit_mean + np.clip(best_logit - logit_mean, -1, 1)
        standard_error = np.sqrt(1 / (effective_clicks + 0.5) + 1 / (effective_misses + 0.5))
        step = np.clip(standard_error, _MIN_STEP, _MAX_STEP)
    return result


def _second_difference(three_rows: Floats) -> Floats:
    return floats(three_rows[0] - 2 * three_rows[1] + three_rows[2])
