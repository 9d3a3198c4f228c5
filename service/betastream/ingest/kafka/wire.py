"""Kafka's record batches, format 2: which of them count, and their records as arrays."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from betastream.events.decode.packed import PADDING, Packed
from betastream.ingest.kafka.records import KafkaUnavailable, RecordBatch, Records
from betastream.stats.arrays import Ints

_LENGTH = struct.Struct(">8xi")
_HEADER = struct.Struct(">q8xbIhiqqq6xi")
_MAGIC_AT = 16
_CHECKED_FROM = 21
# Bits of a batch's attributes.
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32
# A marker's record has five one-byte fields before its key, which is a version and then 0 for abort.
_MARKER_TYPE = slice(_HEADER.size + 7, _HEADER.size + 9)


class BatchHeader(NamedTuple):
    """The fields of a record batch's header that matter here, by their names in Kafka's protocol."""

    base_offset: int
    magic: int
    crc: int
    attributes: int
    last_offset_delta: int
    base_time_ms: int
    max_time_ms: int
    producer_id: int
    records: int

    @property
    def codec(self) -> int:
        return self.attributes & _CODEC


def split(data: memoryview) -> tuple[BatchHeader, memoryview]:
    """A batch's header, and its records, which may be compressed."""
    return BatchHeader(*_HEADER.unpack_from(data)), data[_HEADER.size :]


def _whole_batches(data: memoryview) -> Iterator[memoryview]:
    """A fetch may end in the middle of a batch."""
    while len(data) >= _LENGTH.size:
        size = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        if len(data) < size:
            return
        if size < _HEADER.size or data[_MAGIC_AT] != 2:
            raise KafkaUnavailable("a record batch is damaged, or in the format from before Kafka 0.11")
        yield data[:size]
        data = data[size:]


def committed_batches(fetched: bytes, aborted: Iterable[tuple[int, int]]) -> list[RecordBatch]:
    """Split a partition's part of a fetch, checking each CRC. `aborted` lists producer ids and first offsets."""
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches = []
    for data in _whole_batches(memoryview(fetched)):
        header, body = split(data)
        if google_crc32c.value(bytes(data[_CHECKED_FROM:])) != header.crc:
            raise KafkaUnavailable(f"the batch at offset {header.base_offset} fails its CRC check")
        next_offset = header.base_offset + header.last_offset_delta + 1
        while upcoming and upcoming[-1][1] < next_offset:
            aborting.add(upcoming.pop()[0])
        is_marker = header.attributes & _CONTROL
        is_aborted = header.attributes & _TRANSACTIONAL and header.producer_id in aborting
        hidden = is_marker or is_aborted or not body
        if is_marker and bytes(data[_MARKER_TYPE]) == b"\0\0":
            aborting.discard(header.producer_id)
        batches.append(RecordBatch(data[:0] if hidden else data, next_offset))
    return batches


def _varints(data: Any, at: Ints) -> Any:
    """Reads a zigzag number at each of `at`, and moves those past it."""
    byte = data[at]
    value, more = (byte & 127).astype(np.int64), byte > 127
    at += 1
    for shift in range(7, 70, 7):
        if not more.any():
            break
        byte = data[at] * more
        value |= (byte & 127).astype(np.int64) << shift
        at += more
        more = byte > 127
    return (value >> 1) ^ -(value & 1)


def packed_records(headers: list[BatchHeader], bodies: list[Any]) -> Records | None:
    """The records of uncompressed bodies, all at once; None unless each value ends in } and has no headers after it.

    Where a record starts depends on the one before it. So the ends are guessed, and every length then proves the guess.
    """
    joined = b"".join([*bodies, PADDING])
    data = np.frombuffer(joined, np.uint8)
    counts = [header.records for header in headers]

    # A value is guessed to end at a } that is followed by a 0, which is the record's number of headers.
    ends = np.flatnonzero(data == ord("}")) + 1
    ends = ends[data[ends] == 0]
    if not 0 < len(ends) == sum(counts) or ends[-1] + 1 + len(PADDING) != len(data):
        return None

    # A record is its length, a byte of attributes, its time and offset as deltas, its key, and its value.
    at = np.append(0, ends[:-1] + 1)
    record_bytes = _varints(data, at)
    if (at + record_bytes != ends + 1).any():
        return None
    at += 1
    time_deltas = _varints(data, at)
    offset_deltas = _varints(data, at)
    key_bytes = _varints(data, at)
    at += np.maximum(key_bytes, 0)
    if (at >= ends).any():
        return None
    value_bytes = _varints(data, at)
    if (at + value_bytes != ends).any():
        return None

    # Where the broker stamps the records, they all have the batch's greatest time.
    broker_stamped = [bool(header.attributes & _APPEND_TIME) for header in headers]
    base_times = [header.max_time_ms if header.attributes & _APPEND_TIME else header.base_time_ms for header in headers]
    times = np.repeat(base_times, counts) + np.where(np.repeat(broker_stamped, counts), 0, time_deltas)
    offsets = np.repeat([header.base_offset for header in headers], counts) + offset_deltas
    return Records(Packed(joined, at.astype(np.uint32), ends.astype(np.uint32)), offsets, times, len(joined))
