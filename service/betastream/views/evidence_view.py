"""A closer look at one ad: how its prior matters, and what its counts say about a given CTR."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from typing_extensions import TypedDict

from betastream.scoring.scores import Scores
from betastream.stats import flags, frequentist, hypotheses
from betastream.stats.beta import Beta
from betastream.stats.priors import JEFFREYS, UNIFORM, Prior
from betastream.views.prediction_view import Interval

Verdict = Literal["below", "undecided", "above"]
_VERDICTS: dict[int, Verdict] = {-1: "below", 0: "undecided", 1: "above"}
# A little beyond this logarithm, a Bayes factor or its inverse no longer fits in a float.
_MAX_LOG_FACTOR = 700


class UnderPrior(TypedDict):
    """The ad's estimate if its prior were Beta(`alpha`, `beta`), which would have the share `weight` in the mean.

    `verdict` says where the interval lies against the target, and is null without one. `impressions_to_agree` is the
    total of impressions from which this prior's mean and the current one's stay within the report's `tolerance`.
    """

    name: str
    alpha: float
    beta: float
    weight: float
    mean: float
    lower: float
    upper: float
    verdict: Verdict | None
    impressions_to_agree: int


class SensitivityReport(TypedDict):
    """How much the ad's estimate depends on its prior.

    `prior_sensitive` is true if `shift` is over `max_shift`, if `verdict_changes`, or if `prior_outweighs_data`.
    `shift` is the furthest that another prior moves the mean, as a share of the ad's reference rate.
    `conflict_probability` is the two-sided p-value of the counts under the prior; a small one raises `prior_conflict`.
    `tolerance` is the difference in CTR within which two priors count as agreeing.
    """

    prior_sensitive: bool
    shift: float
    max_shift: float
    verdict_changes: bool
    prior_outweighs_data: bool
    conflict_probability: float
    tolerance: float
    priors: list[UnderPrior]


class BayesFactor(TypedDict):
    """The Bayes factor of "the CTR follows the named `prior`" against "the CTR is exactly the one tested".

    `log` is its natural logarithm, and `value` is null if it is too large or too small for a number. `grade` is
    `negligible` up to a factor of 3 either way, `weak` up to 10, `substantial` up to 30, and `strong` beyond.
    """

    prior: str
    log: float
    value: float | None
    favours: Literal["prior", "ctr"]
    grade: str


class Candidate(TypedDict):
    """One candidate `ctr`, and its posterior `probability` given that one of the candidates is the true CTR."""

    ctr: float
    probability: float


class CtrTest(TypedDict):
    """What the ad's counts say about a given `ctr`.

    `p_above` and `p_below` are the probabilities that the current CTR is above and below it. `verdict` is `undecided`
    while the current CTR's interval holds it. The other figures test the lifetime counts, and `p_value` is that of the
    exact two-sided binomial test.
    """

    ctr: float
    p_above: float
    p_below: float
    verdict: Verdict
    p_value: float
    bayes_factors: list[BayesFactor]


class EvidenceReport(TypedDict):
    """The ad's credible interval beside the Wilson score and Clopper-Pearson confidence intervals, all at `level`.

    `against` tests the requested CTR, or else the ad's target, and is null if there is neither.
    """

    credible: Interval
    wilson: Interval
    clopper_pearson: Interval
    level: float
    against: CtrTest | None
    candidates: list[Candidate]


def _priors(ad: Scores, further: Sequence[Prior]) -> dict[str, Beta]:
    """The priors to show, by name: the ad's own, its alternatives, the `further` ones and two reference priors."""
    current = ad.prior[0]
    limits = replace(ad.thresholds, rival_priors=(*ad.thresholds.rival_priors, *further))
    references = {"uniform": Beta(*UNIFORM), "jeffreys": Beta(*JEFFREYS)}
    return {"current": current} | flags.alternatives(current, limits) | references


def _counts(ad: Scores) -> tuple[int, int]:
    """The ad's clicks and impressions. Clicks beyond the impressions are not evidence, and are left out."""
    impressions = int(ad.counts.impressions.item())
    clicks = min(int(ad.counts.clicks.item()), impressions)
    return clicks, impressions


def _verdict(posterior: Beta, ctr: float, level: float) -> Verdict:
    sign = int(flags.verdict(posterior, ctr, level).item())
    return _VERDICTS[sign]


