"""Resetting, removing and pruning ads."""

import numpy as np

from betastream.counts.combinations import REFERENCE_DIGITS, segments_in
from betastream.settings import Settings
from betastream.store import journal, scripts
from betastream.store.encoding import STEP_WORK, StepEncoder
from betastream.store.journal import JournalEntry
from betastream.store.reads import read_all_ads
from betastream.store.segment_places import free_places, placed_segments
from betastream.store.store import Store
from betastream.store.writes import ShardWrite, write_shards

_ADS_NAMED = 20


def erase(
    store: Store, settings: Settings, action: str, ad_ids: list[str], idle_before_ms: float | None = None
) -> None:
    """A reset keeps the ads and their campaigns; any other action removes them. It also works when Redis is full."""
    encoder = StepEncoder(store.with_own_history(settings), len(store.shards))
    for shard, rows in store.by_shard(ad_ids):
        own = [ad_ids[row] for row in rows]
        for start in range(0, len(own), STEP_WORK):
            step = encoder.erase(own[start : start + STEP_WORK], keep=action == "reset", idle_before_ms=idle_before_ms)
            write_shards(store, [ShardWrite(shard, steps=[step], script=scripts.APPLY_WHEN_FULL)])
    subject = ", ".join(ad_ids[:_ADS_NAMED]) + (", ..." if len(ad_ids) > _ADS_NAMED else "")
    journal.record(store, JournalEntry(action, subject, len(ad_ids)))


def idle_ads(store: Store, before_ms: float) -> list[str]:
    """Ads without any event time are never idle, since nothing says how old they are."""
    counts = read_all_ads(store)
    return sorted(counts.ids[(counts.last_ms > 0) & (counts.last_ms < before_ms)])


def forget_empty_campaigns(store: Store) -> None:
    """Frees their places under store.max_campaigns."""
    used = {name.encode() for name in read_all_ads(store).campaigns}
    for shard in store.shards:
        for name in set(store.client.sscan_iter(shard.key("campaigns"), count=2000)) - used:
            store.client.srem(shard.key("campaigns"), name)


def forget_empty_segments(store: Store) -> None:
    """Frees their places under store.max_segment_values."""
    unused = placed_segments(store)
    for shard in store.shards:
        references: set[bytes] = set()
        for page in store.scan(shard, "ad_cells"):
            references.update(np.frombuffer(b"".join(page.values()), f"S{REFERENCE_DIGITS}").tolist())
        names = store.read_bytes(shard, "combinations")
        unused.difference_update(*(segments_in(names[reference].decode()) for reference in references))
    free_places(store, unused)
