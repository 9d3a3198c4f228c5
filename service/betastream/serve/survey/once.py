"""One survey for a command. It writes nothing, since its settings need not be those of the running service."""

from dataclasses import replace

from betastream.scoring.fitting import fit_book
from betastream.scoring.scores import Moment, Scores
from betastream.serve.survey.segment_totals import SegmentTotals
from betastream.serve.survey.shared_priors import LearnedPriors
from betastream.serve.survey.snapshot import Snapshot
from betastream.serve.survey.watcher import Watcher
from betastream.settings import Settings
from betastream.store.connection import connect
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from betastream.store.store import Store
from betastream.store.stored_priors import read_learned


def snapshot_now(settings: Settings, with_segments: bool) -> Snapshot:
    """Adding up the segments reads every cell of the store. Raises UserError if there is no store."""
    store = Store.existing(connect(settings), settings)
    settings, status, counts = store.with_own_history(settings), read_status(store), read_all_ads(store)
    # Only a running replica keeps the stored priors current.
    learned = read_learned(store, measures=()) if status.replicas else None
    learned = learned or fit_book(counts, settings, int(store.calendar.day(status.now_ms)))
    book = learned.with_stated(settings, counts)
    not_judging = LearnedPriors(learned, is_stored=False, is_fitted_here=False)
    watch = Watcher().watch(store, status, counts, not_judging, book.drift.for_changes, settings)

    totals, segments = SegmentTotals(), None
    while with_segments and segments is None:
        segments = totals.update(store, watch.counts, status.cells, status.now_ms)
    scores = Scores(
        watch.counts, replace(book, patterns=watch.patterns), settings, Moment(status.now_ms, status.caught_up)
    )
    return Snapshot(scores, [], segments, store, watch.lacks_cells)
