"""CSV and TSV, with the titles, blank rows and totals that spreadsheets and ad platforms add."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from betastream.events.columns import is_id
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules, read_count, read_flag
from betastream.files.cells import BLANKS, Counts, Decimals, Ids, Times, decimal_example, respell
from betastream.files.header import TableHeader, find_header
from betastream.files.log_or_report import refuse_report_read_as_log
from betastream.files.names import mapping_with, measure_roles, period_end
from betastream.files.request import Chunk, FileRequest
from betastream.files.total_words import BARE
from betastream.files.totals_rows import TotalsRows
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_CHUNK_CELLS = 100_000
# Besides the ids, these say which row of a report an event belongs to.
_ROW_ROLES = ("drop:", "segment:")

_NumberedRow = tuple[int, list[str]]
"""The line of the file that a row starts on, and the row's cells."""


def _row_width(header: TableHeader) -> int:
    """How many cells a row must have. Some programs end each row, or only the header, with a separator."""
    header_width = len(header.names)
    widths = {len(row) for row in header.sample if any(row) and not any(row[header_width:])}
    if len(widths) != 1:
        return header_width
    width = widths.pop()
    lacks_named_column = any(header.names[width:])
    return header_width if lacks_named_column else width


class Sheet:
    """Reads one table as raw events. Making it finds the header, and raises UserError if the columns are unclear."""

    def __init__(self, request: FileRequest, settings: Settings) -> None:
        self._request = request
        self._header = find_header(request, settings)
        names = self._header.names
        self._rules = Rules(
            mapping_with(settings.mapping, self._header.roles, request),
            join="all" if settings.join.enabled else "off",
            measures=settings.measures,
            is_table=True,
        )
        roles = self._header.roles | measure_roles(names, settings.measures)
        refuse_report_read_as_log(request, settings.mapping, names, roles, self._header.cells)
        self._indexes = {role: names.index(roles[role]) for role in self._rules.fields() if role in roles}
        self._width = _row_width(self._header)
        self._count_roles = [role for role in ("impressions", "clicks", "click") if role in self._indexes]
        self._spellers = {role: self._speller(role, roles[role], settings) for role in self._indexes}
        # A row of a report covers a period, and its ad's last time must be the end of that.
        end_column = period_end(names)
        if end_column and "time" in roles and settings.mapping.is_all_retractions:
            if self._header.cells(end_column) != self._header.cells(roles["time"]):
                raise UserError(f"{request.path} has rows for several days, and clicks are taken back by the day")
        elif end_column and "time" in roles and "impressions" in roles:
            self._indexes["until"] = names.index(end_column)
            self._spellers["until"] = self._spellers["time"]
        self._roles = {role: roles[role] for role in self._indexes if role in roles}
        # In a log with impression ids a click need not name its ad, and in a column that was chosen a dash is a name.
        blanks = () if "impression_id" in self._indexes else ("",) if request.ad else BLANKS
        self._totals = TotalsRows(request, len(self._count_roles), blanks)
        self._footers: list[int] = []
        self._labelled: list[int] = []
        self._rows_read = 0

    def _speller(self, role: str, name: str, settings: Settings) -> Callable[[str], str] | None:
        """What respells the cells of this role's column, or None if they are taken as they are."""
        cells = self._header.cells(name)
        delimiter = self._header.delimiter
        roles = self._header.roles
        if is_id(role):
            return Ids(cells)
        if role.startswith("segment:"):
            return lambda cell: "" if cell in BLANKS else cell
        if role in self._count_roles:
            # Where another column can say what the row is, a blank count states nothing. Elsewhere it is 0.
            blank_is_missing = "type" in roles or ("click" in roles and "impressions" in roles)
            return Counts(name, cells, delimiter, blank="" if blank_is_missing else "0")
        if role.startswith(("measure:", "exposure:")):
            prefix, _, measure = role.partition(":")
            is_count = prefix == "measure" and settings.measures[measure].kind == "count"
            if is_count and not decimal_example(cells):
                return Counts(name, cells, delimiter, blank="")
            return Decimals(name, cells, delimiter)
        if role == "time" and self._rules.mapping.time_format == "auto":
            return Times(self._times)
        return None

    def chunks(self) -> Iterator[Chunk]:
        """Reads the file once. A bad row is listed in its chunk; what makes the whole file unsure raises UserError.

        The last chunk has no rows, only the faults that show once all rows have been summed.
        """
        rows = self._rows()
        rows_per_chunk = _CHUNK_CELLS // self._width + 1
        while numbered := list(islice(rows, rows_per_chunk)):
            yield self._chunk(numbered)
        faults = self._totals.faults(self._roles.get("ad:0", ""))
        footers = [*self._footers, *self._labelled, *self._request.totals_lines]
        yield Chunk(RawEvents(self._rules), lines=[], rows=[], faults=faults, columns=self._roles, totals=footers)

    @property
    def origin(self) -> str:
        """The name of the sheet, or of the encoding."""
        return self._header.table.name

    def _rows(self) -> Iterator[_NumberedRow]:
        """The rows below the header, without empty ones and footers. Each call opens the file afresh."""
        notes: list[_NumberedRow] = []
        with self._header.table.open() as file:
            reader = csv.reader(file, delimiter=self._header.delimiter, skipinitialspace=True)
            for _ in islice(reader, self._header.position + 1):
                pass
            line = reader.line_num + 1
            for row in reader:
                spans_lines = reader.line_num > line
                if spans_lines and self._swallows_a_row(row):
                    raise UserError(f"{self._request.path}, line {line}: a quotation mark is opened and not closed")
                if not any(row) or line in self._request.totals_lines:
                    pass
                elif (len(row) == 1 or not row[1]) and self._is_note(row):
                    notes.append((line, row))
                else:
                    if notes:
                        yield from notes
                        notes = []
                    yield line, row
                line = reader.line_num + 1
        self._footers = [line for line, _ in notes]

    def _is_note(self, row: list[str]) -> bool:
        """Whether the row is only some words. In a log, though, a row with an ad and blank cells is an impression."""
        is_unlike_data = len(row) < self._width or "impressions" in self._indexes
        return is_unlike_data and " " in row[0].strip() and not any(row[1:])

    def _swallows_a_row(self, row: list[str]) -> bool:
        """Whether a cell of several lines holds as many separators as a row has. In prose a space follows each."""
        delimiter = self._header.delimiter
        is_whole = len(row) == self._width
        texts = [cell.replace(delimiter + " ", "") if is_whole else cell for cell in row if "\n" in cell]
        return any(text.count(delimiter) >= self._width - 1 for text in texts)

    def _times(self) -> Iterator[str]:
        return (row[self._indexes["time"]] for _, row in self._rows() if len(row) == self._width)

    def _whole_rows(self, numbered: list[_NumberedRow], faults: dict[int, str]) -> list[_NumberedRow]:
        """Leaves out comments and repeated headers, and also rows of the wrong width, which it adds to `faults`."""
        names = self._header.names
        width = self._width
        # Comparing one cell first spares nearly every row the comparison with the whole header.
        index = self._indexes.get("clicks", max(self._indexes.values()))
        name = names[index]
        whole = []
        for line, row in numbered:
            if len(row) != width:
                is_blank = not "".join(row).strip()
                # GA4 labels its total in a cell beyond the header.
                if len(row) == width + 1 and BARE.fullmatch(row[-1]) and self._request.totals_rows:
                    self._labelled.append(line)
                elif not is_blank and not row[0].startswith("#"):
                    faults[line] = f"it has {len(row)} cells where the header has {width}: {row!r:.200}"
                continue
            repeats_header = row[index] == name and [cell.strip() for cell in row] == names
            if row[index] == name and not repeats_header and name == self._roles.get("clicks"):
                raise UserError(f"{self._request.path}, line {line}: a second table begins; give each its own file")
            if not repeats_header:
                whole.append((line, row))
        return whole

    def _chunk(self, numbered: list[_NumberedRow]) -> Chunk:
        faults: dict[int, str] = {}
        whole = self._whole_rows(numbered, faults)
        lines = list(map(itemgetter(0), whole))
        rows = list(map(itemgetter(1), whole))
        columns, bad = self._columns(rows)
        if "ad:0" not in columns and self._rules.mapping.is_all_retractions:
            columns["ad:0"] = [""] * len(rows)
        elif "ad:0" not in columns:
            # In a table of nothing but counts, a row's number is its ad.
            columns["ad:0"] = [str(self._rows_read + number) for number in range(1, len(rows) + 1)]
        self._rows_read += len(rows)

        totals = self._find_totals(columns, rows, lines)
        faults |= {lines[row]: fault for row, fault in bad.items() if row not in totals}
        left_out = totals | bad.keys()
        kept = np.delete(np.arange(len(rows)), list(left_out))
        if left_out:
            columns = {role: [cells[row] for row in kept] for role, cells in columns.items()}

        raw = RawEvents(self._rules)
        until = columns.pop("until", None)
        raw.add(kept, columns)
        if until:
            # A second event, which counts nothing, marks the end of each row's period.
            named = {role: cells for role, cells in columns.items() if is_id(role) or role.startswith(_ROW_ROLES)}
            ends = [end or start for start, end in zip(columns["time"], until, strict=True)]
            raw.add(kept, {**named, "time": ends, "impressions": ["0"] * len(kept)})
        totals_lines = sorted(lines[row] for row in totals)
        return Chunk(raw, lines, rows, faults, self._roles, totals=totals_lines, periods=bool(until))

    def _columns(self, rows: list[list[str]]) -> tuple[dict[str, Any], dict[int, str]]:
        """Each role's cells, respelled, and what is wrong with the bad rows, by their position in `rows`."""
        columns = {}
        bad: dict[int, str] = {}
        for role, index in self._indexes.items():
            cells = list(map(str.strip, map(itemgetter(index), rows)))
            spell = self._spellers[role]
            if spell and not (role == "time" and Times.are_clean(cells)):
                cells, wrong = respell(cells, spell)
                bad |= wrong
            columns[role] = cells
        if "type" not in columns and {"impressions", "clicks"} <= columns.keys():
            # Respelling may have turned a blank into 0, so this looks at the row's own cell.
            index = self._indexes["impressions"]
            for position, (row, clicks) in enumerate(zip(rows, columns["clicks"], strict=True)):
                if row[index].strip() in BLANKS and clicks not in ("", "0"):
                    bad[position] = "it has clicks, but its impressions are blank"
        return columns, bad

    def _find_totals(self, columns: dict[str, list[str]], rows: list[list[str]], lines: list[int]) -> set[int]:
        if not (self._count_roles and self._request.totals_rows):
            return set()
        counts = np.zeros((len(rows), len(self._count_roles)))
        for position, role in enumerate(self._count_roles):
            given = set(columns[role]).difference(BLANKS)
            # A cell that is neither a count nor a flag adds 0 to the sums.
            numbers = {cell: max(0, read_count(cell), read_flag(cell)) for cell in given}
            counts[:, position] = [numbers.get(cell, 0) for cell in columns[role]]
        key = [cells for role, cells in sorted(columns.items()) if role.startswith("ad:")]
        return self._totals.find(key, rows, lines, counts)
