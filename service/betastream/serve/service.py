"""What the routes need: fresh reads of the store, and the latest snapshot."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from fastapi import HTTPException

from betastream.counts.buckets import BucketLength, Buckets
from betastream.counts.calendar import Calendar, calendar_of
from betastream.counts.record import AdCounts
from betastream.runtime.errors import UserError
from betastream.runtime.processes import member_name
from betastream.runtime.watchdog import Watchdog
from betastream.scoring.open_incidents import Judgement
from betastream.scoring.parts import Patterns
from betastream.scoring.priorbook import STARTING_PRIOR, PriorBook
from betastream.scoring.scores import Moment, Scores
from betastream.serve.lookups import Lookups
from betastream.serve.metrics import pipeline_metrics
from betastream.serve.metrics.exposition import render
from betastream.serve.metrics.incident_metrics import incident_families
from betastream.serve.survey.loop import SurveyStatus
from betastream.serve.survey.process import SurveyProcess
from betastream.settings import Settings
from betastream.settings.agreement import replica_fingerprints
from betastream.settings.reloading import SettingsFile
from betastream.settings.schema import Override
from betastream.store.connection import REDIS_ERRORS, connect
from betastream.store.members import MemberReport, report_member, sign_off
from betastream.store.reads import read_ads, read_store_hours
from betastream.store.status import Status, misread_message, read_caught_up, read_status
from betastream.store.store import Store
from betastream.store.stored_incidents import read_judgement
from betastream.store.stored_priors import read_campaign_prior
from betastream.store.writes import takes_writes
from betastream.views.history_view import HistoryView, history_of, history_view

log = logging.getLogger(__name__)
T = TypeVar("T")
_REPORT_SECONDS = 2
_NOTHING_LEARNED = PriorBook(STARTING_PRIOR, {}, {})


def unseen_campaign(name: str | None) -> HTTPException:
    """The answer for a campaign that the store does not have."""
    return HTTPException(404, f"no ad has been seen in campaign {name!r}")


def unseen(ad_id: str) -> HTTPException:
    """The answer for an ad that the store does not have."""
    return HTTPException(404, f"no event has been seen for ad {ad_id!r}")


class Service:
    """One replica. Its methods block on Redis and may raise its errors, which the application turns into a 503.

    `own_worker` names the worker that runs beside this replica, whose readiness is then part of its own.
    """

    def __init__(self, file: SettingsFile, settings: Settings, own_worker: str | None = None) -> None:
        self._file = file
        self.settings = settings
        self.redis_errors = 0
        self.lookups = Lookups(self.ads)
        self._own_worker = own_worker
        self._client = connect(settings)
        self._store = Store.find(self._client, settings)
        self._name = member_name()
        self._report = MemberReport(settings=replica_fingerprints(settings))
        self._reported_at = -math.inf
        self._disagreements: dict[str, list[list[str]]] = {}
        self._survey = SurveyProcess(settings, self._name)
        self.caught_up = read_caught_up(self._store)
        self.watchdog = Watchdog(lambda: takes_writes(self.settings))

    def refresh(self) -> None:
        """The server calls this several times a second. Raises BrokenExecutor if the survey's process has died."""
        if edits := self._file.edits():
            self.settings = self.settings.model_copy(update=edits)
            self._report = MemberReport(settings=replica_fingerprints(self.settings))
            self._reported_at = -math.inf
            self._survey.use(self.settings)
        self._survey.refresh()
        with suppress(*REDIS_ERRORS, UserError):
            store = self._find_store()
            self.caught_up = read_caught_up(store)
            if store and time.monotonic() - self._reported_at > _REPORT_SECONDS:
                self._reported_at = time.monotonic()
                report_member(store, "replicas", self._name, self._report)
                status = read_status(store)
                self._log_disagreements(status.disagreements)
                if self._is_working(status):
                    self.watchdog.note_progress()

    def close(self) -> None:
        self._survey.close()
        with suppress(*REDIS_ERRORS):
            if self._store:
                sign_off(self._store, "replicas", self._name)

    def status(self) -> Status:
        store = self._find_store()
        return read_status(store) if store else Status()

    def ads(self, ad_ids: list[str]) -> Scores:
        """Those of the ads that exist, as they are now."""
        counts, learned = AdCounts.none(), _NOTHING_LEARNED
        if store := self._store or self._find_store():
            counts, learned = read_ads(store, ad_ids, self.settings.measures)
        learned = self._survey.status.own_priors or learned
        book = replace(learned.with_stated(self.settings, counts), patterns=self.patterns)
        return Scores(counts, book, self._with_own_history(), Moment(time.time() * 1000, self.caught_up))

    def all_of(self, ad_ids: list[str]) -> Scores:
        """As `ads`, but raises a 404 if one is missing."""
        scores = self.ads(ad_ids)
        if missing := set(ad_ids).difference(scores.counts.ids):
            raise unseen(min(missing))
        return scores

    def ad(self, ad_id: str, campaign_if_unseen: str | None = None) -> Scores:
        """One ad. If it is missing, this raises a 404, unless a campaign is given to imagine it in."""
        if campaign_if_unseen is None:
            return self.all_of([ad_id])
        own = self.settings.ads.get(ad_id, Override())
        return self.ads([ad_id]) or self.imagined(ad_id, campaign_if_unseen, impressions=0, clicks=0, own=own)

    def imagined(self, ad_id: str, campaign: str, impressions: int, clicks: int, own: Override) -> Scores:
        """An ad that is not in the store, as it would be scored in that campaign."""
        learned = self._learned_for(campaign)
        counts = AdCounts.of([ad_id], [campaign], impressions, clicks)
        settings = self.settings.model_copy(update={"ads": {ad_id: own}})
        return Scores(counts, learned.with_stated(settings, counts), settings, Moment(time.time() * 1000))

    def ad_history(self, ad_id: str, by: BucketLength) -> HistoryView:
        """As it is now. Raises a 404 if the ad is missing."""
        ad = self.ad(ad_id)
        return history_of(ad.counts, by, ad.prior, self._with_own_history())

    def store_hours(self) -> HistoryView:
        """The whole store's hours, as they are now."""
        store = self._find_store()
        hours = read_store_hours(store) if store else Buckets.none()
        # Each shard keeps its own latest hours, so the oldest of them may be missing from others.
        hours = hours.latest(24 * self._with_own_history().history.days, hours.number.max(initial=0, keepdims=True))
        return history_view(hours, "hour", self.calendar, self._learned_for("").default.prior, self.settings.level)

    @property
    def patterns(self) -> Patterns:
        return self._survey.status.patterns

    @property
    def calendar(self) -> Calendar:
        return self._store.calendar if self._store else calendar_of()

    def judgement(self) -> Judgement:
        """The incidents as the store has them now. Raises a 503 if this replica's survey is not current."""
        self._require_current_survey()
        return self._latest_judgement()

    def _latest_judgement(self) -> Judgement:
        return self._survey.status.own_judgement or (read_judgement(self._store) if self._store else Judgement())

    def from_snapshot(self, question: Callable[..., T], *arguments: Any) -> T:
        """Calls a method of the latest Snapshot, such as Snapshot.ad_page. Raises a 503 if that is not current."""
        self._require_current_survey()
        return self._survey.ask(question, *arguments)

    def _require_current_survey(self) -> None:
        # This raises while Redis is away, so that no route shows figures then.
        self._find_store()
        if problem := self._survey.problem:
            raise HTTPException(503, problem)

    def problem(self) -> str | None:
        """Why the replica is not ready, if it is not."""
        status = self.status()
        if self._store and (misread := misread_message(self._store, status)):
            return misread
        if self._own_worker:
            worker = status.workers.get(self._own_worker)
            if worker is None or worker.problem:
                return f"ingest: {worker.problem if worker else 'no word from the worker'}"
        return self._survey.problem

    def metrics(self) -> bytes:
        """A whole scrape. Without Redis it has only the replica's own series, and does not raise."""
        survey = self._survey.status
        try:
            status = self.status()
            # A survey that fails for a moment must not end an incident's alert.
            judgement = self._latest_judgement()
        except (*REDIS_ERRORS, UserError):
            self.redis_errors += 1
            return self._own_metrics(survey, redis_up=False)
        shards = len(self._store.shards) if self._store else 1
        of_replica = self._own_metrics(survey, redis_up=True)
        of_store = render(pipeline_metrics.store_families(status, self.settings, shards))
        of_ads = b"" if self._survey.problem else survey.exposition
        return of_replica + of_store + render(incident_families(judgement, self.calendar)) + of_ads

    def _is_working(self, status: Status) -> bool:
        # The first survey of a large store may take any time.
        if self._survey.problem and self._survey.status.began_ms:
            return False
        if self._own_worker is None:
            return True
        return self._own_worker in status.workers and not status.workers[self._own_worker].is_stuck

    def _own_metrics(self, survey: SurveyStatus, redis_up: bool) -> bytes:
        return render(pipeline_metrics.replica_families(survey, self._file, redis_up, self.redis_errors))

    def _with_own_history(self) -> Settings:
        return self._store.with_own_history(self.settings) if self._store else self.settings

    def _learned_for(self, campaign: str) -> PriorBook:
        store = self._store or self._find_store()
        own = self._survey.status.own_priors
        return own or (read_campaign_prior(store, campaign) if store else _NOTHING_LEARNED)

    def _find_store(self) -> Store | None:
        self._store = Store.find(self._client, self.settings)
        return self._store

    def _log_disagreements(self, disagreements: dict[str, list[list[str]]]) -> None:
        if disagreements and disagreements != self._disagreements:
            sides = {name: " against ".join(map(", ".join, groups)) for name, groups in disagreements.items()}
            listed = "; ".join(f"{name}: {processes}" for name, processes in sides.items())
            log.warning("processes on this store have different settings; %s", listed)
        self._disagreements = disagreements
