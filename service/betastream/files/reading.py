"""A whole file as counts per ad. Nothing is returned unless every row could be read."""

import csv
import gc
import re
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from betastream.counts.calendar import Calendar, calendar_of
from betastream.counts.fold import fold
from betastream.counts.merge import merged
from betastream.counts.record import AdCounts
from betastream.counts.retractions import Retractions
from betastream.events.event_table import Events
from betastream.events.reasons import Reason
from betastream.events.segments import capped, dimension_of, with_room
from betastream.files.file_retractions import FileRetractions, on_their_dates
from betastream.files.joining import FileJoin
from betastream.files.json_rows import TOO_LONG, document_chunks, is_snowplow_tsv, json_documents
from betastream.files.names import is_ad_name
from betastream.files.repeats import Repeats
from betastream.files.request import Chunk, FileRequest, ReadAgain
from betastream.files.row_periods import RowPeriods
from betastream.files.sheet import Sheet
from betastream.runtime.errors import UserError
from betastream.settings import Measure, Settings, limits

_FAULTS_SHOWN = 10
_MOST_TOTALS = 50
_MOST_PASSES = 4
_EXPLANATIONS = {
    Reason.no_ad_id: "it names no ad (--ad chooses the column)",
    Reason.no_type: "it is not an impression, a click or totals (--impressions and --clicks choose the columns, and "
    "--click makes every row an impression)",
    Reason.bad_count: "a count is not a whole number, or a click is not 0 or 1 (--impressions names totals)",
    Reason.bad_time: "its time cannot be read (--time-format states the pattern)",
    Reason.bad_measure: "a measure's value or exposure is not a finite number",
    Reason.bad_impression_id: "its impression id is neither text nor a whole number",
    Reason.too_many_items: f"it holds over {limits.EVENTS_PER_RECORD:,} events; write one JSON object a line",
    Reason.oversized: TOO_LONG,
    Reason.not_json: "it is not JSON",
}


@dataclass
class Reading:
    """What a file gave: its counts, and an account of the rows that did not count."""

    measures: dict[str, Measure]
    calendar: Calendar
    days_kept: int
    periods: RowPeriods
    skipped: Counter[str] = field(default_factory=Counter)
    unmatched_clicks: int = 0
    rows: int = 0
    """How many were read, without totals and footers."""
    columns: dict[str, str] = field(default_factory=dict)
    """The column or field that was chosen for each role."""
    origin: str = ""
    """A table's sheet or encoding."""
    shared_name: str = ""
    """A name that ads of several campaigns have. If there is one, each ad's id starts with its campaign."""
    faults: dict[int, str] = field(default_factory=dict)
    """The first few, by line."""
    totals_lines: list[int] = field(default_factory=list)
    untimed_ads: set[str] = field(default_factory=set)
    segments: set[str] = field(default_factory=set)
    """Those that have a place."""
    retractions: Retractions = field(default_factory=Retractions.none)
    """They are not yet taken from the counts."""
    _parts: list[AdCounts] = field(default_factory=list)

    @property
    def counts(self) -> AdCounts:
        if len(self._parts) != 1:
            self._parts = [merged(self._parts, self.measures, self.calendar).also_cells(self._without_old_buckets)]
        return self._parts[0]

    @property
    def chosen(self) -> str:
        """The columns in words."""
        names = ("ad" if role.startswith("ad:") else re.sub("[_:]", " ", role) for role in self.columns)
        return ", ".join(map("{} {!r}".format, names, self.columns.values()))

    def add(self, events: Events, states_ends: bool) -> None:
        """Folds accepted events in. With `states_ends`, each row gave an event for its start and one for its end."""
        self.untimed_ads.update(events.ads[np.unique(events.ad[events.time_ms == 0])])
        dated = self.periods.note(events, states_ends)
        self._parts.append(fold(events, self.calendar, dated).counts)
        # Merging takes time for every ad and bucket so far, so it waits until the new parts are large beside those.
        merged_size, *new_sizes = map(_size, self._parts)
        if sum(new_sizes) > merged_size // 4 + 400_000:
            self._parts = [self.counts]

    def finish(self) -> None:
        """Called once all events are in."""
        counts = self.counts.also_cells(self._without_old_buckets).also_cells(self.periods.fitted)
        # A file that says nothing of conversions must not add its clicks to their exposure.
        samples = {name: table for name, table in counts.samples.items() if table[:, 1].any()}
        self._parts = [replace(counts, samples=samples)]

    def _without_old_buckets(self, counts: AdCounts) -> AdCounts:
        # One wrong time in the future must not push an ad's real days out.
        last_hour = self.calendar.hour(np.minimum(counts.last_ms, time.time() * 1000))
        days = counts.days.lumped(self.days_kept, self.calendar.day_of_hour(last_hour))
        # The store's own hours go back as far as the ads' days do. Two days more are safe in any zone.
        return counts.with_buckets(days, hours=counts.hours.lumped(24 * (self.days_kept + 2), last_hour))

    def note(self, chunk: Chunk, events: Events) -> None:
        """Tallies the rows that do not count."""
        reasons = events.reason_or_flaw
        bad = np.flatnonzero(events.is_rejected)
        faults = self.faults | chunk.faults
        for row in bad[:_FAULTS_SHOWN]:
            reason, record = Reason(reasons[row]), events.record[row]
            cells = chunk.rows[record]
            shown = cells.decode(errors="replace").strip() if isinstance(cells, bytes) else cells
            cause = _EXPLANATIONS.get(reason, reason.name.replace("_", " "))
            faults[chunk.lines[record]] = f"{cause}: {shown!r:.200}"
        self.faults = dict(sorted(faults.items())[:_FAULTS_SHOWN])
        self.totals_lines = sorted({*self.totals_lines, *chunk.totals}.difference(chunk.faults))
        if chunk.totals or chunk.faults:
            self.rows += len(set(chunk.faults).difference(chunk.lines))
            self.rows -= len(set(chunk.totals).intersection(chunk.lines))
        self.rows += len(chunk.lines)
        self.columns = chunk.columns
        self.skipped["bad"] += len(chunk.faults) + len(bad)
        for reason in Reason:
            if not reason.is_rejection:
                self.skipped[reason.name] += int((events.reason == reason).sum())


