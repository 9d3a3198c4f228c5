"""Turns the records of one batch into one commit for each shard."""

import json
from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from betastream import limits
from betastream.arrays import Bools, Floats, Ints
from betastream.events.batch import NO_AD, Events, fold
from betastream.events.decoder import Decoder
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.records import Partition, Record
from betastream.store.layout import shard_numbers
from betastream.store.steps import Progress, StepWriter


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

    def distribute(self, stored: dict[int, list[int | None]], writer: StepWriter, shards: list["ShardBatch"]) -> None:
        """Give each shard the events that are its own and that lie past its offset in `stored`."""
        events = self.raw.interpret(np.concatenate(self._times))
        partition, offset = (np.concatenate(parts)[events.record] for parts in (self._partitions, self._offsets))
        accepted = events.reason == 0
        # What belongs to no ad goes to shard 0.
        owner = np.append(shard_numbers(events.ads.tolist(), len(shards)), 0)[np.where(accepted, events.ad, NO_AD)]
        for number, shard in enumerate(shards):
            seen_before = np.zeros(max(stored) + 1, dtype=np.int64)
            seen_before[list(stored)] = [offsets[number] or 0 for offsets in stored.values()]
            mine = (owner == number) & (offset >= seen_before[partition])
            self._count(events[mine & accepted], writer, shard)
            self._set_aside(events, mine & ~accepted, partition, offset, shard.progress)

    def _count(self, events: Events, writer: StepWriter, shard: "ShardBatch") -> None:
        if not len(events):
            return
        progress = shard.progress
        progress.totals[f"accepted_from:{self.topic}"] = len(events)
        progress.first_ms = min(progress.first_ms or np.inf, float(events.time_ms.min()))
        progress.last_ms = max(progress.last_ms, float(events.time_ms.max()))
        shard.steps += writer.ads(*fold(events))

    def _set_aside(self, events: Events, rows: Bools, partition: Ints, offset: Ints, progress: Progress) -> None:
        totals = Counter(progress.totals)
        for code, count in zip(*np.unique(events.reason[rows], return_counts=True), strict=True):
            reason = Reason(code)
            totals[f"{'rejected' if reason.is_rejection else 'skipped'}:{reason.name}"] += int(count)
            if reason.is_rejection:
                totals[f"rejected_from:{self.topic}"] += int(count)
        progress.totals = dict(totals)
        for row in np.flatnonzero(rows & (events.reason > Reason.dropped))[-limits.REJECTS_KEPT :]:
            entry: dict[str, Any] = {
                "reason": Reason(events.reason[row]).name,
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
