"""Commands that read a file."""

from __future__ import annotations

import codecs
import json
import math
import shlex
import sys
import time
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from betastream.cli.options import Command, with_settings
from betastream.cli.reporting import TABLE_ROWS, report_query, with_report_flags, write_report
from betastream.runtime.errors import UserError

if TYPE_CHECKING:
    from rich.progress import Progress

    from betastream.counts.record import AdCounts
    from betastream.files.loading import Load
    from betastream.files.reading import Reading
    from betastream.files.request import FileRequest
    from betastream.files.retraction_load import RetractionLoad
    from betastream.settings import Mapping, Settings
    from betastream.store.store import Store

_EVERY_DAY = 1_000_000
_COLUMNS = {
    "campaign": "",
    "impressions": " Without one, a row is one impression.",
    "clicks": "",
    "click": " It says whether the row's one impression was clicked.",
    "time": "",
    "type": " It says impression or click.",
    "impression_id": "",
}
_OPTIONS: list[Callable[[Command], Command]] = [
    click.argument("file", type=click.Path(path_type=Path)),
    click.option("--ad", metavar="COLUMN", multiple=True, help="The ad's column; repeat it for a key of several."),
    *(
        click.option(
            f"--{role.replace('_', '-')}", metavar="COLUMN", help=f"The {role.replace('_', ' ')} column.{more}"
        )
        for role, more in _COLUMNS.items()
    ),
    click.option(
        "--segment", metavar="[NAME=]COLUMN", multiple=True, help="A column such as the placement; up to three."
    ),
    click.option("--time-format", metavar="PATTERN", help="Such as '%d/%m/%Y', or iso, s, ms, us or ns."),
    click.option("--time-zone", metavar="ZONE", help="Of times that name none. [UTC]"),
    click.option("--before", metavar="TIME", help="Keep only rows before this ISO 8601 time."),
    click.option("--after", metavar="TIME", help="Keep only rows after it."),
    click.option("--encoding", help="Of a text file, such as cp1252. [detected]"),
    click.option("--sheet", metavar="NAME", help="Of a workbook. [the one that has counts]"),
    click.option("--skip-bad", is_flag=True, help="Leave out rows that cannot be read."),
    click.option("--no-totals", is_flag=True, help="Take every row for an ad, even one called Total."),
]


def _moment(flag: str, text: str | None, mapping: Mapping, default: float) -> float:
    from betastream.events.times import TimeReader

    if text is None:
        return default
    milliseconds = TimeReader("iso", mapping.time_zone).read([text]).item()
    if math.isnan(milliseconds) or milliseconds == 0:
        raise UserError(f"{flag} takes a time such as 2026-12-31 or 2026-12-31T07:00:00Z")
    return float(milliseconds)


def _with_file(command: Command) -> Command:
    """Gives a command the flags that describe a file, and passes it a FileRequest."""

    @wraps(command)
    def described(settings: Settings, **given: Any) -> None:
        from betastream.files.names import segment_columns
        from betastream.files.request import FileRequest
        from betastream.settings import Mapping
        from betastream.settings.mapping import check_dimensions
        from betastream.settings.sources import validated

        times = {name: value for name in ("time_format", "time_zone") if (value := given.pop(name))}
        kind = {"every_record_is": "retraction"} if given.pop("retractions", False) else {}
        mapping = validated(Mapping, dict(settings.mapping) | times | kind)
        encoding = given.pop("encoding")
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise UserError(f"--encoding {encoding} is not known; try utf-16 or cp1252") from None
        segments = segment_columns(given.pop("segment"), mapping)
        if (by := given.get("by") or "ad") not in ("ad", "campaign", *mapping.segments, *segments):
            segments[by] = by
        mapping = mapping.model_copy(update={"segments": mapping.segments | segments})
        try:
            check_dimensions(mapping.segments)
        except ValueError as error:
            raise UserError(f"--segment: {error}") from None
        columns = {role: given.pop(role) for role in _COLUMNS}
        columns |= {f"segment:{name}": column for name, column in segments.items()}
        request = FileRequest(
            path=given.pop("file"),
            ad=given.pop("ad"),
            columns={role: name for role, name in columns.items() if name},
            encoding=encoding,
            sheet=given.pop("sheet"),
            before_ms=_moment("--before", given.pop("before"), mapping, default=float("inf")),
            after_ms=_moment("--after", given.pop("after"), mapping, default=0),
            skip_bad=given.pop("skip_bad"),
            totals_rows=not given.pop("no_totals"),
            time_format=times.get("time_format"),
        )
        command(settings.model_copy(update={"mapping": mapping}), request, **given)

    decorated: Command = described
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _progress() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), "{task.completed:,.0f}")
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _read(request: FileRequest, settings: Settings, placed: Collection[str] = ()) -> Reading:
    from betastream.files.reading import read_file

    with _progress() as progress:
        task = progress.add_task("Reading rows", total=None)
        reading = read_file(request, settings, lambda rows: progress.advance(task, rows), placed)
    origin = f" ({reading.origin})" if reading.origin and not reading.origin.lower().startswith("utf") else ""
    click.echo(f"Rows read{origin}: {reading.rows:,}. Columns: {reading.chosen}", err=True)
    for line, fault in reading.faults.items():
        click.echo(f"line {line}: {fault}", err=True)
    if lines := reading.totals_lines:
        listed = ", ".join(map(str, lines[:10])) + (f" and {len(lines) - 10:,} more" if len(lines) > 10 else "")
        click.echo(f"Left out as totals (--no-totals keeps them): line {listed}", err=True)
    if reading.skipped:
        click.echo("Left out: " + ", ".join(f"{count:,} {why}" for why, count in reading.skipped.items()), err=True)
    if reading.unmatched_clicks:
        click.echo(f"Counted, though no impression has their id: {reading.unmatched_clicks:,} clicks", err=True)
    if reading.counts.last_ms.any() and not len(reading.counts.days):
        click.echo("The rows cover more than a day each, so they give lifetime CTRs but no history.", err=True)
    if (cells := reading.counts.cells) and cells.counts.clicks.sum() < reading.counts.clicks.sum() / 2:
        click.echo("Most clicks are in no segment. They need its field too, or an impression id.", err=True)
    return reading


