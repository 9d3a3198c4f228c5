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
from betastream.stats.arrays import Bools, Floats, Ints, Objects, among
from betastream.store.cell_reads import with_all_cells
from betastream.store.store import Store
from betastream.store.stored_incidents import read_judgement
from betastream.views.ad_view import AdView, ad_views
from betastream.views.campaign_view import Campaigns, CampaignView
from betastream.views.current_view import DriftView, drift_view
from betastream.views.feed_view import Feed, feed
from betastream.views.history_view import HistoryView, history_of
from betastream.views.ordering import Sort, first_rows, sort_key
from betastream.views.report_making import ReportSource, make_report
from betastream.views.report_output import ReportFormat, report_bytes
from betastream.views.report_periods import Coverage
from betastream.views.report_view import ReportQuery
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


class PosteriorPage(ListPage, Feed):
    """A page of current CTRs as columns of equal length, and the `prior` of a new ad in the campaign."""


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
    segments: tuple[str, ...] = ()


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
    store: Store | None
    lacks_cells: Bools
    """Which ads may have cells that the survey did not read."""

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
        return {"ads": ad_views(self._with_cells(rows).under(query.model)), **page}

    def posterior_page(self, query: ListQuery) -> PosteriorPage:
        rows, page = self._ads(query)
        scores = self._with_cells(rows) if query.segments else self.scores[rows]
        return {**feed(scores.under(query.model), query.campaign, list(query.segments)), **page}

    def report(self, query: ReportQuery, output: ReportFormat) -> bytes | None:
        """None for a campaign without ads. Raises BadReportQuery."""
        source = self.report_source(query.campaign)
        return report_bytes(make_report(source, query), output) if source else None

    def report_source(self, campaign: str | None) -> ReportSource | None:
        """None for a campaign without ads."""
        counts = self.scores.counts
        since_ms = self.store.history_since_ms if self.store else 0
        coverage = Coverage.of(counts, self.scores.today, is_live=True, history_since_ms=since_ms)
        incidents = read_judgement(self.store).incidents if self.store else []
        if campaign is None:
            return ReportSource(self.scores, coverage, lambda: self._added_up().counts, self.lacks_cells, incidents)
        if campaign not in counts.campaigns:
            return None
        own = self._with_cells(self._matching(ListQuery(campaign)))
        return ReportSource.with_every_cell(own, coverage)._replace(incidents=incidents)

    def _with_cells(self, rows: Ints) -> Scores:
        """Those ads. In a large store, their cells may have to be read from Redis now."""
        scores = self.scores[rows]
        if not (self.store and self.lacks_cells[rows].any()):
            return scores
        return Scores(with_all_cells(self.store, scores.counts), scores.book, scores.settings, scores.moment)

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
