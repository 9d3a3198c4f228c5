"""Whether an estimate can be trusted: the figures behind each flag."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from betastream.stats.arrays import Bools, Floats, floats
from betastream.stats.belief import Belief
from betastream.stats.beta import Beta
from betastream.stats.comparison import probability_greater
from betastream.stats.saddle import homogeneity_log_ratio
from betastream.stats.thresholds import Thresholds

B = TypeVar("B", bound=Belief)

# Counts with a log likelihood ratio against the prior of at most this are never in its outer 1%, and the bound rises by
# the second figure for each tenfold rarer tail. That holds if neither of the prior's shapes is below the third figure.
_SCREEN_MAX_LOG_RATIO = 1.5
_SCREEN_RISE = 1.8
_SCREEN_MIN_SHAPE = 0.3


@dataclass(frozen=True)
class Evidence:
    """Whether each ad has enough data to be judged: the figures behind `low_evidence`.

    The names are those of a CTR. For a measure, read events for clicks, and observations or exposure for impressions.
    """

    reference_rate: Floats
    """The rate at which clicks are expected, and against which a shift of the mean is measured."""
    expected_clicks: Floats
    impressions_needed: Floats
    """How many more impressions would clear the flag."""
    low: Bools


def evidence(posterior: Beta, impressions: Floats, pooled_ctr: Floats, limits: Thresholds) -> Evidence:
    """How much evidence each ad has about its CTR.

    It counts expected clicks, not seen ones: no clicks in 100,000 impressions among 1% ads is plenty of evidence.
    """
    rate = np.maximum(np.maximum(posterior.mean, pooled_ctr), limits.min_rate)
    return evidence_at(rate, impressions, rate, limits)


def evidence_at(scale: Floats, size: Floats, events_per_unit: Floats, limits: Thresholds) -> Evidence:
    """The evidence in `size` units of data that each bring `events_per_unit`. `scale` becomes the reference rate."""
    expected = size * events_per_unit
    needed = np.ceil(limits.min_expected_clicks / events_per_unit - size)
    needed = np.maximum(needed, 0)
    return Evidence(scale, expected, needed, expected < limits.min_expected_clicks)


def alternatives(prior: B, limits: Thresholds) -> dict[str, B]:
    """The priors that a reasonable person might have chosen instead. Rivals are only stated for the CTR."""
    priors = {"weaker": prior.scaled(1 / limits.strength_factor), "stronger": prior.scaled(limits.strength_factor)}
    rivals = limits.rival_priors if isinstance(prior, Beta) else ()
    for rival in rivals:
        priors[f"{rival.alpha:g},{rival.beta:g}"] = type(prior)(rival.alpha, rival.beta)
    return priors


def verdict(posterior: Belief, target: Floats | float, level: float) -> Floats:
    """1 where the credible interval lies above the target, -1 below it, 0 around it or where the target is NaN."""
    p_below = posterior.below(target)
    result = np.zeros(p_below.shape)
    result[p_below < (1 - level) / 2] = 1
    result[p_below > (1 + level) / 2] = -1
    return result


@dataclass(frozen=True)
class Sensitivity:
    """How much each ad's estimate depends on its prior: the figures behind `prior_sensitive`."""

    shift: Floats
    """The furthest the mean moves under an alternative prior, as a share of the reference rate."""
    verdict_changes: Bools
    """Whether some alternative prior gives another verdict against the target."""
    prior_outweighs_data: Bools
    """Whether the prior's weight is over its limit, while the prior is stated or the evidence is low."""
    sensitive: Bools
    """The flag itself: the shift is over its limit, or one of the other two holds."""


