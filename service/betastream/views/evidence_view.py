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
_VERDICTS: tuple[Verdict, ...] = ("below", "undecided", "above")


class UnderPrior(TypedDict):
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
    prior_sensitive: bool
    shift: float
    max_shift: float
    verdict_changes: bool
    prior_outweighs_data: bool
    conflict_probability: float
    tolerance: float
    priors: list[UnderPrior]


class BayesFactor(TypedDict):
    prior: str
    log: float
    value: float | None
    favours: Literal["prior", "ctr"]
    grade: str


class Candidate(TypedDict):
    ctr: float
    probability: float


class CtrTest(TypedDict):
    ctr: float
    p_above: float
    p_below: float
    verdict: Verdict
    p_value: float
    bayes_factors: list[BayesFactor]


class EvidenceReport(TypedDict):
    credible: Interval
    wilson: Interval
    clopper_pearson: Interval
    level: float
    against: CtrTest | None
    candidates: list[Candidate]


def _priors(ad: Scores, further: Sequence[Prior]) -> dict[str, Beta]:
    limits = replace(ad.limits, rival_priors=(*ad.limits.rival_priors, *further))
    references = {"uniform": Beta(*UNIFORM), "jeffreys": Beta(*JEFFREYS)}
    return {"current": ad.prior[0]} | flags.alternatives(ad.prior[0], limits) | references


def _counts(ad: Scores) -> tuple[int, int]:
    impressions = int(ad.counts.impressions.item())
    return min(int(ad.counts.clicks.item()), impressions), impressions


def _verdict(posterior: Beta, ctr: float, level: float) -> Verdict:
    return _VERDICTS[int(flags.verdict(posterior, ctr, level).item()) + 1]


def sensitivity_report(ad: Scores, further: Sequence[Prior] = (), tolerance: float | None = None) -> SensitivityReport:
    """The `further` priors, like the uniform one and Jeffreys's, are shown but do not move the flag."""
    (clicks, impressions), level, target = _counts(ad), ad.settings.level, ad.target.item()
    tolerance = tolerance or ad.limits.max_shift * ad.evidence.reference_rate.item()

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
        "max_shift": ad.limits.max_shift,
        "verdict_changes": bool(ad.sensitivity.verdict_changes[0]),
        "prior_outweighs_data": bool(ad.sensitivity.prior_outweighs_data[0]),
        "conflict_probability": flags.conflict_probability(ad.prior, ad.counts.clicks, ad.counts.impressions).item(),
        "tolerance": tolerance,
        "priors": [under(name, prior) for name, prior in _priors(ad, further).items()],
    }


def _against(ad: Scores, ctr: float, further: Sequence[Prior]) -> CtrTest:
    clicks, impressions = _counts(ad)

    def factor(name: str, prior: Beta) -> BayesFactor:
        log = hypotheses.log_bayes_factor(prior, clicks, impressions, ctr).item()
        return {
            "prior": name,
            "log": log,
            "value": math.exp(log) if abs(log) < 700 else None,
            "favours": "prior" if log > 0 else "ctr",
            "grade": hypotheses.grade(log),
        }

    return {
        "ctr": ctr,
        "p_above": ad.posterior.above(ctr).item(),
        "p_below": ad.posterior.below(ctr).item(),
        "verdict": _verdict(ad.posterior, ctr, ad.settings.level),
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
    """Tests against `ctr`, or else the ad's target. Candidates are equally likely unless each has its `odds`."""
    (clicks, impressions), level, ctr = _counts(ad), ad.settings.level, ctr or ad.target.item()
    wilson = frequentist.wilson(clicks, impressions, level)
    exact = frequentist.clopper_pearson(clicks, impressions, level)
    weighed: list[Candidate] = []
    if candidates:
        likelihoods = hypotheses.log_likelihood(clicks, impressions, candidates)
        shares = hypotheses.posterior_probabilities(odds or [1] * len(candidates), likelihoods).tolist()
        weighed = [{"ctr": rate, "probability": share} for rate, share in zip(candidates, shares, strict=True)]
    return {
        "credible": {"lower": ad.lower.item(), "upper": ad.upper.item()},
        "wilson": {"lower": wilson[0].item(), "upper": wilson[1].item()},
        "clopper_pearson": {"lower": exact[0].item(), "upper": exact[1].item()},
        "level": level,
        "against": None if math.isnan(ctr) else _against(ad, ctr, further),
        "candidates": weighed,
    }
