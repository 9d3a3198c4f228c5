"""The records that go into one commit, decoded as they come."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.outline import outline
from betastream.events.event_table import Events
from betastream.events.ids import digests
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.kafka.records import Partition, Records
from betastream.ingest.kafka.splitting import with_schema_ids
from betastream.ingest.watermarks import YEAR_2000_MS
from betastream.stats.arrays import Ints

_MOST_EVENTS = 450_000
_MOST_JOINED_EVENTS = 100_000
_MOST_SEGMENTED_EVENTS = 150_000
_MOST_BYTES = 44 << 20
_MOST_DISTINCT_BYTES = 10 << 20
_LEAST_BYTES_OF_AN_ID = 90


class RecordSlice(NamedTuple):
    """Consecutive records of one partition, and the rows of the batch's events that came from them."""

    partition: Partition
    records: Records
    rows: slice


class TopicBatch:
    """A batch's records from one topic. They are numbered from 0 in the order added."""

    def __init__(self, topic: str, decoder: Decoder, start_ms: int = 0) -> None:
        self.topic = topic
        self.mapping = decoder.rules.mapping
        self._decoder = decoder
        self._start_ms = start_ms
        self._raw = RawEvents(decoder.rules)
        self._bytes = 0
        self._added: list[tuple[Partition, Records]] = []
        # The number of the first record of each addition, and then of the next record to come.
        self._firsts = [0]

    def add(self, partition: Partition, records: Records) -> None:
        """Finds the mapped fields in each record. Raises SchemaUnavailable if the schema registry cannot be asked."""
        values = with_schema_ids(records.values) if self.mapping.needs_registry else records.values
        self._decoder.read(values, self._firsts[-1], self._raw)
        self._added.append((partition, records))
        self._firsts.append(self._firsts[-1] + len(records.offsets))
        self._bytes += records.size

    @property
    def has_event_ids(self) -> bool:
        return "event_id" in self._raw.roles

    @property
    def fullness(self) -> float:
        """At 1, a batch takes as much memory, or as much of Redis's time, as it may."""
        raw = self._raw
        most_events = (
            _MOST_JOINED_EVENTS if raw.joins or self.has_event_ids else _MOST_EVENTS / (1 + len(raw.rules.measures))
        )
        if raw.rules.mapping.segments:
            # Nearly every event may have a cell of its own.
            most_events = min(most_events, _MOST_SEGMENTED_EVENTS)
        # Each distinct id is copied several times on its way to Redis, and is no longer than its event.
        distinct_bytes = raw.distinct_values * max(self._bytes / raw.size, _LEAST_BYTES_OF_AN_ID)
        return max(raw.size / most_events, self._bytes / _MOST_BYTES, distinct_bytes / _MOST_DISTINCT_BYTES)

    def events(self) -> Events:
        """What the decoded fields mean, in the order of the records."""
        kafka_times_ms = np.concatenate([records.times_ms for _, records in self._added], dtype=np.float64)
        events = self._raw.interpret(kafka_times_ms)
        if self._start_ms:
            too_early = (events.time_ms < self._start_ms) & (events.time_ms >= YEAR_2000_MS)
            # A retraction may be for a click that was loaded from a file.
            too_early &= events.retracted == 0
            events.reason[too_early & (events.reason == 0)] = Reason.before_start
        return events

    def places(self, events: Events, rows: Ints) -> list[bytes]:
        """A digest of where each of those events is: its partition, its offset and its place in the record."""
        offsets = np.concatenate([records.offsets for _, records in self._added])
        partitions = np.repeat([partition.number for partition, _ in self._added], np.diff(self._firsts))
        record = events.record[rows]
        within_record = rows - np.searchsorted(events.record, record)
        places = np.column_stack([partitions[record], offsets[record], within_record]).tolist()
        return list(map(bytes, digests(f"{self.topic}{place}" for place in places)))

    def slices(self, events: Events) -> Iterator[RecordSlice]:
        """Each addition, with its rows among `events`."""
        first_rows = np.searchsorted(events.record, self._firsts).tolist()
        for (partition, records), (start, end) in zip(self._added, pairwise(first_rows), strict=True):
            yield RecordSlice(partition, records, slice(start, end))

    def reject_entry(self, record: int, reason: Reason) -> str:
        """What the store keeps of a rejected record. Its content may be personal, and stays in Kafka."""
        addition = bisect_right(self._firsts, record) - 1
        partition, records = self._added[addition]
        position = record - self._firsts[addition]
        value = records.values[position] or b""
        entry = {
            "reason": reason.name,
            "topic": self.topic,
            "partition": partition.number,
            "offset": int(records.offsets[position]),
            "shape": outline(value),
        }
        return json.dumps(entry)
