"""Compares the store's offsets with what Kafka still holds."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from betastream.ingest.assignment import AssignedPartition
from betastream.ingest.kafka.admin import KafkaAdmin, Topic
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import Clock, Partition
from betastream.ingest.watermarks import PartitionWatermark
from betastream.store.offsets import TopicEntry, read_offsets, topic_entry
from betastream.store.status import read_partitions
from betastream.store.store import Store
from betastream.store.writes import OffsetMove


@dataclass(frozen=True)
class Gap:
    """A partition that cannot be read on from the stored offset."""

    partition: Partition
    stored: list[int | None]
    message: str
    resume_at: int
    lost: int
    """The records that can no longer be counted."""
    rewinds: bool
    """Whether the offsets now stand for other records than the ones counted."""

    def offset_move(self, shard: int) -> OffsetMove:
        """What accepting the gap does to a shard. One that had got past it keeps its place."""
        stored = self.stored[shard]
        return OffsetMove(stored, self.resume_at if self.rewinds else max(stored or 0, self.resume_at))


class Audit(NamedTuple):
    """Each of the partitions asked about is in one of these, unless Kafka does not have it."""

    readable: list[AssignedPartition]
    """Each is at its lowest stored offset."""
    gaps: list[Gap]
    out_of_reach: list[Partition]


def audit(
    store: Store,
    admin: KafkaAdmin,
    topics: dict[str, Topic],
    partitions: Iterable[Partition],
    clock: Clock = time.monotonic,
) -> Audit:
    """Raises KafkaUnavailable."""
    existing = sorted(
        each for each in partitions if each.topic in topics and each.number < topics[each.topic].partitions
    )
    entries = {name: topic_entry(store, name) or TopicEntry(topic.id) for name, topic in topics.items()}
    offsets = read_offsets(store)
    states = [read_partitions(store, shard) for shard in store.shards]
    held = admin.within_reach(existing)

    readable, gaps = [], []
    for partition in filter(held.__contains__, existing):
        entry, start, end = entries[partition.topic], held[partition].start, held[partition].stop
        stored = [of_shard.get(partition.source) for of_shard in offsets]
        first_offset = entry.starts.get(partition.number, 0)
        next_offsets = [first_offset if offset is None else offset for offset in stored]
        lowest, highest = min(next_offsets), max(next_offsets)
        where = partition.in_words

        if entry.id != topics[partition.topic].id:
            message = f"topic {partition.topic} was recreated since the store read it, or this is another cluster"
            gaps.append(Gap(partition, stored, message, resume_at=start, lost=start, rewinds=True))
        elif highest > end:
            message = f"{where} ends at offset {end}, but the store has counted up to {highest}: Kafka lost records"
            gaps.append(Gap(partition, stored, message, resume_at=end, lost=0, rewinds=True))
        elif lowest < start:
            message = f"{where}: {start - lowest} records from offset {lowest} left Kafka before they were counted"
            gaps.append(Gap(partition, stored, message, resume_at=start, lost=start - lowest, rewinds=False))
        else:
            slowest_shard = next_offsets.index(lowest)
            state = states[slowest_shard].get(partition.source)
            watermark = PartitionWatermark(state.watermark_ms if state else 0)
            reader = PartitionReader(partition, entry.id, lowest, end, clock)
            readable.append(AssignedPartition(reader, stored, watermark))
    return Audit(readable, gaps, [partition for partition in existing if partition not in held])
