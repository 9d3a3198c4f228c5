"""What the routes need: fresh reads of the store, and the latest survey."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from fastapi import HTTPException

from betastream.counts.record import AdCounts
from betastream.runtime.errors import UserError
from betastream.runtime.processes import member_name
from betastream.scoring.priorbook import STARTING_PRIOR, PriorBook
from betastream.scoring.scores import Moment, Scores
from betastream.serve.metrics import pipeline_metrics
from betastream.serve.metrics.exposition import render
from betastream.serve.survey.process import Surveyor
from betastream.settings import Settings
from betastream.settings.agreement import replica_fingerprints
from betastream.settings.schema import Override
from betastream.store.connection import REDIS_ERRORS, connect
from betastream.store.members import MemberReport, report_member, sign_off
from betastream.store.reads import read_ads
from betastream.store.status import Status, misread_message, read_caught_up, read_status
from betastream.store.store import Store
from betastream.store.stored_priors import read_campaign_prior

log = logging.getLogger(__name__)
T = TypeVar("T")
_REPORT_SECONDS = 2
_NOTHING_LEARNED = PriorBook(STARTING_PRIOR, {}, {})


class Service:
    """`own_worker` names the worker that runs beside this service, whose readiness is then part of its own."""

    def __init__(self, settings: Settings, own_worker: str | None = None) -> None:
        self.settings, self._own_worker = settings, own_worker
        self._client = connect(settings)
        self._store = Store.find(self._client, settings)
        self._name, self._reported_at = member_name(), -math.inf
        self._report = MemberReport(settings=replica_fingerprints(settings))
        self._disputed: list[str] = []
        self.surveyor = Surveyor(settings, self._name)
        self.redis_errors = 0
        self._caught_up = read_caught_up(self._store)

    def refresh(self) -> None:
        """Called several times a second."""
        self.surveyor.refresh()
        with suppress(*REDIS_ERRORS, UserError):
            self._caught_up = read_caught_up(store := self._find_store())
            if store and time.monotonic() - self._reported_at > _REPORT_SECONDS:
                self._reported_at = time.monotonic()
                report_member(store, "replicas", self._name, self._report)
                self._log_disagreement(read_status(store))

    def _log_disagreement(self, status: Status) -> None:
        disputed = [
            f"{name}: {' against '.join(map(', '.join, groups))}" for name, groups in status.disagreements.items()
        ]
        if disputed and disputed != self._disputed:
            log.warning("processes on this store have different settings; %s", "; ".join(disputed))
        self._disputed = disputed

    def close(self) -> None:
        self.surveyor.close()
        with suppress(*REDIS_ERRORS):
            if self._store:
                sign_off(self._store, "replicas", self._name)

    def _find_store(self) -> Store | None:
        self._store = Store.find(self._client, self.settings)
        return self._store

    def status(self) -> Status:
        return read_status(store) if (store := self._find_store()) else Status()

    def ads(self, ad_ids: list[str]) -> Scores:
        """Those of the ads that exist, as they are now."""
        store = self._store or self._find_store()
        counts, book = (
            read_ads(store, ad_ids, self.settings.measures) if store else (AdCounts.of([], [], 0, 0), _NOTHING_LEARNED)
        )
        book = (self.surveyor.digest.own_priors or book).with_stated(self.settings, counts)
        return Scores(counts, book, self.settings, Moment(time.time() * 1000, self._caught_up))

    def all_of(self, ad_ids: list[str]) -> Scores:
        scores = self.ads(ad_ids)
        if missing := set(ad_ids).difference(scores.counts.ids):
            raise HTTPException(404, f"no event has been seen for ad {min(missing)!r}")
        return scores

    def ad(self, ad_id: str, campaign_if_unseen: str | None = None) -> Scores:
        if campaign_if_unseen is None:
            return self.all_of([ad_id])
        own = self.settings.ads.get(ad_id, Override())
        return self.ads([ad_id]) or self.imagined(ad_id, campaign_if_unseen, 0, 0, own)

    def imagined(self, ad_id: str, campaign: str, impressions: int, clicks: int, own: Override) -> Scores:
        """An ad that is not in the store, as it would be scored in that campaign."""
        store = self._store or self._find_store()
        book = self.surveyor.digest.own_priors or (read_campaign_prior(store, campaign) if store else _NOTHING_LEARNED)
        counts, settings = (
            AdCounts.of([ad_id], [campaign], impressions, clicks),
            self.settings.model_copy(update={"ads": {ad_id: own}}),
        )
        return Scores(counts, book.with_stated(settings, counts), settings, Moment(time.time() * 1000))

    def surveyed(self, question: Callable[..., T], *arguments: Any) -> T:
        self._find_store()
        if problem := self.surveyor.problem:
            raise HTTPException(503, problem)
        return self.surveyor.ask(question, *arguments)

    def problem(self) -> str | None:
        """Why the service is not ready, if it is not."""
        status = self.status()
        if self._store and (misread := misread_message(self._store, status)):
            return misread
        if self._own_worker:
            worker = status.workers.get(self._own_worker)
            if worker is None or worker.problem:
                return f"ingest: {worker.problem if worker else 'no word from the worker'}"
        return self.surveyor.problem

    def metrics(self) -> bytes:
        digest, figures = self.surveyor.digest, b""
        try:
            status = self.status()
        except (*REDIS_ERRORS, UserError):
            self.redis_errors += 1
        else:
            shards = len(self._store.shards) if self._store else 1
            figures = render(pipeline_metrics.store_families(status, self.settings, shards))
            figures += b"" if self.surveyor.problem else digest.exposition
        return render(pipeline_metrics.own_families(digest, bool(figures), self.redis_errors)) + figures
