"""The priors in force, kept beside the counts so that every reader uses the same ones."""

from typing import Any

from betastream.scoring.priorbook import STARTING_PRIOR, PriorBook, PriorEntry
from betastream.store.layout import shard_numbers
from betastream.store.store import Store

_PAGE = 2000


def pack_entry(entry: PriorEntry) -> str:
    return f"{entry.alpha!r} {entry.beta!r} {entry.source} {entry.pooled_ctr!r}"


def unpack_entry(packed: bytes | None) -> PriorEntry:
    if not packed:
        return STARTING_PRIOR
    alpha, beta, source, pooled_ctr = packed.decode().split()[:4]
    return PriorEntry(float(alpha), float(beta), source, float(pooled_ctr))


def write_priors(store: Store, book: PriorBook) -> None:
    """Each shard gets every campaign's prior, so that one script call on one shard can answer for an ad."""
    shared = {"default": book.default} | {f"campaign:{name}": entry for name, entry in book.campaigns.items()}
    numbers = dict(zip(book.ads, shard_numbers(list(book.ads), len(store.shards)), strict=True))
    for shard in store.shards:
        own = {f"ad:{ad_id}": entry for ad_id, entry in book.ads.items() if numbers[ad_id] == shard.number}
        wanted = {field.encode(): pack_entry(entry).encode() for field, entry in (shared | own).items()}
        stored = {field: packed for page in store.scan(shard, "priors") for field, packed in page.items()}
        changed: list[Any] = list(wanted.items() - stored.items())
        for start in range(0, len(changed), _PAGE):
            store.client.hset(shard.key("priors"), mapping=dict(changed[start : start + _PAGE]))
        stale = list(stored.keys() - wanted.keys())
        for start in range(0, len(stale), _PAGE):
            store.client.hdel(shard.key("priors"), *stale[start : start + _PAGE])


def read_priors(store: Store) -> PriorBook:
    groups: dict[str, dict[str, PriorEntry]] = {"default": {}, "campaign": {}, "ad": {}}
    for shard in store.shards:
        for page in store.scan(shard, "priors"):
            for field, packed in page.items():
                group, _, name = field.decode().partition(":")
                groups[group][name] = unpack_entry(packed)
    return PriorBook(groups["default"].get("", STARTING_PRIOR), groups["campaign"], groups["ad"])


def read_campaign_prior(store: Store, campaign: str) -> PriorBook:
    entries: Any = store.client.hmget(store.home.key("priors"), ["default", f"campaign:{campaign}"])
    return PriorBook(unpack_entry(entries[0]), {campaign: unpack_entry(entries[1])} if entries[1] else {}, {})


def take_lease(store: Store, holder: str, seconds: float) -> bool:
    """Whether `holder` is the one replica that fits the priors for now."""
    key, milliseconds = store.home.key("lease"), int(seconds * 1000)
    if store.client.set(key, holder, nx=True, px=milliseconds):
        return True
    return store.client.get(key) == holder.encode() and bool(store.client.pexpire(key, milliseconds))


def release_lease(store: Store, holder: str) -> None:
    if store.client.get(store.home.key("lease")) == holder.encode():
        store.client.delete(store.home.key("lease"))
