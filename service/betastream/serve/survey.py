"""One pass over every ad, kept to answer lists and rankings."""

import base64
import json
import operator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from betastream.arrays import Ints
from betastream.events.times import iso
from betastream.scoring.ordering import Sort, first_rows, sort_key
from betastream.scoring.scores import Flag, Scores
from betastream.scoring.views import AdView, ad_views


class AdPage(TypedDict):
    ads: list[AdView]
    next: str | None
    total: int
    as_of: str | None


@dataclass(frozen=True)
class ListQuery:
    campaign: str | None = None
    flag: Flag | None = None
    search: str | None = None
    sort: Sort = "impressions"
    limit: int = 100
    after: tuple[float, str] | None = None


def encode_cursor(key: float, name: str) -> str:
    return base64.urlsafe_b64encode(json.dumps([key, name]).encode()).decode().rstrip("=")


def decode_cursor(cursor: str) -> tuple[float, str]:
    """Raises ValueError. A cursor names a place in the order, so it stays good across surveys and replicas."""
    match json.loads(base64.urlsafe_b64decode(cursor + "==")):
        case [float(key), str(name)]:
            return key, name
    raise ValueError(cursor)


@dataclass(frozen=True)
class Survey:
    scores: Scores
    began_ms: float

    def page(self, query: ListQuery) -> AdPage:
        rows, following = self._select(query, matching := self._matching(query))
        return {
            "ads": ad_views(self.scores[rows]),
            "next": following,
            "total": len(matching),
            "as_of": iso(self.began_ms),
        }

    def _matching(self, query: ListQuery) -> Ints:
        counts = self.scores.counts
        wanted = self.scores.flags[query.flag].copy() if query.flag else np.ones(len(counts), dtype=bool)
        if query.campaign is not None:
            wanted &= np.array([name == query.campaign for name in counts.campaigns], dtype=bool)[counts.campaign]
        if query.search:
            wanted &= (
                _containing(counts.ids, query.search) | _containing(counts.campaigns, query.search)[counts.campaign]
            )
        return np.flatnonzero(wanted)

    def _select(self, query: ListQuery, matching: Ints) -> tuple[Ints, str | None]:
        key, ids = sort_key(self.scores, query.sort), self.scores.counts.ids
        rows = first_rows(key, ids, matching, query.limit + 1, query.after)
        if len(rows) <= query.limit:
            return rows, None
        return rows[:-1], encode_cursor(key.item(rows[-2]), ids[rows[-2]])


def _containing(names: Any, text: str) -> Any:
    return np.fromiter(map(operator.contains, map(str.lower, names), repeat(text.lower())), bool, len(names))
