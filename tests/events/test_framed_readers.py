"""Reading only the mapped fields of framed records, against reading them whole with the libraries."""

import base64
import io
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2, wrappers_pb2

from betastream.events.decode.documents import DocumentReader
from betastream.events.decode.formats import decoder_for
from betastream.events.decode.framed_reader import FramedReader
from betastream.events.decode.packed import Packed
from betastream.events.decode.registry import RegistryParser
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.settings import Settings
from tests.events.test_properties import described
from tests.servers.registry import Registry
from tests.support import NOW, outcomes


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": each} for key, each in fields.items()]}


AVRO = record(
    "Event",
    tags={"type": "array", "items": record("Tag", name="string", scores={"type": "array", "items": "double"})},
    type={"type": "enum", "name": "Kind", "symbols": ["impression", "click", "other"]},
    ad=["null", record("Ad", id=["null", "long", "string"], tag=["Tag", "null"], size="float")],
    more={"type": "map", "values": "string"},
    key={"type": "fixed", "name": "Key", "size": 3},
    ts=["null", {"type": "long", "logicalType": "timestamp-micros"}],
    price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    impression_id="string",
    click="boolean",
)
PROTOBUF = """
name: "event.proto" syntax: "proto3"
dependency: ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
message_type { name: "Ad"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "tag" number: 2 type_name: ".google.protobuf.StringValue" }
  field { name: "size" number: 3 type: TYPE_FLOAT } }
message_type { name: "Event"
  field { name: "type" number: 1 type_name: ".Kind" }
  field { name: "ad" number: 2 type_name: ".Ad" }
  field { name: "more" number: 3 type_name: ".Event.MoreEntry" label: LABEL_REPEATED }
  field { name: "key" number: 4 type: TYPE_BYTES }
  field { name: "ts" number: 5 type_name: ".google.protobuf.Timestamp" }
  field { name: "impression_id" number: 6 type: TYPE_STRING }
  field { name: "click" number: 7 type: TYPE_BOOL }
  field { name: "clicks" number: 8 type: TYPE_UINT32 }
  nested_type { name: "MoreEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } } }
enum_type { name: "Kind" value { name: "impression" number: 0 } value { name: "click" number: 1 } }
"""
MAPPINGS = [
    {
        "ad": "ad.id | more.ad",
        "campaign": "ad.tag.name | ad.tag",
        "segments": {"size": "ad.size", "key": "key", "time": "ts"},
    },
    {"ad": "more.json.id | impression_id", "drop": {"ad": "x"}, "segments": {"price": "price", "none": "ad.other"}},
]


def shared_fields(chance):
    more = chance.choice([{}, {"ad": "m\n"}, {"ad": "", "json": '{"id": 5}'}])
    time = chance.choice([None, datetime.fromtimestamp(NOW / 1000 - chance.random() * 100, UTC)])
    event = {"more": more, "ts": time, "key": chance.choice([b"abc", b"\0\n\xff"]), "click": chance.random() < 0.5}
    return event | {"type": chance.choice(["impression", "click"]), "impression_id": chance.choice(["", "봄", "7"])}


def avro_records(registry, chance):
    registry.schemas.append({"schema": json.dumps(AVRO)})
    schema = fastavro.parse_schema(AVRO)
    while True:
        tags = [{"name": "t", "scores": [0.5] * chance.randrange(3)} for _ in range(chance.randrange(3))]
        ad = {"id": chance.choice([None, 0, 2**60, "a"]), "tag": next(iter(tags), None), "size": 0.1}
        event = {"tags": tags, "ad": chance.choice([None, ad, ad]), "price": Decimal("1.50")}
        fastavro.schemaless_writer(body := io.BytesIO(), schema, shared_fields(chance) | event)
        yield b"\0\0\0\0\1" + body.getvalue()


def protobuf_records(registry, chance):
    file, pool = text_format.Parse(PROTOBUF, descriptor_pb2.FileDescriptorProto()), descriptor_pool.DescriptorPool()
    for each in (timestamp_pb2.DESCRIPTOR.serialized_pb, wrappers_pb2.DESCRIPTOR.serialized_pb):
        pool.AddSerializedFile(each)
    pool.Add(file)
    registry.schemas.append({"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()})
    message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    while True:
        ad = {"id": chance.choice([0, 2**60]), "tag": chance.choice([None, {}, {"value": "t"}]), "size": 0.1}
        event = {"ad": chance.choice([None, {}, ad, ad]), "clicks": chance.choice([0, 0, 1])}
        yield b"\0\0\0\0\1\2\2" + message_class(**shared_fields(chance), **event).SerializeToString()


def json_records(registry, chance):
    registry.schemas.append({"schemaType": "JSON", "schema": "{}"})
    while True:
        yield b"\0\0\0\0\1" + json.dumps(shared_fields(chance), default=str).encode()


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(
    ("record_format", "make"), [("avro", avro_records), ("protobuf", protobuf_records), ("json-schema", json_records)]
)
def test_they_agree_on_whole_records_and_on_those_cut_short(record_format, make, mapping):
    chance = random.Random(1)
    with Registry() as registry:
        settings = Settings(mapping=mapping | {"format": record_format}, registry={"url": registry.url})
        parser, rules, records = (
            RegistryParser(record_format, settings.registry),
            Rules(settings.mapping),
            make(registry, chance),
        )
        plain = DocumentReader(rules, parser)
        fast = FramedReader(parser, plain)
        whole = [next(records) for _ in range(500)]
        slices = [whole, *([each[: chance.randrange(len(each))], each, None] for each in whole[:100])]
        for values in slices:
            mixed, alone = RawEvents(rules), RawEvents(rules)
            unread = fast.read(Packed.of(values), np.arange(len(values)), mixed).tolist()
            plain.read([(row, values[row]) for row in unread], mixed)
            plain.read(enumerate(values), alone)
            found, expected = (raw.interpret(np.full(len(values), float(NOW))) for raw in (mixed, alone))
            assert described(found) == described(expected)
            assert (np.array(found.segments)[found.segment] == np.array(expected.segments)[expected.segment]).all()
            if values is whole:
                assert len(unread) < 0.4 * len(whole) if record_format == "json-schema" else not unread
                assert (found.reason == 0).mean() > 0.2


def test_a_bad_value_costs_its_record_only_where_it_is_mapped_however_the_records_come():
    schema = record("Event", ad_id="bytes", click="boolean", other="bytes")
    with Registry() as registry:
        registry.schemas.append({"schema": json.dumps(schema).replace("bytes", "string")})
        settings, values = Settings(mapping={"format": "avro"}, registry={"url": registry.url}), []
        for ad_id, other in [(b"a", b"\xff"), (b"\xff", b""), (b"a", b"")] * 10:
            fastavro.schemaless_writer(body := io.BytesIO(), schema, {"ad_id": ad_id, "click": True, "other": other})
            values.append(b"\0\0\0\0\1" + body.getvalue())
        for size in (1, 30):
            decoder = decoder_for(settings, "t", 1)
            raw = RawEvents(decoder.rules)
            for first in range(0, len(values), size):
                decoder.read(values[first : first + size], first, raw)
            assert outcomes(raw.interpret()) == [("a", 1, 1), "undecodable", ("a", 1, 1)] * 10
