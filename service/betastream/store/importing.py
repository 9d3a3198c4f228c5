"""Builds a store from an export, with any number of shards."""

import secrets
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import redis

from betastream import limits
from betastream.errors import UserError
from betastream.settings import Settings
from betastream.store.archive import Page, read_archive
from betastream.store.connection import refuse_eviction
from betastream.store.layout import FORMAT, IMPORTING, RECORD_BYTES, Shard
from betastream.store.store import Store

_NO_AD = bytes(8)
_DIGESTS_PER_MEMBER = 250


class _Sighting(NamedTuple):
    """See lua/sightings.lua."""

    packed: bytes
    ad: bytes
    is_click: bool
    first_ms: int
    last_ms: int


def _sightings(entry: bytes) -> list[_Sighting]:
    found = []
    while entry:
        head = int.from_bytes(entry[:6], "little")
        size = 20 if head & 2 else 14
        span = int.from_bytes(entry[14:size], "little")
        found.append(_Sighting(entry[:size], entry[6:14], bool(head & 1), head >> 3, (head >> 3) + span))
        entry = entry[size:]
    return found


def _ad_for_shard(sighting: _Sighting, among: list[_Sighting]) -> bytes:
    """A click that names no ad stays with its nearest impression."""
    if sighting.ad != _NO_AD:
        return sighting.ad
    gaps = [
        (max(each.first_ms - sighting.last_ms, sighting.first_ms - each.last_ms), each.ad)
        for each in among
        if not each.is_click
    ]
    return min(gaps, default=(0, _NO_AD))[1]


class _Import:
    def __init__(self, client: redis.Redis, shards: list[Shard], window_ms: int) -> None:
        self._client, self._shards, self._slot_ms = client, shards, -(-window_ms // 60)
        self._meta: dict[bytes, bytes] = {}
        self._totals: Counter[bytes] = Counter()

    def add(self, page: Page) -> None:
        if not page.fields:
            return
        if page.key == "meta":
            self._add_meta(page)
        elif page.key == "totals":
            self._add_totals(page)
        elif page.key == "rejects":
            self._client.rpush(self._shards[0].key("rejects"), *(entry for _, entry in page.fields))
        elif page.key == "join":
            self._add_join(page)
        elif page.key in ("ads", "measures", "join_ads"):
            self._add_by_ad(page)
        else:
            for shard in self._shards[: 1 if page.key == "history" else None]:
                self._write(shard, page.key, dict(page.fields))

    def finish(self) -> None:
        """Shard 0 gets its id last, since that is what makes the store exist."""
        if self._totals:
            self._write(self._shards[0], "totals", self._totals)
        self._client.ltrim(self._shards[0].key("rejects"), 0, limits.REJECTS_KEPT - 1)
        # A new id, or the old store and this one would share a consumer group and each get half of the partitions.
        identity = {b"id": secrets.token_hex(8), b"format": FORMAT, b"shards": len(self._shards)}
        for shard in reversed(self._shards):
            self._write(shard, "meta", {**self._meta, **identity})

    def _write(self, shard: Shard, key: str, fields: Any) -> None:
        self._client.hset(shard.key(key), mapping=fields)

    def _add_meta(self, page: Page) -> None:
        for field, value in page.fields:
            self._meta[field] = max(self._meta.get(field, value), value, key=int) if field == b"horizon" else value

    def _add_totals(self, page: Page) -> None:
        for field, text in page.fields:
            value, extreme = int(float(text)), {b"first_event": min, b"last_event": max}.get(field)
            self._totals[field] = (
                extreme(self._totals.get(field, value), value) if extreme else self._totals[field] + value
            )

    def _add_by_ad(self, page: Page) -> None:
        parts: defaultdict[Shard, dict[bytes, bytes]] = defaultdict(dict)
        for field, value in page.fields:
            ad_id = {"ads": field, "measures": field.partition(b":")[2], "join_ads": value}[page.key]
            parts[self._shards[zlib.crc32(ad_id) % len(self._shards)]][field] = value
        for shard, fields in parts.items():
            self._write(shard, page.key, fields)
            if page.key == "ads" and (campaigns := {record[RECORD_BYTES:] for record in fields.values()} - {b""}):
                self._client.sadd(shard.key("campaigns"), *campaigns)

    def _add_join(self, page: Page) -> None:
        parts: defaultdict[Shard, defaultdict[bytes, set[_Sighting]]] = defaultdict(lambda: defaultdict(set))
        for digest, entry in page.fields:
            for sighting in (sightings := _sightings(entry)):
                checksum = int.from_bytes(_ad_for_shard(sighting, sightings)[:4], "little")
                parts[self._shards[checksum % len(self._shards)]][digest].add(sighting)
        for shard, entries in parts.items():
            slots = defaultdict(list)
            held: Any = self._client.hmget(shard.key("join"), list(entries))
            for (digest, own), earlier in zip(entries.items(), held, strict=True):
                own.update(_sightings(earlier or b""))
                slots[max(each.last_ms for each in own) // self._slot_ms + 1].append(digest)
            self._write(
                shard, "join", {digest: b"".join(each.packed for each in own) for digest, own in entries.items()}
            )
            members = {
                bytes([len(part := due[at : at + _DIGESTS_PER_MEMBER])]) + b"".join(part): slot * self._slot_ms
                for slot, due in slots.items()
                for at in range(0, len(due), _DIGESTS_PER_MEMBER)
            }
            self._client.zadd(shard.key("join_due"), members, gt=True)


def import_store(client: redis.Redis, settings: Settings, path: Path) -> Store:
    """Into an empty prefix. An import that was interrupted starts again."""
    refuse_eviction(client)
    pages = read_archive(path)
    exported_shards = next(pages).shards
    # A damaged file is found before anything is written.
    for _ in pages:
        pass
    every = [Shard(settings.store.prefix, number) for number in range(256)]
    hold = every[0].key("hold")
    interrupted = client.get(hold) == IMPORTING
    if not interrupted and any(client.exists(shard.key("meta")) for shard in every):
        raise UserError(f"Redis already holds a store under the prefix {settings.store.prefix!r}; choose another")
    client.set(hold, IMPORTING)
    for shard in every:
        client.unlink(*(key for key in shard.keys() if key != hold))  # noqa: SIM118
    job, pages = (
        _Import(client, every[: settings.store.shards or exported_shards], settings.join.window_ms),
        read_archive(path),
    )
    next(pages)
    for page in pages:
        job.add(page)
    job.finish()
    client.delete(hold)
    return Store.existing(client, settings)
