"""Ads as a table for a terminal."""

import math

from rich import box
from rich.table import Table
from rich.text import Text

from betastream.views.ad_view import AdView
from betastream.views.measure_view import MeasureView
from betastream.views.segment_view import SegmentView

# These are widths in characters. From the first, a table has campaigns and exact counts; from the second, measures.
_WIDE = 110
_WIDE_ENOUGH_FOR_MEASURES = 140
# From this share of a unit, a count rounds up to the whole unit at three digits: 999,500 is shown as 1M.
_ROUNDS_UP_FROM = 0.9995
_MOST_DECIMALS = 6
FIXED_TABLE_WIDTH = 160
"""For a table that is not fitted to a terminal."""


def plain_table() -> Table:
    """An empty table in the style that every command prints."""
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def percent(rate: float) -> str:
    """A rate as a percentage with three significant digits, such as "2.50%" for 0.025."""
    if not rate:
        return "0%"
    # The # keeps trailing zeros, but also leaves a bare point after 100.
    digits = f"{rate * 100:#.3g}".rstrip(".")
    return f"{digits}%"


def percents(mean: float, lower: float, upper: float) -> list[str]:
    """An estimate and its bounds as percentages, with enough decimals to tell the bounds apart."""
    width = upper - lower
    step = min(max(mean / 100, width / 20), width) * 100
    decimals = min(max(-math.floor(math.log10(step)), 0), _MOST_DECIMALS) if step > 0 else 0
    return [f"{rate * 100:.{decimals}f}%" for rate in (mean, lower, upper)]


def abbreviated(count: int) -> str:
    """A count with three significant digits, such as "12.5k"."""
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * _ROUNDS_UP_FROM:
            return f"{count / size:.3g}{unit}"
    return str(count)


def _measure_cell(view: MeasureView) -> str:
    mean = view["posterior"]["mean"]
    if mean is None:
        return "-"
    mark = "?" if "low_evidence" in view["flags"] else ""
    return f"{mean:.4g}{mark}"


def printable(text: str) -> str:
    """The text with its control characters escaped. Ids may hold such characters, and a terminal would obey them."""
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def _escaped(character: str) -> str:
    return ascii(character).strip("'")


def ad_table(ads: list[AdView], width: int) -> Table:
    """The ads' current CTRs, in `width` characters. A narrow table omits campaigns and measures, and rounds counts."""
    wide = width >= _WIDE
    with_campaigns = wide and any(ad["campaign"] for ad in ads)
    measures = list(ads[0]["measures"]) if ads and width >= _WIDE_ENOUGH_FOR_MEASURES else []
    interval_heading = f"{ads[0]['posterior']['level'] * 100:g}% interval" if ads else "Interval"

    table = plain_table()
    table.add_column("Ad", overflow="fold")
    if with_campaigns:
        table.add_column("Campaign", overflow="fold")
    for heading in ("Clicks/shown", "Raw", "CTR", interval_heading):
        table.add_column(heading, justify="right", no_wrap=True)
    with_mix = any(ad["at_usual_mix"] for ad in ads) and wide
    if with_mix:
        table.add_column("Usual mix", justify="right", no_wrap=True)
    for name in measures:
        table.add_column(name, justify="right")
    table.add_column("Flags", style="yellow", min_width=15)

    for ad in ads:
        cells = [ad["ad_id"]]
        if with_campaigns:
            cells.append(ad["campaign"] or "")
        cells.extend(_ctr_cells(ad, exact_counts=wide))
        if with_mix:
            cells.append(percent((ad["at_usual_mix"] or ad["current"])["mean"]))
        cells.extend(_measure_cell(ad["measures"][name]) for name in measures)
        cells.append(" ".join(ad["flags"]))
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _ctr_cells(ad: AdView, exact_counts: bool) -> list[str]:
    """The cells for the ad's counts, its raw CTR, its current CTR and the interval."""
    clicks = ad["clicks"]
    impressions = ad["impressions"]
    current = ad["current"]
    counts = f"{clicks:,}/{impressions:,}" if exact_counts else f"{abbreviated(clicks)}/{abbreviated(impressions)}"
    raw_ctr = percent(clicks / impressions) if impressions else "-"
    interval = f"{percent(current['lower'])}-{percent(current['upper'])}"
    return [counts, raw_ctr, percent(current["mean"]), interval]


def segment_table(segments: list[SegmentView]) -> Table:
    """Each segment's lifetime counts and CTR, and its effect."""
    table = plain_table()
    table.add_column("Segment", overflow="fold")
    for heading in ("Clicks/shown", "CTR", "Interval", "Effect"):
        table.add_column(heading, justify="right", no_wrap=True)
    for each in segments:
        counts, interval = (
            f"{each['clicks']:,}/{each['impressions']:,}",
            f"{percent(each['lower'])}-{percent(each['upper'])}",
        )
        table.add_row(Text(printable(each["name"])), counts, percent(each["mean"]), interval, f"{each['effect']:.2f}")
    return table
