"""The latest judgement, kept in the store so that all replicas show the same incidents, also after a restart."""

from typing import Any

import msgspec

from betastream.scoring.open_incidents import Judgement
from betastream.store.store import Store


def read_judgement(store: Store) -> Judgement:
    """An empty one until a replica has stored its first."""
    packed: Any = store.client.get(store.home.key("incidents"))
    return msgspec.json.decode(packed, type=Judgement) if packed else Judgement()


def write_judgement(store: Store, judgement: Judgement) -> None:
    """Only the replica that holds the fitting lock calls it."""
    store.client.set(store.home.key("incidents"), msgspec.json.encode(judgement))
