import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from betastream.events.decode.formats import decoder_for
from betastream.events.interpret import RawEvents
from betastream.events.reasons import SchemaUnavailable
from betastream.settings import Settings
from betastream.store.status import read_status
from tests.servers.process import free_port, until
from tests.servers.product import command
from tests.servers.registry import Registry
from tests.support import NOW, await_tally, find_store, stored

SNOWPLOW = "iglu:com.snowplowanalytics.snowplow/"


def segment(event):
    properties = {"promotion_id": "segment", "name": "spring", "position": "home_top"}
    return {"type": "track", "event": event, "timestamp": "2026-12-31T06:00:00.000Z", "properties": properties}


def snowplow(event):
    data = {"bannerId": "snowplow", "campaignId": "spring", "impressionId": "i1", "cost": 0.002}
    return {"schema": f"{SNOWPLOW}{event}/jsonschema/1-0-0", "data": data}


def ga4(event, *promotions):
    items = [{"promotion_id": each, "promotion_name": "spring"} for each in promotions]
    return {"event_name": event, "event_timestamp": str(NOW * 1000), "items": items}


def test_presets(kafka, start):
    wrapped = {"schema": f"{SNOWPLOW}unstruct_event/jsonschema/1-0-0", "data": snowplow("ad_click")}
    samples = {
        "segment": [*map(segment, ["Promotion Viewed", "Promotion Viewed", "Promotion Clicked", "Order Completed"])],
        "snowplow": [snowplow("ad_impression"), snowplow("ad_impression"), wrapped],
        "ga4": [ga4("view_promotion", "ga4", "ga4-b"), ga4("select_promotion", "ga4"), ga4("page_view")],
        "bid-impressions": [{"bid_id": bid, "ad_id": "bid", "campaign_id": "spring"} for bid in (1, 2, 3)],
        "bid-clicks": [{"bid_id": "2"}, {"bid_id": "2"}],
    }
    mappings = {kafka.create_topic(1): preset for preset in samples}
    for topic, preset in mappings.items():
        kafka.send(topic, samples[preset], timestamp=NOW)
    service = start(mappings=mappings).ready()
    service.reaches(impressions=8, clicks=4, rejected=0, skipped_by_reason={"other_type": 2, "duplicate": 2})
    for ad_id, counts in {"segment": (2, 1), "snowplow": (1, 1), "ga4": (1, 1), "ga4-b": (1, 0), "bid": (3, 1)}.items():
        ad = service.ad(ad_id)
        assert (ad["impressions"], ad["clicks"], ad["campaign"]) == (*counts, "spring")


@pytest.fixture
def registry():
    with Registry() as server:
        yield server


def protobuf_event():
    """The second message of its file, so that the framing's index matters."""
    file = descriptor_pb2.FileDescriptorProto(name="ads.proto", package="ads", syntax="proto3")
    file.message_type.add(name="Other")
    event, kinds = file.message_type.add(name="Event"), descriptor_pb2.FieldDescriptorProto
    event.field.add(name="ad_id", number=1, type=kinds.TYPE_STRING)
    event.field.add(name="click", number=2, type=kinds.TYPE_BOOL)
    event.field.add(name="ts", number=3, type=kinds.TYPE_INT64)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ads.Event"))


def framed(registry, record_format):
    """Three impressions and one click of an ad named after the format."""
    client, context = SchemaRegistryClient({"url": registry.url}), SerializationContext("t", "value")
    config = {"subject.name.strategy": lambda *_: "t-value"}
    events = [{"ad_id": record_format, "click": click, "ts": NOW} for click in (False, True, False)]
    if record_format == "avro":
        types = {"ad_id": "string", "click": "boolean", "ts": {"type": "long", "logicalType": "timestamp-millis"}}
        schema = {"type": "record", "name": "Event", "fields": [{"name": k, "type": v} for k, v in types.items()]}
        serialize = AvroSerializer(client, json.dumps(schema), conf=config)
        events = [event | {"ts": datetime.fromtimestamp(NOW / 1000, UTC)} for event in events]
    elif record_format == "protobuf":
        message = protobuf_event()
        serialize, events = ProtobufSerializer(message, client, config), [message(**event) for event in events]
    else:
        serialize = JSONSerializer(json.dumps({"title": "Event", "type": "object"}), client, conf=config)
    return [serialize(event, context) for event in events]


def test_unset_protobuf_fields_are_no_values(kafka, topic, start, redis, registry):
    file = descriptor_pb2.FileDescriptorProto(name="wide.proto", package="wide", syntax="proto3")
    kinds, slot = descriptor_pb2.FieldDescriptorProto, file.message_type.add(name="Slot")
    slot.field.add(name="number", number=1, type=kinds.TYPE_INT32)
    event = file.message_type.add(name="Event")
    fields = {"ad_id": "STRING", "banner": "STRING", "type": "STRING", "click": "BOOL"}
    for number, (name, kind) in enumerate((fields | {"impressions": "INT64", "clicks": "INT32"}).items(), 1):
        event.field.add(name=name, number=number, type=getattr(kinds, f"TYPE_{kind}"))
    event.field.add(name="slot", number=9, type=kinds.TYPE_MESSAGE, type_name=".wide.Slot")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("wide.Event"))
    client = SchemaRegistryClient({"url": registry.url})
    serialize = ProtobufSerializer(message, client, {"subject.name.strategy": lambda *_: "t-value"})
    events = [
        {"ad_id": "flag", "click": True},
        {"ad_id": "flag"},
        {"banner": "typed", "type": "impression", "slot": {}},
        {"banner": "typed", "type": "click"},
        {"ad_id": "totals", "impressions": 500},
        {"ad_id": "totals", "impressions": 100, "clicks": 7},
        {"slot": {}, "type": "impression"},
    ]
    kafka.send(topic, [serialize(message(**event), SerializationContext("t", "value")) for event in events])
    start(
        "ingest", mapping={"format": "protobuf", "ad": "slot.number | ad_id | banner"}, registry={"url": registry.url}
    )
    await_tally(redis.url, {"flag": (2, 1), "typed": (1, 1), "totals": (600, 7), "0": (1, 0)})


