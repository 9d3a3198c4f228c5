"""The state of the pipeline as the store knows it: totals, partitions, workers and rejects."""

import json
import struct
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from betastream.settings.agreement import disagreements
from betastream.store import offsets
from betastream.store.keys import Shard
from betastream.store.members import MemberReport, live_members
from betastream.store.store import Store

_BEHIND_MS = 30_000
_WRONG_MAPPING_REJECTS = 1000


class PartitionState(NamedTuple):
    clock_ms: float
    """The event time that it has been read up to."""
    events: float
    """Its recent events in the join, which weigh its clock against the others."""
    end_offset: float
    """Its high watermark."""
    complete_ms: float
    """By Redis's clock, the last moment at which it held no record that is still unread."""
    catching_up_ms: float
    """By Redis's clock, when it last had unread records within reach."""


@dataclass
class Status:
    now_ms: float = 0
    ads: int = 0
    fullest_shard_ads: int = 0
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
            group, member, its_kind, *_ = f"{key}::".split(":")
            if group == name and kind in (None, its_kind):
                found[member] += total
        return dict(+found)

    @property
    def caught_up(self) -> bool:
        return _caught_up(self.partitions, self.now_ms)

    @property
    def disagreements(self) -> dict[str, list[list[str]]]:
        return disagreements({name: each.settings for name, each in (self.workers | self.replicas).items()})

    def misread_topics(self) -> list[str]:
        """Topics that gave many rejects and not one event."""
        accepted, rejected = self.group("accepted_from"), self.group("rejected_from")
        read = {source.partition(":")[0] for source in self.partitions}
        return [
            name for name in sorted(read) if rejected.get(name, 0) >= _WRONG_MAPPING_REJECTS and not accepted.get(name)
        ]


def _caught_up(partitions: dict[str, PartitionState], now_ms: float) -> bool:
    return all(now_ms - state.complete_ms < _BEHIND_MS for state in partitions.values())


def _partitions_being_read(store: Store, workers: dict[str, MemberReport]) -> dict[str, PartitionState]:
    """Without those of a topic that the running workers have all given up."""
    topics = {topic for worker in workers.values() for topic in worker.topics}
    partitions = read_partitions(store, store.home)
    return {source: state for source, state in partitions.items() if not topics or source.partition(":")[0] in topics}


def read_caught_up(store: Store | None) -> bool:
    if store is None:
        return True
    now_ms = store.now_ms()
    return _caught_up(_partitions_being_read(store, live_members(store, "workers", now_ms)), now_ms)


def read_status(store: Store) -> Status:
    status = Status(store.now_ms())
    status.workers = live_members(store, "workers", status.now_ms)
    status.replicas = live_members(store, "replicas", status.now_ms)
    status.partitions = _partitions_being_read(store, status.workers)
    for shard in store.shards:
        ads = store.client.hlen(shard.key("ads"))
        status.ads, status.fullest_shard_ads = status.ads + ads, max(status.fullest_shard_ads, ads)
        totals = {name: int(float(total)) for name, total in store.read(shard, "totals").items()}
        status.last_event_ms = max(status.last_event_ms, totals.pop("last_event", 0))
        firsts = filter(None, (status.first_event_ms, totals.pop("first_event", 0)))
        status.first_event_ms = min(firsts, default=0)
        ids = store.client.hlen(shard.key("open_ids"))
        status.open_impression_ids += ids
        status.fullest_shard_ids = max(status.fullest_shard_ids, ids)
        status.totals.update(totals)
    by_shard = offsets.read_offsets(store)
    for source, state in status.partitions.items():
        status.lag[source] = max(0, int(state.end_offset) - min(shard.get(source, 0) for shard in by_shard))
    return status


def read_partitions(store: Store, shard: Shard) -> dict[str, PartitionState]:
    stored: Any = store.client.hgetall(shard.key("partitions"))
    return {source.decode(): PartitionState(*struct.unpack("<5d", packed)) for source, packed in stored.items()}


def read_rejects(store: Store, limit: int) -> list[dict[str, Any]]:
    """The newest first, shard by shard."""
    entries = [entry for shard in store.shards for entry in store.client.lrange(shard.key("rejects"), 0, limit - 1)]
    return [json.loads(entry) for entry in entries[:limit]]


def misread_message(store: Store, status: Status) -> str | None:
    """Says that a mapping is wrong, with a record to show it."""
    for topic in status.misread_topics():
        message = (
            f"the mapping of topic {topic} is wrong: all {status.group('rejected_from')[topic]} events were rejected"
        )
        for entry in read_rejects(store, 1000):
            if entry.get("topic") == topic:
                where = f"partition {entry['partition']}, offset {entry['offset']}"
                return f"{message}; for example ({entry['reason']}, {where}): {entry['sample']!r}"
        return message
    return None
