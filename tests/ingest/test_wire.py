"""The array paths against the plain ones, on batches that aiokafka's own builder writes."""

import json
import struct
import time

import numpy as np
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.events.decode import templates
from betastream.events.decode.decoder import Decoder
from betastream.events.decode.documents import DocumentReader
from betastream.events.decode.packed import PADDING, Packed
from betastream.events.decode.scanning import factorize
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.ingest.kafka import unpacking, wire
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import Fetched, KafkaUnavailable, Partition
from betastream.settings import Mapping
from tests.events.test_properties import DOCUMENTS, SCALARS, damaged, described
from tests.support import NOW


def batch(base, records, codec=0):
    """Records are (offset gap, time, key, value, headers)."""
    builder, offset = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 24), -1
    for gap, *record in records:
        builder.append(offset := offset + gap, *record)
    return struct.pack(">q", base) + bytes(builder.build()[8:]), base + offset + 1


def read(data, start=0):
    reader = PartitionReader(Partition("t", 0), start, 10**9, time.monotonic)
    reader.receive(Fetched(wire.committed_batches(data, []), 10**9, 10**9), reply_is_empty=False)
    return reader.next_records()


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
    st.integers(0, 1),
)
def test_packed_records_are_the_plain_ones(monkeypatch, batches, start):
    monkeypatch.setattr(unpacking, "_FEWEST_PACKED", 1)
    data, base, expected = b"", 0, []
    for records, codec in batches:
        offsets = base - 1 + np.cumsum([record[0] for record in records])
        expected += [(at, record[1], record[3]) for at, record in zip(offsets, records, strict=True) if at >= start]
        built, base = batch(base, records, codec)
        data += built
    found = read(data + data[:30], start)
    values = [found.values[row] for row in range(len(found.values))]
    assert list(zip(found.offsets, found.times_ms, values, strict=True)) == expected


@pytest.mark.parametrize("codec", range(5))
def test_ordinary_batches_are_packed_and_a_flipped_bit_is_noticed(codec):
    data, _ = batch(7, [(1, NOW, b"k", b'{"ad_id":%d,"click":0}' % number, []) for number in range(500)], codec)
    assert isinstance(read(data).values, Packed)
    with pytest.raises(KafkaUnavailable, match="CRC"):
        read(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])


def packed(records):
    ends = np.cumsum([len(record) for record in records])
    return Packed(b"".join(records) + PADDING, ends - [len(record) for record in records], ends)


IDS = st.sampled_from(["a", "12345678", "123456789", "x" * 255, "x" * 256, "x" * 257, "봄", "", 7, 10, 0, 10**19, None])
TIMES = st.sampled_from([NOW, NOW + 1, NOW // 1000, str(NOW), "2026-12-31T00:00:00Z", 1.5, None])
FIELDS = {"type": st.sampled_from(["click", "impression"]), "ad_id": IDS, "ts": TIMES}
FIELDS |= {"p": st.fixed_dictionaries({"ad_id": IDS, "click": SCALARS}), "other": st.lists(SCALARS, max_size=1)}
ALIKE = st.builds(
    lambda event, spaced, escaped: json.dumps(event, separators=None if spaced else ",:", ensure_ascii=escaped).encode(
        "utf-8", "surrogatepass"
    ),
    st.fixed_dictionaries(FIELDS, optional={"impression_id": IDS})
    | st.fixed_dictionaries({name: FIELDS[name] for name in ("type", "ad_id", "ts")}),
    st.sampled_from([False, False, True]),
    st.booleans(),
)
BARE = st.sampled_from([b"1", b"01", b"-", b"1e3", b'"a', b'b"', b'"c"', b"[1", b"{", b"nul", b"NaN", b"\xff", b""])
RAW = st.builds(lambda *parts: b'{"ad_id":%s,"click":1,"x":%s}' % parts, BARE, BARE)
MAPPINGS = [{}, {"ad": "p.ad_id | ad_id", "campaign": "ad_id", "drop": {"p.click": "1"}}, {"campaign": "other[]"}]


@settings(max_examples=600)
@given(
    st.lists(
        st.lists(st.one_of(ALIKE, ALIKE, ALIKE, damaged(ALIKE), DOCUMENTS, RAW), min_size=1)
        | st.lists(RAW, min_size=2),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from(MAPPINGS),
)
def test_templates_agree_with_the_plain_reader(monkeypatch, slices, mapping):
    monkeypatch.setattr(templates, "_FEWEST_RECORDS", 1)
    rules = Rules(Mapping(**mapping))
    fast, plain, records = RawEvents(rules), RawEvents(rules), []
    for part in slices:
        Decoder(rules).read(packed(part), len(records), fast)
        records += part
    DocumentReader(rules).read(enumerate(records), plain)
    times = np.full(len(records), float(NOW))
    assert described(fast.interpret(times)) == described(plain.interpret(times))


def test_one_producers_records_all_fit_its_templates():
    events = [
        {"type": "click", "ad_id": f"봄-{number}", "price": number / 7, "ts": NOW} | ({"x": 1} if number % 3 else {})
        for number in range(3000)
    ]
    raw = RawEvents(Rules(Mapping()))
    records = packed([json.dumps(event, ensure_ascii=False).encode() for event in events])
    assert not len(templates.read_alike(records, 0, DocumentReader(raw.rules), raw))
    read = raw.interpret()
    assert read.ads[read.ad].tolist() == [event["ad_id"] for event in events]


def test_factorizing_survives_crowded_slots():
    token = list(np.random.default_rng(1).integers(0, 300, (2, 50_000), dtype=np.uint64))
    distinct, codes = factorize(token)
    assert all((word[codes] == original).all() for word, original in zip(distinct, token, strict=True))
