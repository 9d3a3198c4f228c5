"""Builds a store from an export, with any number of shards."""

import logging
import secrets
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import redis

from betastream.counts.packed_history import entry_without_buckets
from betastream.runtime.errors import UserError
from betastream.settings import Join, Settings, limits
from betastream.store import scripts, upgrade
from betastream.store.archive import ArchivePage, check_archive, open_archive
from betastream.store.byte_formats import STORE_HOUR, campaign_of, totals_of
from betastream.store.connection import refuse_eviction
from betastream.store.keys import (
    FORMAT,
    IMPORTING,
    KEYS,
    AdField,
    Scope,
    Shard,
    shard_numbers,
    shard_of_reference,
)
from betastream.store.marks import STORED_MARK_BYTES
from betastream.store.sightings import NO_AD_REFERENCE, SIGHTING_BYTES, split_entry
from betastream.store.store import Store

log = logging.getLogger(__name__)

# Every other total is a sum.
_EXTREMES = {b"first_event": min, b"last_event": max}
_BUCKETS_OF = {"ads": "buckets", "cells": "cell_buckets"}


def import_store(client: redis.Redis, settings: Settings, path: Path) -> Store:
    """Into an empty prefix. An import that was interrupted starts again.

    The history begins anew if the export has none, or if the settings state another time zone for it.
    """
    refuse_eviction(client)
    # A damaged file is found before anything is written.
    header = check_archive(path)
    possible_shards = [Shard(settings.store.prefix, number) for number in range(limits.SHARDS)]
    hold = possible_shards[0].key("hold")
    interrupted = client.get(hold) == IMPORTING
    if not interrupted and any(client.exists(shard.key("meta")) for shard in possible_shards):
        raise UserError(f"Redis already holds a store under the prefix {settings.store.prefix!r}; choose another")

    # This is no lock, since it must not expire: it keeps workers off a store that is half imported.
    client.set(hold, IMPORTING)
    for shard in possible_shards:
        client.unlink(*(key for key in shard.all_keys() if key != hold))
    stated_zone = settings.history.time_zone
    time_zone = stated_zone.key if stated_zone else header.time_zone or settings.history.zone.key
    keeps_history = time_zone == header.time_zone
    if header.time_zone and not keeps_history:
        log.warning("the export's days are in %s, so the history begins anew in %s", header.time_zone, time_zone)
    shards = possible_shards[: settings.store.shards or header.shards]
    job = _Import(client, shards, settings.join, time_zone, keeps_history)
    _, pages = open_archive(path)
    for page in pages:
        job.add(page)
    job.finish()
    client.delete(hold)
    return Store.existing(client, settings)


