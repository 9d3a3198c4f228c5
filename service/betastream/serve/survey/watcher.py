"""The survey's part in incidents: it reads the cells of the ads that are watched, and judges them."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from redis import ResponseError

from betastream.counts.record import AdCounts, Cells
from betastream.scoring.ad_changes import AdChanges
from betastream.scoring.open_incidents import Assessment, Judgement, Watched
from betastream.scoring.parts import Patterns
from betastream.scoring.periods import periods_until
from betastream.scoring.watch_list import MOST_WATCHED_CELLS, ads_named, is_too_large, recent_traffic, watch_order
from betastream.serve.survey.shared_priors import LearnedPriors
from betastream.settings import Settings
from betastream.stats.arrays import Bools, Ints
from betastream.stats.drift import Drift
from betastream.store.cell_reads import read_cell_lists, with_cells
from betastream.store.reads import read_store_hours
from betastream.store.status import Status
from betastream.store.store import Store
from betastream.store.stored_incidents import read_judgement, write_judgement


class WatchResult(NamedTuple):
    """What one survey's watch leaves."""

    counts: AdCounts
    """All ads, and the cells of the watched ones."""
    lacks_cells: Bools
    """Which ads may have cells that were not read."""
    patterns: Patterns
    own_judgement: Judgement | None = None
    """The judgement, if it could not be shared through Redis."""


class Watcher:
    """Every replica learns the patterns. The one that fits the priors also judges the incidents, and stores them."""

    def __init__(self) -> None:
        self._patterns = Patterns()
        self._own: Judgement | None = None

    def watch(
        self, store: Store, status: Status, counts: AdCounts, learned: LearnedPriors, drift: Drift, settings: Settings
    ) -> WatchResult:
        before = self._own or read_judgement(store)
        before = before.continued(counts, status.now_ms)
        rows, ads = self._watched_ads(store, status, counts, before, settings)
        traffic = recent_traffic(counts, status.now_ms)
        coverage = float((traffic[rows].sum() + 1e-9) / (traffic.sum() + 1e-9))
        watched = Watched(ads, read_store_hours(store), coverage, has_stream=bool(status.partitions))
        assessment = Assessment(watched, before, drift, settings.flags)
        self._patterns = assessment.patterns

        self._own = None
        if learned.is_fitted_here:
            # While a partition is behind, its events only seem to be missing. What is open stays as it is.
            self._own = assessment.judged() if status.caught_up else before
        if self._own and learned.is_stored:
            with suppress(ResponseError):
                write_judgement(store, self._own)
                self._own = None
        cells = ads.cells and Cells(rows[ads.cells.ad], ads.cells.counts)
        lacks_cells = np.full(len(counts), status.cells > 0)
        lacks_cells[rows] = False
        return WatchResult(replace(counts, cells=cells), lacks_cells, self._patterns, self._own)

    def _watched_ads(
        self, store: Store, status: Status, counts: AdCounts, before: Judgement, settings: Settings
    ) -> tuple[Ints, AdCounts]:
        """Their rows in order, and the ads with their cells."""
        rows: Ints = np.arange(len(counts))
        if is_too_large(len(counts), status.cells):
            named = {
                scope: {each.name for each in before.incidents if each.scope == scope} for scope in ("ad", "campaign")
            }
            wanted = ads_named(counts, named["ad"].union(settings.metrics.pinned_ads), named["campaign"])
            flagged = np.zeros(len(counts), bool)
            if status.cells:
                # Only an ad's cells can tell whether its flag is due to a move between segments.
                changes = AdChanges(periods_until(counts.calendar, status.now_ms), self._patterns)
                found = changes.flags(counts)
                flagged = found.drop | found.spike | found.fatigue
            rows = watch_order(counts, status.now_ms, wanted, flagged)
        if not status.cells:
            rows = np.sort(rows)
            return rows, counts[rows]
        lists = read_cell_lists(store, counts.ids[rows].tolist(), MOST_WATCHED_CELLS)
        order = np.argsort(rows[: len(lists)])
        return rows[order], with_cells(store, counts[rows[order]], [lists[position] for position in order])
