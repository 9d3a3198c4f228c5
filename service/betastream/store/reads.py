"""Reading ads' records and their history."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.record import AdCounts
from betastream.scoring.priorbook import PriorBook, PriorEntry
from betastream.stats.arrays import Floats
from betastream.store import scripts
from betastream.store.byte_formats import STORE_HOUR, CountsBuilder, campaign_of
from betastream.store.cell_reads import with_cells
from betastream.store.keys import Shard
from betastream.store.store import Store
from betastream.store.stored_priors import read_typical, unpack_drift, unpack_entry

_SAMPLE_NUMBERS = 4
_NO_SAMPLE = bytes(8 * _SAMPLE_NUMBERS)
_PAGE_ADS = 2000


def read_ads(
    store: Store, ad_ids: Iterable[str], measures: Collection[str] = (), cells: bool = True
) -> tuple[AdCounts, PriorBook]:
    """Those of up to a few thousand ads that exist, with their cells, and the learned priors that apply."""
    wanted = list(dict.fromkeys(ad_ids))
    builder = CountsBuilder()
    ad_priors: dict[str, PriorEntry] = {}
    campaign_priors: dict[str, PriorEntry] = {}
    cell_lists: list[bytes] = []
    default_prior = drift = None
    for shard, rows in store.by_shard(wanted):
        ids = [wanted[row] for row in rows]
        reply = scripts.READ.run(store.client, shard, *ids)
        records, entries, of_ads, of_campaigns, (default_prior, drift), lists, retracted = reply
        builder.add(ids, records, entries, retracted)
        cell_lists += [listed or b"" for listed in compress(lists, records)]
        for ad_id, record, of_ad, of_campaign in zip(ids, records, of_ads, of_campaigns, strict=True):
            if of_ad:
                ad_priors[ad_id] = unpack_entry(of_ad)
            if record and of_campaign:
                campaign_priors[campaign_of(record).decode()] = unpack_entry(of_campaign)

    typical = read_typical(store, measures)
    book = PriorBook(unpack_entry(default_prior), campaign_priors, ad_priors, typical, unpack_drift(drift))
    counts = _built(store, builder, measures)
    return with_cells(store, counts, cell_lists) if cells else counts, book


def read_all_ads(store: Store, measures: Collection[str] = ()) -> AdCounts:
    """Every ad once, without its cells. Each is read atomically, but not all at the same moment."""
    builder = CountsBuilder()
    seen: set[str] = set()
    for shard in store.shards:
        for page, entries, retracted in _pages(store, shard):
            ids, records = list(map(bytes.decode, page[::2])), page[1::2]
            # A scan may repeat an ad.
            if not seen.isdisjoint(ids):
                records = [None if ad_id in seen else record for ad_id, record in zip(ids, records, strict=True)]
            seen.update(ids)
            builder.add(ids, records, entries, retracted)
    return _built(store, builder, measures)


def read_store_hours(store: Store) -> Buckets:
    """The whole store's hours, as those of one ad. Resetting or removing an ad leaves them as they are."""
    rows = [
        (int(hour), *STORE_HOUR.unpack(packed))
        for shard in store.shards
        for hour, packed in store.read_bytes(shard, "store_hours").items()
    ]
    hour, impressions, clicks = np.array(rows).reshape(-1, 3).T
    # A shard's own hour may be below 0, since an import puts all of the hours into one shard.
    total = Buckets.summed(np.zeros(len(rows), np.intp), hour.astype(np.intp), impressions, clicks)
    # The sum is below 0 only while a correction has come and its event has not.
    return Buckets.summed(total.ad, total.number, np.maximum(total.impressions, 0), np.maximum(total.clicks, 0))


def _pages(store: Store, shard: Shard) -> Iterator[list[list[Any]]]:
    """What lua/scan.lua gives, without the cursor. Redis makes the next page while one is unpacked."""
    with ThreadPoolExecutor(1) as thread:
        cursor = None
        reading = thread.submit(scripts.SCAN.run, store.client, shard, 0)
        while cursor != b"0":
            cursor, *page = reading.result()
            if cursor != b"0":
                reading = thread.submit(scripts.SCAN.run, store.client, shard, cursor)
            yield page


def _built(store: Store, builder: CountsBuilder, measures: Collection[str]) -> AdCounts:
    """The builder's ads, with their samples of those measures."""
    counts = builder.build(store.calendar, has_history=store.time_zone is not None)
    if not (measures and len(counts)):
        return counts
    tables: Floats = np.zeros((len(measures), len(counts), _SAMPLE_NUMBERS))
    for shard, own in store.by_shard(counts.ids.tolist()):
        for start in range(0, len(own), _PAGE_ADS):
            rows = own[start : start + _PAGE_ADS]
            fields = [f"{name}:{ad_id}" for name in measures for ad_id in counts.ids[rows]]
            samples: Any = store.client.hmget(shard.key("measures"), fields)
            packed = b"".join(sample or _NO_SAMPLE for sample in samples)
            tables[:, rows] = np.frombuffer(packed, "<f8").reshape(len(measures), len(rows), _SAMPLE_NUMBERS)
    return replace(counts, samples=dict(zip(measures, tables, strict=True)))
