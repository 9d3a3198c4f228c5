"""A report as one HTML file, with its charts in SVG. It has no script, and loads nothing."""

import math
from datetime import date, timedelta
from functools import cache
from itertools import groupby
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from betastream.scoring.scores import Flag
from betastream.views import report_words
from betastream.views.history_view import BucketView
from betastream.views.report_view import Report, ReportRow
from betastream.views.terminal import abbreviated, percent

FLAG_WORDS: dict[Flag, str] = {
    "low_evidence": "too few impressions",
    "prior_sensitive": "rests on assumptions",
    "prior_conflict": "unlike similar ads",
    "excess_clicks": "more clicks than impressions",
    "ctr_drop": "CTR dropped",
    "ctr_spike": "CTR jumped",
    "fatigue": "wearing off",
    "below_target": "below target",
}
_MOST_DATES = 4


class Axis(NamedTuple):
    """From 0 to `top`. Positions are percentages of the chart."""

    top: float
    ticks: list[float]

    def at(self, value: float) -> float:
        return round(min(value / self.top, 1) * 100, 2)


class DayMark(NamedTuple):
    """A day with impressions. `x` is its middle."""

    x: float
    words: str
    is_before: bool
    bucket: BucketView


class DayChart(NamedTuple):
    """What the charts of the days need."""

    runs: list[list[DayMark]]
    """A line is drawn only through consecutive days."""
    day_width: float
    period_x: float
    dates: list[tuple[float, str]]
    ctr: Axis
    impressions: Axis


def report_page(report: Report) -> str:
    """Names and reasons are escaped, so an id stays text."""
    telling = [row for row in report["rows"] if "low_evidence" not in row.flags] or report["rows"]
    return _template().render(
        report=report,
        chart=_day_chart(report),
        intervals=_axis(max((row.upper or 0 for row in telling), default=0)),
        has_campaigns=report_words.has_campaigns(report),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("betastream.views", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": report_words, "FLAG_WORDS": FLAG_WORDS}
    environment.filters |= {
        "percent": percent,
        "count": "{:,}".format,
        "abbreviated": abbreviated,
        "sparkline": _sparkline,
    }
    return environment.get_template("report.html")


def _axis(highest: float) -> Axis:
    """With at most four steps of 1, 2 or 5 times a power of ten."""
    highest = highest or 0.01
    power = 10 ** math.floor(math.log10(highest / 4))
    step = next(size * power for size in (1, 2, 5, 10) if 4 * size * power >= highest)
    steps = math.ceil(highest / step)
    return Axis(step * steps, [step * number for number in range(steps + 1)])


def _day_chart(report: Report) -> DayChart | None:
    """It runs from the first day that has impressions to the period's end."""
    buckets = {date.fromisoformat(each["start"][:10]): each for each in report["days"] if each["impressions"]}
    if not (report["period"] and buckets):
        return None
    period_start, last = (date.fromisoformat(report["period"][end]) for end in ("from", "to"))
    first = min(*buckets, period_start)
    days = [first + timedelta(days=number) for number in range((last - first).days + 1)]
    width = 100 / len(days)

    def middle(day: date) -> float:
        return round(((day - first).days + 0.5) * width, 2)

    runs = [
        [DayMark(middle(day), report_words.short_date(day), day < period_start, buckets[day]) for day in run]
        for has_counts, run in groupby(days, buckets.__contains__)
        if has_counts
    ]
    step = math.ceil(len(days) / _MOST_DATES)
    dates = [(middle(day), report_words.short_date(day)) for day in days[step // 2 :: step]]
    # One day with a handful of impressions must not flatten all the others.
    highest_ctr = max(min(each["upper"], 1.5 * each["mean"]) for each in buckets.values())
    busiest = max(each["impressions"] for each in buckets.values())
    return DayChart(runs, width, (period_start - first).days * width, dates, _axis(highest_ctr), _axis(max(busiest, 4)))


def _sparkline(row: ReportRow) -> str:
    """An SVG path in a square of 100, with 0 at the bottom and a gap for each day without impressions."""
    daily = (row.clicks and row.daily) or []
    highest = 1.3 * max(filter(None, daily), default=1)
    moves = []
    for day, mean in enumerate(daily):
        if mean is not None:
            follows = day > 0 and daily[day - 1] is not None
            moves.append(
                f"{'L' if follows else 'M'}{100 * (day + 0.5) / len(daily):.0f} {100 - 100 * mean / highest:.0f}h0"
            )
    return "".join(moves)
