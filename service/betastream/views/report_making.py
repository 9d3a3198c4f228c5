"""Makes a report from ads' scores and their days."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.merge import by_segment
from betastream.counts.record import AdCounts
from betastream.events.segments import dimension_of
from betastream.events.times import iso
from betastream.scoring.incidents import Incident
from betastream.scoring.period_counts import DailyRecords, Period, PeriodSums
from betastream.scoring.scores import Flag, Scores
from betastream.scoring.suggestions import Standpoint, advice_for, impressions_for_evidence
from betastream.stats.arrays import Bools, Floats, Ints, Objects, objects
from betastream.stats.beta import Beta
from betastream.views.history_view import history_view
from betastream.views.ordering import first_rows
from betastream.views.report_periods import Coverage, chosen_period, gaps_in, period_view
from betastream.views.report_rows import PeriodLength, ReportUnits, report_rows
from betastream.views.report_view import MOST_ROWS_WITH_DAYS, BadReportQuery, Report, ReportPeriod, ReportQuery
from betastream.views.segment_view import segment_scores

# Flags describe the present, so a period has them only if it ends within this many days of the last event.
_DAYS_WITH_FLAGS = 7
_MOST_SEGMENT_DAYS = 2000
_FLAGS_OF_GROUPS: tuple[Flag, ...] = ("ctr_drop", "ctr_spike", "fatigue", "below_target")


class ReportSource(NamedTuple):
    """The ads that a report is about."""

    scores: Scores
    coverage: Coverage
    segments: Callable[[], AdCounts]
    """It gives a record for each of their segments."""
    lacks_cells: Bools
    """Which ads may have cells that were not read."""
    incidents: Sequence[Incident] = ()

    @classmethod
    def with_every_cell(cls, scores: Scores, coverage: Coverage) -> Self:
        cells = scores.counts.cells

        def segments() -> AdCounts:
            days = min(coverage.last - coverage.first + 2, _MOST_SEGMENT_DAYS)
            return by_segment(cells.counts, days) if cells else AdCounts.none()

        return cls(scores, coverage, segments, np.zeros(len(scores), bool))


class _Grouping(NamedTuple):
    """The units, and the records whose days they have. A unit may have none."""

    units: ReportUnits
    records: DailyRecords
    unit_of_record: Ints


def make_report(source: ReportSource, query: ReportQuery) -> Report:
    """Raises BadReportQuery for an unknown dimension, or a period of which nothing is known."""
    return _ReportMaker(source, query).report()


class _ReportMaker:
    def __init__(self, source: ReportSource, query: ReportQuery) -> None:
        self._source = source
        self._query = query
        self._scores = scores = source.scores
        self._ads = DailyRecords(scores.counts, source.coverage.history_since_ms)
        self._period: Period | None = None
        last_event_day = int(scores.counts.calendar.day(scores.counts.last_ms.max(initial=0)))
        if self._ads.has_days or not len(scores):
            self._period = chosen_period(query, source.coverage, last_event_day)
        elif query.first or query.last:
            raise BadReportQuery("from: the counts are in no day, as they have no times or are for longer periods")
        self._now, self._before = self._sums(self._ads)
        self._flags = scores.flags
        if self._period and self._period.last <= last_event_day - _DAYS_WITH_FLAGS:
            self._flags = dict.fromkeys(scores.flags, np.zeros(len(scores), bool))
        if self._now.is_partial.any() and not self._now.impressions.any():
            raise BadReportQuery(
                "from: the history does not have that period; history.days says how many days it keeps"
            )

    def report(self) -> Report:
        scores, query = self._scores, self._query
        grouping = {"ad": self._by_ad, "campaign": self._by_campaign}.get(query.by, self._by_segment)()
        units, length = grouping.units, self._length()
        listed = np.flatnonzero(
            np.any([units.now.impressions, units.now.clicks, units.now.is_partial, units.before.impressions], axis=0)
        )
        if (query.limit or len(listed)) > query.most_rows:
            raise BadReportQuery(f"limit: give one, or a campaign, as the report has over {query.most_rows:,} rows")
        rows = first_rows(-units.now.impressions, units.names, listed, query.limit or len(listed))
        daily = self._daily(grouping, rows) if len(rows) <= MOST_ROWS_WITH_DAYS else None
        whole = self._grouped(objects([""]), np.zeros(len(scores), np.intp))

        calendar, level = scores.counts.calendar, scores.settings.level
        history = history_view(self._total_days, "day", calendar, scores.book.default.prior, level)
        periods, notes = self._periods()
        if (unplaced := units.now.clicks.sum() - self._now.clicks.sum()) > 0 and self._now.retracted_clicks.any():
            notes.append(f"The rows still include {unplaced:,.0f} retracted clicks whose {query.by} is not known.")
        return {
            "by": query.by,
            "campaign": query.campaign,
            "period": periods[0],
            "previous": periods[1],
            "time_zone": calendar.zone.key,
            "level": level,
            "as_of": iso(scores.moment.now_ms),
            "notes": notes,
            "total": report_rows(self._with_gaps(whole), np.arange(1), scores, length)[0],
            "days": history["buckets"],
            "row_count": len(listed),
            "rows": report_rows(self._with_gaps(units), rows, scores, length, daily),
        }

    def _sums(self, records: DailyRecords) -> tuple[PeriodSums, PeriodSums]:
        now = records.sums(self._period)
        return now, records.sums(self._period.before) if self._period else PeriodSums._make(map(np.zeros_like, now))

    def _length(self) -> PeriodLength:
        if self._period is None:
            return PeriodLength(days=1, cut_days=0)
        coverage, days = self._source.coverage, self._total_days
        fewest = min(len(period.of(days)) for period in (self._period, self._period.before))
        is_cut = (days.number < coverage.first_whole) | (days.number > coverage.last_whole)
        return PeriodLength(max(fewest, 1), int(is_cut.sum()))

    def _periods(self) -> tuple[list[ReportPeriod | None], list[str]]:
        if self._period is None:
            return [None, None], ["The counts are in no day, so this report is about all of them."]
        views: list[ReportPeriod | None] = []
        notes = []
        for name, period, sums in [
            ("The period", self._period, self._now),
            ("The period before", self._period.before, self._before),
        ]:
            gaps = gaps_in(period, self._source.coverage, sums)
            views.append(period_view(period, gaps))
            notes += [f"{name} is partial, as {' and '.join(gaps)}."] * bool(gaps)
            if empty := self._empty_days(period):
                notes.append(f"{name} has no impressions on {empty} of its days.")
        if not self._scores.moment.caught_up:
            notes.append("Some events are not counted yet, so the latest days may be incomplete.")
        return views, notes

    def _empty_days(self, period: Period) -> int:
        """Among those on which the counts are known. Such a day may be missing from an export."""
        coverage, sums = self._source.coverage, self._now if period == self._period else self._before
        days = np.arange(max(period.first, coverage.first), min(period.last, coverage.last_whole) + 1)
        return 0 if sums.is_partial.any() else int(np.isin(days, self._total_days.number, invert=True).sum())

    def _with_gaps(self, units: ReportUnits) -> ReportUnits:
        """Every unit is partial in a period that reaches beyond the counts. A CSV file has only its rows to say so."""
        if self._period is None:
            return units
        now, before = (
            sums._replace(is_partial=sums.is_partial | (not self._source.coverage.has_whole(period)))
            for period, sums in [(self._period, units.now), (self._period.before, units.before)]
        )
        return units._replace(now=now, before=before)

    def _by_ad(self) -> _Grouping:
        scores, counts = self._scores, self._scores.counts
        is_low = self._now.impressions < impressions_for_evidence(scores)
        flags: dict[Flag, Bools] = {**self._flags, "low_evidence": is_low}
        known = Standpoint(self._flags, self._source.lacks_cells, self._source.incidents)
        advice = advice_for(scores, self._ads, self._period, self._now, known)
        campaigns = objects(counts.campaigns)[counts.campaign]
        units = ReportUnits(counts.ids, campaigns, scores.prior, self._now, self._before, flags, advice)
        return _Grouping(units, self._ads, np.arange(len(counts)))

    def _by_campaign(self) -> _Grouping:
        counts = self._scores.counts
        names = objects(counts.campaigns)
        return _Grouping(self._grouped(names, counts.campaign)._replace(campaigns=names), self._ads, counts.campaign)

    def _grouped(self, names: Objects, group: Ints) -> ReportUnits:
        """A group has the flags that ads with most of its impressions have."""
        now, before = self._now.by(group, len(names)), self._before.by(group, len(names))

        def total(of_ads: Floats) -> Floats:
            return np.bincount(group, self._now.impressions * of_ads, len(names)).astype(float)

        flags: dict[Flag, Bools] = {"low_evidence": total(1 / impressions_for_evidence(self._scores)) < 1}
        flags |= {flag: total(self._flags[flag] * 1.0) > now.impressions / 2 for flag in _FLAGS_OF_GROUPS}
        return ReportUnits(names, np.full(len(names), "", object), self._default_prior(len(names)), now, before, flags)

    def _by_segment(self) -> _Grouping:
        """The last unit is what has no value in the dimension."""
        segments = self._source.segments()
        dimensions = objects(list(map(dimension_of, segments.ids)))
        if self._query.by not in dimensions:
            known = ", ".join(["ad", "campaign", *sorted(set(dimensions))])
            raise BadReportQuery(f"by: there is no dimension {self._query.by!r}; choose from {known}")
        records = DailyRecords(segments[dimensions == self._query.by])
        now, before = map(_with_rest, self._sums(records), (self._now, self._before))
        names, scores = np.append(records.counts.ids, ""), segment_scores(records.counts, self._scores)

        is_recent = self._flags is self._scores.flags
        rate = max(self._now.clicks.sum() / max(self._now.impressions.sum(), 1), scores.thresholds.min_rate)
        flags: dict[Flag, Bools] = {"low_evidence": now.impressions * rate < scores.thresholds.min_expected_clicks}
        flags |= {flag: np.append(scores.flags[flag], False) & is_recent for flag in ("ctr_drop", "ctr_spike")}
        units = ReportUnits(names, np.full(len(names), "", object), self._default_prior(len(names)), now, before, flags)
        return _Grouping(units, records, np.arange(len(records.counts)))

    def _default_prior(self, size: int) -> Beta:
        default = self._scores.book.default
        return Beta(np.full(size, default.alpha), default.beta)

    def _daily(self, grouping: _Grouping, rows: Ints) -> tuple[Floats, Floats] | None:
        if self._period is None:
            return None
        position = np.full(len(grouping.units.names), -1)
        position[rows] = np.arange(len(rows))
        return grouping.records.tables(self._period, position[grouping.unit_of_record], len(rows))

    @cached_property
    def _total_days(self) -> Buckets:
        """Those of both periods, for all the ads together."""
        if self._period is None:
            return Buckets.none()
        both = Period(self._period.before.first, self._period.last)
        (clicks,), (impressions,) = self._ads.tables(both, np.zeros(len(self._scores), np.intp), 1)
        return Buckets.summed(np.zeros(both.days, np.intp), both.first + np.arange(both.days), impressions, clicks)


def _with_rest(of_segments: PeriodSums, of_ads: PeriodSums) -> PeriodSums:
    """With a last entry for what the ads have beyond the segments. Any ad's gap may be in any of them."""
    counts = [
        np.append(own, max(whole.sum() - own.sum(), 0)) for own, whole in zip(of_segments[:3], of_ads[:3], strict=True)
    ]
    has_counts = np.append(np.ones(len(of_segments.clicks), bool), counts[0][-1] > 0)
    is_partial = np.append(of_segments.is_partial, of_segments.is_partial.any()) | of_ads.is_partial.any()
    return PeriodSums(counts[0], counts[1], counts[2], is_partial & has_counts)
