"""A prior for each group of ads: from its own ads, and from what the other groups say groups are like."""

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, Ints, floats
from betastream.stats.beta import Beta
from betastream.stats.likelihood import MAX_CLOSENESS, MIN_CLOSENESS, Profile, profile

_VAGUE = (0.5, 0.5)
_UNLIKE_THE_REST = 0.05
_MIN_SHAPE = 0.5
_MANY_ADS = 300
_CLOSENESS = np.arange(MIN_CLOSENESS - 1, MAX_CLOSENESS + 1, 0.5)
_CLOSENESS_SPREADS = (0.5, 0.8, 1.2, 2.0)


def fit_groups(group: Ints, clicks: Floats, impressions: Floats, groups: int) -> Beta:
    """For each group, the Beta with the mean and variance of the CTR of one more ad.

    Mean and strength are integrated over, not maximised: the best-fitting strength of a few ads is often infinite.
    """
    likelihood = profile(group, clicks, impressions, groups)
    # The usual hyperprior (a + b)^(-5/2) is strength^(-1/2) on this grid.
    log_prior = floats(-likelihood.log_strength / 2)
    means = [(1.0, *_VAGUE)]
    # The groups' means and strengths are each learned given the other. One round would leave the means too alike.
    for _ in range(2 if groups >= 3 else 0):
        means = [(1 - _UNLIKE_THE_REST, *_typical_mean(likelihood, log_prior)), (_UNLIKE_THE_REST, *_VAGUE)]
        log_prior = _typical_closeness(likelihood, special.logsumexp(_log_weights(likelihood, means), axis=0))
    mean, doubt, spread, spread_error = _moments(likelihood, means, log_prior)
    # Where many ads share a prior, a spread that is too small by chance makes all their intervals miss together.
    ads = np.bincount(group, minlength=groups)
    spread += spread_error**2 / spread * ads / (ads + _MANY_ADS)
    # An ad's data shape its prior and then update it. Among J equal ads, J / (J - 1) undoes that double use.
    share = np.bincount(group, impressions**2, groups) / np.bincount(group, impressions, groups) ** 2
    strength = mean * (1 - mean) / (spread + doubt / np.maximum(1 - share, 0.2)) - 1
    # Without clicks alpha would tend to 0, and every upper bound with it.
    strength = np.maximum(strength, _MIN_SHAPE / np.minimum(mean, 1 - mean))
    return Beta(mean * strength, (1 - mean) * strength)


def _log_weights(likelihood: Profile, means: list[tuple[float, float, float]]) -> Floats:
    """By part of the mixture over the mean (share, alpha, beta), strength and group."""
    return np.stack([np.log(share) + likelihood.log_evidence(alpha, beta) for share, alpha, beta in means])


def _moments(
    likelihood: Profile, means: list[tuple[float, float, float]], log_prior: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each group's mean CTR, that estimate's variance, the variance of ads around it, and that one's standard error."""
    weight = special.softmax(_log_weights(likelihood, means) + log_prior, axis=(0, 1))
    _, alpha, beta = floats(means).T[:, :, None, None]
    rate = Beta(likelihood.clicks + alpha, likelihood.misses + beta)
    mean = (weight * rate.mean).sum((0, 1))
    doubt = (weight * (rate.sd**2 + (rate.mean - mean) ** 2)).sum((0, 1))
    spreads = rate.sd**2 * rate.strength / (np.exp(likelihood.log_strength) + 1)
    spread = (weight * spreads).sum((0, 1))
    spread_error = np.sqrt((weight * (spreads - spread) ** 2).sum((0, 1)))
    return mean, doubt, spread, spread_error


def _typical_mean(likelihood: Profile, log_prior: Floats) -> tuple[float, float]:
    """The distribution of the groups' means: the same problem one level up, with each group as one ad."""
    mean, doubt, *_ = _moments(likelihood, [(1.0, *_VAGUE)], log_prior)
    worth = mean * (1 - mean) / doubt - 1
    clicks, misses = (np.maximum(worth * share - 0.5, 0) for share in (mean, 1 - mean))
    typical = fit_groups(np.zeros(len(mean), dtype=np.intp), clicks, clicks + misses + 1e-6, 1)
    # However alike the groups so far, the next may differ by a tenth.
    typical = typical.scaled(min(1.0, 100 / min(typical.alpha.item(), typical.beta.item())))
    return typical.alpha.item(), typical.beta.item()


def _typical_closeness(likelihood: Profile, log_evidence: Floats) -> Floats:
    """The log prior of each strength, from the other groups: bell curves, averaged by how well each fits."""
    position = np.clip((likelihood.closeness - _CLOSENESS[0]) / 0.5, 0, len(_CLOSENESS) - 1.001)
    cell, part = position.astype(np.intp), position % 1
    column = np.broadcast_to(np.arange(cell.shape[1]), cell.shape)

    def binned(weight: Floats) -> Floats:
        total = np.zeros((len(_CLOSENESS), cell.shape[1]))
        np.add.at(total, (cell, column), weight * (1 - part))
        np.add.at(total, (cell + 1, column), weight * part)
        return total

    centre, spread = (axis.reshape(-1, 1) for axis in np.meshgrid(_CLOSENESS[2:-2], _CLOSENESS_SPREADS))
    curves = special.softmax(-3 * np.log1p(((_CLOSENESS - centre) / spread) ** 2 / 5), axis=1)
    fit = np.log(curves @ binned(special.softmax(log_evidence, axis=0)))
    # A group with little data keeps the coarse grid, whose nodes catch more of some curves than of others.
    # Over a thousand groups that ripple would outweigh the evidence, so each curve is scaled to 1 on the nodes.
    coarse = likelihood.log_strength[0] - likelihood.log_strength[1] > 0.5
    fit -= coarse * np.log(curves @ binned(np.ones(cell.shape)))
    density = curves.T @ special.softmax(fit.sum(1, keepdims=True) - fit - centre / 2, axis=0)
    return floats(np.log(density[cell, column] * (1 - part) + density[cell + 1, column] * part))
