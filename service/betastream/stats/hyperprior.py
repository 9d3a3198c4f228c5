"""A prior for each group of ads, by empirical Bayes in a hierarchical beta-binomial model.

The model has three levels. An ad's clicks are binomial at its CTR. The CTRs of a group's ads are draws from one Beta,
which has a mean and a strength. That mean and strength are in turn draws from the hyperprior, which is learned from
all groups where there are enough of them. A group is a campaign, or all ads together.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from betastream.stats.arrays import Floats, Ints, floats
from betastream.stats.beta import Beta
from betastream.stats.likelihood import MAX_LOG_PRECISION, MIN_LOG_PRECISION, Profile, profile
from betastream.stats.priors import JEFFREYS

_MIN_GROUPS_FOR_HYPERPRIOR = 3
# The hyperpriors of the mean and of the strength are each learned given the other.
# One round would leave the means too alike.
_HYPERPRIOR_ROUNDS = 2
# This is the chance that a group's mean has nothing to do with those of the other groups.
_UNLIKE_THE_REST = 0.05
# However alike the groups so far, the next may differ by a tenth, which is the relative spread at this shape.
_MAX_HYPERPRIOR_SHAPE = 100

# Without clicks alpha would tend to 0, and every upper bound with it.
_MIN_SHAPE = 0.5
# A group with this many ads gets half of the widening for an uncertain spread.
_MANY_ADS = 300
# This floor limits the correction for using an ad's data twice to a factor of 5.
_MIN_SHARE_OF_OTHER_ADS = 0.2

# The hyperprior of the log precision is a mixture of Student's t curves, which are tabulated in bins.
_BIN_WIDTH = 0.5
_LOG_PRECISION_BINS = np.arange(MIN_LOG_PRECISION - 1, MAX_LOG_PRECISION + 1, _BIN_WIDTH)
_CURVE_CENTRES = _LOG_PRECISION_BINS[2:-2]
_CURVE_SCALES = (0.5, 0.8, 1.2, 2.0)
_CURVE_DEGREES_OF_FREEDOM = 5


class _MixtureComponent(NamedTuple):
    """One Beta of the mixture that is the hyperprior of a group's mean CTR."""

    weight: float
    alpha: float
    beta: float


_VAGUE_MEAN_PRIOR = [_MixtureComponent(1.0, *JEFFREYS)]


class _GroupMoments(NamedTuple):
    """Posterior moments, with one entry per group."""

    mean: Floats
    """The posterior mean of the group's mean CTR."""
    variance_of_mean: Floats
    """The posterior variance of the group's mean CTR."""
    between_ad_variance: Floats
    """The posterior mean of the variance of the ads' CTRs around the group's mean."""
    between_ad_variance_sd: Floats
    """The posterior standard deviation of that variance."""


def fit_groups(group: Ints, clicks: Floats, impressions: Floats, groups: int) -> Beta:
    """For each group, the Beta with the mean and variance of the CTR of one more ad (moment matching).

    `group` gives each ad's group as a number from 0, and every one of the `groups` must have impressions.
    Mean and strength are integrated over, not maximised: the best-fitting strength of a few ads is often infinite.
    """
    likelihood = profile(group, clicks, impressions, groups)
    mean_prior, log_strength_prior = _learn_hyperprior(likelihood, groups)
    moments = _posterior_moments(likelihood, mean_prior, log_strength_prior)
    mean = moments.mean

    # Where many ads share a prior, a spread that is too small by chance makes all their intervals miss together.
    ads = np.bincount(group, minlength=groups)
    widening = moments.between_ad_variance_sd**2 / moments.between_ad_variance * ads / (ads + _MANY_ADS)
    between_ad_variance = moments.between_ad_variance + widening

    # An ad's data shape its prior and then update it. Among J equal ads, J / (J - 1) undoes that double use.
    # For unequal ads, the Herfindahl index (the sum of the squared shares of traffic) takes the place of 1 / J.
    herfindahl_index = np.bincount(group, impressions**2, groups) / np.bincount(group, impressions, groups) ** 2
    share_of_other_ads = np.maximum(1 - herfindahl_index, _MIN_SHARE_OF_OTHER_ADS)
    variance = between_ad_variance + moments.variance_of_mean / share_of_other_ads

    min_strength = _MIN_SHAPE / np.minimum(mean, 1 - mean)
    strength = np.maximum(_matching_strength(mean, variance), min_strength)
    return Beta(mean * strength, (1 - mean) * strength)


