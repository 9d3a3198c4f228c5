"""Sorting and paging, without sorting a million ads to show fifty."""

import heapq
from typing import Literal

import numpy as np

from betastream.scoring.scores import Scores
from betastream.stats.arrays import Floats, Ints, Objects, floats

Sort = Literal[
    "lower", "-lower", "mean", "-mean", "upper", "-upper", "impressions", "-impressions", "clicks", "-clicks", "ad_id"
]


def sort_key(scores: Scores, sort: Sort) -> Floats:
    """Smallest first. A figure sorts from its highest down, and with a minus from its lowest up."""
    if sort == "ad_id":
        return np.zeros(len(scores))
    name = sort.lstrip("-")
    owner = {"mean": scores.posterior, "impressions": scores.counts, "clicks": scores.counts}.get(name, scores)
    return floats(getattr(owner, name) * (1 if sort.startswith("-") else -1))


def first_rows(key: Floats, ids: Objects, rows: Ints, limit: int, after: tuple[float, str] | None = None) -> Ints:
    """The first `limit` of `rows` in the order of (key, id), past `after`."""
    if after is not None:
        tied = rows[key[rows] == after[0]]
        rows = np.concatenate([rows[key[rows] > after[0]], tied[ids[tied] > np.array(after[1], dtype=object)]])
    if len(rows) > limit:
        cutoff = np.partition(key[rows], limit - 1)[limit - 1]
        before, tied = rows[key[rows] < cutoff], rows[key[rows] == cutoff]
        chosen = heapq.nsmallest(limit - len(before), tied.tolist(), key=ids.__getitem__)
        rows = np.concatenate([before, np.array(chosen, dtype=np.intp)])
    rows = rows[np.argsort(ids[rows])]
    return rows[np.argsort(key[rows], kind="stable")]