def sensitivity_report(ad: Scores, further: Sequence[Prior] = (), tolerance: float | None = None) -> SensitivityReport:
    """Show the one ad in `ad` under other priors.

    The `further` priors, like the uniform one and Jeffreys's, are shown but do not move the flag. By default the
    `tolerance` is the largest shift of the mean that would not raise the flag.
    """
    clicks, impressions = _counts(ad)
    level = ad.settings.level
    target = ad.target.item()
    tolerance = tolerance or (ad.thresholds.max_shift * ad.evidence.reference_rate.item())

    def under(name: str, prior: Beta) -> UnderPrior:
        posterior = prior.update(clicks, impressions)
        lower, upper = posterior.interval(level)
        return {
            "name": name,
            "alpha": prior.alpha.item(),
            "beta": prior.beta.item(),
            "weight": prior.weight(impressions).item(),
            "mean": posterior.mean.item(),
            "lower": lower.item(),
            "upper": upper.item(),
            "verdict": None if math.isnan(target) else _verdict(posterior, target, level),
            "impressions_to_agree": flags.impressions_to_agree(ad.prior[0], prior, ad.posterior.mean.item(), tolerance),
        }

    return {
        "prior_sensitive": bool(ad.sensitivity.sensitive[0]),
        "shift": ad.sensitivity.shift.item(),
        "max_shift": ad.thresholds.max_shift,
        "verdict_changes": bool(ad.sensitivity.verdict_changes[0]),
        "prior_outweighs_data": bool(ad.sensitivity.prior_outweighs_data[0]),
        "conflict_probability": flags.conflict_probability(ad.prior, ad.counts.clicks, ad.counts.impressions).item(),
        "tolerance": tolerance,
        "priors": [under(name, prior) for name, prior in _priors(ad, further).items()],
    }


def _test_against(ad: Scores, ctr: float, further: Sequence[Prior]) -> CtrTest:
    clicks, impressions = _counts(ad)

    def factor(name: str, prior: Beta) -> BayesFactor:
        log_factor = hypotheses.log_bayes_factor(prior, clicks, impressions, ctr).item()
        return {
            "prior": name,
            "log": log_factor,
            "value": math.exp(log_factor) if abs(log_factor) < _MAX_LOG_FACTOR else None,
            "favours": "prior" if log_factor > 0 else "ctr",
            "grade": hypotheses.grade(log_factor),
        }

    return {
        "ctr": ctr,
        "p_above": ad.current.level.above(ctr).item(),
        "p_below": ad.current.level.below(ctr).item(),
        "verdict": _verdict(ad.current.level, ctr, ad.settings.level),
        "p_value": frequentist.p_value(clicks, impressions, ctr),
        "bayes_factors": [factor(name, prior) for name, prior in _priors(ad, further).items()],
    }


def evidence_report(
    ad: Scores,
    ctr: float | None = None,
    further: Sequence[Prior] = (),
    candidates: Sequence[float] = (),
    odds: Sequence[float] = (),
) -> EvidenceReport:
    """Test the one ad in `ad` against `ctr`, or else against its target, and weigh the candidate CTRs.

    Candidates are equally likely beforehand unless each has its `odds`. Raises ValueError if none of them is possible.
    """
    clicks, impressions = _counts(ad)
    level = ad.settings.level
    ctr = ctr or ad.target.item()
    wilson_lower, wilson_upper = frequentist.wilson(clicks, impressions, level)
    exact_lower, exact_upper = frequentist.clopper_pearson(clicks, impressions, level)
    weighed: list[Candidate] = []
    if candidates:
        prior_odds = odds or [1] * len(candidates)
        log_likelihoods = hypotheses.log_likelihood(clicks, impressions, candidates)
        shares = hypotheses.posterior_probabilities(prior_odds, log_likelihoods).tolist()
        weighed = [{"ctr": rate, "probability": share} for rate, share in zip(candidates, shares, strict=True)]
    return {
        "credible": {"lower": ad.lower.item(), "upper": ad.upper.item()},
        "wilson": {"lower": wilson_lower.item(), "upper": wilson_upper.item()},
        "clopper_pearson": {"lower": exact_lower.item(), "upper": exact_upper.item()},
        "level": level,
        "against": None if math.isnan(ctr) else _test_against(ad, ctr, further),
        "candidates": weighed,
    }
