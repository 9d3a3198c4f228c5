"""Which days a report is about, and how far the history covers them."""

from typing import NamedTuple, Self

from betastream.counts.calendar import HOUR_MS, date_of, day_number
from betastream.counts.record import AdCounts
from betastream.scoring.period_counts import Period, PeriodSums
from betastream.views.report_view import BadReportQuery, ReportPeriod, ReportQuery

_USUAL_DAYS = 7
_MOST_DAYS = 1000


class Coverage(NamedTuple):
    """The days on which a store or a file has counted."""

    first: int
    first_whole: int
    last_whole: int
    last: int
    """Today, or a file's last day."""
    is_live: bool
    history_since_ms: float
    """When the history began, if the store had counts before that."""

    @classmethod
    def of(cls, counts: AdCounts, today: int, is_live: bool, history_since_ms: float = 0) -> Self:
        """The first day is whole if it has counts in its first hour, and a file's last if it has some in its last."""
        calendar, times_ms = counts.calendar, counts.first_ms[counts.first_ms > 0]
        first_ms = times_ms.min() if len(times_ms) else calendar.start_of_day_ms(today)
        first = min(int(calendar.day(first_ms)), today)
        first_whole = first + int(calendar.day(first_ms - HOUR_MS) == first)
        is_cut = is_live or (len(counts.hours) > 0 and calendar.day(counts.last_ms.max() + HOUR_MS) == today)
        return cls(first, first_whole, today - int(is_cut), today, is_live, history_since_ms)

    def has_whole(self, period: Period) -> bool:
        return self.first_whole <= period.first and period.last <= self.last_whole


def chosen_period(query: ReportQuery, coverage: Coverage, last_event_day: int) -> Period:
    """By default, the last seven whole days that end with counts. Raises BadReportQuery if there can be no counts."""
    last = max(min(coverage.last_whole, last_event_day), coverage.first)
    if query.first:
        last = max(last, day_number(query.first))
    last = day_number(query.last) if query.last else last
    period = Period(day_number(query.first) if query.first else last - _USUAL_DAYS + 1, last)
    if period.first > period.last:
        raise BadReportQuery("from: it is after to")
    if period.first > coverage.last:
        raise BadReportQuery(f"from: the counts end on {date_of(coverage.last)}")
    if period.last < coverage.first:
        raise BadReportQuery(f"to: the counts begin on {date_of(coverage.first)}")
    if period.days > _MOST_DAYS:
        raise BadReportQuery(f"from: a period may have {_MOST_DAYS:,} days")
    return period


def gaps_in(period: Period, coverage: Coverage, sums: PeriodSums) -> list[str]:
    """Why the period is partial, if it is. `sums` are those of its ads."""
    gaps = []
    if period.first < coverage.first_whole:
        when = "on" if coverage.first == coverage.first_whole else "during"
        gaps.append(f"the counts begin {when} {date_of(coverage.first)}")
    if period.last > coverage.last_whole:
        end = f"the counts end {'on' if coverage.last == coverage.last_whole else 'during'} {date_of(coverage.last)}"
        gaps.append("it is not over yet" if coverage.is_live else end)
    if ads := int(sums.is_partial.sum()):
        gaps.append(f"the history lacks some days of {ads:,} {'ad' if ads == 1 else 'ads'}")
    return gaps


def period_view(period: Period, gaps: list[str]) -> ReportPeriod:
    """With its first and last dates."""
    first, last = (date_of(day).isoformat() for day in period)
    return {"from": first, "to": last, "days": period.days, "partial": bool(gaps)}
