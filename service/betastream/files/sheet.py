"""CSV and TSV, with the titles, blank rows and totals that spreadsheets and ad platforms add."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from betastream.events.decode.documents import is_id
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules, read_count, read_flag
from betastream.files.cells import BLANKS, Counts, Decimals, Ids, Times, decimal_example, respell
from betastream.files.header import find_header
from betastream.files.log_or_report import refuse_report_read_as_log
from betastream.files.names import mapping_with, measure_roles, period_end
from betastream.files.request import Chunk, FileRequest
from betastream.files.totals_rows import TotalsRows
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_CHUNK_CELLS = 100_000


class Sheet:
    def __init__(self, request: FileRequest, settings: Settings) -> None:
        self._request, self._header = request, find_header(request, settings)
        _, _, names, roles, sample = self._header
        mapping = mapping_with(settings.mapping, roles, request)
        self._rules = Rules(mapping, "all" if settings.join.enabled else "off", settings.measures, is_table=True)
        roles = roles | measure_roles(names, settings.measures)
        refuse_report_read_as_log(request, names, roles, self._header.cells)
        self._indexes = {role: names.index(roles[role]) for role in self._rules.fields() if role in roles}
        # Some programs end each row, or only the header, with a separator.
        widths = {len(row) for row in sample if any(row) and not any(row[len(names) :])}
        self._width = widths.pop() if len(widths) == 1 and not any(names[min(widths) :]) else len(names)
        self._counted = [role for role in ("impressions", "clicks", "click") if role in self._indexes]
        self._spellers = {role: self._speller(role, roles[role], settings) for role in self._indexes}
        # A row of a report covers a period, and its ad's last time must be the end of that.
        if "time" in roles and "impressions" in roles and (until := period_end(names)):
            self._indexes["until"], self._spellers["until"] = names.index(until), self._spellers["time"]
        self._totals = TotalsRows(len(self._counted), blank_ads_count="impression_id" in self._indexes)
        self._rows_read = 0

    def _speller(self, role: str, name: str, settings: Settings) -> Callable[[str], str] | None:
        cells, delimiter, roles = self._header.cells(name), self._header.delimiter, self._header.roles
        if is_id(role):
            return Ids(cells)
        if role in self._counted:
            blank_is_missing = "type" in roles or ("click" in roles and "impressions" in roles)
            return Counts(name, cells, delimiter, "" if blank_is_missing else "0")
        if role.startswith(("measure:", "exposure:")):
            whole = role.startswith("measure:") and settings.measures[role.partition(":")[2]].kind == "count"
            return (
                Counts(name, cells, delimiter, "")
                if whole and not decimal_example(cells)
                else Decimals(name, cells, delimiter)
            )
        return Times(self._times) if role == "time" and self._rules.mapping.time_format == "auto" else None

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
            if (spell := self._spellers[role]) and not (role == "time" and Times.are_clean(columns[role])):
                columns[role], wrong = respell(columns[role], spell)
                bad |= wrong
        if "type" not in columns and {"impressions", "clicks"} <= columns.keys():
            for row, (cells, clicks) in enumerate(zip(rows, columns["clicks"], strict=True)):
                if cells[self._indexes["impressions"]].strip() in BLANKS and clicks not in ("", "0"):
                    bad[row] = "it has clicks, but its impressions are blank"
        if "ad:0" not in columns:
            columns["ad:0"] = [str(self._rows_read + number) for number in range(1, len(rows) + 1)]
        self._rows_read += len(rows)
        totals = self._find_totals(columns, rows, lines)
        faults |= {lines[row]: fault for row, fault in bad.items() if row not in totals}
        kept = np.delete(np.arange(len(rows)), list(totals | bad.keys()))
        if len(kept) < len(rows):
            columns = {role: [cells[row] for row in kept] for role, cells in columns.items()}
        raw = RawEvents(self._rules)
        until = columns.pop("until", None)
        raw.add(kept, columns)
        if until:
            named = {role: cells for role, cells in columns.items() if is_id(role) or role.startswith("drop:")}
            ends = [end or start for start, end in zip(columns["time"], until, strict=True)]
            raw.add(kept, {**named, "time": ends, "impressions": ["0"] * len(kept)})
        return Chunk(raw, lines, rows, faults, sorted(lines[row] for row in totals), periods=bool(until))

    def _find_totals(self, columns: dict[str, list[str]], rows: list[list[str]], lines: list[int]) -> set[int]:
        if not (self._counted and self._request.totals_rows):
            return set()
        counts = np.zeros((len(rows), len(self._counted)))
        for position, role in enumerate(self._counted):
            numbers = {
                cell: max(0, read_count(cell), read_flag(cell)) for cell in set(columns[role]).difference(BLANKS)
            }
            counts[:, position] = [numbers.get(cell, 0) for cell in columns[role]]
        return self._totals.find(columns["ad:0"], rows, lines, counts)
