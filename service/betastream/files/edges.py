"""Totals at the top or the foot of a report, told by their arithmetic and their shape, and so in any language."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from betastream.events.columns import Coded
from betastream.files.cells import BLANKS
from betastream.runtime.errors import UserError
from betastream.stats.arrays import Floats, Ints

_EDGE_ROWS = 50
# Google Ads labels its totals as in "Total: Account". Chinese and Japanese have a colon of their own.
_PREFIX = re.compile(r"(\D+?)\s?[:\uff1a](?!//).+")


class _Row(NamedTuple):
    line: int
    ad: str
    cells: list[str]
    counts: Floats
    is_summed: bool
    """False for a row that was left out already, for lack of a name or for being called Total."""

    @property
    def prefix(self) -> str | None:
        """What comes before the colon in its ad or, if it has none, in its first cell that is not blank."""
        label = next((cell.strip() for cell in (self.ad, *self.cells) if cell.strip() not in BLANKS), "")
        found = _PREFIX.fullmatch(label)
        return found and found[1]

    def lacks_what_all_have(self, others: list["_Row"]) -> bool:
        blank = [column for column, cell in enumerate(self.cells) if cell.strip() in BLANKS]
        return any(all(other.cells[column].strip() not in BLANKS for other in others) for column in blank)


class Edges:
    """Keeps a table's first and last rows, and the sums of all that count."""

    def __init__(self, count_columns: int) -> None:
        self.sums = np.zeros(count_columns)
        self._rows_with_counts = 0
        self._rows = 0
        self._kept: list[_Row] = []

    def add(
        self,
        chosen: Ints,
        left_out: Collection[int],
        ads: Coded,
        rows: Sequence[list[str]],
        lines: Sequence[int],
        counts: Floats,
    ) -> None:
        """Takes the `chosen` rows of a chunk, of which those that are `left_out` add nothing to the sums."""
        summed = counts[np.setdiff1d(chosen, list(left_out))] if left_out else counts[chosen]
        self.sums += summed.sum(axis=0)
        self._rows += len(summed)
        self._rows_with_counts += int(summed.any(axis=1).sum())
        outer = np.union1d(chosen[:_EDGE_ROWS], chosen[-_EDGE_ROWS:]).tolist()
        self._kept += [_Row(lines[row], ads.value(row), rows[row], counts[row], row not in left_out) for row in outer]
        del self._kept[_EDGE_ROWS:-_EDGE_ROWS]

    def totals(self, path: Path) -> set[int]:
        """The lines of the totals at either end. Raises UserError for a row that may as well be an ad."""
        for rows in (self._kept[::-1], self._kept):
            if len(rows) > 1 and (found := self._labelled_block(rows, path) or self._sum_of_the_rest(rows, path)):
                return {row.line for row in found}
        return set()

    def _without(self, block: list[_Row]) -> Floats:
        rest: Floats = self.sums - sum(row.counts for row in block if row.is_summed)
        return rest

    def _labelled_block(self, rows: list[_Row], path: Path) -> list[_Row]:
        """The rows at the start of `rows` that share a prefix which no other has, if one covers all the other rows.

        The account's total may well exceed the report's, so a row without an ad need not be the exact sum.
        """
        prefix = rows[0].prefix
        block = [row for row in rows if row.prefix == prefix]
        others = rows[len(block) :]
        if not (prefix and others) or any(row.prefix for row in others if row.is_summed):
            return []
        rest = self._without(block)
        if not rest.any():
            return []
        if any((row.counts == rest).all() for row in block):
            return block
        covering = [row for row in block if (row.counts >= rest).all() and row.lacks_what_all_have(others)]
        if covering and covering[0].ad not in BLANKS:
            raise _unsure(path, covering[0], "looks like a total")
        return block if covering else []

    def _sum_of_the_rest(self, rows: list[_Row], path: Path) -> list[_Row]:
        """The first of `rows`, if it is the sum of all others and that is no coincidence."""
        row, *others = rows
        is_sum = row.counts.any() and (row.counts == self._without([row])).all()
        if not is_sum or Counter(each.ad for each in rows)[row.ad] > 1:
            return []
        summed = self._rows_with_counts - row.is_summed
        states_their_number = re.search(rf"(^|\s){self._rows - row.is_summed}\s?[^\W\d]", row.ad)
        has_the_shape = states_their_number or row.lacks_what_all_have(others)
        # One column may be both counts, beside the name of the event.
        is_telling = len(set(row.counts)) > 1 and row.counts.all()
        if not row.is_summed or (summed > 1 and has_the_shape) or (summed > 2 and is_telling):
            return [row]
        # Where all rows have one rate, adding up in two columns says no more than in one.
        rates_differ = np.linalg.matrix_rank([each.counts for each in rows]) > 1
        if summed > 2 or (summed == 2 and is_telling and rates_differ):
            raise _unsure(path, row, "is the sum of the other rows")
        return []


def _unsure(path: Path, row: _Row, why: str) -> UserError:
    return UserError(f"{path}, line {row.line} {why}; delete it if it is a total, else pass --no-totals")
