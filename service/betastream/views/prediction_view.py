"""Clicks to come, as the API shows them."""

from collections.abc import Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from betastream.scoring.scores import Flag, Scores
from betastream.stats.current import Current
from betastream.stats.predictive import Predictive
from betastream.views.current_view import ChangeView, change_view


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
    """The clicks that the next `impressions` will bring, spread over `days` (a beta-binomial distribution).

    They lie from `lower` to `upper` with a probability of at least `level`. `plug_in` is the narrower interval that
    takes the estimated CTR for known. `p_at_least` and `p_at_most` are null, and `quantiles` and `pmf` are empty,
    unless the request asks for them. `flags` and `change` are the ad's, and warn of a CTR that has just moved.
    """

    impressions: int
    days: float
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
    flags: list[Flag]
    change: ChangeView | None


class Outlook(NamedTuple):
    """What a prediction needs to know of one ad."""

    current: Current
    flags: list[Flag]
    change: ChangeView | None

    def clicks_in(self, impressions: int, days: float) -> Predictive:
        rate = self.current.rate_for(impressions, days)
        return Predictive(rate.alpha.item(), rate.beta.item(), impressions)


def outlook(scores: Scores, row: int = 0) -> Outlook:
    """That of the ad in one row."""
    return Outlook(scores.current[row : row + 1], scores.flags_of(row), change_view(scores, row))


def prediction(
    ad: Outlook,
    impressions: int,
    days: float,
    level: float,
    at_least: int | None = None,
    at_most: int | None = None,
    quantiles: Sequence[float] = (),
    pmf: Sequence[int] = (),
) -> Prediction:
    """Predict the clicks in further `impressions` of one ad, which are spread over `days`.

    `quantiles` lists the probabilities whose quantiles are wanted, and `pmf` the counts whose probabilities are.
    """
    clicks = ad.clicks_in(impressions, days)
    lower, upper = clicks.interval(level)
    plug_in_lower, plug_in_upper = clicks.plug_in_interval(level)
    masses = clicks.pmf(pmf).tolist() if pmf else []
    return {
        "impressions": impressions,
        "days": days,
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
        "flags": ad.flags,
        "change": ad.change,
    }
