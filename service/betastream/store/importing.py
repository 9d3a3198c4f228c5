"""Builds a store from an export, with any number of shards."""

import secrets
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import redis

from betastream.runtime.errors import UserError
from betastream.settings import Join, Settings, limits
from betastream.store import scripts, upgrade
from betastream.store.archive import Page, read_archive
from betastream.store.connection import refuse_eviction
from betastream.store.keys import FORMAT, IMPORTING, RECORD_BYTES, Shard
from betastream.store.sightings import NO_AD_REFERENCE, split_entry
from betastream.store.store import Store


class _Import:
    def __init__(self, client: redis.Redis, shards: list[Shard], join: Join) -> None:
        self._client, self._shards, self._join = client, shards, join
        self._meta: dict[bytes, bytes] = {}
        self._totals: Counter[bytes] = Counter()
        self._forgotten_ms = 0

    def add(self, page: Page) -> None:
        if not page.fields:
            return
        if page.key == "meta":
            self._add_meta(page)
        elif page.key == "totals":
            self._add_totals(page)
        elif page.key == "rejects":
            self._client.rpush(self._shards[0].key("rejects"), *(entry for _, entry in page.fields))
        elif page.key == "open_ids":
            self._add_open_ids(page.fields)
        elif page.key == "join":
            self._add_format_1_ids(page)
        elif page.key in ("ads", "measures", "join_ads"):
            self._add_by_ad(page)
        else:
            for shard in self._shards[: 1 if page.key == "history" else None]:
                self._write(shard, page.key, dict(page.fields))

    def finish(self) -> None:
        """Shard 0 gets its id last, since that is what makes the store exist."""
        if totals := {field: total for field, total in self._totals.items() if total}:
            self._write(self._shards[0], "totals", totals)
        self._client.ltrim(self._shards[0].key("rejects"), 0, limits.REJECTS_KEPT - 1)
        # A new id, or the old store and this one would share a consumer group and each get half of the partitions.
        identity = {b"id": secrets.token_hex(8), b"format": FORMAT, b"shards": len(self._shards)}
        identity[b"forgotten"] = self._forgotten_ms
        for shard in reversed(self._shards):
            self._write(shard, "meta", {**self._meta, **identity})

    def _write(self, shard: Shard, key: str, fields: Any) -> None:
        self._client.hset(shard.key(key), mapping=fields)

    def _add_meta(self, page: Page) -> None:
        meta = dict(page.fields)
        forgotten_ms = int(meta.get(b"forgotten", upgrade.forgotten_ms(meta.get(b"horizon"), self._join)))
        self._forgotten_ms = max(self._forgotten_ms, forgotten_ms)
        # The watermark's own fields are worked out afresh.
        self._meta |= {field: value for field, value in meta.items() if field.startswith((b"topic:", b"measure:"))}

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

    def _add_format_1_ids(self, page: Page) -> None:
        digests, old_entries = zip(*page.fields, strict=True)
        entries, orphans, repeated_clicks = zip(*upgrade.upgraded_entries(list(old_entries), self._join), strict=True)
        self._totals.update({b"skipped:orphan:click": sum(orphans), b"skipped:duplicate:click": sum(repeated_clicks)})
        self._add_open_ids(list(zip(digests, entries, strict=True)))

    def _add_open_ids(self, entries: list[tuple[bytes, bytes]]) -> None:
        arguments: defaultdict[Shard, list[bytes]] = defaultdict(list)
        for digest, entry in entries:
            for shard, part in self._entry_by_shard(entry).items():
                arguments[shard] += [digest, part]
        for shard, own in arguments.items():
            scripts.IMPORT_IDS.run(self._client, shard, self._join.slot_ms, *own)

    def _entry_by_shard(self, entry: bytes) -> dict[Shard, bytes]:
        """A sighting goes to its ad's shard, and a click without an ad to that of the first sighting with one."""
        if not (sightings := split_entry(entry)):
            return dict.fromkeys(self._shards, entry)
        named = next((each for each in sightings if not each.startswith(NO_AD_REFERENCE)), NO_AD_REFERENCE)
        parts: defaultdict[Shard, bytes] = defaultdict(bytes)
        for sighting in sightings:
            reference = named if sighting.startswith(NO_AD_REFERENCE) else sighting
            checksum = int.from_bytes(reference[:4], "little")
            parts[self._shards[checksum % len(self._shards)]] += sighting
        return parts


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
    job = _Import(client, every[: settings.store.shards or exported_shards], settings.join)
    pages = read_archive(path)
    next(pages)
    for page in pages:
        job.add(page)
    job.finish()
    client.delete(hold)
    return Store.existing(client, settings)
