"""A report's totals rows, which would double its counts if they were taken for an ad."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from betastream.files.cells import BLANKS
from betastream.files.edges import Edges
from betastream.files.request import FileRequest, ReadAgain
from betastream.runtime.errors import UserError
from betastream.stats.arrays import Floats

_WORD = (
    r"(grand |sub-?)?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|totale|totaal|total g[eé]n[eé]ral"
    r"|합계|총계|요약|合計|总计|toplam|итого|всего"
)
_ALL = ("All", "Alle", "Tous", "Todos", "전체")
# In a column that breaks an ad down, such as its placement, these mark the row that sums the others.
_WHOLE_BREAKDOWN = {*_ALL, "Total", "TOTAL", "total", "Subtotal", "Gesamt", "Totale", "Totaal", "합계", "合計"}
# "Total", "All" or "Total - Care" may also be the name of an ad.
_BARE = re.compile(rf"({_WORD}|{'|'.join(_ALL)})\s?:?|({_WORD})( - | \u2013 | \u2014 | \().+", re.IGNORECASE)
# "Total: Account" or "Total of 12 ads" is surely a total.
_QUALIFIED = re.compile(rf"({_WORD})(\s?:| of \d).+", re.IGNORECASE)
_SUBTOTAL = re.compile(rf".+ ({_WORD})", re.IGNORECASE)


def _summed_run(ads: Sequence[str], counts: Floats, row: int, ad: str) -> int:
    """The number of rows of `ad`, just before this row or just after, that it is the sum of."""
    for neighbours in (range(row - 1, -1, -1), range(row + 1, len(ads))):
        run = list(takewhile(lambda other: ads[other] == ad, neighbours))
        if counts[row].any() and (counts[run].sum(axis=0) == counts[row]).all():
            return len(run)
    return 0


def _possible_subtotals(ads: Sequence[str], rows: Sequence[list[str]]) -> list[tuple[int, str, str | int]]:
    """Each row that looks like a subtotal, with the ad that it would sum, and its mark.

    The mark is what makes it look so: the word beside the ad's name in Excel's "A Total", in any language, or the
    number of the column with a pivot's "All".
    """
    found: list[tuple[int, str, str | int]] = []
    known = set(ads)
    labels = {}
    for ad in known:
        for name, _, word in (ad.rpartition(" "), reversed(ad.partition(" "))):
            if word.isalpha() and name and name in known:
                labels[ad] = name, word
    if labels:
        found += [(row, *labels[ad]) for row, ad in enumerate(ads) if ad in labels]
    for row, cells in enumerate(rows):
        if not _WHOLE_BREAKDOWN.isdisjoint(cells):
            found += [(row, ads[row], column) for column, cell in enumerate(cells) if cell in _WHOLE_BREAKDOWN]
    return found


class TotalsRows:
    """Finds the totals in one table. `Sheet` calls `find` for each chunk, and `faults` after the last.

    A row that says it is a total is left out at once, and one that only may be a total must add up. Those in words
    that are not known here are told at the end, by `Edges`. An ad in `blanks` has no name.
    """

    def __init__(self, request: FileRequest, count_columns: int, blanks: Collection[str]) -> None:
        self._request = request
        self._blanks = blanks
        self._edges = Edges(count_columns)
        # By line, the counts of the rows that were left out although they may be ads.
        self._doubtful: dict[int, Floats] = {}
        self._nameless: set[int] = set()
        self._subtotal_marks: set[str | int] = set()

    def _subtotals(self, ads: Sequence[str], rows: Sequence[list[str]], counts: Floats, short: list[int]) -> set[int]:
        """The positions of the subtotals. Once one row adds up, every row with the same mark is taken for one."""
        # A single column of counts would too often add up by chance.
        if counts.shape[1] < 2:
            return set()
        candidates = _possible_subtotals(ads, rows)
        for row, ad, mark in candidates:
            if mark in self._subtotal_marks:
                continue
            # A column that says All in the neighbouring rows too is no breakdown.
            nearby = rows[max(row - 1, 0) : row + 2]
            if isinstance(mark, int) and all(cells[mark] in _WHOLE_BREAKDOWN for cells in nearby):
                continue
            # "Boots copy" may well have the counts of the one row of "Boots".
            is_known = isinstance(mark, int) or _BARE.fullmatch(mark)
            if _summed_run(ads, counts, row, ad) >= (1 if is_known else 2):
                self._subtotal_marks.add(mark)
        marked = {row for row, _, mark in candidates if mark in self._subtotal_marks}
        return marked | {row for row in short if _summed_run(ads, counts, row, ads[row])}

    def find(self, key: list[list[str]], rows: Sequence[list[str]], lines: Sequence[int], counts: Floats) -> set[int]:
        """The positions of the totals among these rows. `key` has the ad's columns, and `counts` the table's counts."""
        ads, short = key[0], []
        if len(key) > 1:
            named = [[part for part in parts if part not in BLANKS] for parts in zip(*key, strict=True)]
            ads = [parts[0] if parts else "" for parts in named]
            short = [row for row, parts in enumerate(named) if 0 < len(parts) < len(key)]
        found = self._subtotals(ads, rows, counts, short)
        suspects = {ad for ad in set(ads) if ad in BLANKS or _BARE.fullmatch(ad) or _QUALIFIED.fullmatch(ad)}
        for row in [row for row, ad in enumerate(ads) if ad in suspects] if suspects else []:
            is_blank = ads[row] in BLANKS
            labels = (_BARE, _QUALIFIED, _SUBTOTAL) if is_blank else (_QUALIFIED,)
            if any(label.fullmatch(cell.strip()) for cell in rows[row] for label in labels):
                found.add(row)
            elif ads[row] in self._blanks:
                self._nameless.add(lines[row])
                self._doubtful[lines[row]] = counts[row]
            elif not is_blank:
                self._doubtful[lines[row]] = counts[row]
        unsure = np.delete(np.arange(len(ads)), list(found))
        doubtful = {row for row in unsure.tolist() if lines[row] in self._doubtful} if self._doubtful else set()
        self._edges.add(unsure, doubtful, ads, rows, lines, counts)
        return found | doubtful

    def faults(self, ad_column: str) -> dict[int, str]:
        """By line, the rows that were left out as totals but do not add up. Call this after the last row.

        Raises ReadAgain if rows that were kept are totals, and UserError if much of the report names no ad.
        """
        path, sums = self._request.path, self._edges.sums
        totals = self._edges.totals(path)
        if totals - self._doubtful.keys():
            raise ReadAgain(replace(self._request, totals_lines=self._request.totals_lines | totals))
        wrong = {line: own for line, own in self._doubtful.items() if line not in totals and (own != sums).any()}
        nameless = sorted(self._nameless & wrong.keys())
        if nameless and sum(wrong[line][0] for line in nameless) > sums[0] / 10:
            raise UserError(
                f"{path} has nothing under {ad_column!r} in {len(nameless):,} rows, the first on line {nameless[0]}; "
                "name a column that every ad has with --ad, or repeat --ad for a key of several"
            )
        return dict.fromkeys(
            wrong,
            "its ad is blank or called Total, but it is not the sum of the other rows; "
            "delete it, or pass --no-totals if it is an ad",
        )
