"""Clicks to come, as the API shows them."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from betastream.stats.beta import Beta
from betastream.stats.predictive import Predictive


class Interval(TypedDict):
    lower: float
    upper: float


class Quantile(TypedDict):
    probability: float
    clicks: int


class Mass(TypedDict):
    clicks: int
    probability: float


class Prediction(TypedDict):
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
    clicks = Predictive(rate.alpha.item(), rate.beta.item(), impressions)
    (lower, upper), plug_in = clicks.interval(level), clicks.plug_in_interval(level)
    masses = clicks.pmf(pmf).tolist() if pmf else []
    return {
        "impressions": impressions,
        "mean": clicks.mean,
        "variance": clicks.variance,
        "lower": lower,
        "upper": upper,
        "level": level,
        "plug_in": {"lower": plug_in[0], "upper": plug_in[1]},
        "p_at_least": None if at_least is None else clicks.at_least(at_least),
        "p_at_most": None if at_most is None else clicks.at_most(at_most),
        "quantiles": [{"probability": each, "clicks": clicks.quantile(each)} for each in quantiles],
        "pmf": [{"clicks": count, "probability": mass} for count, mass in zip(pmf, masses, strict=True)],
    }
