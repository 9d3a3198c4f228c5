"""Turns the records of one batch into one commit for each shard."""

import json
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import SupportsInt

import numpy as np

from betastream.events.decode.decoder import Decoder
from betastream.events.event_table import NO_AD, Events
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.kafka.partition_reader import Cursor
from betastream.ingest.kafka.records import Partition, Records
from betastream.ingest.watermarks import SAMPLE_EVENTS, YEAR_2000_MS
from betastream.settings import limits
from betastream.stats.arrays import Bools
from betastream.store.encoding import PartitionReport, Progress, StepWriter
from betastream.store.keys import shard_numbers
from betastream.store.offsets import Commit
from betastream.store.store import Store

_MOST_EVENTS, _MOST_JOINED_EVENTS = 450_000, 100_000
_MOST_BYTES, _MOST_DISTINCT_BYTES = 44 << 20, 10 << 20


@dataclass
class TopicBatch:
    """The records taken from one topic, decoded as they come."""

    topic: str
    decoder: Decoder
    start_ms: int = 0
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
        self._advance_clocks(events, events.reason == 0, cursors)
        if self.start_ms:
            # A time in 1970 comes from a clock that was never set, and not from before the start.
            too_early = (events.time_ms < self.start_ms) & (events.time_ms >= YEAR_2000_MS)
            events.reason[too_early & (events.reason == 0)] = Reason.before_start
        accepted = events.reason == 0
        set_aside, owner = ~accepted | (events.flaw > 0), np.zeros(len(events), dtype=np.uint8)
        if len(shards) > 1:
            # What belongs to no ad goes to shard 0.
            owner = np.append(shard_numbers(events.ads.tolist(), len(shards)), 0)[np.where(accepted, events.ad, NO_AD)]
        counted = []
        for number, shard in enumerate(shards):
            unseen = [each.offsets >= (cursors[partition].stored[number] or 0) for partition, each in self._slices]
            mine = (owner == number) & np.concatenate(unseen)[events.record]
            shard.tally("read:impression", np.count_nonzero(mine & (events.impressions > 0)))
            shard.tally("read:click", np.count_nonzero(mine & (events.clicks > 0)))
            self._set_aside(events, mine & set_aside, shard)
            counted.append(np.packbits(mine & accepted))
        # The records were only kept to show the rejected ones.
        self._slices, self.raw = [], RawEvents(self.decoder.rules)
        for shard, rows in zip(shards, counted, strict=True):
            self._count(events[np.unpackbits(rows, count=len(events)).view(bool)], writer, shard)

    def _advance_clocks(self, events: Events, accepted: Bools, cursors: dict[int, Cursor]) -> None:
        bounds = pairwise(np.searchsorted(events.record, self._firsts))
        for (partition, _), (start, end) in zip(self._slices, bounds, strict=True):
            rows = start + np.flatnonzero(accepted[start:end])[-SAMPLE_EVENTS:]
            joined = np.count_nonzero(events.joinable[start:end] & accepted[start:end])
            cursors[partition].clock.advance(events.time_ms[rows], events.own_time[rows], int(joined))

    def _count(self, events: Events, writer: StepWriter, shard: "ShardBatch") -> None:
        if not len(events):
            return
        progress = shard.progress
        shard.tally(f"accepted_from:{self.topic}", len(events))
        progress.first_ms = min(progress.first_ms or np.inf, float(events.time_ms.min()))
        progress.last_ms = max(progress.last_ms, float(events.time_ms.max()))
        shard.steps += writer.events(events)

    def _set_aside(self, events: Events, rows: Bools, shard: "ShardBatch") -> None:
        if not rows.any():
            return
        why, is_click = events.reason_or_flaw, events.clicks > 0
        is_impression = ~is_click & (events.impressions > 0)
        kinds = {":click": is_click, ":impression": is_impression, "": ~is_click & ~is_impression}
        for kind, of_kind in kinds.items():
            for code, count in zip(*np.unique(why[rows & of_kind], return_counts=True), strict=True):
                reason = Reason(code)
                shard.tally(f"{'rejected' if reason.is_rejection else 'skipped'}:{reason.name}{kind}", count)
                if reason.is_rejection and not reason.spares_event:
                    shard.tally(f"rejected_from:{self.topic}", count)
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
            shard.progress.rejects.append(json.dumps(entry))


@dataclass
class ShardBatch:
    progress: Progress
    steps: list[bytes] = field(default_factory=list)

    def tally(self, name: str, amount: SupportsInt) -> None:
        self.progress.totals[name] = self.progress.totals.get(name, 0) + int(amount)


def commits(
    store: Store, writer: StepWriter, topics: dict[str, int], cursors: Collection[Cursor], batches: Iterable[TopicBatch]
) -> list[Commit]:
    """Every shard gets a commit, even with nothing to add: it also proves that the offsets still stand."""
    reports: dict[str, PartitionReport] = {}
    shards = [ShardBatch(Progress(topics, reports)) for _ in store.shards]
    for batch in batches:
        own = {cursor.partition.number: cursor for cursor in cursors if cursor.partition.topic == batch.topic}
        batch.distribute(own, writer, shards)
    reports.update({cursor.partition.source: cursor.report() for cursor in cursors})
    result = []
    for shard, content in zip(store.shards, shards, strict=True):
        moves = {}
        for cursor in cursors:
            expected = cursor.stored[shard.number]
            cursor.stored[shard.number] = following = max(expected or 0, cursor.position)
            moves[cursor.partition.source] = expected, following
        result.append(Commit(shard, moves, [*content.steps, writer.progress(content.progress)]))
    return result
