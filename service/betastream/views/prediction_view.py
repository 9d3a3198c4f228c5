"""Clicks to come, as the API shows them."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from betastream.stats.beta import Beta
from betastream.stats.predictive import Predictive


class Interval(TypedDict):
    """The bounds of an interval, at the `level` that is given beside it."""

    lower: float
    upper: float


class Quantile(TypedDict):
    """`clicks` is the smallest count that is not exceeded with at least this `probability`."""

    probability: float
    clicks: int


class Mass(TypedDict):
    """The `probability` of getting exactly this many `clicks`."""

    clicks: int
    probability: float


class Prediction(TypedDict):
    """The clicks that the next `impressions` will bring if the CTR stays as it is (a beta-binomial distribution).

    They lie from `lower` to `upper` with a probability of at least `level`. `plug_in` is the narrower interval that
    takes the estimated CTR for known. `p_at_least` and `p_at_most` are null, and `quantiles` and `pmf` are empty,
    unless the request asks for them.
    """

    impressions: int
    mean: float
    variance: float
    lower: int
    upper: int
    level: float
    plug_in: Interval
    p_at_least: float | None
    p_at_most: float | None
    quantiles: list[Quantile]
    pmf: list[Mass]


def prediction(
    rate: Beta,
    impressions: int,
    level: float,
    at_least: int | None = None,
    at_most: int | None = None,
    quantiles: Sequence[float] = (),
    pmf: Sequence[int] = (),
) -> Prediction:
    """Predict the clicks in further `impressions` of one ad, whose CTR has the distribution `rate`.

    `quantiles` lists the probabilities whose quantiles are wanted, and `pmf` the counts whose probabilities are.
    """
    clicks = Predictive(rate.alpha.item(), rate.beta.item(), impressions)
    lower, upper = clicks.interval(level)
    plug_in_lower, plug_in_upper = clicks.plug_in_interval(level)
    masses = clicks.pmf(pmf).tolist() if pmf else []
    return {
        "impressions": impressions,
        "mean": clicks.mean,
        "variance": clicks.variance,
        "lower": lower,
        "upper": upper,
        "level": level,
        "plug_in": {"lower": plug_in_lower, "upper": plug_in_upper},
        "p_at_least": None if at_least is None else clicks.at_least(at_least),
        "p_at_most": None if at_most is None else clicks.at_most(at_most),
        "quantiles": [{"probability": each, "clicks": clicks.quantile(each)} for each in quantiles],
        "pmf": [{"clicks": count, "probability": mass} for count, mass in zip(pmf, masses, strict=True)],
    }
