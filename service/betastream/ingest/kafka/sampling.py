"""A look at some of a topic's records, without joining a group or committing."""

import time
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Consumer, KafkaError, TopicPartition

from betastream.events.decode.decoder import Decoder
from betastream.events.event_table import Events
from betastream.events.interpret import RawEvents
from betastream.ingest.kafka.admin import client_config
from betastream.ingest.kafka.records import KafkaUnavailable, Partition, with_schema_id
from betastream.settings import Mapping, Settings

_PATIENCE_SECONDS = 10


class TopicSample(NamedTuple):
    """Some records, and how the mapping reads them."""

    messages: list[Any]
    """confluent-kafka's, by partition and offset."""
    events: Events
    roles: set[str]
    """Those that some record has."""


def read_sample(settings: Settings, decoder: Decoder, offsets: dict[Partition, range]) -> TopicSample:
    """The committed records at those offsets. Raises KafkaUnavailable or SchemaUnavailable."""
    return decoded(read_messages(settings, offsets), decoder)


def decoded(messages: list[Any], decoder: Decoder) -> TopicSample:
    """Raises SchemaUnavailable."""
    raw = RawEvents(decoder.rules)
    decoder.read(values_of(messages, decoder.rules.mapping), 0, raw)
    events = raw.interpret(np.array([float(message.timestamp()[1]) for message in messages]))
    return TopicSample(messages, events, raw.roles)


def values_of(messages: list[Any], mapping: Mapping) -> list[bytes | None]:
    """As a decoder takes them."""
    if mapping.needs_registry:
        return [with_schema_id(message.value(), message.headers() or ()) for message in messages]
    return [message.value() for message in messages]


def read_messages(settings: Settings, offsets: dict[Partition, range]) -> list[Any]:
    """The committed records at those offsets, as confluent-kafka gives them. Raises KafkaUnavailable."""
    unread = {partition for partition, wanted in offsets.items() if wanted}
    own = {"group.id": settings.kafka.group or "betastream-check", "enable.auto.commit": False}
    consumer, found = Consumer(client_config(settings) | own | {"enable.partition.eof": True}), []
    try:
        consumer.assign([TopicPartition(*partition, offsets[partition].start) for partition in unread])
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while unread:
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"no record came from {min(unread).source} in {_PATIENCE_SECONDS} s")
            message: Any = consumer.poll(0.2)
            if message is None or (partition := Partition(message.topic(), message.partition())) not in unread:
                continue
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaUnavailable(f"topic {partition.topic}: {error.str()}")
            if error or message.offset() not in offsets[partition]:
                unread.remove(partition)
                consumer.pause([TopicPartition(*partition)])
            else:
                found.append(message)
            deadline = time.monotonic() + _PATIENCE_SECONDS
    finally:
        consumer.close()
    return sorted(found, key=lambda message: (message.partition(), message.offset()))
