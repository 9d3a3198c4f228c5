"""Reading ads' records."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.priorbook import PriorBook, PriorEntry
from betastream.stats.arrays import Floats
from betastream.store import scripts
from betastream.store.byte_formats import CountsBuilder, campaign_of
from betastream.store.keys import shard_numbers
from betastream.store.store import Store
from betastream.store.stored_priors import read_typical, unpack_entry

_SAMPLE_NUMBERS = 4
_NO_SAMPLE = bytes(8 * _SAMPLE_NUMBERS)
_PAGE_ADS = 2000


def read_ads(store: Store, ad_ids: Iterable[str], measures: Collection[str] = ()) -> tuple[AdCounts, PriorBook]:
    """Those of up to a few thousand ads that exist, with the learned priors that apply to them."""
    wanted = list(dict.fromkeys(ad_ids))
    ids_by_shard: dict[int, list[str]] = {}
    for ad_id, number in zip(wanted, shard_numbers(wanted, len(store.shards)).tolist(), strict=True):
        ids_by_shard.setdefault(number, []).append(ad_id)

    builder = CountsBuilder()
    ad_priors: dict[str, PriorEntry] = {}
    campaign_priors: dict[str, PriorEntry] = {}
    default_prior = None
    for number, ids in sorted(ids_by_shard.items()):
        records, of_ads, of_campaigns, default_prior = scripts.READ.run(store.client, store.shards[number], *ids)
        found = {ad_id: record for ad_id, record in zip(ids, records, strict=True) if record}
        builder.add(list(found), list(found.values()))
        for ad_id, record, of_ad, of_campaign in zip(ids, records, of_ads, of_campaigns, strict=True):
            if of_ad:
                ad_priors[ad_id] = unpack_entry(of_ad)
            if record and of_campaign:
                campaign_priors[campaign_of(record).decode()] = unpack_entry(of_campaign)

    book = PriorBook(unpack_entry(default_prior), campaign_priors, ad_priors, read_typical(store, measures))
    return _with_samples(store, builder.build(), measures), book


def read_all_ads(store: Store, measures: Collection[str] = ()) -> AdCounts:
    """Every ad once. Each is read atomically, but not all at the same moment."""
    builder = CountsBuilder()
    seen: set[str] = set()
    for shard in store.shards:
        for page in store.scan(shard, "ads"):
            ids, records = list(map(bytes.decode, page)), list(page.values())
            # A scan may repeat an ad.
            if not seen.isdisjoint(ids):
                new = [row for row, ad_id in enumerate(ids) if ad_id not in seen]
                ids, records = [ids[row] for row in new], [records[row] for row in new]
            seen.update(ids)
            builder.add(ids, records)
    return _with_samples(store, builder.build(), measures)


def _with_samples(store: Store, counts: AdCounts, measures: Collection[str]) -> AdCounts:
    if not (measures and len(counts)):
        return counts
    tables: Floats = np.zeros((len(measures), len(counts), _SAMPLE_NUMBERS))
    numbers = shard_numbers(counts.ids.tolist(), len(store.shards))
    for number in set(numbers.tolist()):
        own = np.flatnonzero(numbers == number)
        for start in range(0, len(own), _PAGE_ADS):
            rows = own[start : start + _PAGE_ADS]
            fields = [f"{name}:{ad_id}" for name in measures for ad_id in counts.ids[rows]]
            samples: Any = store.client.hmget(store.shards[number].key("measures"), fields)
            packed = b"".join(sample or _NO_SAMPLE for sample in samples)
            tables[:, rows] = np.frombuffer(packed, "<f8").reshape(len(measures), len(rows), _SAMPLE_NUMBERS)
    return replace(counts, samples=dict(zip(measures, tables, strict=True)))
