"""Sorting and paging, without sorting a million ads to show fifty."""

import heapq
from collections.abc import Callable
from typing import Literal

import numpy as np

from betastream.scoring.scores import Scores
from betastream.stats.arrays import Floats, Ints, Objects, floats

Sort = Literal[
    "lower", "-lower", "mean", "-mean", "upper", "-upper", "impressions", "-impressions", "clicks", "-clicks", "ad_id"
]
# These are functions so that only the figure that is sorted by gets worked out.
_FIGURES: dict[str, Callable[[Scores], Floats]] = {
    "lower": lambda scores: scores.lower,
    "mean": lambda scores: scores.posterior.mean,
    "upper": lambda scores: scores.upper,
    "impressions": lambda scores: scores.counts.impressions,
    "clicks": lambda scores: scores.counts.clicks,
}


def sort_key(scores: Scores, sort: Sort) -> Floats:
    """A key for `first_rows`, which puts the smallest key first.

    A figure sorts from its highest down, and with a minus from its lowest up.
    """
    if sort == "ad_id":
        # Ties are broken by id, so equal keys sort by id alone.
        return np.zeros(len(scores))
    figure = _FIGURES[sort.lstrip("-")](scores)
    sign = 1 if sort.startswith("-") else -1
    return floats(figure * sign)


def ranked_rows(scores: Scores, limit: int) -> Ints:
    """The first `limit` ads by the lower bound of their current CTR at the usual mix of segments, highest first."""
    lower, _ = scores.at_usual_mix.level.interval(scores.settings.level)
    return first_rows(-lower, scores.counts.ids, np.arange(len(scores)), limit)


def first_rows(key: Floats, ids: Objects, rows: Ints, limit: int, after: tuple[float, str] | None = None) -> Ints:
    """The first `limit` of `rows`, in the order of (key, id).

    `after` is the key and id of the last row of the page before, and only later rows are taken (keyset pagination).
    """
    if after is not None:
        last_key, last_id = after
        tied = rows[key[rows] == last_key]
        tied = tied[ids[tied] > np.array(last_id, dtype=object)]
        rows = rows[key[rows] > last_key]
        rows = np.concatenate([rows, tied])
    if len(rows) > limit:
        # A partial sort finds the key of the page's last row. Rows with that very key compete by id.
        cutoff = np.partition(key[rows], limit - 1)[limit - 1]
        before_cutoff = rows[key[rows] < cutoff]
        tied = rows[key[rows] == cutoff]
        places_left = limit - len(before_cutoff)
        chosen = heapq.nsmallest(places_left, tied.tolist(), key=ids.__getitem__)
        rows = np.concatenate([before_cutoff, np.array(chosen, dtype=np.intp)])
    # The second sort is stable, so rows with equal keys stay in the order of their ids.
    rows = np.array(sorted(rows.tolist(), key=ids.__getitem__), np.intp)
    return rows[np.argsort(key[rows], kind="stable")]
