"""Kafka's Fetch request and its reply.

From version 13 on, a fetch names each topic by its id. The broker itself then refuses to hand over the records of a
recreated topic in place of the old one's. aiokafka ends at version 11, which is used for brokers before Kafka 3.1.
"""

import base64
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.types import (
    CompactArray,
    CompactBytes,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)

from betastream.ingest.kafka.records import Fetched, KafkaRefusal, KafkaUnavailable, Partition
from betastream.ingest.kafka.wire import committed_batches

_READ_COMMITTED = 1
_UNKNOWN_TOPIC_ID = 100
_TAGS = ("tags", TaggedFields)
_TOPIC_ID = ("topic_id", Schema(("high", Int64), ("low", Int64)))
_NO_ID = (0, 0)

_ABORTED = CompactArray(("producer_id", Int64), ("first_offset", Int64), _TAGS)
_PARTITION_REPLIES = CompactArray(
    ("partition", Int32),
    ("error_code", Int16),
    ("high_watermark", Int64),
    ("last_stable_offset", Int64),
    ("log_start_offset", Int64),
    ("aborted_transactions", _ABORTED),
    ("preferred_read_replica", Int32),
    ("records", CompactBytes),
    _TAGS,
)
_PARTITION_REQUESTS = CompactArray(
    ("partition", Int32),
    ("current_leader_epoch", Int32),
    ("fetch_offset", Int64),
    ("last_fetched_epoch", Int32),
    ("log_start_offset", Int64),
    ("partition_max_bytes", Int32),
    _TAGS,
)


class _ReplyById(Response):  # type: ignore[misc]
    API_KEY = 1
    API_VERSION = 13
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("session_id", Int32),
        ("topics", CompactArray(_TOPIC_ID, ("partitions", _PARTITION_REPLIES), _TAGS)),
        _TAGS,
    )


class _RequestById(RequestStruct):  # type: ignore[misc]
    API_KEY = 1
    API_VERSION = 13
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _ReplyById
    SCHEMA = Schema(
        ("replica_id", Int32),
        ("max_wait_ms", Int32),
        ("min_bytes", Int32),
        ("max_bytes", Int32),
        ("isolation_level", Int8),
        ("session_id", Int32),
        ("session_epoch", Int32),
        ("topics", CompactArray(_TOPIC_ID, ("partitions", _PARTITION_REQUESTS), _TAGS)),
        ("forgotten_topics", CompactArray(Int32)),
        ("rack_id", CompactString("utf-8")),
        _TAGS,
    )


class Wanted(NamedTuple):
    """One partition's part of a fetch."""

    topic_id: str
    offset: int
    most_bytes: int


class Fetch:
    """A fetch of committed records, which an aiokafka connection can send."""

    def __init__(self, wanted: dict[Partition, Wanted], total_bytes: int, wait_ms: int) -> None:
        self._ids = {partition.topic: _as_numbers(each.topic_id) for partition, each in wanted.items()}
        self._topics: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for partition, each in wanted.items():
            self._topics[partition.topic].append((partition.number, each.offset, each.most_bytes))
        self._limits = (wait_ms, 1, total_bytes, _READ_COMMITTED)

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        """The connection calls this, with the oldest and newest version that its broker has of each request."""
        oldest, newest = versions[_RequestById.API_KEY]
        if _NO_ID in self._ids.values() or not oldest <= _RequestById.API_VERSION <= newest:
            return FetchRequest(*self._limits, list(self._topics.items())).prepare(versions)
        # A consumer states -1 for what only a replica knows, and for the epoch of a session that it does not want.
        topics: list[Any] = [
            (self._ids[topic], [(number, -1, offset, -1, -1, most, {}) for number, offset, most in partitions], {})
            for topic, partitions in self._topics.items()
        ]
        return _RequestById(-1, *self._limits, 0, -1, topics, [], "", {})

    def read_reply(self, reply: Any) -> Iterator[tuple[Partition, Fetched | KafkaUnavailable]]:
        """Each partition's records, or else why there are none."""
        names = {topic_id: name for name, topic_id in self._ids.items()}
        for topic, partitions, *_ in reply.topics:
            for number, *fields in partitions:
                partition = Partition(names.get(topic, topic), number)
                try:
                    yield partition, _fetched(reply.API_VERSION, *fields)
                except KafkaUnavailable as failure:
                    yield partition, failure


def _as_numbers(topic_id: str) -> tuple[int, ...]:
    return struct.unpack(">qq", base64.urlsafe_b64decode(topic_id + "==")) if topic_id else _NO_ID


def _fetched(version: int, code: int, high_watermark: int, stable_offset: int, *rest: Any) -> Fetched:
    error = errors.for_code(code)
    if error is errors.OffsetOutOfRangeError:
        return Fetched([], high_watermark, stable_offset, out_of_range=True)
    if code == _UNKNOWN_TOPIC_ID:
        raise KafkaUnavailable("its broker does not know the topic's id")
    if code:
        failure = KafkaUnavailable if error.retriable else KafkaRefusal
        raise failure(f"its broker answers {error.message}, error code {code}")
    # Version 5 put the log's start before the aborted transactions, and version 11 a preferred replica after them.
    aborted_at = 1 if version >= 5 else 0
    records = rest[aborted_at + (2 if version >= 11 else 1)]
    aborted = [(producer_id, first_offset) for producer_id, first_offset, *_ in rest[aborted_at] or ()]
    return Fetched(committed_batches(records or b"", aborted), high_watermark, stable_offset)