def _matching_strength(mean: Floats, variance: Floats) -> Floats:
    """The strength, or effective sample size, of the Beta that has this mean and variance."""
    return mean * (1 - mean) / variance - 1


def _learn_hyperprior(likelihood: Profile, groups: int) -> tuple[list[_MixtureComponent], Floats]:
    """The prior of a group's mean, and the log prior of each strength on the grid. With few groups both are vague."""
    mean_prior = _VAGUE_MEAN_PRIOR
    # The usual hyperprior (a + b)^(-5/2) is strength^(-1/2) on this grid.
    log_strength_prior = floats(-likelihood.log_strength / 2)
    if groups < _MIN_GROUPS_FOR_HYPERPRIOR:
        return mean_prior, log_strength_prior
    for _ in range(_HYPERPRIOR_ROUNDS):
        mean_prior = _learn_mean_prior(likelihood, log_strength_prior)
        log_marginal = special.logsumexp(_log_weights(likelihood, mean_prior), axis=0)
        log_strength_prior = _learn_log_strength_prior(likelihood, log_marginal)
    return mean_prior, log_strength_prior


def _log_weights(likelihood: Profile, mean_prior: list[_MixtureComponent]) -> Floats:
    """The log of each component's weight times its marginal likelihood, indexed by component, strength and group."""
    return np.stack(
        [np.log(weight) + likelihood.log_marginal_likelihood(alpha, beta) for weight, alpha, beta in mean_prior]
    )


def _posterior_moments(
    likelihood: Profile, mean_prior: list[_MixtureComponent], log_strength_prior: Floats
) -> _GroupMoments:
    """Average over the mixture's components and the grid's strengths, by their posterior probabilities."""
    component_and_strength = (0, 1)
    probability = special.softmax(
        _log_weights(likelihood, mean_prior) + log_strength_prior, axis=component_and_strength
    )

    def expectation(values: Floats) -> Floats:
        return floats((probability * values).sum(axis=component_and_strength))

    # Given a component and a strength, the posterior of the group's mean is a Beta.
    prior_alpha = floats([component.alpha for component in mean_prior])[:, None, None]
    prior_beta = floats([component.beta for component in mean_prior])[:, None, None]
    conditional = Beta(likelihood.clicks + prior_alpha, likelihood.misses + prior_beta)
    mean = expectation(conditional.mean)
    # This is the law of total variance.
    variance_of_mean = expectation(conditional.sd**2 + (conditional.mean - mean) ** 2)

    # Ads vary around a mean m by m(1 - m) / (strength + 1). The numerator here is the expectation of m(1 - m).
    variances = conditional.sd**2 * conditional.strength / (np.exp(likelihood.log_strength) + 1)
    between_ad_variance = expectation(variances)
    between_ad_variance_sd = np.sqrt(expectation((variances - between_ad_variance) ** 2))
    return _GroupMoments(mean, variance_of_mean, between_ad_variance, between_ad_variance_sd)


