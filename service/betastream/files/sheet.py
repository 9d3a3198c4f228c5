"""CSV and TSV, with the titles, blank rows and totals that spreadsheets and ad platforms add."""

import csv
import io
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, starmap
from operator import itemgetter
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from betastream.events.columns import Coded, is_id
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

if TYPE_CHECKING:
    from betastream.files.plain_rows import PlainRows

_OPEN_QUOTE = "a quotation mark is opened and not closed"
_CHUNK_CELLS = 100_000
_BLOCK_CHARACTERS = 6 << 20
# Less than this is read sooner than the compiled code is loaded.
_FEWEST_COMPILED_CHARACTERS = 1 << 20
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
        # Comparing one cell first spares nearly every row the comparison with the whole header.
        self._telling_role = next(role for role in ("clicks", "click", "type", *self._indexes) if role in self._indexes)
        self._telling_index = self._indexes[self._telling_role]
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
        rows_per_chunk = _CHUNK_CELLS // self._width + 1
        # Only a log can have many millions of rows, and the totals of a report are told from whole rows.
        is_log = len(self._count_roles) < 2 and "until" not in self._indexes and not self._request.totals_lines
        for is_plain, parts in groupby(
            self._rows(splits_blocks=is_log), key=lambda part: not isinstance(part[1], list)
        ):
            if is_plain:
                yield from starmap(self._plain_chunk, parts)
            while numbered := list(islice(parts, rows_per_chunk)):
                yield self._listed_chunk(numbered)
        faults = self._totals.faults(self._roles.get("ad:0", ""))
        footers = [*self._footers, *self._labelled, *self._request.totals_lines]
        yield Chunk(RawEvents(self._rules), lines=[], rows=[], faults=faults, columns=self._roles, totals=footers)

    @property
    def origin(self) -> str:
        """The name of the sheet, or of the encoding."""
        return self._header.table.name

    def _rows(self, splits_blocks: bool = False) -> Iterator[tuple[int, Any]]:
        """The rows below the header with their lines, without empty ones and footers. Each call opens the file afresh.

        With `splits_blocks`, many rows at once may come as PlainRows.
        """
        notes: list[_NumberedRow] = []
        with self._header.table.open() as file:
            reader = self._parsed(file)
            for _ in islice(reader, self._header.position + 1):
                pass
            line = reader.line_num + 1
            while block := file.read(_BLOCK_CHARACTERS) + file.readline():
                # Files that were put together keep their byte order marks.
                block = block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                if splits_blocks and not notes and (plain := self._split(block)):
                    yield line, plain
                    line += plain.line_count
                    continue
                line = yield from self._rows_of_block(block, file, line, notes)
        self._footers = [line for line, _ in notes]

    def _parsed(self, lines: Iterable[str]) -> Any:
        return csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True)

    def _rows_of_block(
        self, block: str, rest: IO[str], first_line: int, notes: list[_NumberedRow]
    ) -> Generator[_NumberedRow, None, int]:
        """Its last row may go on in `rest`. Returns the line after that.

        Notes are held back in `notes`, since they are a footer unless a row comes after them.
        """
        lines = io.StringIO(block, newline="").readlines()
        reader = self._parsed(chain(lines, rest))
        line = first_line
        while reader.line_num < len(lines):
            try:
                row = next(reader)
            except csv.Error as error:
                raise UserError(f"{self._request.path}, line {line}: {_OPEN_QUOTE}, or {error}") from None
            next_line = first_line + reader.line_num
            if next_line > line + 1 and self._swallows_a_row(row):
                raise UserError(f"{self._request.path}, line {line}: {_OPEN_QUOTE}")
            if any(row) and line not in self._request.totals_lines:
                notes.append((line, row))
                if not self._is_note(row):
                    yield from notes
                    notes.clear()
            line = next_line
        return line

    def _split(self, block: str) -> "PlainRows | None":
        if len(block) < _FEWEST_COMPILED_CHARACTERS:
            return None
        from betastream.files.plain_rows import PlainRows

        rows = PlainRows.split(block, self._header.delimiter, self._width, set(self._indexes.values()))
        if rows is None:
            return None
        telling_cells = rows.column(self._telling_index, self._telling_role).texts()
        may_repeat_header = not set(filter(None, self._header.names)).isdisjoint(telling_cells)
        return None if may_repeat_header else rows

    def _is_note(self, row: list[str]) -> bool:
        """Whether the row is only some words. In a log, though, a row with an ad and blank cells is an impression."""
        if len(row) > 1 and row[1]:
            # A company's name may hold the separator.
            return len(row) < self._width and row[0].startswith(("©", "Copyright "))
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
        index = self._telling_index
        name = names[index]
        known_names = set(names)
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
            names_clicks = row[index] == name and name == self._roles.get("clicks")
            is_reordered_header = row[index] in known_names and {cell.strip() for cell in row} == known_names
            if (names_clicks or is_reordered_header) and not repeats_header:
                raise UserError(f"{self._request.path}, line {line}: a second table begins; give each its own file")
            if not repeats_header:
                whole.append((line, row))
        return whole

    def _listed_chunk(self, numbered: list[_NumberedRow]) -> Chunk:
        faults: dict[int, str] = {}
        whole = self._whole_rows(numbered, faults)
        rows = list(map(itemgetter(1), whole))
        columns = {role: Coded.of(list(map(itemgetter(index), rows))) for role, index in self._indexes.items()}
        return self._chunk(columns, rows, list(map(itemgetter(0), whole)), faults)

    def _plain_chunk(self, first_line: int, rows: "PlainRows") -> Chunk:
        columns = {}
        for role, index in self._indexes.items():
            tokens, later_ms = rows.column(index, role), None
            if role == "time" and self._rules.mapping.takes_iso_times:
                tokens, later_ms = tokens.without_seconds()
            columns[role] = Coded(tokens.texts(), tokens.codes, later_ms)
        return self._chunk(columns, rows, (first_line + rows.positions).tolist(), faults={})

    def _chunk(
        self, cells: dict[str, Coded], rows: Sequence[list[str]], lines: list[int], faults: dict[int, str]
    ) -> Chunk:
        columns, bad = self._respelled(cells, rows)
        if "ad:0" not in columns and self._rules.mapping.is_all_retractions:
            columns["ad:0"] = Coded.of([""] * len(rows))
        elif "ad:0" not in columns:
            # In a table of nothing but counts, a row's number is its ad.
            columns["ad:0"] = Coded.of([str(self._rows_read + number) for number in range(1, len(rows) + 1)])
        self._rows_read += len(rows)

        totals = self._find_totals(columns, rows, lines)
        faults |= {lines[row]: fault for row, fault in bad.items() if row not in totals}
        left_out = totals | bad.keys()
        kept = np.delete(np.arange(len(rows)), list(left_out))
        if left_out:
            columns = {role: column.rows(kept) for role, column in columns.items()}

        raw = RawEvents(self._rules)
        until = columns.pop("until", None)
        raw.add(kept, columns)
        has_periods = until is not None and len(kept) > 0
        if until and has_periods:
            # A second event, which counts nothing, marks the end of each row's period.
            named = {role: column for role, column in columns.items() if is_id(role) or role.startswith(_ROW_ROLES)}
            ends = [end or start for start, end in zip(columns["time"].values(), until.values(), strict=True)]
            raw.add(kept, {**named, "time": ends, "impressions": ["0"] * len(kept)})
        totals_lines = sorted(lines[row] for row in totals)
        return Chunk(raw, lines, rows, faults, self._roles, totals=totals_lines, periods=has_periods)

    def _respelled(self, cells: dict[str, Coded], rows: Sequence[list[str]]) -> tuple[dict[str, Coded], dict[int, str]]:
        """Each role's cells, and what is wrong with the bad rows, by their position in `rows`."""
        columns = {}
        bad: dict[int, str] = {}
        for role, column in cells.items():
            texts = list(map(str.strip, column.distinct))
            spell = self._spellers[role]
            is_clean = isinstance(spell, Ids | Times) and spell.are_clean(texts)
            if spell and not is_clean:
                texts, wrong = respell(texts, spell)
                for row in np.flatnonzero(np.isin(column.codes, list(wrong))).tolist() if wrong else ():
                    bad[row] = f"{rows[row][self._indexes[role]].strip()!r} {wrong[column.codes[row]]}"
            columns[role] = column._replace(distinct=texts)
        if "type" not in columns and {"impressions", "clicks"} <= columns.keys():
            # Respelling may have turned a blank into 0, so this looks at the row's own cell.
            index = self._indexes["impressions"]
            for position, (whole, clicks) in enumerate(zip(rows, columns["clicks"].values(), strict=True)):
                if whole[index].strip() in BLANKS and clicks not in ("", "0"):
                    bad[position] = "it has clicks, but its impressions are blank"
        return columns, bad

    def _find_totals(self, columns: dict[str, Coded], rows: Sequence[list[str]], lines: list[int]) -> set[int]:
        if not (self._count_roles and self._request.totals_rows):
            return set()
        counts = np.zeros((len(rows), len(self._count_roles)))
        for position, role in enumerate(self._count_roles):
            cells, codes, _ = columns[role]
            # A cell that is neither a count nor a flag adds 0 to the sums.
            numbers = {cell: max(0, read_count(cell), read_flag(cell)) for cell in set(cells).difference(BLANKS)}
            counts[:, position] = np.array([numbers.get(cell, 0) for cell in cells])[codes]
        key = [column for role, column in sorted(columns.items()) if role.startswith("ad:")]
        return self._totals.find(key, rows, lines, counts)
