"""The retractions that wait for their clicks, as commands see them. lua/retract.lua keeps them."""

from typing import Any

from betastream.counts.combinations import REFERENCE_DIGITS, reference_of
from betastream.store.byte_formats import WAITING_ROW
from betastream.store.keys import shard_numbers
from betastream.store.store import Store

_OF_AD = reference_of("")


def waiting_times_ms(store: Store, ad_ids: list[str]) -> list[list[float]]:
    """For each ad, the times of its retractions that have taken nothing yet."""
    with store.client.pipeline(transaction=False) as pipeline:
        for ad_id, number in zip(ad_ids, shard_numbers(ad_ids, len(store.shards)), strict=True):
            pipeline.hget(store.shards[number].key("waiting"), _OF_AD + ad_id)
        entries = pipeline.execute()
    return [[time_ms for time_ms, _, clicks, _ in WAITING_ROW.iter_unpack(each or b"") if clicks] for each in entries]


def forget_stray_retractions(store: Store) -> None:
    """Drops those that wait for ads which the store does not have."""
    for shard in store.shards:
        for page in filter(None, store.scan(shard, "waiting")):
            records: Any = store.client.hmget(shard.key("ads"), [field[REFERENCE_DIGITS:] for field in page])
            for (field, entry), record in zip(page.items(), records, strict=True):
                if not record and store.client.hdel(shard.key("waiting"), field) and field.startswith(_OF_AD.encode()):
                    clicks = sum(clicks for _, _, clicks, _ in WAITING_ROW.iter_unpack(entry))
                    store.client.hincrbyfloat(shard.key("totals"), "waiting", -clicks)
