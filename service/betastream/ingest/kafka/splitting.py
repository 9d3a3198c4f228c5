"""Finds the records in uncompressed bytes of record batches."""

from typing import NamedTuple

import numpy as np

from betastream.events.decode.packed import PADDING, Packed
from betastream.ingest.kafka.records import SCHEMA_ID_HEADER, Headers, KafkaRefusal, Records, with_schema_id
from betastream.ingest.kafka.wire import BatchHeader
from betastream.runtime.compiled import compiled
from betastream.stats.arrays import Bytes, Ints


class Piece(NamedTuple):
    """Consecutive records of one batch. Only a record that is far too large is cut short, and is then alone."""

    header: BatchHeader
    data: bytes | memoryview
    records: int
    is_last: bool


@compiled
def _varint(data: Bytes, at: int) -> tuple[int, int]:
    """The zigzag number at `at`, and the position after it. Past the end of `data`, that is len(data) + 1."""
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return (value >> 1) ^ -(value & 1), at
    return 0, len(data) + 1


@compiled
def whole_records(data: Bytes) -> tuple[int, int, int]:
    """How many whole records `data` begins with, where they end, and where the one after them would end."""
    records = end = 0
    while True:
        length, at = _varint(data, end)
        if not 0 < length <= len(data) - at:
            return records, end, at + length
        records += 1
        end = at + length


@compiled
def _read_records(data: Bytes, piece_ends: Ints, piece_records: Ints, fields: Ints) -> bool:
    """Fills in each record's time and offset as deltas, and its value's start and length. False if damaged."""
    time_deltas, offset_deltas, starts, lengths = fields[0], fields[1], fields[2], fields[3]
    record = at = 0
    for piece in range(len(piece_ends)):
        for _ in range(piece_records[piece]):
            length, at = _varint(data, at)
            end = at + length
            # One byte of attributes comes first.
            time_deltas[record], at = _varint(data, at + 1)
            offset_deltas[record], at = _varint(data, at)
            if end > piece_ends[piece]:
                # All that is left of a record that was cut short stands for its value, which is then too large.
                end = piece_ends[piece]
                value_bytes = end - at
            else:
                key_bytes, at = _varint(data, at)
                value_bytes, at = _varint(data, at + min(max(key_bytes, 0), len(data)))
            if at > end or value_bytes > end - at:
                return False
            starts[record] = at
            lengths[record] = value_bytes
            record += 1
            at = end
        if at != piece_ends[piece]:
            return False
    return True


def split_records(pieces: list[Piece], first_offset: int) -> Records:
    """The records from `first_offset` on, which may lie in the middle of a batch. Raises KafkaRefusal."""
    data = b"".join([*(piece.data for piece in pieces), PADDING])
    piece_ends = np.cumsum([len(piece.data) for piece in pieces], dtype=np.int64)
    counts = np.array([piece.records for piece in pieces], np.int64)
    fields = np.empty((4, counts.sum()), np.int64)
    if not _read_records(np.frombuffer(data, np.uint8), piece_ends, counts, fields):
        raise KafkaRefusal(f"a record after offset {first_offset} is damaged")
    time_deltas, offset_deltas, starts, lengths = fields
    # A tombstone has the length -1.
    ends = starts + np.maximum(lengths, 0)

    bases = [(piece.header.base_offset, piece.header.time_ms, piece.header.is_stamped_by_broker) for piece in pieces]
    base_offsets, base_times, is_stamped_by_broker = np.repeat(np.array(bases, np.int64).reshape(-1, 3), counts, 0).T
    offsets = base_offsets + offset_deltas
    times_ms = base_times + np.where(is_stamped_by_broker, 0, time_deltas)

    wanted = slice(np.searchsorted(offsets, first_offset), None)
    values = Packed(data, starts[wanted].astype(np.uint32), ends[wanted].astype(np.uint32), lengths[wanted] < 0)
    return Records(values, offsets[wanted], times_ms[wanted], len(data))


def with_schema_ids(values: Packed) -> list[bytes | None] | Packed:
    """As `with_schema_id`, for each of the records."""
    if SCHEMA_ID_HEADER.encode() not in values.data:
        return values
    return [with_schema_id(values[row], _headers(values.data, end)) for row, end in enumerate(values.ends.tolist())]


def _headers(data: bytes, at: int) -> Headers:
    """Each header's name and value. They follow the record's value, which ends at `at`."""
    array = np.frombuffer(data, np.uint8)
    count, at = _varint(array, at)
    # The count is arbitrary after a record that was cut short.
    for _ in range(min(count, 1000)):
        name_bytes, name_at = _varint(array, at)
        value_bytes, value_at = _varint(array, name_at + max(name_bytes, 0))
        at = value_at + max(value_bytes, 0)
        yield data[name_at : name_at + name_bytes].decode(errors="replace"), data[value_at:at]
