"""A measure, and its next observations, as the API and `analyze` show them. What is infinite is null."""

import math

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.measure_scores import MeasureScores
from betastream.stats.families import Family, GammaExponential, GammaPoisson


class Estimate(TypedDict):
    """A posterior mean and its credible interval. A figure that is infinite is null."""

    mean: float | None
    lower: float | None
    upper: float | None


class MeasurePosterior(Estimate):
    """The estimate of the measure's mean, which for a count is the events per unit of exposure.

    It lies between `lower` and `upper` with probability `level`. `parameters` are those of the posterior distribution.
    A figure that is infinite is null.
    """

    level: float
    parameters: dict[str, float]


class MeasurePrior(TypedDict):
    """The measure's prior, whose `source` is `configured` or, if it is learned, `all_ads`.

    `worth` is its effective sample size, in observations or, for a count, in units of exposure. `weight` is its share
    in the posterior, from 0 to 1.
    """

    source: str
    worth: float
    weight: float
    parameters: dict[str, float]


class Threshold(TypedDict):
    """`p_above` is the probability that the measure's mean is above `value`."""

    value: float
    p_above: float


class MeasureView(TypedDict):
    """One count, duration or value of one ad. `total` is the sum of its `observations`.

    `exposure` is given only for a count, and `rate`, the inverse of the mean, only for a duration. `dispersion` is how
    many times more the data vary than the model says; above 1, the estimate is flagged `widened`. `needed` is how many
    more observations, or units of exposure for a count, would clear `low_evidence`. `prior_shift` is the furthest that
    a weaker or stronger prior moves the mean, relative to the measure's scale.
    """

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
    """The predicted total over the `next` units of exposure for a count, or over the `next` events otherwise.

    It lies between `lower` and `upper` with probability `level`. `p_at_least` is the chance that it reaches the
    requested `at_least`, and is null if none was given. `widened` says that the data vary more than the model allows,
    and that the prediction takes this into account. A figure that is infinite is null.
    """

    next: float
    variance: float | None
    level: float
    p_at_least: float | None
    widened: bool


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


def _estimates(posterior: Family, level: float) -> list[Estimate]:
    means = posterior.mean
    lowers, uppers = posterior.interval(level)
    return [
        {"mean": _finite(mean), "lower": _finite(lower), "upper": _finite(upper)}
        for mean, lower, upper in zip(means, lowers, uppers, strict=True)
    ]


def measure_views(scores: MeasureScores, level: float, above: float | None = None) -> list[MeasureView]:
    """The view of one measure for each ad in `scores`. `above` takes the place of the configured threshold."""
    measure = scores.measure
    sample = scores.sample
    prior = scores.prior
    posterior = scores.posterior
    threshold = measure.threshold if above is None else above
    # Without a threshold these probabilities are not shown, so any value will do.
    p_above = posterior.above(threshold or 0)
    rates = None
    if isinstance(posterior, GammaExponential):
        # The durations' rate is Gamma(shape, rate), and GammaPoisson gives the figures of that distribution.
        rates = _estimates(GammaPoisson(posterior.shape, posterior.rate), level)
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
            "threshold": None if threshold is None else {"value": threshold, "p_above": p_above.item(row)},
        }
        for row, estimate in enumerate(_estimates(posterior, level))
    ]


def measure_prediction(scores: MeasureScores, amount: float, level: float, at_least: float | None) -> MeasurePrediction:
    """Predict the total of the next `amount` events, or units of exposure, for the one ad in `scores`."""
    total = scores.posterior.predictive(amount, scores.dispersion.item())
    if at_least is not None and scores.measure.kind == "count":
        # The survival function gives P(X > x), and for whole counts P(X >= k) is P(X > k - 1).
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