def _learn_mean_prior(likelihood: Profile, log_strength_prior: Floats) -> list[_MixtureComponent]:
    """The distribution of the groups' means. This is the same problem one level up, with each group as one ad."""
    moments = _posterior_moments(likelihood, _VAGUE_MEAN_PRIOR, log_strength_prior)
    effective_sample_size = _matching_strength(moments.mean, moments.variance_of_mean)
    # The vague prior's own pseudo-counts are taken out again, which leaves those of the data.
    clicks = np.maximum(effective_sample_size * moments.mean - JEFFREYS.alpha, 0)
    misses = np.maximum(effective_sample_size * (1 - moments.mean) - JEFFREYS.beta, 0)
    # `fit_groups` divides by the impressions, so they must not be 0.
    impressions = clicks + misses + 1e-6
    one_group = np.zeros(len(clicks), dtype=np.intp)
    fitted = fit_groups(one_group, clicks, impressions, 1)

    smaller_shape = min(fitted.alpha.item(), fitted.beta.item())
    fitted = fitted.scaled(min(1.0, _MAX_HYPERPRIOR_SHAPE / smaller_shape))
    return [
        _MixtureComponent(1 - _UNLIKE_THE_REST, fitted.alpha.item(), fitted.beta.item()),
        _MixtureComponent(_UNLIKE_THE_REST, *JEFFREYS),
    ]


def _learn_log_strength_prior(likelihood: Profile, log_marginal: Floats) -> Floats:
    """The log prior of each strength on each group's grid, learned from the other groups (leave-one-out).

    Each candidate prior is a bell curve over the log precision. The curves are averaged by how well each fits the
    other groups, which is Bayesian model averaging. `log_marginal` is the log likelihood of each strength.
    """
    # Every group has a grid of its own, so each node is shared out between two neighbouring bins (linear binning).
    position = (likelihood.log_precision - _LOG_PRECISION_BINS[0]) / _BIN_WIDTH
    # Stopping just short of the last bin leaves every node a bin above it.
    position = np.clip(position, 0, len(_LOG_PRECISION_BINS) - 1.001)
    lower_bin = position.astype(np.intp)
    upper_share = position % 1
    groups = position.shape[1]
    group = np.broadcast_to(np.arange(groups), position.shape)

    def binned(node_weight: Floats) -> Floats:
        total = np.zeros((len(_LOG_PRECISION_BINS), groups))
        np.add.at(total, (lower_bin, group), node_weight * (1 - upper_share))
        np.add.at(total, (lower_bin + 1, group), node_weight * upper_share)
        return total

    centres, curves = _candidate_curves()
    # This has one row per curve and one column per group.
    log_fit = np.log(curves @ binned(special.softmax(log_marginal, axis=0)))
    # A group with little data keeps the coarse grid, whose nodes catch more of some curves than of others.
    # Over a thousand groups that ripple would outweigh the evidence, so each curve is scaled to 1 on the nodes.
    grid_step = likelihood.log_strength[0] - likelihood.log_strength[1]
    coarse = grid_step > _BIN_WIDTH
    log_fit -= np.where(coarse, np.log(curves @ binned(np.ones(position.shape))), 0)

    # From here on, a group's column holds the fit to all the other groups.
    log_fit = log_fit.sum(axis=1, keepdims=True) - log_fit
    # A curve's centre has the same prior as a strength has by default, strength^(-1/2).
    density = curves.T @ special.softmax(log_fit - centres / 2, axis=0)
    at_nodes = density[lower_bin, group] * (1 - upper_share) + density[lower_bin + 1, group] * upper_share
    return floats(np.log(at_nodes))


def _candidate_curves() -> tuple[Floats, Floats]:
    """Student's t curves of every centre and scale, one a row: their centres, and their probability in each bin."""
    centres, scales = np.meshgrid(_CURVE_CENTRES, _CURVE_SCALES)
    centres = centres.reshape(-1, 1)
    scales = scales.reshape(-1, 1)
    standardised = (_LOG_PRECISION_BINS - centres) / scales
    exponent = -(_CURVE_DEGREES_OF_FREEDOM + 1) / 2
    log_density = exponent * np.log1p(standardised**2 / _CURVE_DEGREES_OF_FREEDOM)
    return centres, special.softmax(log_density, axis=1)
