"""Priors and the drift, kept beside the counts so that every reader uses the same ones.

The hash `learned` is for replicas. The hash `priors` has the stated ones too, and is for ad servers that read Redis.
"""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal

from betastream.scoring.priorbook import STARTING_DRIFT, STARTING_PRIOR, DriftEntry, PriorBook, PriorEntry
from betastream.stats.drift import Drift
from betastream.stats.models import Typical
from betastream.store.keys import Shard, shard_numbers
from betastream.store.store import Store

_PAGE = 2000


def _pack_entry(entry: PriorEntry) -> str:
    return f"{entry.alpha!r} {entry.beta!r} {entry.source} {entry.pooled_ctr!r}"


def unpack_entry(packed: bytes | None) -> PriorEntry:
    """Where nothing is stored, the starting prior."""
    if not packed:
        return STARTING_PRIOR
    alpha, beta, source, pooled_ctr = packed.decode().split()[:4]
    return PriorEntry(float(alpha), float(beta), source, float(pooled_ctr))


def _pack_drift(entry: DriftEntry, store: Store) -> bytes:
    """The zone's present offset is for ad servers, whose script has no other way to tell the day."""
    offset = datetime.now(store.calendar.zone).utcoffset()
    offset_ms = round(offset.total_seconds() * 1000) if offset else 0
    return " ".join(map(str, [*entry.values, entry.source, offset_ms])).encode()


def unpack_drift(packed: bytes | None) -> DriftEntry:
    """Where nothing is stored, the starting drift."""
    if not packed:
        return STARTING_DRIFT
    *values, source = packed.decode().split()[:4]
    return DriftEntry(Drift(*map(float, values)), source)


def write_priors(store: Store, key: Literal["learned", "priors"], book: PriorBook) -> None:
    """Each shard gets every campaign's prior, so that one script call on one shard can answer for an ad."""
    shared = {"default": book.default} | {f"campaign:{name}": entry for name, entry in book.campaigns.items()}
    typical = {f"measure:{name}".encode(): json.dumps(each._asdict()).encode() for name, each in book.measures.items()}
    # Without a drift, ad servers take the lifetime posterior. That is all that a store without a history can give.
    has_drift = store.time_zone and not book.drift.is_off
    drift = {b"drift": _pack_drift(book.drift, store)} if has_drift else {}
    numbers = dict(zip(book.ads, shard_numbers(list(book.ads), len(store.shards)), strict=True))
    for shard in store.shards:
        own = {f"ad:{ad_id}": entry for ad_id, entry in book.ads.items() if numbers[ad_id] == shard.number}
        priors = {field.encode(): _pack_entry(entry).encode() for field, entry in (shared | own).items()}
        _replace_hash(store, shard, key, priors | typical | drift)


def _replace_hash(store: Store, shard: Shard, key: str, wanted: dict[bytes, bytes]) -> None:
    """Writes only what differs, a page at a time, so that readers never find it empty."""
    stored = {field: packed for page in store.scan(shard, key) for field, packed in page.items()}
    changed: list[Any] = list(wanted.items() - stored.items())
    for start in range(0, len(changed), _PAGE):
        store.client.hset(shard.key(key), mapping=dict(changed[start : start + _PAGE]))
    stale = list(stored.keys() - wanted.keys())
    for start in range(0, len(stale), _PAGE):
        store.client.hdel(shard.key(key), *stale[start : start + _PAGE])


def read_typical(store: Store, measures: Collection[str]) -> dict[str, Typical]:
    """What has been learned of each of those measures so far."""
    if not measures:
        return {}
    packed: Any = store.client.hmget(store.home.key("learned"), [f"measure:{name}" for name in measures])
    return {name: Typical(**json.loads(each)) for name, each in zip(measures, packed, strict=True) if each}


def read_learned(store: Store, measures: Collection[str]) -> PriorBook | None:
    """None until a replica has stored them."""
    groups: dict[str, dict[str, PriorEntry]] = {"default": {}, "campaign": {}, "ad": {}}
    for shard in store.shards:
        for page in store.scan(shard, "learned"):
            for field, packed in page.items():
                group, _, name = field.decode().partition(":")
                if group in groups:
                    groups[group][name] = unpack_entry(packed)
    if not groups["default"]:
        return None
    drift: Any = store.client.hget(store.home.key("learned"), "drift")
    typical = read_typical(store, measures)
    return PriorBook(groups["default"][""], groups["campaign"], groups["ad"], typical, unpack_drift(drift))


def read_campaign_prior(store: Store, campaign: str) -> PriorBook:
    """A book with just enough in it to score an ad of that campaign."""
    stored: Any = store.client.hmget(store.home.key("learned"), ["default", f"campaign:{campaign}", "drift"])
    default, own, drift = stored
    return PriorBook(unpack_entry(default), {campaign: unpack_entry(own)} if own else {}, {}, drift=unpack_drift(drift))
