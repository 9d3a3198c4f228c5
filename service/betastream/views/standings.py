"""Several ads set against each other."""

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.scores import Flag, Scores
from betastream.stats.comparison import probability_greater, rank
from betastream.stats.current import widened
from betastream.views.current_view import CurrentView, usual_mix_views
from betastream.views.ordering import ranked_rows

MAX_COMPARED = 500


class Standing(TypedDict):
    """One ad among those compared, which are listed by `lower`, highest first.

    `mean`, `lower` and `upper` are those of its current CTR. `p_best` is the probability that it will have the highest
    CTR of them tomorrow. `p_beats_first` is the probability that its CTR will be above that of the first ad listed,
    and is null for that ad. `expected_loss` is the CTR given up, on average, by choosing this ad in place of the best.

    Where ads have segments, the order and these three figures rest on `at_usual_mix`, so that no ad wins by its slot.
    """

    ad_id: str
    impressions: int
    clicks: int
    mean: float
    lower: float
    upper: float
    at_usual_mix: CurrentView | None
    flags: list[Flag]
    p_best: float
    p_beats_first: float | None
    expected_loss: float


def standings(scores: Scores) -> list[Standing]:
    """Compare the ads in `scores`, of which there must be at least one, and list them by lower bound, highest first."""
    scores = scores[ranked_rows(scores, len(scores))]
    at_usual_mix = usual_mix_views(scores)
    current, counts = scores.current, scores.counts
    lower, upper = scores.current_interval
    # Counts without days say nothing of tomorrow, so those ads are compared as they are.
    has_days = np.isin(np.arange(len(counts)), counts.days.ad)
    tomorrow = widened(scores.at_usual_mix.level, scores.at_usual_mix.variance_ahead() * has_days)
    ranking = rank(tomorrow)
    first_ad_repeated = tomorrow[np.zeros(len(scores), dtype=np.intp)]
    p_beats_first = probability_greater(tomorrow, first_ad_repeated)
    return [
        {
            "ad_id": ad_id,
            "impressions": int(counts.impressions[row]),
            "clicks": int(counts.clicks[row]),
            "mean": current.level.mean.item(row),
            "lower": lower.item(row),
            "upper": upper.item(row),
            "at_usual_mix": at_usual_mix[row],
            "flags": scores.flags_of(row),
            "p_best": ranking.p_best.item(row),
            "p_beats_first": None if row == 0 else p_beats_first.item(row),
            "expected_loss": ranking.expected_loss.item(row),
        }
        for row, ad_id in enumerate(counts.ids)
    ]
