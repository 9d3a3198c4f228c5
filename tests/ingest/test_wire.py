"""Reading batches that aiokafka's own builder writes."""

import struct
import time
from contextlib import suppress

import numpy as np
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.ingest.kafka import partition_reader, unpacking, wire
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import Fetched, KafkaUnavailable, Partition
from betastream.ingest.kafka.splitting import Piece, split_records
from betastream.settings import limits
from tests.support import NOW


def batch(base, records, codec=0):
    """Records are (offset gap, time, key, value, headers)."""
    builder, offset = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 26), -1
    for gap, *record in records:
        builder.append(offset := offset + gap, *record)
    return struct.pack(">q", base) + bytes(builder.build()[8:]), base + offset + 1


def read(data, start=0):
    reader = PartitionReader(Partition("t", 0), "", start, 10**9, time.monotonic)
    reader.receive(Fetched(wire.committed_batches(data, []), 10**9, 10**9), reply_is_empty=False)
    slices = []
    while reader.has_buffered:
        slices.append(reader.next_records())
    return [each for part in slices for each in zip(part.offsets, part.times_ms, part.values, strict=True)]


TRICKY = st.sampled_from([b"}\0", b"}", b"", b"k", None, b"}\0" * 3])
RECORD = st.tuples(
    st.sampled_from([1, 1, 1, 2, 200, 8000]),
    st.sampled_from([NOW, NOW - 63, NOW + 1, NOW + 10**9, 0]),
    st.sampled_from([None, b"key", b"k" * 200]) | TRICKY,
    st.sampled_from([b"{}", b'{"a":{"b":1}}', b"x" * 9000 + b"}"]) | st.sampled_from([b'{"c":2}']) | TRICKY,
    st.sampled_from([[], [], [], [], [("trace", b"}\0")], [("h", b"}")]]),
)
TIDY = st.tuples(
    st.integers(1, 300), st.integers(0, NOW), st.sampled_from([None, b"k"]), st.just(b'{"a":1}'), st.just([])
)


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(st.lists(TIDY, min_size=1) | st.lists(RECORD, min_size=1, max_size=3), st.integers(0, 4)),
        min_size=1,
        max_size=3,
    ),
    st.integers(0, 3),
    st.sampled_from([7, 100, 5000, 1 << 20]),
)
def test_records_come_out_as_they_were_written(monkeypatch, batches, start, piece_bytes):
    for module in (unpacking, partition_reader):
        monkeypatch.setattr(module, "PIECE_BYTES", piece_bytes)
    data, base, expected = b"", 0, []
    for records, codec in batches:
        offsets = base - 1 + np.cumsum([record[0] for record in records])
        expected += [(at, record[1], record[3]) for at, record in zip(offsets, records, strict=True) if at >= start]
        built, base = batch(base, records, codec)
        data += built
    assert read(data + data[:30], start) == expected


@pytest.mark.parametrize("codec", range(5))
def test_of_a_huge_record_only_enough_is_kept_to_reject_it(codec):
    huge = b"x" * (9 << 20)
    records = [(None, b"first"), (None, huge), (huge, b"{}"), (None, b"last")]
    data, _ = batch(7, [(1, NOW, key, value, []) for key, value in records], codec)
    offsets, _, values = zip(*read(data), strict=True)
    assert (offsets, values[0], values[3]) == ((7, 8, 9, 10), b"first", b"last")
    assert all(limits.RECORD_BYTES < len(value) < 7 << 20 for value in values[1:3])


def test_a_flipped_bit_is_noticed():
    data, _ = batch(7, [(1, NOW, b"k", b"{}", [])] * 5)
    with pytest.raises(KafkaUnavailable, match="CRC"):
        read(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])


@given(st.binary(max_size=40), st.integers(0, 3))
def test_arbitrary_bytes_are_refused_or_give_values_within_them(data, records):
    header, _ = wire.split(memoryview(batch(0, [(1, NOW, None, b"{}", [])])[0]))
    with suppress(KafkaUnavailable):
        values = split_records([Piece(header, data, records, is_last=True)], -(10**18)).values
        assert all(start <= end <= len(data) for start, end in zip(values.starts, values.ends, strict=True))
