"""Turns the records of one batch into one commit for each shard."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from betastream import limits
from betastream.arrays import Bools, Floats, Ints
from betastream.events.batch import NO_AD, Events
from betastream.events.decoder import Decoder
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.cursor import Cursor
from betastream.ingest.records import Partition, Record
from betastream.store.layout import shard_numbers
from betastream.store.ledger import Commit
from betastream.store.steps import Progress, StepWriter
from betastream.store.store import Store


@dataclass
class TopicBatch:
    """The records taken from one topic, decoded as they come."""

    topic: str
    decoder: Decoder
    raw: RawEvents = field(init=False)
    value_bytes: int = 0
    _values: list[bytes | None] = field(default_factory=list)
    _partitions: list[Ints] = field(default_factory=list)
    _offsets: list[Ints] = field(default_factory=list)
    _times: list[Floats] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.raw = RawEvents(self.decoder.rules)

    def add(self, partition: Partition, records: list[Record]) -> None:
        size, first, last = len(records), records[0].offset, records[-1].offset
        values = [record.value for record in records]
        self.decoder.read(values, len(self._values), self.raw)
        self._values += values
        self.value_bytes += sum(map(len, filter(None, values)))
        self._partitions.append(np.full(size, partition.number))
        gapless = last - first + 1 == size
        self._offsets.append(np.arange(first, last + 1) if gapless else np.array([record.offset for record in records]))
        self._times.append(np.fromiter(map(attrgetter("timestamp"), records), np.float64, size))

    def distribute(self, cursors: dict[int, Cursor], writer: StepWriter, shards: list["ShardBatch"]) -> None:
        """Give each shard the events that are its own and that lie past its stored offsets."""
        events = self.raw.interpret(np.concatenate(self._times))
        partition, offset = (np.concatenate(parts)[events.record] for parts in (self._partitions, self._offsets))
        if self.raw.joins:
            for number, cursor in cursors.items():
                if len(rows := np.flatnonzero(events.joinable & (events.reason == 0) & (partition == number))):
                    late = cursor.clock.advance(events.time_ms[rows], events.ahead[rows], writer.lateness_ms)
                    events.reason[rows[late]] = Reason.late
        accepted = events.reason == 0
        # What belongs to no ad goes to shard 0.
        owner = np.append(shard_numbers(events.ads.tolist(), len(shards)), 0)[np.where(accepted, events.ad, NO_AD)]
        for number, shard in enumerate(shards):
            seen_before = np.zeros(max(cursors) + 1, dtype=np.int64)
            seen_before[list(cursors)] = [cursor.stored[number] or 0 for cursor in cursors.values()]
            mine = (owner == number) & (offset >= seen_before[partition])
            self._count(events[mine & accepted], writer, shard)
            self._set_aside(events, mine & (~accepted | (events.flaw > 0)), partition, offset, shard.progress)

    def _count(self, events: Events, writer: StepWriter, shard: "ShardBatch") -> None:
        if not len(events):
            return
        progress = shard.progress
        progress.totals[f"accepted_from:{self.topic}"] = len(events)
        progress.first_ms = min(progress.first_ms or np.inf, float(events.time_ms.min()))
        progress.last_ms = max(progress.last_ms, float(events.time_ms.max()))
        shard.steps += writer.events(events)

    def _set_aside(self, events: Events, rows: Bools, partition: Ints, offset: Ints, progress: Progress) -> None:
        if not rows.any():
            return
        totals, why = Counter(progress.totals), np.where(events.reason, events.reason, events.flaw)
        for code, count in zip(*np.unique(why[rows], return_counts=True), strict=True):
            reason = Reason(code)
            totals[f"{'rejected' if reason.is_rejection else 'skipped'}:{reason.name}"] += int(count)
            if reason.is_rejection and reason < Reason.bad_measure:
                totals[f"rejected_from:{self.topic}"] += int(count)
        progress.totals = dict(totals)
        for row in np.flatnonzero(rows & (why > Reason.dropped))[-limits.REJECTS_KEPT :]:
            entry: dict[str, Any] = {
                "reason": Reason(why[row]).name,
                "topic": self.topic,
                "partition": int(partition[row]),
                "offset": int(offset[row]),
                "sample": (self._values[events.record[row]] or b"")[: limits.REJECT_SAMPLE_BYTES].decode(
                    errors="replace"
                ),
            }
            progress.rejects.append(json.dumps(entry))


@dataclass
class ShardBatch:
    progress: Progress
    steps: list[bytes] = field(default_factory=list)


def commits(
    store: Store, writer: StepWriter, topics: dict[str, int], cursors: Collection[Cursor], batches: Iterable[TopicBatch]
) -> list[Commit]:
    """Every shard gets a commit, even with nothing to add: it also proves that the offsets still stand."""
    reports: dict[str, dict[str, Any]] = {}
    shards = [ShardBatch(Progress(topics, reports)) for _ in store.shards]
    for batch in batches:
        own = {cursor.partition.number: cursor for cursor in cursors if cursor.partition.topic == batch.topic}
        batch.distribute(own, writer, shards)
    for cursor in cursors:
        reports[cursor.partition.source] = {
            "newest": cursor.clock.newest_ms,
            "at_end": cursor.at_end,
            "end": cursor.end_offset,
        }
    result = []
    for shard, content in zip(store.shards, shards, strict=True):
        moves = {}
        for cursor in cursors:
            expected = cursor.stored[shard.number]
            cursor.stored[shard.number] = following = max(expected or 0, cursor.position)
            moves[cursor.partition.source] = expected, following
        result.append(Commit(shard, moves, [*content.steps, writer.progress(content.progress)]))
    return result
