"""A snapshot is every ad's scores from one survey. It answers lists and rankings."""

import base64
import json
import operator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.buckets import BucketLength
from betastream.events.times import iso
from betastream.runtime.errors import UserError
from betastream.scoring.backtest import BandResult
from betastream.scoring.scores import CtrModel, Flag, Scores
from betastream.serve.survey.segment_totals import SegmentCounts
from betastream.stats.arrays import Floats, Ints, Objects, among
from betastream.views.ad_view import AdView, ad_views
from betastream.views.campaign_view import Campaigns, CampaignView
from betastream.views.current_view import DriftView, drift_view
from betastream.views.history_view import HistoryView, history_of
from betastream.views.ordering import Sort, first_rows, sort_key
from betastream.views.segment_view import SegmentView, segment_views

Place = tuple[float, str]
"""A row's sort key and its name, which breaks ties."""


class ListPage(TypedDict):
    """One page of a list. `next` is the cursor of the following page, and `as_of` is when the survey began."""

    next: str | None
    total: int
    as_of: str | None


class AdPage(ListPage):
    """A page of ads."""

    ads: list[AdView]


class CampaignPage(ListPage):
    """A page of campaigns."""

    campaigns: list[CampaignView]


class PosteriorPage(ListPage):
    """A page of current CTRs, as three columns of equal length."""

    ad_id: list[str]
    alpha: list[float]
    beta: list[float]


class SegmentList(TypedDict):
    """Every segment. `as_of` is when its counts began to be read."""

    segments: list[SegmentView]
    as_of: str | None


class DriftReport(DriftView):
    """The drift, and in `accuracy` how well it predicted each of the last seven days from the days before."""

    accuracy: list[BandResult]
    as_of: str | None


@dataclass(frozen=True)
class ListQuery:
    """Which rows a list shows, in which order, and from where."""

    campaign: str | None = None
    flag: Flag | None = None
    search: str | None = None
    sort: Sort = "impressions"
    limit: int = 100
    after: Place | None = None
    model: CtrModel = "current"


def encode_cursor(key: float, name: str) -> str:
    """A row's place in the order, as text for a URL."""
    return base64.urlsafe_b64encode(json.dumps([key, name]).encode()).decode().rstrip("=")


def decode_cursor(cursor: str) -> Place:
    """Raises ValueError. A cursor names a place in the order, so it stays good across surveys and replicas."""
    match json.loads(base64.urlsafe_b64decode(cursor + "==")):
        case [float(key), str(name)]:
            return key, name
    raise ValueError(cursor)


@dataclass(frozen=True)
class Snapshot:
    """It lives in the survey's process, where `Service.from_snapshot` calls its methods."""

    scores: Scores
    accuracy: list[BandResult]
    segment_counts: SegmentCounts | None
    """None until all the cells of a large store have been added up once."""

    @cached_property
    def segments(self) -> list[SegmentView]:
        return segment_views(self.segment_counts.counts, self.scores) if self.segment_counts else []

    @cached_property
    def campaigns(self) -> Campaigns:
        return Campaigns(self.scores)

    @cached_property
    def _steady(self) -> "Snapshot":
        return replace(self, scores=self.scores.under("steady"))

    def _under(self, model: CtrModel) -> "Snapshot":
        return self._steady if model == "steady" else self

    def ad_page(self, query: ListQuery) -> AdPage:
        rows, page = self._ads(query)
        return {"ads": ad_views(self.scores[rows].under(query.model)), **page}

    def posterior_page(self, query: ListQuery) -> PosteriorPage:
        rows, page = self._ads(query)
        scores = self.scores[rows].under(query.model)
        ids, level = scores.counts.ids, scores.current.level
        return {"ad_id": ids.tolist(), "alpha": level.alpha.tolist(), "beta": level.beta.tolist(), **page}

    def campaign_page(self, query: ListQuery) -> CampaignPage:
        campaigns = self._under(query.model).campaigns
        rows, page = self._select(-campaigns.impressions, campaigns.names, np.flatnonzero(campaigns.ads), query)
        return {"campaigns": campaigns.views(rows.tolist()), **page}

    def campaign(self, name: str, model: CtrModel) -> CampaignView | None:
        """None for a campaign without ads."""
        names = self.scores.counts.campaigns
        return self._under(model).campaigns.views([names.index(name)])[0] if name in names else None

    def campaign_history(self, name: str, by: BucketLength) -> HistoryView | None:
        """None for a campaign without ads."""
        counts = self.scores.counts
        if name not in counts.campaigns:
            return None
        own = counts[counts.campaign == counts.campaigns.index(name)]
        return history_of(own, by, self.scores.book.of_campaign(name).prior, self.scores.settings)

    def segment_list(self) -> SegmentList:
        return {"segments": self.segments, "as_of": iso(self._added_up().as_of_ms)}

    def segment_history(self, name: str, by: BucketLength) -> HistoryView | None:
        """None for a segment without counts."""
        segments = self._added_up().counts
        own = segments[among(segments.ids, {name})]
        return history_of(own, by, self.scores.book.default.prior, self.scores.settings) if len(own) else None

    def _added_up(self) -> SegmentCounts:
        if self.segment_counts is None:
            raise UserError("the store's cells are still being added up; try again in a few minutes")
        return self.segment_counts

    def store_days(self) -> HistoryView:
        return history_of(self.scores.counts, "day", self.scores.book.default.prior, self.scores.settings)

    def drift_report(self) -> DriftReport:
        drift = drift_view(self.scores.book.drift)
        return {**drift, "accuracy": self.accuracy, "as_of": iso(self.scores.moment.now_ms)}

    def ad_ids(self, query: ListQuery) -> list[str]:
        """The first ads that match, in no particular order."""
        return list(self.scores.counts.ids[self._matching(query)[: query.limit]])

    def _ads(self, query: ListQuery) -> tuple[Ints, ListPage]:
        return self._select(sort_key(self.scores, query.sort), self.scores.counts.ids, self._matching(query), query)

    def _matching(self, query: ListQuery) -> Ints:
        counts = self.scores.counts
        wanted = np.ones(len(counts), dtype=bool)
        if query.flag:
            wanted &= self._under(query.model).scores.flags[query.flag]
        if query.campaign is not None:
            is_named = np.array([name == query.campaign for name in counts.campaigns], dtype=bool)
            wanted &= is_named[counts.campaign]
        if query.search:
            in_id = _containing(counts.ids, query.search)
            in_campaign = _containing(counts.campaigns, query.search)[counts.campaign]
            wanted &= in_id | in_campaign
        return np.flatnonzero(wanted)

    def _select(self, key: Floats, names: Objects, matching: Ints, query: ListQuery) -> tuple[Ints, ListPage]:
        # One row too many shows whether another page follows.
        rows = first_rows(key, names, matching, query.limit + 1, query.after)
        shown = rows[: query.limit]
        last = shown[-1] if len(rows) > query.limit else None
        following = None if last is None else encode_cursor(key.item(last), names[last])
        return shown, {"next": following, "total": len(matching), "as_of": iso(self.scores.moment.now_ms)}


def _containing(names: Any, text: str) -> Any:
    return np.fromiter(map(operator.contains, map(str.lower, names), repeat(text.lower())), bool, len(names))
