"""A look at some of a topic's records, without joining a group or committing."""

import time
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Consumer, KafkaError, TopicPartition

from betastream.events.decode.decoder import Decoder
from betastream.events.event_table import Events
from betastream.events.interpret import RawEvents
from betastream.ingest.kafka.admin import KafkaAdmin, client_config, partitions_of
from betastream.ingest.kafka.records import KafkaUnavailable, Partition, with_schema_id
from betastream.runtime.errors import UserError
from betastream.settings import Mapping, Settings

_PATIENCE_SECONDS = 10
_NEAR_RECORDS = 10_000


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


def values_at(settings: Settings, places: list[tuple[str, int, int]]) -> list[bytes | None]:
    """The record at each topic, partition and offset, or None if Kafka no longer has it. Raises UserError."""
    topics = tuple({topic for topic, _, _ in places})
    admin = KafkaAdmin(settings.model_copy(update={"topics": topics}))
    found = {}
    try:
        existing = partitions_of(admin.topics()) if places else []
        for partition, held in admin.offset_ranges(existing).items():
            offsets = sorted({offset for *own, offset in places if tuple(own) == partition and offset in held})
            # Records that lie near each other are read in one go.
            for _, near in groupby(offsets, key=lambda offset: offset // _NEAR_RECORDS):
                wanted = list(near)
                for message in read_messages(settings, {partition: range(wanted[0], wanted[-1] + 1)}):
                    if message.offset() in wanted:
                        found[*partition, message.offset()] = message.value()
    except KafkaUnavailable as error:
        raise UserError(str(error)) from None
    return [found.get(place) for place in places]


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
