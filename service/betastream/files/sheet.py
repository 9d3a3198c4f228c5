"""CSV and TSV, with the titles, blank rows and totals that spreadsheets and ad platforms add."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from betastream.errors import UserError
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules, read_count, read_flag
from betastream.files.cells import BLANKS, Counts, Decimals, Times, respell, spell_id
from betastream.files.names import find_roles, mapping_with, measure_roles, require_roles
from betastream.files.request import Chunk, FileRequest
from betastream.files.totals_rows import TotalsRows
from betastream.settings import Settings

_HEADER_WITHIN_LINES = 100
_SAMPLE_ROWS = 2000
_CHUNK_CELLS = 100_000


class _Header(NamedTuple):
    delimiter: str
    position: int
    names: list[str]
    roles: dict[str, str]
    sample: list[list[str]]


def _column(names: list[str], rows: list[list[str]], name: str) -> list[str]:
    index = names.index(name)
    return [row[index].strip() for row in rows if len(row) > index]


def _find_header(request: FileRequest, settings: Settings) -> _Header:
    """The separator and the row that together give the most roles a column."""
    with request.open("rt", encoding=request.encoding, newline="") as file:
        start = list(islice(file, _SAMPLE_ROWS))
    candidates = []
    for delimiter in ",;\t|":
        rows = list(csv.reader(start, delimiter=delimiter, skipinitialspace=True))
        for position, row in enumerate(rows[:_HEADER_WITHIN_LINES]):
            if any(names := [cell.strip() for cell in row]):
                sample = rows[position + 1 :]
                roles = find_roles(names, request, settings.mapping, partial(_column, names, sample))
                candidates.append(_Header(delimiter, position, names, roles, sample))
    if not candidates:
        raise UserError(f"{request.path} is empty")
    header = max(candidates, key=lambda each: (len(each.roles) * (len(each.names) > 1), sum(map(bool, each.names))))
    require_roles(header.names, header.roles, request, settings.mapping)
    return header


class Sheet:
    def __init__(self, request: FileRequest, settings: Settings) -> None:
        self._request, self._header = request, _find_header(request, settings)
        delimiter, _, names, roles, sample = self._header
        self._rules = Rules(
            mapping_with(settings.mapping, roles), "all" if settings.join.enabled else "off", settings.measures
        )
        roles = roles | (measured := measure_roles(names, settings.measures))
        self._indexes = {role: names.index(roles[role]) for role in self._rules.fields() if role in roles}
        # Some programs end each row, or only the header, with a separator.
        widths = {len(row) for row in sample if any(row) and not any(row[len(names) :])}
        self._width = widths.pop() if len(widths) == 1 and not any(names[min(widths) :]) else len(names)
        self._counted = [role for role in ("impressions", "clicks", "click") if role in self._indexes]
        blank = "" if "type" in roles or ("click" in roles and "impressions" in roles) else "0"
        self._spellers: dict[str, Callable[[str], str]] = {
            role: Counts(roles[role], _column(names, sample, roles[role]), delimiter, blank) for role in self._counted
        } | {
            role: spell_id for role in self._indexes if role.startswith("ad:") or role in ("campaign", "impression_id")
        }
        for role, name in measured.items():
            cells, whole = (
                _column(names, sample, name),
                role.startswith("measure:") and settings.measures[role[8:]].kind == "count",
            )
            self._spellers[role] = Counts(name, cells, delimiter, "") if whole else Decimals(name, cells, delimiter)
        if "time" in roles and settings.mapping.time_format == "auto":
            self._spellers["time"] = Times(self._times)
        self._totals = TotalsRows(len(self._counted), blank_ads_count="impression_id" in self._indexes)
        self._rows_read = 0

    def chunks(self) -> Iterator[Chunk]:
        rows = self._rows()
        while numbered := list(islice(rows, _CHUNK_CELLS // self._width + 1)):
            yield self._chunk(numbered)
        yield Chunk(RawEvents(self._rules), [], [], self._totals.faults())

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        with self._request.open("rt", encoding=self._request.encoding, newline="") as file:
            reader = csv.reader(file, delimiter=self._header.delimiter, skipinitialspace=True)
            for _ in islice(reader, self._header.position + 1):
                pass
            line = reader.line_num
            for row in reader:
                if reader.line_num > line + 1 and any(
                    cell.count(self._header.delimiter) >= self._width - 1 for cell in row if "\n" in cell
                ):
                    raise UserError(f"{self._request.path}, line {line + 1}: a quotation mark is opened and not closed")
                if any(row):
                    yield line + 1, row
                line = reader.line_num

    def _times(self) -> Iterator[str]:
        return (row[self._indexes["time"]] for _, row in self._rows() if len(row) == self._width)

    def _whole_rows(self, numbered: list[tuple[int, list[str]]], faults: dict[int, str]) -> list[tuple[int, list[str]]]:
        """Without comments and repeated headers."""
        index = max(self._indexes.values())
        name, width, whole = self._header.names[index], self._width, []
        for line, row in numbered:
            if len(row) != width:
                if "".join(row).strip() and not row[0].startswith("#"):
                    faults[line] = f"it has {len(row)} cells where the header has {width}: {row!r:.200}"
            elif row[index] != name or [cell.strip() for cell in row] != self._header.names:
                whole.append((line, row))
        return whole

    def _chunk(self, numbered: list[tuple[int, list[str]]]) -> Chunk:
        faults: dict[int, str] = {}
        whole = self._whole_rows(numbered, faults)
        lines, rows = list(map(itemgetter(0), whole)), list(map(itemgetter(1), whole))
        columns: dict[str, Any] = {}
        bad: dict[int, str] = {}
        for role, index in self._indexes.items():
            columns[role] = list(map(str.strip, map(itemgetter(index), rows)))
            if role in self._spellers and not (role == "time" and Times.are_clean(columns[role])):
                columns[role], wrong = respell(columns[role], self._spellers[role])
                bad |= wrong
        if "type" not in columns and {"impressions", "clicks"} <= columns.keys():
            for row, (cells, clicks) in enumerate(zip(rows, columns["clicks"], strict=True)):
                if cells[self._indexes["impressions"]].strip() in BLANKS and clicks not in ("", "0"):
                    bad[row] = "it has clicks, but its impressions are blank"
        if "ad:0" not in columns:
            columns["ad:0"] = [str(self._rows_read + number) for number in range(1, len(rows) + 1)]
        self._rows_read += len(rows)
        totals = set(self._find_totals(columns, rows, lines))
        faults |= {lines[row]: fault for row, fault in bad.items() if row not in totals}
        kept = np.delete(np.arange(len(rows)), list(totals | bad.keys()))
        if len(kept) < len(rows):
            columns = {role: [cells[row] for row in kept] for role, cells in columns.items()}
        raw = RawEvents(self._rules)
        raw.add(kept, columns)
        return Chunk(raw, lines, rows, faults)

    def _find_totals(self, columns: dict[str, list[str]], rows: list[list[str]], lines: list[int]) -> list[int]:
        if not (self._counted and self._request.totals_rows):
            return []
        counts = np.zeros((len(rows), len(self._counted)))
        for position, role in enumerate(self._counted):
            numbers = {
                cell: max(0, read_count(cell), read_flag(cell)) for cell in set(columns[role]).difference(BLANKS)
            }
            counts[:, position] = [numbers.get(cell, 0) for cell in columns[role]]
        return self._totals.find(columns["ad:0"], rows, lines, counts)