class _Import:
    def __init__(
        self, client: redis.Redis, shards: list[Shard], join: Join, time_zone: str, keeps_history: bool
    ) -> None:
        self._client = client
        self._shards = shards
        self._join = join
        self._keeps_history = keeps_history
        self._meta = {b"time_zone": time_zone.encode()}
        self._store_hours: dict[bytes, bytes] = {}
        self._totals: Counter[bytes] = Counter()
        self._forgotten_ms = 0
        # The keys whose parts must be combined or split in a way of their own. `join` is format 1's.
        self._special = {
            "meta": self._add_meta,
            "totals": self._add_totals,
            "store_hours": self._add_store_hours,
            "rejects": self._add_rejects,
            "open_ids": self._add_open_ids,
            "clicked_ids": self._add_clicked_ids,
            "join": self._add_format_1_ids,
        }

    def add(self, page: ArchivePage) -> None:
        if not page.fields or (page.key in (*_BUCKETS_OF.values(), "store_hours") and not self._keeps_history):
            return
        if page.key in self._special:
            self._special[page.key](page.fields)
        elif ad_field := KEYS[page.key].ad_field:
            self._add_by_ad(page, ad_field)
        else:
            for shard in self._shards[:1] if KEYS[page.key].scope is Scope.HOME else self._shards:
                self._write(shard, page.key, dict(page.fields))

    def finish(self) -> None:
        """Shard 0 gets its id last, since that is what makes the store exist."""
        home = self._shards[0]
        if totals := {field: total for field, total in self._totals.items() if total}:
            self._write(home, "totals", totals)
        if self._store_hours:
            self._write(home, "store_hours", self._store_hours)
        if not self._keeps_history:
            self._meta[b"history_since"] = b"%d" % (time.time() * 1000)
        self._client.ltrim(home.key("rejects"), 0, limits.REJECTS_KEPT - 1)
        # A new id, or the old store and this one would share a consumer group and each get half of the partitions.
        identity = {b"id": secrets.token_hex(8), b"format": FORMAT, b"shards": len(self._shards)}
        for shard in reversed(self._shards):
            self._write(shard, "meta", {**self._meta, **identity, b"forgotten": self._forgotten_ms})

    def _write(self, shard: Shard, key: str, fields: Any) -> None:
        self._client.hset(shard.key(key), mapping=fields)

    def _add_by_ad(self, page: ArchivePage, ad_field: AdField) -> None:
        ad_ids = [ad_field.ad_id(field, value).decode() for field, value in page.fields]
        parts: defaultdict[Shard, dict[bytes, bytes]] = defaultdict(dict)
        for number, (field, value) in zip(shard_numbers(ad_ids, len(self._shards)), page.fields, strict=True):
            parts[self._shards[number]][field] = value
        for shard, fields in parts.items():
            self._write(shard, page.key, fields)
            if page.key == "ads":
                self._add_campaigns(shard, set(map(campaign_of, fields.values())) - {b""})
            if page.key in _BUCKETS_OF and not self._keeps_history:
                entries = {field: entry_without_buckets(*totals_of(record)) for field, record in fields.items()}
                self._write(shard, _BUCKETS_OF[page.key], entries)

    def _add_campaigns(self, shard: Shard, names: set[bytes]) -> None:
        if names:
            self._client.sadd(shard.key("campaigns"), *names)

    def _add_meta(self, fields: list[tuple[bytes, bytes]]) -> None:
        meta = dict(fields)
        forgotten_ms = int(meta.get(b"forgotten", upgrade.forgotten_ms(meta.get(b"horizon"), self._join)))
        self._forgotten_ms = max(self._forgotten_ms, forgotten_ms)
        # The watermark's own fields are worked out afresh.
        lasting = (b"topic:", b"measure:", b"history_since", b"history_days")
        self._meta |= {field: value for field, value in fields if field.startswith(lasting)}

    def _add_store_hours(self, fields: list[tuple[bytes, bytes]]) -> None:
        for hour, packed in fields:
            impressions, clicks = STORE_HOUR.unpack(packed)
            other_impressions, other_clicks = STORE_HOUR.unpack(self._store_hours.get(hour, bytes(STORE_HOUR.size)))
            self._store_hours[hour] = STORE_HOUR.pack(impressions + other_impressions, clicks + other_clicks)

    def _add_totals(self, fields: list[tuple[bytes, bytes]]) -> None:
        for field, text in fields:
            value = int(float(text))
            if field in _EXTREMES:
                self._totals[field] = _EXTREMES[field](self._totals.get(field, value), value)
            else:
                self._totals[field] += value

    def _add_rejects(self, fields: list[tuple[bytes, bytes]]) -> None:
        self._client.rpush(self._shards[0].key("rejects"), *(entry for _, entry in fields))

    def _add_format_1_ids(self, fields: list[tuple[bytes, bytes]]) -> None:
        upgraded = upgrade.upgraded_entries([entry for _, entry in fields], self._join)
        self._totals[b"skipped:orphan:click"] += sum(each.orphans for each in upgraded)
        self._totals[b"skipped:duplicate:click"] += sum(each.repeated_clicks for each in upgraded)
        self._add_open_ids([(digest, each.entry) for (digest, _), each in zip(fields, upgraded, strict=True)])

    def _add_open_ids(self, fields: list[tuple[bytes, bytes]]) -> None:
        arguments: defaultdict[Shard, list[bytes]] = defaultdict(list)
        for digest, entry in fields:
            for shard, part in self._entry_by_shard(entry, SIGHTING_BYTES).items():
                arguments[shard] += [digest, part]
        for shard, own in arguments.items():
            scripts.IMPORT_IDS.run(self._client, shard, self._join.slot_ms, *own)

    def _add_clicked_ids(self, fields: list[tuple[bytes, bytes]]) -> None:
        parts: defaultdict[Shard, dict[bytes, bytes]] = defaultdict(dict)
        for digest, entry in fields:
            for shard, part in self._entry_by_shard(entry, STORED_MARK_BYTES).items():
                parts[shard][digest] = part
        for shard, own in parts.items():
            # Several exported shards may each know the same id, and an export may list an entry twice.
            stored: Any = self._client.hmget(shard.key("clicked_ids"), list(own))
            for digest, old in zip(own, stored, strict=True):
                if old:
                    own[digest] = old if own[digest] in old else old + own[digest]
            self._write(shard, "clicked_ids", own)

    def _entry_by_shard(self, entry: bytes, size: int) -> dict[Shard, bytes]:
        """A sighting or mark goes to its ad's shard, and one without an ad to that of the first which has one."""
        sightings = split_entry(entry, size)
        if not sightings:
            # An id that is a placeholder is one in every shard.
            return dict.fromkeys(self._shards, entry)
        named = next((each for each in sightings if not each.startswith(NO_AD_REFERENCE)), NO_AD_REFERENCE)
        parts: defaultdict[Shard, bytes] = defaultdict(bytes)
        for sighting in sightings:
            reference = named if sighting.startswith(NO_AD_REFERENCE) else sighting
            parts[self._shards[shard_of_reference(reference, len(self._shards))]] += sighting
        return parts
