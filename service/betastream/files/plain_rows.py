"""Splits a table's text in one compiled pass, where every row is plain. Any other text is left to the csv module."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from betastream.events.decode.packed import padded_lines
from betastream.events.decode.tokens import Tokens
from betastream.runtime.compiled import byte_at, compiled
from betastream.stats.arrays import Bytes, Ints

_QUOTE, _SPACE, _RETURN, _NEWLINE = b'" \r\n'
_NOT_PLAIN = -1
_UNUSED = -1
# The csv module refuses a cell that is a little longer.
_LONGEST_ROW = 100_000


@compiled
def _cell(data: Bytes, at: int, delimiter: int) -> tuple[int, int, int, bool]:
    """Where its text starts and ends, the position after it, and whether it holds a doubled quotation mark."""
    while byte_at(data, at) == _SPACE:
        at += 1
    start = at
    if byte_at(data, at) != _QUOTE:
        while byte_at(data, at) not in (delimiter, _NEWLINE, _RETURN):
            at += 1
        return start, at, at, False
    has_doubled_quote = False
    while True:
        at += 1
        while byte_at(data, at) not in (_QUOTE, _NEWLINE, _RETURN):
            at += 1
        if byte_at(data, at) != _QUOTE:
            return start, at, _NOT_PLAIN, False
        at += 1
        if byte_at(data, at) != _QUOTE:
            return start + 1, at - 1, at, has_doubled_quote
        has_doubled_quote = True


@compiled
def _split(data: Bytes, delimiter: int, places: Ints, row_starts: Ints, starts: Ints, lengths: Ints) -> bool:
    """A row is plain if it is one line with a cell for each of `places`, and has text beyond its first cell.

    An empty line is a row that starts at _UNUSED. A column's cells go to its place in `starts` and `lengths`.
    """
    at = 0
    for row in range(len(row_starts)):
        row_starts[row] = _UNUSED
        if byte_at(data, at) not in (_NEWLINE, _RETURN):
            row_starts[row] = at
            later_text = 0
            for column in range(len(places)):
                if column and byte_at(data, at) != delimiter:
                    return False
                start, end, at, has_doubled_quote = _cell(data, at + (column > 0), delimiter)
                if at == _NOT_PLAIN or (has_doubled_quote and places[column] != _UNUSED):
                    return False
                later_text += (end - start) * (column > 0)
                if places[column] != _UNUSED:
                    starts[places[column], row] = start
                    lengths[places[column], row] = end - start
            if not later_text or at - row_starts[row] > _LONGEST_ROW:
                return False
        at += byte_at(data, at) == _RETURN
        if byte_at(data, at) != _NEWLINE:
            return False
        at += 1
    return True


@dataclass(frozen=True)
class PlainRows(Sequence[list[str]]):
    """Only the columns that are in use are split out. A whole row is parsed when it is asked for."""

    positions: Ints
    """Each row's line, from 0."""
    line_count: int
    _data: bytes
    _starts: Ints
    _cells: dict[int, tuple[Ints, Ints]]
    """By column, where each row's cell starts, and its length."""
    _delimiter: str

    @classmethod
    def split(cls, text: str, delimiter: str, width: int, used: set[int]) -> Self | None:
        """`text` is whole lines. None unless all of them are plain rows or empty."""
        data = padded_lines(text)
        array = np.frombuffer(data, np.uint8)
        line_count = int(np.count_nonzero(array == _NEWLINE))
        places = np.full(width, _UNUSED)
        places[list(used)] = range(len(used))
        row_starts = np.empty(line_count, np.int64)
        starts, lengths = np.empty((2, len(used), line_count), np.int64)
        if not _split(array, ord(delimiter), places, row_starts, starts, lengths):
            return None
        rows = np.flatnonzero(row_starts != _UNUSED)
        cells = {index: (starts[places[index]][rows], lengths[places[index]][rows]) for index in used}
        return cls(rows, line_count, data, row_starts[rows], cells, delimiter)

    def column(self, index: int, role: str) -> Tokens:
        return Tokens.of_role(role, self._data, *self._cells[index])

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, row: Any) -> Any:
        start = self._starts[row]
        line = self._data[start : self._data.index(b"\n", start)].decode("utf-8", "surrogateescape")
        return next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))
