"""A store's identity: its id, its format and its shards."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
import redis

from betastream.counts.calendar import Calendar, calendar_of
from betastream.runtime.errors import UserError
from betastream.settings import Settings, limits
from betastream.stats.arrays import Ints
from betastream.store import scripts
from betastream.store.connection import refuse_eviction
from betastream.store.keys import FORMAT, IMPORTING, Shard, shard_numbers
from betastream.store.upgrade import upgrade_shard


@dataclass(frozen=True)
class Store:
    """All the keys under one prefix in Redis. Get one from `find`, `existing` or `open`."""

    client: redis.Redis
    id: str
    shards: tuple[Shard, ...]
    time_zone: str | None
    """That of the history's days. It is None until the history has begun, which a migration does."""
    history_days: int
    history_since_ms: int
    """When the history began, if the store had counts before that. Otherwise 0."""

    @classmethod
    def find(cls, client: redis.Redis, settings: Settings) -> Self | None:
        """The store under the configured prefix, if there is one. Writes nothing.

        Raises UserError if its format is too new, or if its shards, time zone or measures contradict the settings.
        """
        prefix, wanted = settings.store.prefix, settings.store.shards
        meta = _text_hash(client, Shard(prefix, 0).key("meta"))
        if "id" not in meta:
            return None
        if int(meta["format"]) > FORMAT:
            raise UserError(f"the store has format {meta['format']} and this release reads up to {FORMAT}: upgrade")
        if wanted not in (None, int(meta["shards"])):
            raise UserError(
                f"store.shards is {wanted} but the store has {meta['shards']}; export and import to change that"
            )
        time_zone, stated_zone = meta.get("time_zone"), settings.history.time_zone
        if time_zone and stated_zone and stated_zone.key != time_zone:
            raise UserError(
                f"history.time_zone is {stated_zone.key} but the store's days are in {time_zone}; "
                "export and import to change that, which begins the history anew"
            )
        for name, measure in settings.measures.items():
            if (stored := meta.get(f"measure:{name}", measure.stored_as)) != measure.stored_as:
                raise UserError(
                    f"measure {name} is stored as a {stored} and cannot become a {measure.stored_as}; rename it"
                )
        shards = tuple(Shard(prefix, number) for number in range(int(meta["shards"])))
        days = settings.history.stated_days or int(meta.get("history_days", settings.history.days))
        return cls(client, meta["id"], shards, time_zone, days, int(meta.get("history_since", 0)))

    @classmethod
    def existing(cls, client: redis.Redis, settings: Settings) -> Self:
        """As `find`, but raises UserError if there is none."""
        store = cls.find(client, settings)
        if store is None:
            raise UserError(f"Redis holds no store under the prefix {settings.store.prefix!r}")
        return store

    def upgraded(self, settings: Settings) -> Self:
        """For writers. Migrates the shards that have an older format; shard 0 comes last, as it speaks for all."""
        for shard in reversed(self.shards):
            if self.client.hget(shard.key("meta"), "format") == b"1":
                upgrade_shard(self.client, shard, settings, len(self.shards))
        return self.existing(self.client, settings)

    @classmethod
    def open(cls, client: redis.Redis, settings: Settings) -> Self:
        """For writers. Creates the store, or any shard of it that Redis has lost."""
        refuse_eviction(client)
        store = cls.find(client, settings)
        if store is None:
            _create_home(client, settings)
            store = cls.existing(client, settings)
        for shard in store.shards[1:]:
            _create(client, shard, store.id, len(store.shards), store.time_zone or settings.history.zone.key)
        for name, measure in settings.measures.items():
            for shard in store.shards:
                client.hsetnx(shard.key("meta"), f"measure:{name}", measure.stored_as)
        # A command that is run without the settings must not cut a longer history short.
        if settings.history.stated_days:
            for shard in store.shards:
                client.hset(shard.key("meta"), "history_days", str(settings.history.days))
        return store.upgraded(settings)

    def with_own_history(self, settings: Settings) -> Settings:
        """The settings, with this store's time zone and number of days."""
        zone = self.calendar.zone if self.time_zone else settings.history.zone
        return settings.with_history(time_zone=zone, days=self.history_days)

    @property
    def home(self) -> Shard:
        """The shard that also keeps what belongs to no ad."""
        return self.shards[0]

    @property
    def calendar(self) -> Calendar:
        return calendar_of(ZoneInfo(self.time_zone or "UTC"))

    def read_bytes(self, shard: Shard, name: str) -> dict[bytes, bytes]:
        """A small hash."""
        fields: Any = self.client.hgetall(shard.key(name))
        return dict(fields)

    def read(self, shard: Shard, name: str) -> dict[str, str]:
        """A small hash, as text."""
        return _text_hash(self.client, shard.key(name))

    def scan(self, shard: Shard, name: str) -> Iterator[dict[bytes, bytes]]:
        """A large hash, page by page. Redis may repeat a field on a later page."""
        cursor: int | None = None
        while cursor != 0:
            reply: Any = self.client.hscan(shard.key(name), cursor or 0, count=2000)
            cursor = reply[0]
            yield reply[1]

    def by_shard(self, ad_ids: list[str]) -> Iterator[tuple[Shard, Ints]]:
        """Each shard that has some of these ads, and their positions in the list."""
        numbers = shard_numbers(ad_ids, len(self.shards))
        for number in np.unique(numbers).tolist():
            yield self.shards[number], np.flatnonzero(numbers == number)

    def now_ms(self) -> float:
        """Redis's clock, the one that all hosts share."""
        seconds, microseconds = scripts.NOW.run(self.client, self.home)
        return int(seconds) * 1e3 + int(microseconds) / 1e3


def _text_hash(client: redis.Redis, key: str) -> dict[str, str]:
    fields: Any = client.hgetall(key)
    return {field.decode(): value.decode() for field, value in fields.items()}


def _create_home(client: redis.Redis, settings: Settings) -> None:
    home, *others = (Shard(settings.store.prefix, number) for number in range(limits.SHARDS))
    if client.get(home.key("hold")) == IMPORTING:
        raise UserError("an import into this prefix is under way; if it was interrupted, run it again")
    # One cluster node may have lost shard 0 while the others kept theirs.
    for shard in others:
        meta = _text_hash(client, shard.key("meta"))
        if "id" in meta:
            _create(client, home, meta["id"], int(meta["shards"]), meta.get("time_zone", settings.history.zone.key))
            return
    _create(client, home, secrets.token_hex(8), settings.store.shards or 1, settings.history.zone.key)


def _create(client: redis.Redis, shard: Shard, store_id: str, shards: int, time_zone: str) -> None:
    if not client.hexists(shard.key("meta"), "id"):
        scripts.CREATE.run(client, shard, "id", store_id, "format", FORMAT, "shards", shards, "time_zone", time_zone)
