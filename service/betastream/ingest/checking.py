"""`check`: would a worker with these settings count anything?"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, TopicPartition

from betastream.errors import UserError
from betastream.events.batch import NO_AD, Events
from betastream.events.formats import decoder_for
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason, SchemaUnavailable
from betastream.events.times import iso
from betastream.ingest.cluster import Cluster, client_config, partitions_of
from betastream.ingest.records import KafkaUnavailable, Partition
from betastream.settings import Settings
from betastream.store.connection import address, connect, refuse_eviction
from betastream.store.store import Store

_PATIENCE_SECONDS = 10


def _newest(settings: Settings, cluster: Cluster, partitions: list[Partition], records: int) -> list[Any]:
    """Read without joining a group or committing."""
    starts, ends = cluster.starts(partitions), cluster.ends(partitions)
    unread = {partition for partition in partitions if ends[partition] > starts[partition]}
    own = {"group.id": settings.kafka.group or "betastream-check", "enable.auto.commit": False}
    consumer, found = Consumer(client_config(settings) | own | {"enable.partition.eof": True}), []
    try:
        consumer.assign([TopicPartition(*each, max(starts[each], ends[each] - records)) for each in unread])
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while unread and time.monotonic() < deadline:
            message: Any = consumer.poll(0.2)
            if message is None or (partition := Partition(message.topic(), message.partition())) not in unread:
                continue
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaUnavailable(f"topic {partition.topic}: {error.str()}")
            if error or message.offset() >= ends[partition]:
                unread.remove(partition)
            else:
                found.append(message)
    finally:
        consumer.close()
    return sorted(found, key=lambda message: (message.partition(), message.offset()))


def _described(events: Events, messages: list[Any]) -> Iterator[str]:
    for row, record in enumerate(events.record):
        where = f"  partition {messages[record].partition()}, offset {messages[record].offset()}"
        if code := events.reason[row]:
            verb = "rejected" if Reason(code).is_rejection else "skipped"
            yield f"{where}: {verb} ({Reason(code).name}): {(messages[record].value() or b'')[:200]!r}"
        else:
            parts: dict[str, Any] = {
                "ad": None if events.ad[row] == NO_AD else events.ads[events.ad[row]],
                "campaign": events.campaigns[events.campaign[row]],
                "impression id": events.joinable[row] and events.impression_id[row],
            }
            parts |= {name: table.item(row, 2) for name, table in events.observed.items() if table[row, 1]}
            parts["left out"] = events.flaw[row] and Reason(events.flaw[row]).name
            named = "".join(f", {name} {value!r}" for name, value in parts.items() if value)
            counts = f"impressions {events.impressions[row]:.0f}, clicks {events.clicks[row]:.0f}"
            yield f"{where}: {counts}{named}, at {iso(events.time_ms[row])}"


def check_all(settings: Settings, records: int, say: Callable[[str], None]) -> None:
    """Raises UserError for anything that would keep a worker from counting."""
    say("Settings: valid")
    refuse_eviction(client := connect(settings))
    store = Store.find(client, settings)
    shards = len(store.shards) if store else settings.store.shards or 1
    say(f"Redis at {address(settings)}: {f'store {store.id}, shards {shards}' if store else 'no store yet'}")
    cluster, misread = Cluster(settings), []
    for name, topic in cluster.require_topics().items():
        decoder = decoder_for(settings, name, shards)
        raw = RawEvents(decoder.rules)
        try:
            messages = _newest(settings, cluster, partitions_of({name: topic}), records)
            decoder.read([message.value() for message in messages], 0, raw)
        except (KafkaUnavailable, SchemaUnavailable) as error:
            raise UserError(str(error)) from None
        events = raw.interpret(np.array([float(message.timestamp()[1]) for message in messages]))
        say(f"Topic {name}: partitions {topic.partitions}{'' if messages else ', no records yet'}")
        for line in _described(events, messages):
            say(line)
        if len(events) and events.reason.all():
            misread.append(name)
    if misread:
        raise UserError(f"none of the newest records of {', '.join(misread)} would count; check the mapping")
