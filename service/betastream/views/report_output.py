"""A report as a table for a terminal, as JSON, as CSV or as a web page."""

from functools import cache
from operator import attrgetter
from typing import Literal, TextIO

import msgspec
from rich.console import Console
from rich.text import Text

from betastream.views.output import escape_formula
from betastream.views.report_page import report_page
from betastream.views.report_view import Report, ReportRow
from betastream.views.report_words import (
    SUGGESTIONS,
    change_words,
    estimate_words,
    has_campaigns,
    name_of,
    period_words,
    title,
)
from betastream.views.terminal import FIXED_TABLE_WIDTH, plain_table, printable

ReportFormat = Literal["json", "csv", "html"]
_NUMBERS = [
    name
    for name in ReportRow.__struct_fields__
    if name not in ("name", "campaign", "flags", "suggestion", "reason", "daily")
]


def report_bytes(report: Report, output: ReportFormat) -> bytes:
    """The whole file, in UTF-8."""
    if output == "json":
        return msgspec.json.encode(report)
    # Without a byte-order mark, Excel takes a CSV file for the local code page.
    return _csv(report).encode("utf-8-sig") if output == "csv" else report_page(report).encode()


def _csv(report: Report) -> str:
    """One header and the rows, with no title or total that a reader would have to skip."""
    rows, period = report["rows"], report["period"]
    dates = f"{period['from']},{period['to']}" if period else ","
    # The csv module would take longer over the numbers than the whole report does. JSON spells them the same way.
    arrays = msgspec.json.Encoder().encode_lines(map(attrgetter(*_NUMBERS), rows))
    numbers = arrays.decode().replace("null", "").splitlines()
    cell = cache(_text_cell)
    lines = [",".join(["from", "to", "name", "campaign", *_NUMBERS, "flags", "suggestion", "reason"])]
    for row, own in zip(rows, numbers, strict=True):
        words = f"{' '.join(row.flags)},{row.suggestion or ''},{cell(row.reason)}"
        lines.append(f"{dates},{_text_cell(row.name)},{cell(row.campaign)},{own[1:-1]},{words}")
    return "\n".join(lines) + "\n"


def _text_cell(text: str | None) -> str:
    """It is always quoted, so that a spreadsheet which splits at semicolons cannot start a cell within it."""
    return '"' + escape_formula(text or "").replace('"', '""') + '"'


def write_report_table(report: Report, file: TextIO) -> None:
    """For people to read. It ends with the total, and with whatever the reader must know about the periods."""
    is_by_ad = report["by"] == "ad"
    table = plain_table()
    table.add_column(Text(printable(report["by"].capitalize())), overflow="fold", min_width=5)
    with_campaigns = has_campaigns(report)
    if with_campaigns:
        table.add_column("Campaign", overflow="fold")
    for heading in ("Clicks/shown", "CTR", f"{report['level'] * 100:g}% interval"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("Change", justify="right")
    table.add_column("Flags", style="yellow", overflow="fold")
    if is_by_ad:
        table.add_column("Suggestion", overflow="fold")
    for row in report["rows"]:
        advice = [f"{SUGGESTIONS[row.suggestion]}. {row.reason}"] if row.suggestion else []
        names = [name_of(row, report), *[row.campaign or ""] * with_campaigns]
        table.add_row(*(Text(printable(cell)) for cell in [*names, *_cells(row), *advice]))
    table.add_section()
    table.add_row("Total", *[""] * with_campaigns, *_cells(report["total"]))

    console = Console(file=file, width=None if file.isatty() else FIXED_TABLE_WIDTH, markup=False, highlight=False)
    console.print(printable(f"{title(report)}, {period_words(report)}"), end="\n\n")
    console.print(table)
    if retracted := report["total"].retracted_clicks:
        console.print(f"Retracted clicks, which the total leaves out: {retracted:,}.")
    if report["row_count"] > len(report["rows"]):
        console.print(f"These are the busiest {len(report['rows']):,} of {report['row_count']:,}; --limit shows more.")
    for note in report["notes"]:
        console.print(note)


def _cells(row: ReportRow) -> list[str]:
    mean, lower, upper = estimate_words(row)
    estimate = [mean, f"{lower}-{upper}" if row.impressions else "-"]
    change = change_words(row) + (" (noise)" if row.change is not None and not row.significant else "")
    return [f"{row.clicks:,}/{row.impressions:,}", *estimate, change, " ".join(row.flags + ("partial",) * row.partial)]
