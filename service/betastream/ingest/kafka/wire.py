"""Kafka's record batches, format 2: their headers, and which of them count."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import google_crc32c

from betastream.ingest.kafka.records import KafkaRefusal, RecordBatch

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

    @property
    def is_stamped_by_broker(self) -> bool:
        """Then all its records have `time_ms`, whatever they state themselves."""
        return bool(self.attributes & _APPEND_TIME)

    @property
    def time_ms(self) -> int:
        """The time that its records' times are counted from."""
        return self.max_time_ms if self.is_stamped_by_broker else self.base_time_ms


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
            raise KafkaRefusal("a record batch is damaged, or in the format from before Kafka 0.11")
        yield data[:size]
        data = data[size:]


def committed_batches(fetched: bytes, aborted: Iterable[tuple[int, int]]) -> list[RecordBatch]:
    """Split a partition's part of a fetch, checking each CRC. `aborted` lists producer ids and first offsets."""
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    batches = []
    for data in _whole_batches(memoryview(fetched)):
        header, _ = split(data)
        if google_crc32c.value(bytes(data[_CHECKED_FROM:])) != header.crc:
            raise KafkaRefusal(f"the batch at offset {header.base_offset} fails its CRC check")
        next_offset = header.base_offset + header.last_offset_delta + 1
        while upcoming and upcoming[-1][1] < next_offset:
            aborting.add(upcoming.pop()[0])
        is_marker = header.attributes & _CONTROL
        is_aborted = header.attributes & _TRANSACTIONAL and header.producer_id in aborting
        hidden = is_marker or is_aborted or not header.records
        if is_marker and bytes(data[_MARKER_TYPE]) == b"\0\0":
            aborting.discard(header.producer_id)
        batches.append(RecordBatch(data[:0] if hidden else data, next_offset))
    return batches
