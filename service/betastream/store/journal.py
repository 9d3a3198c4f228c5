"""The store's list of what a replay from Kafka would not bring back: loads, resets and removals."""

import secrets

import msgspec

from betastream.store.store import Store


class Entry(msgspec.Struct):
    action: str
    subject: str
    ads: int
    at_ms: float = 0
    first_ms: float = 0
    last_ms: float = 0
    """With `first_ms`, the span of a load's events."""


def record(store: Store, entry: Entry, key: str | None = None) -> None:
    """An entry that already stands under `key` is kept."""
    packed = msgspec.json.encode(msgspec.structs.replace(entry, at_ms=store.now_ms()))
    store.client.hsetnx(store.home.key("history"), key or secrets.token_hex(8), packed)


def entries(store: Store) -> dict[str, Entry]:
    """The oldest first."""
    found = {key: msgspec.json.decode(packed, type=Entry) for key, packed in store.read(store.home, "history").items()}
    return dict(sorted(found.items(), key=lambda item: item[1].at_ms))
