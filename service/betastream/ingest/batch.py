"""The records that go into one commit, decoded as they come."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.outline import outline
from betastream.events.event_table import EventCollector, Events, blank
from betastream.events.ids import digests
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.ingest.kafka.records import Partition, Records
from betastream.ingest.kafka.splitting import with_schema_ids
from betastream.ingest.watermarks import YEAR_2000_MS
from betastream.settings import limits
from betastream.stats.arrays import Ints, objects
from betastream.store.sightings import packed_rows

_MOST_EVENTS = 480_000
_MOST_EVENTS_WITH_IDS = 100_000
_MOST_DETAILED_EVENTS = 160_000
_MOST_KEPT_BYTES = 24 << 20
# Until records are interpreted, the number of their ads is only a guess.
_MOST_KEPT_EVENTS = 60_000
_MOST_DISTINCT_BYTES = 7 << 20
_LEAST_BYTES_OF_AN_ID = 90
# A place is as long as a digest: the start of its partition's digest, and then its two numbers.
_PARTITION_BYTES = 4
_PLACE_NUMBER_BYTES = (6, 2)


class RecordSlice(NamedTuple):
    """Consecutive records of one partition, and the rows of the batch's events that came from them."""

    partition: Partition
    offsets: Ints
    rows: slice


class TopicBatch:
    """A batch's records from one topic. They are numbered from 0 in the order added.

    It keeps the records' bytes only until it knows which are rejected, so that large records do not make it small.
    """

    def __init__(self, topic: str, decoder: Decoder, start_ms: int = 0) -> None:
        self.topic = topic
        self.mapping = decoder.rules.mapping
        self._decoder = decoder
        self._start_ms = start_ms
        self._roles: set[str] = set()
        self._offsets: list[tuple[Partition, Ints]] = []
        # The number of the first record of each addition, and then of the next record to come.
        self._firsts = [0]
        self._interpreted = EventCollector()
        self._shapes: dict[int, str] = {}
        # The latest additions, which are not yet interpreted.
        self._kept: list[Records] = []
        self._raw = RawEvents(decoder.rules)

    def add(self, partition: Partition, records: Records) -> None:
        """Finds the mapped fields in each record. Raises SchemaUnavailable if the schema registry cannot be asked."""
        values = with_schema_ids(records.values) if self.mapping.needs_registry else records.values
        self._decoder.read(values, sum(len(each.offsets) for each in self._kept), self._raw)
        self._roles |= self._raw.roles
        self._kept.append(records)
        self._offsets.append((partition, records.offsets))
        self._firsts.append(self._firsts[-1] + len(records.offsets))
        if sum(each.size for each in self._kept) > _MOST_KEPT_BYTES or self._raw.size > _MOST_KEPT_EVENTS:
            self._interpret()

    def _interpret(self) -> None:
        kafka_times_ms = np.concatenate([records.times_ms for records in self._kept], dtype=np.float64)
        events = self._raw.interpret(kafka_times_ms)
        firsts = self._firsts[-len(self._kept) - 1 :]
        events = replace(events, record=events.record + firsts[0])
        rejected = events.record[events.is_rejected]
        for record in set(rejected[-limits.REJECTS_KEPT :].tolist()):
            addition = bisect_right(firsts, record) - 1
            self._shapes[record] = outline(self._kept[addition].values[record - firsts[addition]] or b"")
        if not self.has_event_ids:
            # The join needs only their digests, which take a seventh of the memory.
            events = replace(events, impression_id=blank(objects([""]), len(events)))
        self._interpreted.add(events)
        self._kept = []
        self._raw = RawEvents(self._decoder.rules)

    @property
    def has_event_ids(self) -> bool:
        return "event_id" in self._roles

    @property
    def fullness(self) -> float:
        """At 1, a batch takes as much memory, or as much of Redis's time, as it may."""
        most_events = _MOST_EVENTS / (1 + len(self._decoder.rules.measures))
        if self.has_event_ids:
            most_events = min(most_events, _MOST_EVENTS_WITH_IDS)
        if self.mapping.segments or "impression_id" in self._roles:
            # Nearly every event may have a cell or an id of its own.
            most_events = min(most_events, _MOST_DETAILED_EVENTS)
        # Each distinct id is copied several times on its way to Redis.
        distinct_bytes = self._interpreted.names_bytes(_LEAST_BYTES_OF_AN_ID)
        distinct_bytes += self._raw.distinct_bytes(_LEAST_BYTES_OF_AN_ID)
        return (self._interpreted.size + self._raw.size) / most_events + distinct_bytes / _MOST_DISTINCT_BYTES

    def events(self) -> Events:
        """What the decoded fields mean, in the order of the records. It can be called once."""
        if self._kept:
            self._interpret()
        events = self._interpreted.take()
        if self._start_ms:
            too_early = (events.time_ms < self._start_ms) & (events.time_ms >= YEAR_2000_MS)
            # A retraction may be for a click that was loaded from a file.
            too_early &= events.retracted == 0
            events.reason[too_early & (events.reason == 0)] = Reason.before_start
        return events

    def places(self, events: Events, rows: Ints) -> Ints:
        """A row of bytes for where each of those events is: its partition, its offset and its place in the record."""
        offsets = np.concatenate([offsets for _, offsets in self._offsets])
        partitions = digests(partition.source for partition, _ in self._offsets)[:, :_PARTITION_BYTES]
        record = events.record[rows]
        addition = np.searchsorted(self._firsts, record, side="right") - 1
        within_record = rows - np.searchsorted(events.record, record)
        return packed_rows(partitions[addition], (offsets[record], within_record), _PLACE_NUMBER_BYTES)

    def slices(self, events: Events) -> Iterator[RecordSlice]:
        """Each addition, with its rows among `events`."""
        first_rows = np.searchsorted(events.record, self._firsts).tolist()
        for (partition, offsets), (start, end) in zip(self._offsets, pairwise(first_rows), strict=True):
            yield RecordSlice(partition, offsets, slice(start, end))

    def reject_entry(self, record: int, reason: Reason) -> str | None:
        """What the store keeps of a rejected record, or None if so many came after it that it would not be kept.

        Its content may be personal, and stays in Kafka.
        """
        if record not in self._shapes:
            return None
        addition = bisect_right(self._firsts, record) - 1
        partition, offsets = self._offsets[addition]
        entry = {
            "reason": reason.name,
            "topic": self.topic,
            "partition": partition.number,
            "offset": int(offsets[record - self._firsts[addition]]),
            "shape": self._shapes[record],
        }
        return json.dumps(entry)
