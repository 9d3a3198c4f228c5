"""Resetting, removing and pruning ads."""

import numpy as np

from betastream.settings import Settings
from betastream.store import journal, offsets, scripts
from betastream.store.encoding import STEP_WORK, StepWriter
from betastream.store.keys import shard_numbers
from betastream.store.reads import read_all_ads
from betastream.store.store import Store


def erase(
    store: Store, settings: Settings, action: str, ad_ids: list[str], idle_before_ms: float | None = None
) -> None:
    """A reset keeps the ad and its campaign; any other action removes them."""
    subject = ", ".join(ad_ids[:20]) + (", ..." if len(ad_ids) > 20 else "")
    writer, numbers = StepWriter(settings, len(store.shards)), shard_numbers(ad_ids, len(store.shards))
    for shard in store.shards:
        own = [ad_ids[row] for row in np.flatnonzero(numbers == shard.number)]
        for start in range(0, len(own), STEP_WORK):
            step = writer.erase(own[start : start + STEP_WORK], action == "reset", idle_before_ms)
            offsets.commit(store, [offsets.Commit(shard, {}, [step], scripts.APPLY_WHEN_FULL)])
    journal.record(store, journal.Entry(action, subject, len(ad_ids)))


def idle_ads(store: Store, before_ms: float) -> list[str]:
    """Ads without any event time are never idle: nothing says how old they are."""
    counts = read_all_ads(store)
    return sorted(counts.ids[(counts.last_ms > 0) & (counts.last_ms < before_ms)])


def forget_empty_campaigns(store: Store) -> None:
    """Frees their places under store.max_campaigns."""
    used = {name.encode() for name in read_all_ads(store).campaigns}
    for shard in store.shards:
        for name in set(store.client.sscan_iter(shard.key("campaigns"), count=2000)) - used:
            store.client.srem(shard.key("campaigns"), name)
