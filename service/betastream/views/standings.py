"""Several ads set against each other."""

import numpy as np
from typing_extensions import TypedDict

from betastream.scoring.scores import Flag, Scores
from betastream.stats.comparison import probability_greater, rank
from betastream.views.ordering import first_rows

MAX_COMPARED = 500


class Standing(TypedDict):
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
    """By lower bound, highest first. At least one ad."""
    scores = scores[first_rows(-scores.lower, scores.counts.ids, np.arange(len(scores)), len(scores))]
    posterior, counts = scores.posterior, scores.counts
    ranking, beats = rank(posterior), probability_greater(posterior, posterior[np.zeros(len(scores), dtype=np.intp)])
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
            "p_beats_first": beats.item(row) if row else None,
            "expected_loss": ranking.expected_loss.item(row),
        }
        for row, ad_id in enumerate(counts.ids)
    ]
