"""Replicas share the priors that one of them learns. Each applies its own stated priors over those."""

from contextlib import suppress
from typing import NamedTuple

from redis import ResponseError

from betastream.counts.record import AdCounts
from betastream.scoring.fitting import learn_book, with_every_stated
from betastream.scoring.priorbook import PriorBook
from betastream.settings import Settings
from betastream.settings.agreement import disagreements, replica_fingerprints
from betastream.store import stored_priors
from betastream.store.members import live_members
from betastream.store.store import Store


class LearnedPriors(NamedTuple):
    book: PriorBook
    is_stored: bool
    """False if this replica learned them for itself, because Redis had none and took none."""


def learned_priors(
    store: Store, settings: Settings, counts: AdCounts, replica: str, lease_seconds: float
) -> LearnedPriors:
    """The holder of the lease fits and stores them, and the others read them. A refused write is no failure."""
    book = None
    # Redis refuses writes when it is full, when it is a replica itself, or by its access rules.
    with suppress(ResponseError):
        if stored_priors.take_lease(store, replica, lease_seconds):
            book = learn_book(counts, settings)
            stored_priors.write_priors(store, "learned", book)
            stored_priors.write_priors(
                store, "priors", with_every_stated(book, _agreed(store, settings, replica), counts)
            )
            return LearnedPriors(book, is_stored=True)
        if stored := stored_priors.read_learned(store, settings.measures):
            return LearnedPriors(stored, is_stored=True)
    return LearnedPriors(book or learn_book(counts, settings), is_stored=False)


def _agreed(store: Store, settings: Settings, replica: str) -> Settings:
    """Ad servers that read Redis get a stated prior only while no replica's settings contradict it."""
    by_replica = {name: each.settings for name, each in live_members(store, "replicas", store.now_ms()).items()}
    disputed = disagreements(by_replica | {replica: replica_fingerprints(settings)})
    unstated: dict[str, object] = {"prior": None, "campaigns": {}, "ads": {}}
    return settings.model_copy(update={name: value for name, value in unstated.items() if name in disputed})
