"""Compares the store's offsets with what Kafka still holds."""

from collections.abc import Iterable
from dataclasses import dataclass

from betastream.ingest.kafka.admin import Cluster, Topic
from betastream.ingest.kafka.log_end import LogEnd
from betastream.ingest.kafka.partition_reader import Cursor
from betastream.ingest.kafka.records import Partition
from betastream.ingest.watermarks import Clock
from betastream.store import offsets
from betastream.store.offsets import TopicEntry
from betastream.store.status import read_partitions
from betastream.store.store import Store


@dataclass(frozen=True)
class Gap:
    """A partition that cannot be read on from the stored offset."""

    partition: Partition
    stored: list[int | None]
    resume_at: int
    rewinds: bool
    """Whether the offsets now stand for other records than the ones counted."""
    lost: int
    message: str

    def move(self, shard: int) -> tuple[int | None, int]:
        """A shard that had got past the gap keeps its place."""
        stored = self.stored[shard]
        return stored, self.resume_at if self.rewinds else max(stored or 0, self.resume_at)


def audit(
    store: Store, cluster: Cluster, topics: dict[str, Topic], partitions: Iterable[Partition]
) -> tuple[list[Cursor], list[Gap]]:
    """A cursor for each partition that can be read, and a gap for each that cannot."""
    partitions = sorted(
        each for each in partitions if each.topic in topics and each.number < topics[each.topic].partitions
    )
    entries = {name: offsets.topic_entry(store, name) or TopicEntry(topic.id) for name, topic in topics.items()}
    by_shard, states = offsets.read_offsets(store), [read_partitions(store, shard) for shard in store.shards]
    starts, ends = cluster.starts(partitions), cluster.ends(partitions)
    cursors, gaps = [], []
    for partition in partitions:
        entry, start, end = entries[partition.topic], starts[partition], ends[partition]
        stored = [shard.get(partition.source) for shard in by_shard]
        known = [entry.starts.get(partition.number, 0) if offset is None else offset for offset in stored]
        lowest, where = min(known), f"topic {partition.topic}, partition {partition.number}"
        if entry.id != topics[partition.topic].id:
            message = f"topic {partition.topic} was recreated since the store read it, or this is another cluster"
            gaps.append(Gap(partition, stored, start, True, start, message))
        elif max(known) > end:
            message = f"{where} ends at offset {end}, but the store has counted up to {max(known)}: Kafka lost records"
            gaps.append(Gap(partition, stored, end, True, 0, message))
        elif lowest < start:
            message = f"{where}: {start - lowest} records from offset {lowest} left Kafka before they were counted"
            gaps.append(Gap(partition, stored, start, False, start - lowest, message))
        else:
            state = states[known.index(lowest)].get(partition.source)
            clock = Clock(state.clock_ms if state else 0)
            cursors.append(Cursor(partition, stored, lowest, lowest, LogEnd(end), clock))
    return cursors, gaps
