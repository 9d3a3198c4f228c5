"""The current CTR and the drift, as the API and `analyze` show them."""

from typing_extensions import TypedDict

from betastream.scoring.priorbook import DriftEntry
from betastream.scoring.scores import Scores
from betastream.stats.beta import Beta


class CurrentView(TypedDict):
    """The CTR as it is now, as a Beta(`alpha`, `beta`) distribution, with its credible interval."""

    alpha: float
    beta: float
    mean: float
    lower: float
    upper: float


class ChangeView(TypedDict):
    """The drop or spike that an ad is flagged for began at `since`. `ratio` is the CTR since then over that before."""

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


def current_views(level: Beta, probability: float) -> list[CurrentView]:
    """One for each of the distributions, with an interval of that probability."""
    columns = (array.tolist() for array in (level.alpha, level.beta, level.mean, *level.interval(probability)))
    return [
        {"alpha": alpha, "beta": beta, "mean": mean, "lower": lower, "upper": upper}
        for alpha, beta, mean, lower, upper in zip(*columns, strict=True)
    ]


def usual_mix_views(scores: Scores) -> list[CurrentView | None]:
    """Each ad's current CTR at the store's usual mix of segments; None for an ad that has no cells."""
    if not scores.counts.cells:
        return [None] * len(scores)
    with_cells = set(scores.counts.cells.ad.tolist())
    views = current_views(scores.at_usual_mix.level, scores.settings.level)
    return [view if row in with_cells else None for row, view in enumerate(views)]


def change_view(scores: Scores, row: int) -> ChangeView | None:
    """None unless the ad in that row has the flag `ctr_drop` or `ctr_spike`."""
    if row not in scores.changes:
        return None
    since_ms, ratio = scores.changes[row]
    return {"since": scores.counts.calendar.local(since_ms).isoformat(), "ratio": ratio}


def drift_view(entry: DriftEntry) -> DriftView:
    """The drift of a prior book."""
    drift, daily_noise, clumping = entry.values
    return {"drift": drift, "daily_noise": daily_noise, "clumping": clumping, "source": entry.source}
