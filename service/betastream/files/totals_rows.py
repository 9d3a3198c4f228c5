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
# In a column that breaks an ad down, such as its placement, these mark the row that sums the others.
_WHOLE_BREAKDOWN = {*_ALL, "Total", "TOTAL", "total", "Subtotal", "Gesamt", "Totale", "Totaal", "합계", "合計"}
# "Total", "All" or "Total - Care" may also be the name of an ad.
_BARE = re.compile(rf"({_WORD}|{'|'.join(_ALL)})\s?:?|({_WORD})( - | \u2013 | \u2014 | \().+", re.IGNORECASE)
# "Total: Account" or "Total of 12 ads" is surely a total.
_QUALIFIED = re.compile(rf"({_WORD})(\s?:| of \d).+", re.IGNORECASE)
# "Spring Total" may be the sum of the rows of Spring.
_SUBTOTAL = re.compile(rf"(.+) ({_WORD})", re.IGNORECASE)


def _sums_a_run(ads: Sequence[str], counts: Floats, row: int, ad: str) -> bool:
    """Whether the row is the sum of the rows of `ad` just before it, or just after."""
    if not counts[row].any():
        return False
    before = range(row - 1, -1, -1)
    after = range(row + 1, len(ads))
    for neighbours in (before, after):
        run = list(takewhile(lambda other: ads[other] == ad, neighbours))
        if run and (counts[run].sum(axis=0) == counts[row]).all():
            return True
    return False


def _possible_subtotals(ads: Sequence[str], rows: Sequence[list[str]]) -> list[tuple[int, str, str | int]]:
    """Each row that looks like a subtotal, with the ad that it would sum, and its mark.

    The mark is what makes it look so: the word in Excel's "A Total", or the number of the column with a pivot's "All".
    """
    found: list[tuple[int, str, str | int]] = []
    labels = {ad: _SUBTOTAL.fullmatch(ad) for ad in set(ads) if " " in ad}
    if any(labels.values()):
        for row, ad in enumerate(ads):
            if label := labels.get(ad):
                summed_ad, word = label.group(1, 2)
                found.append((row, summed_ad, word))
    for row, cells in enumerate(rows):
        if not _WHOLE_BREAKDOWN.isdisjoint(cells):
            found += [(row, ads[row], column) for column, cell in enumerate(cells) if cell in _WHOLE_BREAKDOWN]
    return found


class TotalsRows:
    """Finds the totals in one table. `Sheet` calls `find` for each chunk, and `faults` after the last.

    A row that says it is a total is left out. One that only may be a total must add up, and one that adds up must
    say so. `blank_ads_count` is for logs with impression ids, where a click need not name its ad.
    """

    def __init__(self, count_columns: int, blank_ads_count: bool) -> None:
        self._blank_ads_count = blank_ads_count
        # The sums and the number of the rows that were kept.
        self._sums = np.zeros(count_columns)
        self._rows = 0
        # By line, the counts of the rows that were left out although they may be ads.
        self._doubtful: dict[int, Floats] = {}
        # By line, the counts of the first and last rows kept, which may be totals under a name that is not known.
        self._outermost: dict[int, Floats] = {}
        self._subtotal_marks: set[str | int] = set()

    def _subtotals(self, ads: Sequence[str], rows: Sequence[list[str]], counts: Floats) -> set[int]:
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
            if _sums_a_run(ads, counts, row, ad):
                self._subtotal_marks.add(mark)
        return {row for row, _, mark in candidates if mark in self._subtotal_marks}

    def find(self, ads: Sequence[str], rows: Sequence[list[str]], lines: Sequence[int], counts: Floats) -> set[int]:
        """The positions of the totals among these rows. `counts` has a column for each of the table's counts."""
        found = self._subtotals(ads, rows, counts)
        suspect_ads = {ad for ad in set(ads) if ad in BLANKS or _BARE.fullmatch(ad) or _QUALIFIED.fullmatch(ad)}
        suspect_rows = [row for row, ad in enumerate(ads) if ad in suspect_ads] if suspect_ads else []
        for row in suspect_rows:
            cells = [cell.strip() for cell in rows[row]]
            ad_is_blank = ads[row] in BLANKS
            labels = (_BARE, _QUALIFIED, _SUBTOTAL) if ad_is_blank else (_QUALIFIED,)
            surely_total = any(label.fullmatch(cell) for cell in cells for label in labels)
            if not surely_total:
                if ad_is_blank and self._blank_ads_count:
                    continue
                self._doubtful[lines[row]] = counts[row]
            found.add(row)
        kept = np.delete(np.arange(len(ads)), list(found))
        if len(kept):
            first_line = min(self._outermost, default=lines[kept[0]])
            first_counts = self._outermost.get(first_line, counts[kept[0]])
            self._outermost = {first_line: first_counts, lines[kept[-1]]: counts[kept[-1]]}
            self._sums += counts[kept].sum(axis=0)
            self._rows += len(kept)
        return found

    def faults(self) -> dict[int, str]:
        """By line, the rows that were left out as totals but do not add up. Call this after the last row.

        Raises UserError if the first or the last row that was kept is the sum of all the others.
        """
        for line, counts in self._outermost.items():
            # The sums include this row, so it equals the rest if it is half of them.
            sums_the_rest = (2 * counts == self._sums).all()
            unlikely_by_chance = self._rows > 3 and len(counts) > 1 and counts.all()
            if sums_the_rest and unlikely_by_chance:
                raise UserError(
                    f"line {line} is the sum of all other rows; delete it if it is a total, else pass --no-totals"
                )
        return {
            line: "its ad is blank or called Total, but it is not the sum of the other rows; "
            "delete it, or pass --no-totals if it is an ad"
            for line, counts in self._doubtful.items()
            if (counts != self._sums).any()
        }
