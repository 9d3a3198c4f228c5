"""Replicas share the priors and the drift that one of them learns. Each applies what its settings state over those."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from redis import ResponseError

from betastream.counts.record import AdCounts
from betastream.scoring.fitting import learn_book, learn_drift, with_every_stated
from betastream.scoring.priorbook import DriftEntry, PriorBook
from betastream.serve.survey.past_days import PastDaysCache
from betastream.settings import Settings
from betastream.settings.agreement import disagreements, replica_fingerprints
from betastream.store.locks import FittingLock
from betastream.store.members import live_members
from betastream.store.store import Store
from betastream.store.stored_priors import read_learned, write_priors

_UNSTATED: dict[str, object] = {"prior": None, "drift": None, "campaigns": {}, "ads": {}}


class LearnedPriors(NamedTuple):
    """The learned priors for one survey."""

    book: PriorBook
    is_stored: bool
    """False if this replica learned them for itself, because Redis had none or took none."""
    is_fitted_here: bool = True


class SharedPriors:
    """One replica's part in the sharing."""

    def __init__(self, replica: str) -> None:
        self._replica = replica
        self._lock: FittingLock | None = None
        self._drift: PastDaysCache[DriftEntry] = PastDaysCache()

    def learned(
        self,
        store: Store | None,
        settings: Settings,
        counts: AdCounts,
        sample: AdCounts,
        now_ms: float,
        lock_seconds: float,
    ) -> LearnedPriors:
        """The holder of the lock fits and stores them, and the others read them. A refused write is no failure.

        The priors are learned from `counts`, and the drift from the `sample` of them.
        """
        book = None
        if store:
            self._lock = self._lock or FittingLock(store)
            # Redis refuses writes when it is full, when it is a replica itself, or by its access rules.
            with suppress(ResponseError):
                if self._lock.take(lock_seconds):
                    book = self._learn(settings, counts, sample, now_ms)
                    write_priors(store, "learned", book)
                    write_priors(
                        store, "priors", with_every_stated(book, self._agreed_settings(store, settings), counts)
                    )
                    return LearnedPriors(book, is_stored=True)
                if stored := read_learned(store, settings.measures):
                    return LearnedPriors(stored, is_stored=True, is_fitted_here=False)
        return LearnedPriors(book or self._learn(settings, counts, sample, now_ms), is_stored=False)

    def resign(self) -> None:
        if self._lock:
            self._lock.release()

    def _learn(self, settings: Settings, counts: AdCounts, sample: AdCounts, now_ms: float) -> PriorBook:
        book = learn_book(counts, settings)
        today = int(counts.calendar.day(now_ms))
        drift = self._drift.get(sample, now_ms, lambda: learn_drift(sample, book, today))
        return replace(book, drift=drift)

    def _agreed_settings(self, store: Store, settings: Settings) -> Settings:
        """Ad servers that read Redis get a stated prior only while no replica's settings contradict it."""
        by_replica = {name: each.settings for name, each in live_members(store, "replicas", store.now_ms()).items()}
        disputed = disagreements(by_replica | {self._replica: replica_fingerprints(settings)})
        return settings.model_copy(update={name: _UNSTATED[name] for name in _UNSTATED if name in disputed})