def _size(counts: AdCounts) -> int:
    return len(counts) + len(counts.hours) // 4 + (_size(counts.cells.counts) if counts.cells else 0)


def _chunks(request: FileRequest, settings: Settings, reading: Reading) -> Iterator[Chunk]:
    if request.extension in (".numbers", ".zip"):
        raise UserError(f"{request.path} is an archive or a Numbers file; save its table as CSV")
    if request.is_parquet:
        from betastream.files.parquet_rows import parquet_documents

        return document_chunks(partial(parquet_documents, request), request, settings)
    if request.extension in (".jsonl", ".ndjson", ".json") or is_snowplow_tsv(request, settings.mapping):
        return document_chunks(partial(json_documents, request), request, settings)
    sheet = Sheet(request, settings)
    reading.origin = sheet.origin
    return sheet.chunks()


def _refuse_bad_rows(request: FileRequest, reading: Reading) -> None:
    """Leaving bad rows out is only offered, and only done, where most rows are good."""
    bad = reading.skipped["bad"]
    listed = "".join(f"\n  line {line}: {fault}" for line, fault in reading.faults.items())
    if bad and not reading.columns and TOO_LONG not in listed:
        raise UserError(
            f"{request.path} has no field that is known; name them with --ad, --impressions and --clicks, "
            f"by paths such as ad.id or data[].ad_id{listed}"
        )
    if 2 * bad > reading.rows:
        raise UserError(f"most rows of {request.path} cannot be read with the columns {reading.chosen}{listed}")
    if bad and not request.skip_bad:
        raise UserError(
            f"{request.path} has bad rows, {bad:,} of the {reading.rows:,} read; "
            f"mend them, or leave them out with --skip-bad{listed}"
        )


def _read(request: FileRequest, settings: Settings, advance: Callable[[int], None], placed: Collection[str]) -> Reading:
    for _ in range(_MOST_PASSES):
        try:
            return _read_once(request, settings, advance, placed)
        except ReadAgain as again:
            request = again.request
    raise UserError(f"row after row of {request.path} is the sum of the others; if they are ads, pass --no-totals")


