"""Turns the records of one batch into one commit for each shard."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betastream import limits
from betastream.arrays import Bools
from betastream.events.batch import NO_AD, Events
from betastream.events.decoder import Decoder
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.cursor import Cursor
from betastream.ingest.records import Partition, Records
from betastream.store.layout import shard_numbers
from betastream.store.ledger import Commit
from betastream.store.steps import Progress, StepWriter
from betastream.store.store import Store

_MOST_EVENTS, _MOST_JOINED_EVENTS = 450_000, 40_000
_MOST_BYTES, _MOST_DISTINCT_BYTES = 44 << 20, 10 << 20


@dataclass
class TopicBatch:
    """The records taken from one topic, decoded as they come."""

    topic: str
    decoder: Decoder
    raw: RawEvents = field(init=False)
    _bytes: int = 0
    _slices: list[tuple[int, Records]] = field(default_factory=list)
    """Each with its partition's number."""
    _firsts: list[int] = field(default_factory=lambda: [0])
    """The number of each slice's first record, and of the next."""

    def __post_init__(self) -> None:
        self.raw = RawEvents(self.decoder.rules)

    def add(self, partition: Partition, records: Records) -> None:
        self.decoder.read(records.values, self._firsts[-1], self.raw)
        self._slices.append((partition.number, records))
        self._firsts.append(self._firsts[-1] + len(records.offsets))
        self._bytes += records.size

    @property
    def fullness(self) -> float:
        """At 1, a batch takes as much memory, or as much of Redis's time, as it may."""
        most = _MOST_JOINED_EVENTS if self.raw.joins else _MOST_EVENTS / (1 + len(self.decoder.rules.measures))
        # Each distinct id is copied several times on its way to Redis, and is no longer than its event.
        distinct_bytes = self.raw.distinct_values * max(self._bytes / self.raw.size, 90)
        return max(self.raw.size / most, self._bytes / _MOST_BYTES, distinct_bytes / _MOST_DISTINCT_BYTES)

    def distribute(self, cursors: dict[int, Cursor], writer: StepWriter, shards: list["ShardBatch"]) -> None:
        """Give each shard the events that are its own and that lie past its stored offsets."""
        events = self.raw.interpret(np.concatenate([each.times_ms for _, each in self._slices], dtype=np.float64))
        if self.raw.joins:
            self._mark_late(events, cursors, writer.lateness_ms)
        accepted = events.reason == 0
        set_aside, owner = ~accepted | (events.flaw > 0), np.zeros(len(events), dtype=np.uint8)
        if len(shards) > 1:
            # What belongs to no ad goes to shard 0.
            owner = np.append(shard_numbers(events.ads.tolist(), len(shards)), 0)[np.where(accepted, events.ad, NO_AD)]
        counted = []
        for number, shard in enumerate(shards):
            unseen = [each.offsets >= (cursors[partition].stored[number] or 0) for partition, each in self._slices]
            mine = (owner == number) & np.concatenate(unseen)[events.record]
            self._set_aside(events, mine & set_aside, shard.progress)
            counted.append(np.packbits(mine & accepted))
        # The records were only kept to show the rejected ones.
        self._slices, self.raw = [], RawEvents(self.decoder.rules)
        for shard, rows in zip(shards, counted, strict=True):
            self._count(events[np.unpackbits(rows, count=len(events)).view(bool)], writer, shard)

    def _mark_late(self, events: Events, cursors: dict[int, Cursor], lateness_ms: float) -> None:
        partition = np.repeat([number for number, _ in self._slices], np.diff(self._firsts))[events.record]
        for number, cursor in cursors.items():
            if len(rows := np.flatnonzero(events.joinable & (events.reason == 0) & (partition == number))):
                late = cursor.clock.advance(events.time_ms[rows], events.ahead[rows], lateness_ms)
                events.reason[rows[late]] = Reason.late

    def _count(self, events: Events, writer: StepWriter, shard: "ShardBatch") -> None:
        if not len(events):
            return
        progress = shard.progress
        progress.totals[f"accepted_from:{self.topic}"] = len(events)
        progress.first_ms = min(progress.first_ms or np.inf, float(events.time_ms.min()))
        progress.last_ms = max(progress.last_ms, float(events.time_ms.max()))
        shard.steps += writer.events(events)

    def _set_aside(self, events: Events, rows: Bools, progress: Progress) -> None:
        if not rows.any():
            return
        totals, why = Counter(progress.totals), events.reason_or_flaw
        for code, count in zip(*np.unique(why[rows], return_counts=True), strict=True):
            reason = Reason(code)
            totals[f"{'rejected' if reason.is_rejection else 'skipped'}:{reason.name}"] += int(count)
            if reason.is_rejection and reason < Reason.bad_measure:
                totals[f"rejected_from:{self.topic}"] += int(count)
        progress.totals = dict(totals)
        for row in np.flatnonzero(rows & (why > Reason.dropped))[-limits.REJECTS_KEPT :]:
            index = bisect_right(self._firsts, events.record[row]) - 1
            (partition, records), position = self._slices[index], int(events.record[row]) - self._firsts[index]
            entry = {
                "reason": Reason(why[row]).name,
                "topic": self.topic,
                "partition": partition,
                "offset": int(records.offsets[position]),
                "sample": (records.values[position] or b"")[: limits.REJECT_SAMPLE_BYTES].decode(errors="replace"),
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
