"""`report`, and the flags that it shares with `analyze`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import click

from betastream.cli.options import Command, with_settings
from betastream.runtime.errors import UserError

if TYPE_CHECKING:
    from datetime import date

    from betastream.settings import Settings
    from betastream.views.report_making import ReportSource
    from betastream.views.report_output import ReportFormat
    from betastream.views.report_view import ReportQuery

TABLE_ROWS = 50
_OPTIONS: list[Callable[[Command], Command]] = [
    click.option("--by", metavar="ad|campaign|DIMENSION", help="What a report's rows are. [ad]"),
    click.option("--from", "first", metavar="DATE", help="Its first day. [six days before the last]"),
    click.option("--to", "last", metavar="DATE", help="Its last day. [the last whole one]"),
    click.option(
        "--format", "output", type=click.Choice(["table", "json", "csv", "html"]), default="table", help="[table]"
    ),
    click.option(
        "--limit",
        type=click.IntRange(1),
        help="Rows of a table or a report. [50 in a table, 1,000 in HTML, and else all]",
    ),
]


def with_report_flags(command: Command) -> Command:
    """Passes the command `by`, `first`, `last`, `output` and `limit`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def report_query(by: str | None, first: str | None, last: str | None, output: str, limit: int | None) -> ReportQuery:
    """From those flags. Raises UserError for a bad date."""
    from betastream.views.report_view import MOST_ROWS_WITH_DAYS, ReportQuery

    limit = limit or {"table": TABLE_ROWS, "html": MOST_ROWS_WITH_DAYS}.get(output)
    return ReportQuery(by or "ad", _date("--from", first), _date("--to", last), limit=limit)


def _date(flag: str, text: str | None) -> date | None:
    from betastream.counts.calendar import parse_date

    try:
        return None if text is None else parse_date(text)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


def write_report(source: ReportSource, query: ReportQuery, output: str) -> None:
    """To the standard output. A CSV file has no place for notes, so those go to the standard error."""
    from betastream.views.report_making import make_report
    from betastream.views.report_output import report_bytes, write_report_table
    from betastream.views.report_view import BadReportQuery

    try:
        made = make_report(source, query)
    except BadReportQuery as error:
        raise UserError(f"--{error}") from None
    if output == "table":
        write_report_table(made, sys.stdout)
        return
    sys.stdout.buffer.write(report_bytes(made, cast("ReportFormat", output)))
    for note in made["notes"]:
        click.echo(note, err=True)


@click.command()
@with_settings("redis", "prior", "drift", "target")
@click.option("--campaign", metavar="NAME", help="Only this campaign's ads.")
@with_report_flags
def report(settings: Settings, campaign: str | None, **flags: Any) -> None:
    """Set a period beside the one before it, with a suggestion for each ad. Reads the store, and changes nothing."""
    from betastream.serve.survey.once import snapshot_now

    query = replace(report_query(**flags), campaign=campaign)
    snapshot = snapshot_now(settings, with_segments=campaign is None and query.by not in ("ad", "campaign"))
    source = snapshot.report_source(campaign)
    if source is None:
        raise UserError(f"the store has no ad in campaign {campaign!r}")
    write_report(source, query, flags["output"])