def _read_once(
    request: FileRequest, settings: Settings, advance: Callable[[int], None], placed: Collection[str]
) -> Reading:
    own_calendar = calendar_of(settings.mapping.time_zone)
    row_periods = RowPeriods(own_calendar)
    reading = Reading(settings.measures, calendar_of(settings.history.zone), settings.history.days, row_periods)
    reading.segments.update(placed)

    def admit(wanted: list[str]) -> set[str]:
        reading.segments.update(with_room(wanted, reading.segments, settings.store.max_segment_values))
        return reading.segments

    def add_within_range(events: Events, periods: bool = False) -> None:
        if not (within := request.is_within_range(events.time_ms)).all():
            if periods:
                # Such a row gave an event for each end of its period, and stays only if both are within.
                within = ~np.isin(events.record, events.record[~within])
            events_per_row = 2 if periods else 1
            reading.skipped["out_of_range"] += int((~within).sum()) // events_per_row
            events = events[within]
        reading.add(events, periods)

    retractions = FileRetractions()
    repeats = Repeats()
    with FileJoin(settings.join, settings.measures) as join:
        for chunk in _chunks(request, settings, reading):
            events = chunk.raw.interpret()
            repeats.mark_copies(events, chunk.raw)
            reading.note(chunk, events)
            # A few bad rows may yet prove to be totals, so they wait for the end.
            if reading.skipped["bad"] > _MOST_TOTALS and not request.skip_bad:
                _refuse_bad_rows(request, reading)
            events = capped(events[events.reason == 0], admit)
            if "campaign" in chunk.columns and is_ad_name(request, settings.mapping, chunk.columns.get("ad:0", "id")):
                repeats.note_campaigns(events)
            if events.retracted.any():
                retractions.add(events[events.retracted > 0])
                events = events[events.retracted == 0]
            add_within_range(events[~events.joinable], chunk.periods)
            if events.joinable.any():
                join.add(events[events.joinable])
            advance(len(chunk.lines))
        _refuse_bad_rows(request, reading)
        # In a log, the events that state no campaign could not be told to their ads.
        is_report = bool(reading.origin) and "impressions" in reading.columns and "impression_id" not in reading.columns
        if repeats.shared_name and (is_report or not repeats.some_lack_campaign):
            key = (reading.columns["campaign"], reading.columns["ad:0"])
            columns = request.columns | {"campaign": key[0]}
            by_campaign = replace(request, ad=key, columns=columns, totals_lines=frozenset(reading.totals_lines))
            return replace(_read(by_campaign, settings, advance, placed), shared_name=repeats.shared_name)
        for events in join.results():
            retractions.find_clicks(events)
            add_within_range(events)
    found = retractions.result(own_calendar)
    reading.retractions = on_their_dates(found[request.is_within_range(found.time_ms)], own_calendar, reading.calendar)
    reading.skipped["out_of_range"] += len(found) - len(reading.retractions)
    reading.skipped += join.skipped + retractions.skipped
    reading.unmatched_clicks = join.unmatched_clicks
    reading.finish()
    return reading


def read_file(
    request: FileRequest,
    settings: Settings,
    advance: Callable[[int], None] = lambda rows: None,
    placed: Collection[str] = (),
) -> Reading:
    """Reads the whole file, and calls `advance` with each further number of rows. Raises UserError with the cause.

    `placed` are the segments that already have a place in the store that the file is for.
    """
    # Rows make no cycles, and the collector would visit each of them many times.
    gc.disable()
    try:
        reading = _read(request, settings, advance, placed)
    except UnicodeError as error:
        encoding = getattr(error, "encoding", request.encoding)
        raise UserError(
            f"{request.path} is not {encoding} text throughout; name its encoding with --encoding, such as cp1252"
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise UserError(f"cannot read {request.path}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        gc.enable()
    if not (reading.counts.impressions.any() or len(reading.retractions)):
        left_out = "".join(f"; {count} rows {reason}" for reason, count in reading.skipped.items())
        if reading.skipped["other_type"]:
            left_out += "; list the values of its type as mapping.impression_types and click_types, in a --config file"
        wanted = "retractions" if settings.mapping.is_all_retractions else "impressions"
        raise UserError(f"{request.path} gave no {wanted}{left_out}")
    dimensions = {f"segment:{dimension_of(name)}" for name in reading.segments}
    for role, column in request.columns.items():
        if role.startswith("segment:") and role not in dimensions:
            raise UserError(f"no row of {request.path} has text or a number in {column!r}, which --segment names")
    return reading
