"""Ads as a table for a terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from betastream.views.ad_view import AdView
from betastream.views.measure_view import MeasureView


def percent(rate: float) -> str:
    return f"{rate * 100:#.3g}".rstrip(".") + "%" if rate else "0%"


def _brief(count: int) -> str:
    for size, unit in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return str(count)


def _measured(view: MeasureView) -> str:
    mean = view["posterior"]["mean"]
    return "-" if mean is None else f"{mean:.4g}" + ("?" if "low_evidence" in view["flags"] else "")


def printable(text: str) -> str:
    """Ids may hold control characters, which a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def ad_table(ads: list[AdView], width: int) -> Table:
    """A narrow terminal leaves out the campaign and measures, and rounds the counts."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    with_campaigns = width >= 110 and any(ad["campaign"] for ad in ads)
    for name in ["Ad", "Campaign"][: 1 + with_campaigns]:
        table.add_column(name, overflow="fold")
    for name in (
        "Clicks/shown",
        "Raw",
        "CTR",
        f"{ads[0]['posterior']['level'] * 100:g}% interval" if ads else "Interval",
    ):
        table.add_column(name, justify="right", no_wrap=True)
    measures = list(ads[0]["measures"]) if ads and width >= 140 else []
    for name in measures:
        table.add_column(name, justify="right")
    table.add_column("Flags", style="yellow", min_width=15)
    for ad in ads:
        posterior = ad["posterior"]
        cells = [
            *[ad["ad_id"], ad["campaign"] or ""][: 1 + with_campaigns],
            "/".join(f"{count:,}" if width >= 110 else _brief(count) for count in (ad["clicks"], ad["impressions"])),
            percent(ad["clicks"] / ad["impressions"]) if ad["impressions"] else "-",
            percent(posterior["mean"]),
            f"{percent(posterior['lower'])}-{percent(posterior['upper'])}",
            *(_measured(ad["measures"][name]) for name in measures),
            " ".join(ad["flags"]),
        ]
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table
