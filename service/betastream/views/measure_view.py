"""A measure, and its next observations, as the API and `analyze` show them. What is infinite is null."""

import math

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.measure_scores import MeasureScores
from betastream.stats.arrays import Floats
from betastream.stats.families import GammaExponential, GammaPoisson


class Estimate(TypedDict):
    mean: float | None
    lower: float | None
    upper: float | None


class MeasurePosterior(Estimate):
    level: float
    parameters: dict[str, float]


class MeasurePrior(TypedDict):
    source: str
    worth: float
    weight: float
    parameters: dict[str, float]


class Threshold(TypedDict):
    value: float
    p_above: float


class MeasureView(TypedDict):
    kind: str
    observations: int
    exposure: float | None
    total: float
    prior: MeasurePrior
    posterior: MeasurePosterior
    rate: Estimate | None
    flags: list[str]
    dispersion: float
    needed: float
    prior_shift: float
    threshold: Threshold | None


class MeasurePrediction(Estimate):
    next: float
    variance: float | None
    level: float
    p_at_least: float | None
    widened: bool


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _estimates(mean: Floats, lower: Floats, upper: Floats) -> list[Estimate]:
    return [
        {"mean": _finite(a), "lower": _finite(b), "upper": _finite(c)}
        for a, b, c in zip(mean, lower, upper, strict=True)
    ]


def measure_views(scores: MeasureScores, level: float, above: float | None = None) -> list[MeasureView]:
    measure, sample, prior, posterior = scores.measure, scores.sample, scores.prior, scores.posterior
    above = measure.threshold if above is None else above
    p_above, rates = posterior.above(above or 0), None
    if isinstance(posterior, GammaExponential):
        gamma = GammaPoisson(posterior.shape, posterior.rate)
        rates = _estimates(gamma.mean, *gamma.interval(level))
    return [
        {
            "kind": measure.stored_as,
            "observations": int(sample.n[row]),
            "exposure": sample.exposure.item(row) if measure.kind == "count" else None,
            "total": sample.n.item(row) * sample.mean.item(row),
            "prior": {
                "source": "configured" if measure.prior else "all_ads",
                "worth": prior.strength.item(),
                "weight": scores.weight.item(row),
                "parameters": {name: value.item() for name, value in vars(prior).items()},
            },
            "posterior": {
                **estimate,
                "level": level,
                "parameters": {name: values.item(row) for name, values in vars(posterior).items()},
            },
            "rate": rates[row] if rates else None,
            "flags": [flag for flag, raised in scores.flags.items() if raised[row]],
            "dispersion": scores.dispersion.item(row),
            "needed": scores.evidence.impressions_needed.item(row),
            "prior_shift": scores.sensitivity.shift.item(row),
            "threshold": None if above is None else {"value": above, "p_above": p_above.item(row)},
        }
        for row, estimate in enumerate(_estimates(posterior.mean, *posterior.interval(level)))
    ]


def measure_prediction(scores: MeasureScores, amount: float, level: float, at_least: float | None) -> MeasurePrediction:
    """For one ad."""
    total = scores.posterior.predictive(amount, scores.dispersion.item())
    if at_least is not None and scores.measure.kind == "count":
        at_least = math.ceil(at_least) - 1
    with np.errstate(all="ignore"):
        lower, upper = total.interval(level)
        return {
            "next": amount,
            "mean": _finite(total.mean()),
            "variance": _finite(total.var()),
            "lower": _finite(lower),
            "upper": _finite(upper),
            "level": level,
            "p_at_least": None if at_least is None else _finite(total.sf(at_least)),
            "widened": scores.dispersion.item() > 1,
        }