def test_registry_formats_wait_out_an_outage(kafka, start, redis, registry):
    formats = {kafka.create_topic(1): each for each in ("avro", "protobuf", "json-schema")}
    for topic, record_format in formats.items():
        records = framed(registry, record_format)
        kafka.send(topic, [*records, b"\0\0\0\1\0unknown schema", b"{}", records[0][:9]], timestamp=NOW)
    registry.outage = (503, {"error_code": 50001, "message": "down"})
    worker = start(
        "ingest", mappings={topic: {"format": each} for topic, each in formats.items()}, registry={"url": registry.url}
    )
    worker.unready("schema registry")
    assert not stored(find_store(redis.url)) and not read_status(find_store(redis.url)).group("rejected")
    registry.outage = None
    status = await_tally(redis.url, dict.fromkeys(formats.values(), (3, 1)))
    assert (status.group("rejected"), status.last_event_ms) == ({"undecodable": 8, "not_json": 1}, NOW)


@pytest.mark.parametrize("record_format", ["avro", "protobuf", "json-schema"])
@pytest.mark.parametrize(
    "outage", [(404, b"<html>"), (401, {"error_code": 401, "message": "no"}), (200, b"<html>"), None]
)
def test_no_answer_but_a_schema_costs_a_record(registry, record_format, outage):
    records, registry.outage = framed(registry, record_format), outage
    url = registry.url if outage else f"http://127.0.0.1:{free_port()}"
    decoder = decoder_for(Settings(mapping={"format": record_format}, registry={"url": url}), "t", 1)
    with pytest.raises(SchemaUnavailable):
        decoder.read(records, 0, RawEvents(decoder.rules))


@pytest.mark.parametrize(
    ("record_format", "text"), [("protobuf", 'syntax = "proto3"; message Event {}'), ("avro", '{"type": "strange"}')]
)
def test_a_schema_that_cannot_be_parsed_costs_no_record(registry, record_format, text):
    records = framed(registry, record_format)
    registry.schemas[0]["schema"] = text
    decoder = decoder_for(Settings(mapping={"format": record_format}, registry={"url": registry.url}), "t", 1)
    with pytest.raises(SchemaUnavailable, match="schema 1 cannot be parsed"):
        decoder.read(records, 0, RawEvents(decoder.rules))


def test_schema_ids_in_headers(kafka, start, redis, registry):
    formats = {kafka.create_topic(1): each for each in ("avro", "protobuf", "json-schema")}
    producer = kafka.producer()
    for topic, record_format in formats.items():
        for record in framed(registry, record_format):
            # Protobuf's framing goes on with the index of the message.
            size = 7 if record_format == "protobuf" else 5
            producer.produce(topic, record[size:], headers={"trace": b"1", "__value_schema_id": record[:size]})
    assert producer.flush(20) == 0
    mappings = {topic: {"format": each} for topic, each in formats.items()}
    worker = start("ingest", mappings=mappings, registry={"url": registry.url})
    await_tally(redis.url, dict.fromkeys(formats.values(), (3, 1)))
    assert worker.command("check").stdout.count("impressions 1, clicks 1") == 3


def test_a_backlog_on_one_topic_orphans_nothing(kafka, start, redis):
    shown, clicked, size = kafka.create_topic(2), kafka.create_topic(1), 150_000
    times = [NOW - (size - number) * 1000 for number in range(size)]
    kafka.send(shown, [{"bid_id": f"b{bid}", "ad_id": bid % 3, "ts": at} for bid, at in enumerate(times)])
    kafka.send(clicked, [{"bid_id": f"b{bid}", "ts": times[bid] + 900} for bid in range(0, size, 100)])
    start("ingest", mappings={shown: "bid-impressions", clicked: "bid-clicks"}, join={"idle_seconds": 2})
    status = await_tally(redis.url, dict.fromkeys("012", (size // 3, size // 300)))
    assert status.group("skipped") == {}
    # Two hours of events stay, with a minute's slot and the 100 events by which each partition's clock trails.
    until(lambda: read_status(find_store(redis.url)).open_impression_ids < 7200 + 60 + 2 * 100 + 50, 90)


def test_check_shows_the_newest_records_and_writes_nothing(kafka, redis):
    topic = kafka.create_topic(1)
    kafka.send(topic, [b"old", segment("Promotion Clicked"), segment("Promotion Viewed")])
    arguments = ("check", "--brokers", kafka.address, "--topic", topic, "--redis", redis.url, "--records", 2)
    wrong, right = command(*arguments), command(*arguments, env={"BETASTREAM_MAPPING": "segment"})
    assert wrong.returncode == 1 and "check the mapping" in wrong.stderr
    assert right.returncode == 0 and "old" not in right.stdout
    assert "offset 1: impressions 0, clicks 1, ad 'segment', campaign 'spring', at 2026-12-31T06:00" in right.stdout
    assert redis.client.dbsize() == 0
