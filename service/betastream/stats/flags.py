"""Whether an estimate can be trusted: the figures behind each flag."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from betastream.stats.arrays import Bools, Floats, floats
from betastream.stats.belief import Belief
from betastream.stats.beta import Beta
from betastream.stats.comparison import probability_greater
from betastream.stats.saddle import disagreement
from betastream.stats.thresholds import Thresholds

B = TypeVar("B", bound=Belief)


@dataclass(frozen=True)
class Evidence:
    reference_rate: Floats
    expected_clicks: Floats
    impressions_needed: Floats
    low: Bools


def evidence(posterior: Beta, impressions: Floats, pooled_ctr: Floats, limits: Thresholds) -> Evidence:
    """Counts expected clicks, not seen ones: no clicks in 100,000 impressions among 1% ads is plenty of evidence."""
    rate = np.maximum(np.maximum(posterior.mean, pooled_ctr), limits.min_rate)
    return evidence_at(rate, impressions, rate, limits)


def evidence_at(scale: Floats, size: Floats, events_per_unit: Floats, limits: Thresholds) -> Evidence:
    expected = size * events_per_unit
    needed = np.maximum(np.ceil(limits.min_expected_clicks / events_per_unit - size), 0)
    return Evidence(scale, expected, needed, expected < limits.min_expected_clicks)


def alternatives(prior: B, limits: Thresholds) -> dict[str, B]:
    """The priors that a reasonable person might have chosen instead. Rivals are only stated for the CTR."""
    nearby = {"weaker": prior.scaled(1 / limits.strength_factor), "stronger": prior.scaled(limits.strength_factor)}
    rivals = limits.rival_priors if isinstance(prior, Beta) else ()
    return nearby | {f"{rival.alpha:g},{rival.beta:g}": type(prior)(*rival) for rival in rivals}


def verdict(posterior: Belief, target: Floats | float, level: float) -> Floats:
    """1 where the credible interval lies above the target, -1 below it, 0 around it or where the target is NaN."""
    below = posterior.below(target)
    return floats(below < (1 - level) / 2) - floats(below > (1 + level) / 2)


@dataclass(frozen=True)
class Sensitivity:
    shift: Floats
    """The furthest the mean moves under an alternative prior, as a share of the reference rate."""
    verdict_changes: Bools
    prior_outweighs_data: Bools
    sensitive: Bools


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
    """`observed` is what the prior's `update` takes, and `size` its amount in the unit of the prior's strength."""
    posterior, judged = prior.update(*observed), ~np.isnan(target)
    others = [alternative.update(*observed) for alternative in alternatives(prior, limits).values()]
    shift, changes = np.zeros(len(size)), np.zeros(len(size), dtype=bool)
    for other in others:
        shift = np.fmax(shift, np.abs(other.mean - posterior.mean) / support.reference_rate)
    if judged.any():
        own, *rest = (verdict(each[judged], target[judged], level) for each in (posterior, *others))
        changes[judged] = (np.array(rest) != own).any(0)
    # A learned prior is other ads' data, so its weight alone is no worry once the ad has evidence of its own.
    outweighs = (prior.weight(size) > limits.max_prior_weight) & (stated | support.low)
    return Sensitivity(shift, changes, outweighs, (shift > limits.max_shift) | changes | outweighs)


def conflict_probability(prior: Beta, clicks: Floats, impressions: Floats) -> Floats:
    """Twice the smaller tail of the prior predictive at the counts seen, at most 1."""
    clicks = np.minimum(clicks, impressions)
    high = clicks * prior.strength > impressions * prior.alpha
    # P(at least k of n) is the chance that the CTR exceeds the k-th smallest of n uniform draws.
    hits = np.where(high, clicks, impressions - clicks)
    facing = Beta(np.where(high, prior.alpha, prior.beta), np.where(high, prior.beta, prior.alpha))
    tail = probability_greater(facing, Beta(np.maximum(hits, 1), impressions - hits + 1))
    return floats(np.where(hits > 0, np.minimum(2 * tail, 1), 1))


def conflicts(prior: Beta, clicks: Floats, impressions: Floats, limits: Thresholds) -> Bools:
    counted = np.minimum(clicks, impressions)
    # Counts this close to the prior are never in its outer 1%, which spares nearly every ad the integral.
    suspect = (disagreement(counted, impressions - counted, prior.alpha, prior.beta) > 1.5) | (
        np.minimum(prior.alpha, prior.beta) < 0.3
    )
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
    u, v = float(one.strength), float(other.strength)
    lead, other_lead = float(one.alpha) - rate * u, float(other.alpha) - rate * v
    # The gap is lead / (u + n) - other_lead / (v + n); setting it to ±tolerance gives two quadratics.
    gap = np.array([0, lead - other_lead, lead * v - other_lead * u])
    bound = tolerance * np.array([1, u + v, u * v])
    roots = np.concatenate([np.roots(bound - gap), np.roots(bound + gap)])
    return int(np.floor(roots[np.isreal(roots)].real.max(initial=-1))) + 1
