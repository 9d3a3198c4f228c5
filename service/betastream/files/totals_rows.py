"""A report's totals rows, which would double its counts if they were taken for an ad."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from betastream.events.columns import Coded
from betastream.files.cells import BLANKS
from betastream.files.edges import Edges
from betastream.files.request import FileRequest, ReadAgain
from betastream.files.subtotals import Subtotals
from betastream.files.total_words import BARE, QUALIFIED, SUBTOTAL
from betastream.runtime.errors import UserError
from betastream.stats.arrays import Floats


@lru_cache(maxsize=100_000)
def _may_be_total(label: str) -> bool:
    return bool(label in BLANKS or BARE.fullmatch(label) or QUALIFIED.fullmatch(label))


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
        self._subtotals = Subtotals()

    def find(self, key: list[Coded], rows: Sequence[list[str]], lines: Sequence[int], counts: Floats) -> set[int]:
        """The positions of the totals among these rows. `key` has the ad's columns, and `counts` the table's counts."""
        ads = labels = key[0]
        short = set()
        if len(key) > 1:
            keys = zip(*map(Coded.values, key), strict=True)
            named = [[part for part in parts if part not in BLANKS] for parts in keys]
            ads = Coded.of(list(map("|".join, named)))
            labels = Coded.of([parts[-1] if parts else "" for parts in named])
            short = {row for row, parts in enumerate(named) if len(parts) < len(key)}
        found, doubtful = self._by_label(labels, rows)
        # A single column of counts would too often add up by chance.
        if counts.shape[1] == 2:
            found |= self._subtotals.labelled(ads.values(), rows, counts)
            found |= self._subtotals.of_groups(list(map(Coded.values, key)), counts, doubtful | short, known=found)
        doubtful -= found
        self._doubtful |= {lines[row]: counts[row] for row in doubtful}
        self._nameless |= {lines[row] for row in doubtful if labels.value(row) in BLANKS}
        self._edges.add(np.delete(np.arange(len(rows)), list(found)), doubtful, labels, rows, lines, counts)
        return found | doubtful

    def _by_label(self, labels: Coded, rows: Sequence[list[str]]) -> tuple[set[int], set[int]]:
        """The rows that surely are totals, and those that may be."""
        sure, doubtful = set(), set()
        suspects = set(filter(_may_be_total, labels.distinct))
        for row, label in enumerate(labels.values() if suspects else ()):
            if label not in suspects:
                continue
            patterns = (BARE, QUALIFIED, SUBTOTAL) if label in BLANKS else (QUALIFIED,)
            if any(pattern.fullmatch(cell.strip()) for cell in rows[row] for pattern in patterns):
                sure.add(row)
            elif label in self._blanks or label not in BLANKS:
                doubtful.add(row)
        return sure, doubtful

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
