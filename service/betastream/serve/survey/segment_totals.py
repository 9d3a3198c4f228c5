"""The counts of each segment, added up over all ads' cells."""

from typing import NamedTuple

from betastream.counts.merge import by_segment, merged
from betastream.counts.record import AdCounts
from betastream.scoring.watch_list import MOST_WATCHED_CELLS, is_too_large
from betastream.store.cell_reads import read_cell_lists, with_cells
from betastream.store.store import Store


class SegmentCounts(NamedTuple):
    """A record for each segment, with its name as the id."""

    counts: AdCounts
    as_of_ms: float


class SegmentTotals:
    """Where a survey has not read every cell, they are added up a part at a time, over several surveys."""

    def __init__(self) -> None:
        self._latest: SegmentCounts | None = None
        self._began_ms = 0.0
        self._ads_left: list[str] = []
        self._parts: list[AdCounts] = []

    def update(self, store: Store, counts: AdCounts, cells_in_store: int, now_ms: float) -> SegmentCounts | None:
        """The latest totals, or None until a large store has been gone through once."""
        if not cells_in_store or not is_too_large(len(counts), cells_in_store):
            self._ads_left = []
            self._latest = SegmentCounts(_by_segment(store, counts), now_ms)
            return self._latest

        if not self._ads_left:
            self._began_ms, self._ads_left, self._parts = now_ms, counts.ids.tolist(), []
        lists = read_cell_lists(store, self._ads_left, MOST_WATCHED_CELLS)
        ads = AdCounts.of(self._ads_left[: len(lists)], [""] * len(lists), 0, 0)
        self._parts.append(_by_segment(store, with_cells(store, ads, lists)))
        del self._ads_left[: len(lists)]
        if not self._ads_left:
            self._latest = SegmentCounts(merged(self._parts, {}, store.calendar), self._began_ms)
        return self._latest


def _by_segment(store: Store, ads: AdCounts) -> AdCounts:
    return by_segment(ads.cells.counts, store.history_days) if ads.cells else AdCounts.none()
