"""One pass over every ad, kept to answer lists and rankings."""

import base64
import json
import operator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from betastream.events.times import iso
from betastream.scoring.scores import Flag, Scores
from betastream.stats.arrays import Floats, Ints, Objects
from betastream.views.ad_view import AdView, ad_views
from betastream.views.campaign_view import Campaigns, CampaignView
from betastream.views.ordering import Sort, first_rows, sort_key

Place = tuple[float, str]


class Page(TypedDict):
    next: str | None
    total: int
    as_of: str | None


class AdPage(Page):
    ads: list[AdView]


class CampaignPage(Page):
    campaigns: list[CampaignView]


class PosteriorPage(Page):
    ad_id: list[str]
    alpha: list[float]
    beta: list[float]


@dataclass(frozen=True)
class ListQuery:
    campaign: str | None = None
    flag: Flag | None = None
    search: str | None = None
    sort: Sort = "impressions"
    limit: int = 100
    after: Place | None = None


def encode_cursor(key: float, name: str) -> str:
    return base64.urlsafe_b64encode(json.dumps([key, name]).encode()).decode().rstrip("=")


def decode_cursor(cursor: str) -> Place:
    """Raises ValueError. A cursor names a place in the order, so it stays good across surveys and replicas."""
    match json.loads(base64.urlsafe_b64decode(cursor + "==")):
        case [float(key), str(name)]:
            return key, name
    raise ValueError(cursor)


@dataclass(frozen=True)
class Survey:
    scores: Scores

    @cached_property
    def campaigns(self) -> Campaigns:
        return Campaigns(self.scores)

    def ad_page(self, query: ListQuery) -> AdPage:
        rows, page = self._ads(query)
        return {"ads": ad_views(self.scores[rows]), **page}

    def posterior_page(self, query: ListQuery) -> PosteriorPage:
        rows, page = self._ads(query)
        ids, posterior = self.scores.counts.ids[rows], self.scores.posterior[rows]
        return {"ad_id": ids.tolist(), "alpha": posterior.alpha.tolist(), "beta": posterior.beta.tolist(), **page}

    def campaign_page(self, query: ListQuery) -> CampaignPage:
        campaigns = self.campaigns
        rows, page = self._select(-campaigns.impressions, campaigns.names, np.flatnonzero(campaigns.ads), query)
        return {"campaigns": list(map(campaigns.view, rows)), **page}

    def campaign(self, name: str) -> CampaignView | None:
        names = self.scores.counts.campaigns
        return self.campaigns.view(names.index(name)) if name in names else None

    def ad_ids(self, query: ListQuery) -> list[str]:
        return list(self.scores.counts.ids[self._matching(query)[: query.limit]])

    def _ads(self, query: ListQuery) -> tuple[Ints, Page]:
        return self._select(sort_key(self.scores, query.sort), self.scores.counts.ids, self._matching(query), query)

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

    def _select(self, key: Floats, names: Objects, matching: Ints, query: ListQuery) -> tuple[Ints, Page]:
        rows = first_rows(key, names, matching, query.limit + 1, query.after)
        following = encode_cursor(key.item(rows[-2]), names[rows[-2]]) if len(rows) > query.limit else None
        return rows[: query.limit], {"next": following, "total": len(matching), "as_of": iso(self.scores.moment.now_ms)}


def _containing(names: Any, text: str) -> Any:
    return np.fromiter(map(operator.contains, map(str.lower, names), repeat(text.lower())), bool, len(names))
