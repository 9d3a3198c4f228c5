"""The current CTR and the drift, as the API and `analyze` show them."""

from typing_extensions import TypedDict

from betastream.scoring.priorbook import DriftEntry
from betastream.scoring.scores import Scores
from betastream.stats.current import NO_BREAK


class CurrentView(TypedDict):
    """The CTR as it is now, as a Beta(`alpha`, `beta`) distribution, with its credible interval."""

    alpha: float
    beta: float
    mean: float
    lower: float
    upper: float


class ChangeView(TypedDict):
    """The CTR broke with its past on the day that starts at `since`. `ratio` is the CTR since then over that before."""

    since: str
    ratio: float


class DriftView(TypedDict):
    """How much the store's CTRs move. `source` is `learned`, `configured`, or `usual` while there is no history.

    `drift` is the variance that an ad's logit CTR gains each day, and `daily_noise` is the variance of one day around
    that level. Clicks vary 1 + `clumping` times as much as binomial ones.
    """

    drift: float
    daily_noise: float
    clumping: float
    source: str


def current_views(scores: Scores) -> list[CurrentView]:
    """One for each ad in `scores`."""
    level = scores.current.level
    columns = (array.tolist() for array in (level.alpha, level.beta, level.mean, *scores.current_interval))
    return [
        {"alpha": alpha, "beta": beta, "mean": mean, "lower": lower, "upper": upper}
        for alpha, beta, mean, lower, upper in zip(*columns, strict=True)
    ]


def change_view(scores: Scores, row: int) -> ChangeView | None:
    """None if the CTR of the ad in that row has not broken."""
    day = scores.current.break_day.item(row)
    if day == NO_BREAK:
        return None
    return {
        "since": scores.counts.calendar.start_of_day(day).isoformat(),
        "ratio": scores.current.break_ratio.item(row),
    }


def drift_view(entry: DriftEntry) -> DriftView:
    """The drift of a prior book."""
    drift, daily_noise, clumping = entry.values
    return {"drift": drift, "daily_noise": daily_noise, "clumping": clumping, "source": entry.source}
