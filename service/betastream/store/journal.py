"""What commands did to the store, which a replay from Kafka would not bring back. `betastream history` lists it."""

import secrets

import msgspec

from betastream.counts.calendar import QUARTER_HOUR_MS
from betastream.store import scripts
from betastream.store.store import Store


class JournalEntry(msgspec.Struct):
    """One thing that a command did to the store."""

    action: str
    subject: str
    ads: int
    at_ms: float = 0
    first_ms: float = 0
    last_ms: float = 0
    """With `first_ms`, the span of a load's events."""

    @property
    def has_only_dates(self) -> bool:
        """Whether a load's rows gave days and no times. Its span then ends just before some zone's midnight."""
        return (self.last_ms + 1) % QUARTER_HOUR_MS == 0


def record(store: Store, entry: JournalEntry, key: str | None = None) -> None:
    """Stamps the entry with Redis's time. An entry that already stands under `key` is kept."""
    packed = msgspec.json.encode(msgspec.structs.replace(entry, at_ms=store.now_ms()))
    scripts.JOURNAL.run(store.client, store.home, key or secrets.token_hex(8), packed)


def entries(store: Store) -> dict[str, JournalEntry]:
    """By key, the oldest first."""
    stored = store.read(store.home, "history")
    found = {key: msgspec.json.decode(packed, type=JournalEntry) for key, packed in stored.items()}
    return dict(sorted(found.items(), key=lambda item: item[1].at_ms))