def _read_without_store(request: FileRequest, settings: Settings) -> AdCounts:
    """Days begin in the zone that the file's times are read in, unless the settings state another.

    Days that are still to come stay out of the history, since one mistyped year would make all the others look old.
    """
    from betastream.counts.retractions import without_retracted

    zone = settings.history.time_zone or settings.mapping.time_zone
    reading = _read(request, settings.with_history(time_zone=zone))
    if reading.shared_name:
        click.echo(
            f"Several campaigns have an ad {reading.shared_name!r}, so each campaign's are kept apart.", err=True
        )
    if not reading.counts.impressions.any():
        raise UserError(f"{request.path} has only retractions; `betastream load` takes them from a store")
    counts = reading.counts
    if asked := reading.retractions.clicks.sum():
        counts = without_retracted(counts, reading.retractions, settings.measures)
        click.echo(f"Clicks taken back: {counts.retracted_clicks.sum():,.0f} of {asked:,.0f}", err=True)
    is_future = counts.days.number > counts.calendar.day(time.time() * 1000) + 1
    if not is_future.any() or is_future.all():
        return counts
    first = counts.calendar.start_of_day(int(counts.days.number[is_future].min())).date()
    click.echo(f"Counted in the totals but in no day: rows with dates in the future, from {first} on", err=True)
    return counts.with_buckets(counts.days[~is_future], counts.hours)


@click.command()
@with_settings("prior", "drift", "target")
@_with_file
@with_report_flags
def analyze(settings: Settings, request: FileRequest, **flags: Any) -> None:
    """Rank the ads in a CSV, Excel, JSON or Parquet file. Needs no server.

    With --by, --from, --to or --format html, make a report on a period instead.
    """
    from betastream.files.row_periods import end_of_file_ms
    from betastream.scoring.fitting import fit_book, with_patterns
    from betastream.scoring.scores import Moment, Scores
    from betastream.views.output import write_csv, write_json, write_table
    from betastream.views.report_making import ReportSource
    from betastream.views.report_periods import Coverage

    query, output = report_query(**flags), flags["output"]
    is_report = output == "html" or any(flags[name] for name in ("by", "first", "last"))
    counts = _read_without_store(request, settings.with_history(days=_EVERY_DAY) if is_report else settings)
    moment = Moment(end_of_file_ms(counts))
    book = fit_book(counts, settings, int(counts.calendar.day(moment.now_ms)))
    scores = Scores(counts, with_patterns(book, counts, moment.now_ms), settings, moment)
    if is_report:
        write_report(
            ReportSource.with_every_cell(scores, Coverage.of(counts, scores.today, is_live=False)), query, output
        )
    elif output == "table":
        write_table(scores, query.limit or TABLE_ROWS, sys.stdout)
    elif output == "json":
        write_json(scores, sys.stdout)
    else:
        write_csv(scores, sys.stdout)


@click.command()
@with_settings("prior", "drift")
@_with_file
@click.option("--days", type=click.IntRange(1, 365), default=1, help="Predict the sum of this many next days. [1]")
@click.option("--format", "output", type=click.Choice(["table", "json"]), default="table", help="[table]")
def backtest(settings: Settings, request: FileRequest, days: int, output: str) -> None:
    """Replay a file with times, and say how well each day was predicted from the days before."""
    from betastream.scoring.backtest import band_results, replay_file
    from betastream.views.backtest_output import write_backtest
    from betastream.views.current_view import drift_view

    counts = _read_without_store(request, settings.with_history(days=_EVERY_DAY))
    if not counts.last_ms.any():
        raise UserError(f"{request.path} has no times; --time names their column")
    if not len(counts.days):
        raise UserError(f"{request.path} has only rows for periods longer than a day; export it by day")
    with _progress() as progress:
        task = progress.add_task("Replaying days", total=None)
        predictions, book = replay_file(counts, settings, days, lambda: progress.advance(task))
    if book is None:
        raise UserError(f"{request.path} is too short: a backtest needs counts that span {days + 1} days or more")
    if not len(predictions.clicks):
        raise UserError(f"{request.path} has nothing to predict: no ad is shown on two of its days")
    results = band_results(predictions)
    if output == "table":
        write_backtest(results, days, book.drift, sys.stdout)
    else:
        click.echo(json.dumps({"days": days, "drift": drift_view(book.drift), "bands": results}))


