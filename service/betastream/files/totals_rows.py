"""A report's totals rows, which would double its counts if they were taken for an ad."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from betastream.files.cells import BLANKS
from betastream.runtime.errors import UserError
from betastream.stats.arrays import Floats

_WORD = (
    r"(grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|totale|totaal|total g[eé]n[eé]ral"
    r"|합계|총계|요약|合計|总计"
)
_ALL = ("All", "Alle", "Tous", "Todos", "전체")
_BARE = re.compile(rf"({_WORD}|{'|'.join(_ALL)})\s?:?|({_WORD})( - | \u2013 | \u2014 | \().+", re.IGNORECASE)
_QUALIFIED = re.compile(rf"({_WORD})(\s?:| of \d).+", re.IGNORECASE)
_SUBTOTAL = re.compile(rf"(.+) ({_WORD})", re.IGNORECASE)


def _sums_a_run(ads: Sequence[str], counts: Floats, row: int, ad: str) -> bool:
    """Whether the row is the sum of the rows of `ad` just before it, or just after."""
    for neighbours in (range(row - 1, -1, -1), range(row + 1, len(ads))):
        run = list(takewhile(lambda other: ads[other] == ad, neighbours))
        if run and counts[row].any() and (counts[run].sum(0) == counts[row]).all():
            return True
    return False


class TotalsRows:
    """A row that says it is a total is left out. One that only may be must add up, and one that does must say so."""

    def __init__(self, count_columns: int, blank_ads_count: bool) -> None:
        self._blank_ads_count = blank_ads_count
        self._sums = np.zeros(count_columns)
        self._rows = 0
        self._doubtful: dict[int, Floats] = {}
        self._outermost: dict[int, Floats] = {}
        self._subtotal_marks: set[str | int] = set()

    def _subtotals(self, ads: Sequence[str], rows: Sequence[list[str]], counts: Floats) -> set[int]:
        """Excel's "A Total", and a pivot's "All" in some other column. One that adds up vouches for its like."""
        if counts.shape[1] < 2:
            return set()
        named = {ad: found for ad in set(ads) if " " in ad and (found := _SUBTOTAL.fullmatch(ad))}
        marks: list[tuple[int, str, str | int]] = [
            (row, named[ad][1], named[ad][2]) for row, ad in enumerate(ads if named else ()) if ad in named
        ]
        for row in [row for row, cells in enumerate(rows) if not set(_ALL).isdisjoint(cells)]:
            marks += [(row, ads[row], column) for column, cell in enumerate(rows[row]) if cell in _ALL]
        for row, ad, mark in marks:
            # A column that says All in its neighbours too is no breakdown.
            varies = isinstance(mark, str) or any(cells[mark] not in _ALL for cells in rows[max(row - 1, 0) : row + 2])
            if mark not in self._subtotal_marks and varies and _sums_a_run(ads, counts, row, ad):
                self._subtotal_marks.add(mark)
        return {row for row, _, mark in marks if mark in self._subtotal_marks}

    def find(self, ads: Sequence[str], rows: Sequence[list[str]], lines: Sequence[int], counts: Floats) -> set[int]:
        """The positions of the totals among these rows."""
        odd = {ad for ad in set(ads) if ad in BLANKS or _BARE.fullmatch(ad) or _QUALIFIED.fullmatch(ad)}
        found = self._subtotals(ads, rows, counts)
        for row in [row for row, ad in enumerate(ads) if ad in odd] if odd else ():
            cells, blank = [cell.strip() for cell in rows[row]], ads[row] in BLANKS
            labels = (_BARE, _QUALIFIED, _SUBTOTAL) if blank else (_QUALIFIED,)
            if not any(label.fullmatch(cell) for cell in cells for label in labels):
                if blank and self._blank_ads_count:
                    continue
                self._doubtful[lines[row]] = counts[row]
            found.add(row)
        kept = np.delete(np.arange(len(ads)), list(found))
        if len(kept):
            first = min(self._outermost, default=lines[kept[0]])
            self._outermost = {first: self._outermost.get(first, counts[kept[0]]), lines[kept[-1]]: counts[kept[-1]]}
            self._sums, self._rows = self._sums + counts[kept].sum(0), self._rows + len(kept)
        return found

    def faults(self) -> dict[int, str]:
        """Called after the last row."""
        for line, counts in self._outermost.items():
            if self._rows > 3 and len(counts) > 1 and counts.all() and (2 * counts == self._sums).all():
                raise UserError(
                    f"line {line} is the sum of all other rows; delete it if it is a total, else pass --no-totals"
                )
        return {
            line: "its ad is blank or called Total, but it is not the sum of the other rows; "
            "delete it, or pass --no-totals if it is an ad"
            for line, counts in self._doubtful.items()
            if (counts != self._sums).any()
        }
