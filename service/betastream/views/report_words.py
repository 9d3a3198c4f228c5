"""The words that a report's table and its web page share."""

from datetime import date

from betastream.views.report_view import Report, ReportPeriod, ReportRow
from betastream.views.terminal import percents

SUGGESTIONS = {"more": "Give it more", "pause": "Pause it", "refresh": "Refresh it", "wait": "Wait"}


def title(report: Report) -> str:
    """Such as "Clicks by ad in spring"."""
    scope = "" if report["campaign"] is None else f" in {report['campaign'] or 'no campaign'}"
    return f"Clicks by {report['by']}{scope}"


def period_words(report: Report) -> str:
    """Both periods, and their time zone."""
    if not (report["period"] and report["previous"]):
        return "over all the counts"
    return f"{_span(report['period'])}, against {_span(report['previous'])} ({report['time_zone']})"


def _span(period: ReportPeriod) -> str:
    first, last = (date.fromisoformat(period[end]) for end in ("from", "to"))
    start = f"{short_date(first)}{'' if first.year == last.year else f' {first.year}'} to " * (first != last)
    return f"{start}{short_date(last)} {last.year}"


def short_date(day: date) -> str:
    """Such as "7 Dec"."""
    return f"{day.day} {day:%b}"


def name_of(row: ReportRow, report: Report) -> str:
    """A segment goes without its dimension, which the column's heading gives."""
    prefix = "" if report["by"] in ("ad", "campaign") else f"{report['by']}="
    return (row.name or "(none)").removeprefix(prefix)


def has_campaigns(report: Report) -> bool:
    """Whether the rows are ads of several campaigns."""
    return report["by"] == "ad" and len({row.campaign for row in report["rows"]}) > 1


def estimate_words(row: ReportRow) -> list[str]:
    """The CTR and its bounds, or dashes if nothing was shown."""
    return ["-"] * 3 if row.mean is None else percents(row.mean, row.lower or 0, row.upper or 0)


def change_words(row: ReportRow) -> str:
    """Such as "+12%"."""
    if row.change is None:
        return "up from 0" if row.significant else "-"
    return f"{row.change:+,.0%}" if round(row.change, 2) else "0%"