@click.command()
@with_settings("redis")
@_with_file
@click.option("--retractions", is_flag=True, help="Every row is an invalid click, to be taken back.")
@click.option("--add", is_flag=True, help="Load even where the store may already hold these events.")
@click.option("--dry-run", is_flag=True, help="Say what would be loaded, and write nothing.")
def load(settings: Settings, request: FileRequest, add: bool, dry_run: bool) -> None:
    """Add a file's counts to the store, or take clicks back. Loading it again changes nothing."""
    from betastream.events.segments import dimension_of
    from betastream.files.loading import Load
    from betastream.files.retraction_load import RetractionLoad
    from betastream.store.connection import connect
    from betastream.store.members import refuse_upgrade_under_old_workers
    from betastream.store.segment_places import placed_segments
    from betastream.store.store import Store

    client = connect(settings)
    store = Store.find(client, settings)
    if store:
        settings = store.with_own_history(settings)
    placed = placed_segments(store) if store else set()
    if settings.mapping.is_all_retractions:
        # A column that is named like one of the store's dimensions tells the cell to take from.
        dimensions = {name: name for name in map(dimension_of, placed)} | settings.mapping.segments
        settings = settings.model_copy(update={"mapping": settings.mapping.model_copy(update={"segments": dimensions})})
    reading = _read(request, settings, placed)
    if reading.shared_name:
        campaign, ad = (shlex.quote(reading.columns[part]) for part in ("ad:0", "ad:1"))
        raise UserError(
            f"several campaigns have an ad called {reading.shared_name!r}, and a stored ad's id must last; "
            f"pass --ad {campaign} --ad {ad} --campaign {campaign} to keep them apart, "
            f"or --ad {ad} if they are one ad"
        )
    # A store that is yet to be made or migrated cannot be asked about overlaps without that.
    if dry_run and not (store and store.time_zone):
        _say_what_would_load(reading)
        return
    if not (dry_run and store):
        refuse_upgrade_under_old_workers(store)
        store = Store.open(client, settings)
    adding = Load(store, settings, request, reading) if len(reading.counts) else None
    retracting = RetractionLoad(store, settings, request, reading) if len(reading.retractions) else None
    jobs = [job for job in (adding, retracting) if job]
    unfinished = [job for job in jobs if job.source.remaining().any()]
    if not unfinished:
        for job in () if dry_run else jobs:
            job.run()
        click.echo(f"{request.path} is already loaded; nothing was added.")
        if reading.counts.cells:
            click.echo("If it was first loaded without these segments, they take a new store.")
        return
    for job in unfinished:
        job.check(add)
    if dry_run:
        _say_what_would_load(reading)
        return
    if adding in unfinished:
        _add_counts(adding)
    if retracting in unfinished:
        _retract(retracting, store)


def _say_what_would_load(reading: Reading) -> None:
    counts = reading.counts
    shown, clicks, retracted = counts.impressions.sum(), counts.clicks.sum(), reading.retractions.clicks.sum()
    if len(counts):
        click.echo(f"Would load {shown:,.0f} impressions and {clicks:,.0f} clicks of {len(counts):,} ads.")
    if retracted:
        click.echo(f"Would ask for {retracted:,.0f} clicks to be taken back.")


def _add_counts(job: Load) -> None:
    with _progress() as progress:
        task = progress.add_task("Storing ads", total=len(job.counts))
        job.run(lambda done: progress.update(task, completed=done))
    shown, clicks = job.counts.impressions.sum(), job.counts.clicks.sum()
    click.echo(f"Loaded {shown:,.0f} impressions and {clicks:,.0f} clicks of {len(job.counts):,} ads.")


def _retract(job: RetractionLoad, store: Store) -> None:
    from betastream.store.status import read_status

    before = read_status(store).totals
    job.run()
    added = read_status(store).totals - before
    lines = {
        "Clicks taken back": added["retracted"],
        "Already retracted": added["skipped:duplicate:retraction"],
        "With the id of no counted click": added["skipped:orphan:retraction"],
        "Waiting, since their ad has no such click on that day": added["waiting"],
    }
    for position, (name, count) in enumerate(lines.items()):
        if count or not position:
            click.echo(f"{name}: {count:,}")
    if job.unknown_ads:
        click.echo(f"The store does not have ads such as {', '.join(map(repr, job.unknown_ads[:5]))}.")
