"""The state of the pipeline as the store knows it: totals, partitions, workers and rejects."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from betastream.settings import limits
from betastream.settings.agreement import disagreements
from betastream.store.byte_formats import PartitionState
from betastream.store.keys import Shard
from betastream.store.members import MemberReport, live_members
from betastream.store.offsets import read_offsets
from betastream.store.store import Store

_BEHIND_MS = 30_000
_WRONG_MAPPING_REJECTS = 1000


@dataclass
class Status:
    """The whole store in figures, added up over its shards. The defaults describe a store that does not exist yet."""

    now_ms: float = 0
    ads: int = 0
    fullest_shard_ads: int = 0
    cells: int = 0
    fullest_shard_cells: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    first_event_ms: float = 0
    last_event_ms: float = 0
    open_impression_ids: int = 0
    fullest_shard_ids: int = 0
    partitions: dict[str, PartitionState] = field(default_factory=dict)
    lag: dict[str, int] = field(default_factory=dict)
    workers: dict[str, MemberReport] = field(default_factory=dict)
    replicas: dict[str, MemberReport] = field(default_factory=dict)

    def group(self, name: str, kind: str | None = None) -> dict[str, int]:
        """The totals `name:x` by x. Those named `name:x:kind` are added up over the kinds, unless one is asked for."""
        found: Counter[str] = Counter()
        for key, total in sorted(self.totals.items()):
            group, _, rest = key.partition(":")
            member, _, its_kind = rest.partition(":")
            if group == name and kind in (None, its_kind):
                found[member] += total
        return {member: total for member, total in found.items() if total > 0}

    @property
    def caught_up(self) -> bool:
        """Whether every record that was in Kafka 30 s ago is counted."""
        return _caught_up(self.partitions, self.now_ms)

    @property
    def disagreements(self) -> dict[str, list[list[str]]]:
        """For each setting in which the running processes differ, their names grouped by value."""
        return disagreements({name: each.settings for name, each in (self.workers | self.replicas).items()})

    def misread_topics(self) -> list[str]:
        """Topics that gave many rejects and not one event."""
        accepted, rejected = self.group("accepted_from"), self.group("rejected_from")
        topics = sorted({_topic_of(source) for source in self.partitions})
        return [name for name in topics if rejected.get(name, 0) >= _WRONG_MAPPING_REJECTS and not accepted.get(name)]


def read_status(store: Store) -> Status:
    """Takes a few commands for each shard, and reads no ad."""
    now_ms = store.now_ms()
    workers = live_members(store, "workers", now_ms)
    partitions = _partitions_being_read(store, workers)
    ads = [store.client.hlen(shard.key("ads")) for shard in store.shards]
    cells = [store.client.hlen(shard.key("cells")) for shard in store.shards]
    open_ids = [store.client.hlen(shard.key("open_ids")) for shard in store.shards]

    totals: Counter[str] = Counter()
    first_events, last_events = [], []
    for shard in store.shards:
        own = {name: int(float(total)) for name, total in store.read(shard, "totals").items()}
        first_events.append(own.pop("first_event", 0))
        last_events.append(own.pop("last_event", 0))
        totals.update(own)

    offsets = read_offsets(store)
    counted = {source: min(of_shard.get(source, 0) for of_shard in offsets) for source in partitions}
    return Status(
        now_ms=now_ms,
        ads=sum(ads),
        fullest_shard_ads=max(ads),
        cells=sum(cells),
        fullest_shard_cells=max(cells),
        totals=totals,
        first_event_ms=min(filter(None, first_events), default=0),
        last_event_ms=max(last_events),
        open_impression_ids=sum(open_ids),
        fullest_shard_ids=max(open_ids),
        partitions=partitions,
        lag={source: max(0, int(state.end_offset) - counted[source]) for source, state in partitions.items()},
        workers=workers,
        replicas=live_members(store, "replicas", now_ms),
    )


def read_caught_up(store: Store | None) -> bool:
    """The same as `Status.caught_up`, with fewer commands."""
    if store is None:
        return True
    now_ms = store.now_ms()
    workers = live_members(store, "workers", now_ms)
    return _caught_up(_partitions_being_read(store, workers), now_ms)


def read_partitions(store: Store, shard: Shard) -> dict[str, PartitionState]:
    """By source, as that shard knows them."""
    stored = store.read_bytes(shard, "partitions")
    return {source.decode(): PartitionState.unpack(packed) for source, packed in stored.items()}


def read_rejects(store: Store, limit: int) -> list[dict[str, Any]]:
    """The latest rejected records, shard by shard and the newest first."""
    entries = [entry for shard in store.shards for entry in store.client.lrange(shard.key("rejects"), 0, limit - 1)]
    return [json.loads(entry) for entry in entries[:limit]]


def misread_message(store: Store, status: Status) -> str | None:
    """Says that a mapping is wrong, with the shape of a record to show it; None if none is."""
    topics = status.misread_topics()
    if not topics:
        return None
    topic = topics[0]
    message = f"the mapping of topic {topic} is wrong: all {status.group('rejected_from')[topic]} events were rejected"
    for entry in read_rejects(store, limits.REJECTS_KEPT):
        if entry.get("topic") == topic and "shape" in entry:
            where = f"partition {entry['partition']}, offset {entry['offset']}"
            return f"{message}; for example ({entry['reason']}, {where}): {entry['shape']}"
    return message


def _topic_of(source: str) -> str:
    return source.partition(":")[0]


def _caught_up(partitions: dict[str, PartitionState], now_ms: float) -> bool:
    return all(now_ms - state.complete_ms < _BEHIND_MS for state in partitions.values())


def _partitions_being_read(store: Store, workers: dict[str, MemberReport]) -> dict[str, PartitionState]:
    """Without those of a topic that the running workers have all given up."""
    topics = {topic for worker in workers.values() for topic in worker.topics}
    partitions = read_partitions(store, store.home)
    return {source: state for source, state in partitions.items() if not topics or _topic_of(source) in topics}