def sensitivity(
    prior: Belief,
    observed: tuple[Any, ...],
    size: Floats,
    *,
    support: Evidence,
    stated: Bools,
    target: Floats,
    level: float,
    limits: Thresholds,
) -> Sensitivity:
    """Prior sensitivity analysis: update each of the `alternatives` too, and see how far the answers differ.

    `observed` is what the prior's `update` takes, and `size` is its amount in the unit of the prior's strength.
    `stated` says which ads' priors come from the settings, and `target` is NaN for an ad that has none.
    """
    posterior = prior.update(*observed)
    other_posteriors = [alternative.update(*observed) for alternative in alternatives(prior, limits).values()]

    shift = np.zeros(len(size))
    for other in other_posteriors:
        # A mean duration is NaN where it is infinite, and fmax ignores NaN.
        shift = np.fmax(shift, np.abs(other.mean - posterior.mean) / support.reference_rate)

    verdict_changes = np.zeros(len(size), dtype=bool)
    has_target = ~np.isnan(target)
    if has_target.any():
        own_verdict = verdict(posterior[has_target], target[has_target], level)
        for other in other_posteriors:
            other_verdict = verdict(other[has_target], target[has_target], level)
            verdict_changes[has_target] |= other_verdict != own_verdict

    # A learned prior is other ads' data, so its weight alone is no worry once the ad has evidence of its own.
    outweighs = (prior.weight(size) > limits.max_prior_weight) & (stated | support.low)
    sensitive = (shift > limits.max_shift) | verdict_changes | outweighs
    return Sensitivity(shift, verdict_changes, outweighs, sensitive)


def conflict_probability(prior: Beta, clicks: Floats, impressions: Floats) -> Floats:
    """The two-sided prior predictive p-value: twice the tail on the side of the counts seen, and at most 1."""
    clicks = np.minimum(clicks, impressions)
    above_prior_mean = clicks * prior.strength > impressions * prior.alpha
    # Too few clicks are too many misses, so an ad below the prior's mean is mirrored. Only an upper tail remains.
    successes = np.where(above_prior_mean, clicks, impressions - clicks)
    success_rate = Beta(
        np.where(above_prior_mean, prior.alpha, prior.beta), np.where(above_prior_mean, prior.beta, prior.alpha)
    )
    # P(at least k of n) is the chance that the rate exceeds the k-th smallest of n uniform draws.
    order_statistic = Beta(np.maximum(successes, 1), impressions - successes + 1)
    tail = probability_greater(success_rate, order_statistic)
    return floats(np.where(successes > 0, np.minimum(2 * tail, 1), 1))


def conflicts(prior: Beta, clicks: Floats, impressions: Floats, limits: Thresholds) -> Bools:
    """Which ads have counts that their prior did not expect (a prior-data conflict)."""
    counted = np.minimum(clicks, impressions)
    # A cheap screen comes first, and spares nearly every ad the integral.
    harmless_log_ratio = _SCREEN_MAX_LOG_RATIO + _SCREEN_RISE * np.log10(0.01 / limits.conflict_probability)
    suspect = homogeneity_log_ratio(counted, impressions - counted, prior.alpha, prior.beta) > harmless_log_ratio
    suspect |= np.minimum(prior.alpha, prior.beta) < _SCREEN_MIN_SHAPE
    flagged = np.zeros(len(clicks), dtype=bool)
    if suspect.any():
        probability = conflict_probability(prior[suspect], clicks[suspect], impressions[suspect])
        flagged[suspect] = probability < limits.conflict_probability
    return flagged


def impressions_to_agree(one: Beta, other: Beta, rate: float, tolerance: float) -> int:
    """From how many impressions at `rate` the two priors' posterior means stay within `tolerance`.

    >>> impressions_to_agree(Beta(1, 1), Beta(50, 50), rate=0.6, tolerance=0.005)
    1858
    """
    u = float(one.strength)
    v = float(other.strength)
    # A prior's excess is how many more pseudo-clicks it has than `rate` would bring at its strength.
    excess = float(one.alpha) - rate * u
    other_excess = float(other.alpha) - rate * v
    # After n impressions the means differ by excess / (u + n) - other_excess / (v + n).
    # Setting that to ±tolerance and multiplying by (u + n)(v + n) gives two quadratics in n, with these coefficients.
    gap = np.array([0, excess - other_excess, excess * v - other_excess * u])
    bound = tolerance * np.array([1, u + v, u * v])
    roots = np.concatenate([np.roots(bound - gap), np.roots(bound + gap)])
    real_roots = roots[np.isreal(roots)].real
    # If the gap never reaches the tolerance, the -1 makes the answer 0.
    last_crossing = real_roots.max(initial=-1)
    return int(np.floor(last_crossing)) + 1
