"""The survey: read every ad, learn the priors, judge the incidents, score the ads and render their metrics."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import redis

from betastream.counts.record import AdCounts
from betastream.runtime.errors import UserError
from betastream.scoring.backtest import BandResult, check_store
from betastream.scoring.daily import drift_sample
from betastream.scoring.open_incidents import Judgement
from betastream.scoring.parts import Patterns
from betastream.scoring.priorbook import PriorBook
from betastream.scoring.scores import Moment, Scores
from betastream.serve.metrics.ad_metrics import AdMetrics
from betastream.serve.survey.past_days import PastDaysCache
from betastream.serve.survey.segment_totals import SegmentCounts, SegmentTotals
from betastream.serve.survey.shared_priors import SharedPriors
from betastream.serve.survey.snapshot import Snapshot
from betastream.serve.survey.watcher import Watcher, WatchResult
from betastream.settings import Settings
from betastream.store.connection import REDIS_ERRORS, connect
from betastream.store.reads import read_all_ads
from betastream.store.status import Status, read_status
from betastream.store.store import Store

log = logging.getLogger(__name__)
_FRESH_SECONDS = 10


@dataclass(frozen=True)
class SurveyStatus:
    """What the serving process keeps of the latest survey. The snapshot itself stays in the survey's process."""

    began_ms: float = 0
    seconds: float = 0
    exposition: bytes = b""
    """The series of ads and campaigns, in Prometheus's text format."""
    problem: str | None = "the first survey has not finished"
    own_priors: PriorBook | None = None
    """The learned priors, if they could not be shared through Redis."""
    own_judgement: Judgement | None = None
    """The same for the incidents."""
    patterns: Patterns = field(default_factory=Patterns)


class SurveyLoop:
    """One thread runs it, and others read `snapshot` and `status`, which are each replaced whole."""

    def __init__(self, settings: Settings, replica: str) -> None:
        self.snapshot: Snapshot | None = None
        self.status = SurveyStatus()
        self._settings = settings
        self._has_new_settings = threading.Event()
        self._priors = SharedPriors(replica)
        self._watcher = Watcher()
        self._segments = SegmentTotals()
        self._metrics = AdMetrics(settings.metrics)
        self._accuracy: PastDaysCache[list[BandResult]] = PastDaysCache()
        self._client: redis.Redis | None = None

    def run(self) -> None:
        """Never returns. A survey that fails is reported in `status`, and tried again."""
        while True:
            try:
                self.survey()
            except (*REDIS_ERRORS, UserError) as error:
                self._failed(f"the survey cannot read Redis: {error}")
            except Exception as error:
                log.exception("the survey failed")
                self._failed(f"the survey failed: {error!r}")
            self._has_new_settings.wait(1 if self.status.problem else self._pause_seconds())
            self._has_new_settings.clear()

    def use(self, settings: Settings) -> None:
        """Another thread may call this. It ends the pause, so that the next survey shows the new settings soon."""
        self._settings = settings
        self._has_new_settings.set()

    def survey(self) -> None:
        """One pass over the store."""
        began = time.time()
        self._client = self._client or connect(self._settings)
        store = Store.find(self._client, self._settings)
        settings = store.with_own_history(self._settings) if store else self._settings
        status = read_status(store) if store else Status()
        moment = Moment(began * 1000, status.caught_up)
        counts = read_all_ads(store, settings.measures) if store else AdCounts.none()

        # The lock must outlast a pause and a survey, with room for slow ones.
        lock_seconds = 5 + 3 * (settings.survey_seconds + self.status.seconds)
        sample = drift_sample(counts, int(counts.calendar.day(moment.now_ms)))
        learned = self._priors.learned(store, settings, counts, sample, moment.now_ms, lock_seconds)
        book = learned.book.with_stated(settings, counts)

        watch = WatchResult(counts, np.zeros(0, bool), Patterns())
        segments: SegmentCounts | None = SegmentCounts(counts, moment.now_ms)
        if store:
            watch = self._watcher.watch(store, status, counts, learned, book.drift.for_changes, settings)
            segments = self._segments.update(store, watch.counts, status.cells, moment.now_ms)
        scores = Scores(watch.counts, replace(book, patterns=watch.patterns), settings, moment)
        snapshot = Snapshot(scores, self._checked(scores, sample), segments, store, watch.lacks_cells)
        exposition = self._metrics.render(snapshot)

        self.snapshot = snapshot
        self.status = SurveyStatus(
            began_ms=began * 1000,
            seconds=time.time() - began,
            exposition=exposition,
            problem=None,
            own_priors=None if learned.is_stored else learned.book,
            own_judgement=watch.own_judgement,
            patterns=watch.patterns,
        )

    def resign(self) -> None:
        """Lets another replica fit the priors at once."""
        with suppress(*REDIS_ERRORS):
            self._priors.resign()

    def _pause_seconds(self) -> float:
        """A store is surveyed at most half of the time, unless a shorter pause keeps its incidents fresh."""
        pause_seconds = seconds = self.status.seconds
        if seconds < 2 * _FRESH_SECONDS:
            pause_seconds = min(seconds, _FRESH_SECONDS - seconds)
        return max(self._settings.survey_seconds, pause_seconds)

    def _checked(self, scores: Scores, sample: AdCounts) -> list[BandResult]:
        """How well the store's latest days were predicted."""
        if self.snapshot and self.snapshot.scores.book.drift != scores.book.drift:
            self._accuracy.clear()
        return self._accuracy.get(sample, scores.moment.now_ms, lambda: check_store(sample, scores.book, scores.today))

    def _failed(self, problem: str) -> None:
        if problem != self.status.problem:
            log.warning("%s", problem)
        self.status = replace(self.status, exposition=b"", problem=problem)
