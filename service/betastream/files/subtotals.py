"""Rows within a report that sum the rows beside them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from betastream.files.cells import BLANKS
from betastream.files.total_words import BARE, WHOLE_BREAKDOWN
from betastream.stats.arrays import Floats


def _summed_run(ads: Sequence[str], counts: Floats, row: int, ad: str) -> int:
    """The number of rows of `ad`, just before this row or just after, that it is the sum of."""
    for neighbours in (range(row - 1, -1, -1), range(row + 1, len(ads))):
        run = list(takewhile(lambda other: ads[other] == ad, neighbours))
        if counts[row].any() and (counts[run].sum(axis=0) == counts[row]).all():
            return len(run)
    return 0


def _by_word(ads: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """The rows that are named as Excel's "A Total" is, each with the ad that it would sum, by the added word."""
    known = set(ads)
    labels = {}
    for ad in known:
        for name, _, word in (ad.rpartition(" "), reversed(ad.partition(" "))):
            if word.isalpha() and name and name in known:
                labels[ad] = name, word
    found = defaultdict(list)
    for row, ad in enumerate(ads if labels else ()):
        if ad in labels:
            name, word = labels[ad]
            found[word].append((row, name))
    return found


def _parents(ads: Sequence[str], rows: Sequence[list[str]], counts: Floats) -> set[int]:
    """The rows that sum an ad's breakdown, and have a dash or nothing where that has the device or the like."""
    found = set()
    for row in range(len(ads) - 2):
        if ads[row] != ads[row + 2]:
            continue
        for end, outside in ((row, row - 1), (row + 2, row + 3)):
            if 0 <= outside < len(ads) and ads[outside] == ads[end]:
                continue
            pairs = zip(rows[end], rows[row + 1], strict=True)
            lacks_a_cell = any(own.strip() in BLANKS and other.strip() not in BLANKS for own, other in pairs)
            if lacks_a_cell and _summed_run(ads, counts, end, ads[end]) > 1:
                found.add(end)
    return found


@dataclass
class _OpenGroup:
    """The sums of the rows since the group changed, or since its last subtotal."""

    name: object = None
    impressions: float = 0
    clicks: float = 0

    def closers(
        self, order: Iterable[int], names: Sequence[object], counts: list[list[float]], suspects: Collection[int]
    ) -> set[int]:
        """Goes through the rows in that order, and returns the `suspects` that are the sum of the open group."""
        found = set()
        for row in order:
            impressions, clicks = counts[row]
            if row in suspects and impressions and (impressions, clicks) == (self.impressions, self.clicks):
                found.add(row)
                self.name = None
                self.impressions = self.clicks = 0
            elif names[row] == self.name:
                self.impressions += impressions
                self.clicks += clicks
            else:
                self.name, self.impressions, self.clicks = names[row], impressions, clicks
        return found


class Subtotals:
    """Is shown a report a chunk at a time. `counts` has the columns of impressions and clicks."""

    def __init__(self) -> None:
        # Once one row adds up, every row with the same known word, or with All in the same column, is a subtotal.
        self._marks: set[str | int] = set()
        self._open: defaultdict[int, _OpenGroup] = defaultdict(_OpenGroup)

    def labelled(self, ads: Sequence[str], rows: Sequence[list[str]], counts: Floats) -> set[int]:
        """The positions of the subtotals of one ad."""
        found = _parents(ads, rows, counts)
        for word, named in _by_word(ads).items():
            runs = {row: _summed_run(ads, counts, row, ad) for row, ad in named}
            summing = [row for row, run in runs.items() if run]
            if summing and BARE.fullmatch(word):
                self._marks.add(word)
            # Under any other word, "Boots Video" may have the counts of "Boots" by chance.
            if word in self._marks or (2 * len(summing) > len(named) and max(runs.values()) > 1):
                found.update(runs)
        for row, cells in enumerate(rows):
            if WHOLE_BREAKDOWN.isdisjoint(cells):
                continue
            for column in (column for column, cell in enumerate(cells) if cell in WHOLE_BREAKDOWN):
                # A column that says All in the neighbouring rows too is no breakdown.
                is_breakdown = any(other[column] not in WHOLE_BREAKDOWN for other in rows[max(row - 1, 0) : row + 2])
                if column not in self._marks and is_breakdown and _summed_run(ads, counts, row, ads[row]):
                    self._marks.add(column)
        for column in (mark for mark in self._marks if isinstance(mark, int)):
            found.update(row for row, cells in enumerate(rows) if cells[column] in WHOLE_BREAKDOWN)
        return found

    def of_groups(self, key: list[list[str]], counts: Floats, suspects: set[int], known: set[int]) -> set[int]:
        """The `suspects` that sum a group of ads, such as a campaign. The `known` totals are passed over."""
        found: set[int] = set()
        numbers = counts.tolist()
        # A group shares the first parts of the key. With a key of one part, it reaches from one subtotal to the next.
        for length in range(len(key) - 1, 0, -1) or (0,):
            names = list(zip(*key[:length], strict=True)) or [()] * len(numbers)
            order = [row for row in range(len(numbers)) if row not in known and row not in found]
            found |= self._open[length].closers(order, names, numbers, suspects)
            if suspects - found:
                backwards = (row for row in reversed(order) if row not in found)
                found |= _OpenGroup().closers(backwards, names, numbers, suspects)
        return found
