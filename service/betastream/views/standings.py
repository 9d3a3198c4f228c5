"""Several ads set against each other."""

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.scores import Flag, Scores
from betastream.stats.comparison import probability_greater, rank
from betastream.views.ordering import first_rows

MAX_COMPARED = 500


class Standing(TypedDict):
    """One ad among those compared, which are listed by `lower`, highest first.

    `p_best` is the probability that it has the highest CTR of them. `p_beats_first` is the probability that its CTR is
    above that of the first ad listed, and is null for that ad. `expected_loss` is the CTR given up, on average, by
    choosing this ad in place of whichever is really best.
    """

    ad_id: str
    impressions: int
    clicks: int
    mean: float
    lower: float
    upper: float
    flags: list[Flag]
    p_best: float
    p_beats_first: float | None
    expected_loss: float


def standings(scores: Scores) -> list[Standing]:
    """Compare the ads in `scores`, of which there must be at least one, and list them by lower bound, highest first."""
    order = first_rows(-scores.lower, scores.counts.ids, np.arange(len(scores)), len(scores))
    scores = scores[order]
    posterior = scores.posterior
    counts = scores.counts
    ranking = rank(posterior)
    first_ad_repeated = posterior[np.zeros(len(scores), dtype=np.intp)]
    p_beats_first = probability_greater(posterior, first_ad_repeated)
    return [
        {
            "ad_id": ad_id,
            "impressions": int(counts.impressions[row]),
            "clicks": int(counts.clicks[row]),
            "mean": posterior.mean.item(row),
            "lower": scores.lower.item(row),
            "upper": scores.upper.item(row),
            "flags": scores.flags_of(row),
            "p_best": ranking.p_best.item(row),
            "p_beats_first": None if row == 0 else p_beats_first.item(row),
            "expected_loss": ranking.expected_loss.item(row),
        }
        for row, ad_id in enumerate(counts.ids)
    ]
