"""The beta-binomial likelihood of many groups of ads at once, over each group's mean CTR and strength.

At a fixed strength, the likelihood of the mean m is very nearly m^K (1 - m)^F: as if the group were one ad with
K clicks and F misses. Three evaluations give K and F, and every integral over m is then a Beta function.
Strength is handled on a grid, which is narrowed around the peak until it resolves it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betastream.stats.arrays import Bools, Floats, Ints, floats

# Closeness is log(strength · m · (1 - m)), about -2 log of the CTRs' relative spread. It means the same at any CTR.
MIN_CLOSENESS, MAX_CLOSENESS = np.log(0.3), np.log(1e5)
_NODES = 16
_CHUNK = 8192


class _Rising:
    """Each group's sum of log Γ(x + count) - log Γ(x). Equal counts in a group are evaluated once."""

    def __init__(self, group: Ints, counts: Floats, groups: int) -> None:
        order = np.lexsort((counts, group))
        order = order[counts[order] > 0]
        group, counts = group[order], counts[order]
        first = np.flatnonzero(np.diff(group, prepend=-1) | (np.diff(counts, prepend=-1) != 0))
        self._group, self._counts, self._repeats = group[first], counts[first], np.diff(first, append=len(group))
        self._terms = np.bincount(group, minlength=groups)

    def __call__(self, x: Floats) -> Floats:
        """`x` has one column per group."""
        total = -special.gammaln(x) * self._terms
        for start in range(0, len(self._group), _CHUNK):
            rows = slice(start, start + _CHUNK)
            group = self._group[rows]
            first = np.flatnonzero(np.diff(group, prepend=-1))
            terms = special.gammaln(x.take(group, axis=1) + self._counts[rows]) * self._repeats[rows]
            total[:, group[first]] += np.add.reduceat(terms, first, axis=1)
        return floats(total)


@dataclass(frozen=True)
class Profile:
    """One row per strength, one column per group: log likelihood = height + clicks·log m + misses·log(1 - m)."""

    log_strength: Floats
    height: Floats
    clicks: Floats
    misses: Floats

    @property
    def closeness(self) -> Floats:
        total = self.clicks + self.misses + 1
        return floats(self.log_strength + np.log((self.clicks + 0.5) * (self.misses + 0.5) / total**2))

    def log_evidence(self, alpha: float, beta: float) -> Floats:
        """The likelihood of each strength when the mean is Beta(alpha, beta)."""
        return floats(
            self.height + special.betaln(self.clicks + alpha, self.misses + beta) - special.betaln(alpha, beta)
        )


def profile(group: Ints, clicks: Floats, impressions: Floats, groups: int) -> Profile:
    # Beyond a billion impressions an ad's rate is as good as known, and log Γ would start to lose digits.
    scale = np.minimum(1, 1e9 / np.maximum(impressions, 1))
    clicks, impressions = clicks * scale, impressions * scale
    pooled = (np.bincount(group, clicks, groups) + 0.5) / (np.bincount(group, impressions, groups) + 1)
    offset = -np.log(pooled * (1 - pooled))
    high, low, logit = MAX_CLOSENESS + offset, MIN_CLOSENESS + offset, special.logit(pooled)
    result = Profile(*np.zeros((4, _NODES, groups)))
    unresolved: Bools = np.ones(groups, dtype=bool)
    for _ in range(6):
        rows, which = unresolved[group], np.flatnonzero(unresolved)
        renumbered = (np.cumsum(unresolved) - 1)[group[rows]]
        part = _sweep(
            renumbered, clicks[rows], impressions[rows], np.linspace(high[which], low[which], _NODES), logit[which]
        )
        for name in ("log_strength", "height", "clicks", "misses"):
            getattr(result, name)[:, which] = getattr(part, name)
        evidence = part.log_evidence(0.5, 0.5) - part.log_strength / 2
        likely, columns = evidence > evidence.max(0) - 10, np.arange(len(which))
        top = np.maximum(likely.argmax(0) - 1, 0)
        bottom = np.minimum(_NODES - likely[::-1].argmax(0), _NODES - 1)
        high[which], low[which] = part.log_strength[top, columns], part.log_strength[bottom, columns]
        logit[which] = np.log((part.clicks + 0.5) / (part.misses + 0.5))[top, columns]
        unresolved[which] = (bottom - top < 7) & (high[which] - low[which] > 0.02)
        if not unresolved.any():
            break
    return result


def _sweep(group: Ints, clicks: Floats, impressions: Floats, log_strength: Floats, logit: Floats) -> Profile:
    """From the highest strength down, each time looking for the best mean near the one before."""
    groups = log_strength.shape[1]
    hits, misses, shown = (_Rising(group, counts, groups) for counts in (clicks, impressions - clicks, impressions))
    most = np.bincount(group, impressions, groups) + 1e-9
    result = Profile(log_strength, *np.zeros((3, _NODES, groups)))
    step = np.full(groups, 0.3)
    for node in [0, *range(_NODES)]:
        strength = np.exp(log_strength[node])
        points = logit + step * np.array([[-1.0], [0.0], [1.0]])
        log_p, log_q = special.log_expit(points), special.log_expit(-points)
        value = hits(strength * np.exp(log_p)) + misses(strength * np.exp(log_q)) - shown(strength[None])
        # K·log p + F·log q is K·logit + (K + F)·log q, and only the second term is curved.
        total = np.clip((value[0] - 2 * value[1] + value[2]) / (log_q[0] - 2 * log_q[1] + log_q[2]), 1e-9, most)
        k = np.clip((value[2] - value[0] - total * (log_q[2] - log_q[0])) / (2 * step), 0, total)
        f = total - k
        result.height[node], result.clicks[node], result.misses[node] = value[1] - k * log_p[1] - f * log_q[1], k, f
        logit = logit + np.clip(np.log((k + 0.5) / (f + 0.5)) - logit, -1, 1)
        step = np.clip(np.sqrt(1 / (k + 0.5) + 1 / (f + 0.5)), 0.01, 0.7)
    return result
