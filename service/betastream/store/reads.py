"""Reading ads."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.priorbook import PriorBook, PriorEntry
from betastream.stats.arrays import Floats
from betastream.store import scripts
from betastream.store.keys import RECORD_BYTES, CountsBuilder, shard_numbers
from betastream.store.store import Store
from betastream.store.stored_priors import read_typical, unpack_entry


def read_ads(store: Store, ad_ids: Iterable[str], measures: Collection[str] = ()) -> tuple[AdCounts, PriorBook]:
    """Those of up to a few thousand ads that exist, with the priors that apply to them."""
    wanted = list(dict.fromkeys(ad_ids))
    numbers = shard_numbers(wanted, len(store.shards)).tolist()
    builder = CountsBuilder()
    ads: dict[str, PriorEntry] = {}
    campaigns: dict[str, PriorEntry] = {}
    default = None
    for number in set(numbers):
        ids = [ad_id for ad_id, its in zip(wanted, numbers, strict=True) if its == number]
        records, own, shared, default = scripts.READ.run(store.client, store.shards[number], *ids)
        builder.add([ad_id for ad_id, record in zip(ids, records, strict=True) if record], list(filter(None, records)))
        for ad_id, record, own_prior, shared_prior in zip(ids, records, own, shared, strict=True):
            if own_prior:
                ads[ad_id] = unpack_entry(own_prior)
            if record and shared_prior:
                campaigns[record[RECORD_BYTES:].decode()] = unpack_entry(shared_prior)
    counts = builder.build()
    if measures and len(counts):
        counts = replace(counts, samples=_read_samples(store, counts, measures))
    return counts, PriorBook(unpack_entry(default), campaigns, ads, read_typical(store, measures))


def _read_samples(store: Store, counts: AdCounts, measures: Collection[str]) -> dict[str, Floats]:
    tables, numbers = np.zeros((len(measures), len(counts), 4)), shard_numbers(counts.ids.tolist(), len(store.shards))
    for number in set(numbers.tolist()):
        fields = [f"{name}:{ad_id}" for name in measures for ad_id in counts.ids[numbers == number]]
        packed: Any = store.client.hmget(store.shards[number].key("measures"), fields)
        joined = b"".join(each or bytes(32) for each in packed)
        tables[:, numbers == number] = np.frombuffer(joined, "<f8").reshape(len(measures), -1, 4)
    return dict(zip(measures, tables, strict=True))


def read_all_ads(store: Store, measures: Collection[str] = ()) -> AdCounts:
    """Every ad once. Each is read atomically, but not all at the same moment."""
    builder = CountsBuilder()
    seen: set[str] = set()
    for shard in store.shards:
        for page in store.scan(shard, "ads"):
            ids, records = list(map(bytes.decode, page)), list(page.values())
            if not seen.isdisjoint(ids):
                new = np.flatnonzero([ad_id not in seen for ad_id in ids])
                ids, records = [ids[row] for row in new], [records[row] for row in new]
            seen.update(ids)
            builder.add(ids, records)
    counts = builder.build()
    pages = [_read_samples(store, counts[at : at + 2000], measures) for at in range(0, len(counts), 2000) if measures]
    return replace(counts, samples={name: np.concatenate([page[name] for page in pages]) for name in measures if pages})
