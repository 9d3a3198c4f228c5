"""`check`: would a worker with these settings count anything?"""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from betastream.events.decode.formats import decoder_for
from betastream.events.event_table import NO_AD, Events
from betastream.events.propose.proposal import Proposal, as_yaml, propose
from betastream.events.reasons import Reason, SchemaUnavailable
from betastream.events.times import iso
from betastream.ingest.findings import findings
from betastream.ingest.kafka.admin import KafkaAdmin, partitions_of
from betastream.ingest.kafka.client import try_connecting
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.ingest.kafka.sampling import TopicSample, decoded, read_messages, values_of
from betastream.ingest.starting import topic_entries
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store.connection import address, connect, refuse_eviction
from betastream.store.store import Store

_SAMPLE_RECORDS = 5000


def newest_records(settings: Settings, admin: KafkaAdmin, at_least: int = 1) -> dict[str, list[Any]]:
    """Some thousands of each topic's, and `at_least` that many of each partition. Raises KafkaUnavailable."""
    found = {}
    for name, topic in admin.require_topics().items():
        held = admin.offset_ranges(partitions_of({name: topic}))
        in_use = sum(map(bool, held.values()))
        records = max(_SAMPLE_RECORDS // max(in_use, 1), at_least)
        found[name] = read_messages(settings, {partition: offsets[-records:] for partition, offsets in held.items()})
    return found


def proposed(settings: Settings, newest: dict[str, list[Any]]) -> dict[str, Proposal]:
    """A mapping for each topic. Raises SchemaUnavailable."""
    return propose({name: values_of(each, settings.mapping_for(name)) for name, each in newest.items()}, settings)


def as_read(settings: Settings, newest: dict[str, list[Any]], shards: int) -> dict[str, TopicSample]:
    """How a worker with these settings would read the records. Raises SchemaUnavailable."""
    return {name: decoded(messages, decoder_for(settings, name, shards)) for name, messages in newest.items()}


def _misread_topics(samples: dict[str, TopicSample]) -> list[str]:
    return [name for name, sample in samples.items() if len(sample.events) and sample.events.reason.all()]


def require_events(samples: dict[str, TopicSample]) -> None:
    """Raises UserError if a topic has records and none of them would count."""
    if misread := _misread_topics(samples):
        raise UserError(f"none of the newest records of {', '.join(misread)} would count; check the mapping")


def _last_of_each_partition(sample: TopicSample, records: int) -> Events:
    by_partition = groupby(range(len(sample.messages)), key=lambda record: sample.messages[record].partition())
    last = [record for _, own in by_partition for record in list(own)[-records:]]
    return sample.events[np.isin(sample.events.record, last)]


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
            parts["segments"] = [events.segments[number] for number in events.segment[row] if number]
            parts |= {name: table.item(row, 2) for name, table in events.observed.items() if table[row, 1]}
            parts["left out"] = events.flaw[row] and Reason(events.flaw[row]).name
            named = "".join(f", {name} {value!r}" for name, value in parts.items() if value)
            counts = f"impressions {events.impressions[row]:.0f}, clicks {events.clicks[row]:.0f}"
            if events.retracted[row]:
                counts = f"retracted clicks {events.retracted[row]:.0f}"
            yield f"{where}: {counts}{named}, at {iso(events.time_ms[row])}"


def check_all(settings: Settings, records: int, say: Callable[[str], None]) -> None:
    """Raises UserError for anything that would keep a worker from counting."""
    say("Settings: valid")
    refuse_eviction(client := connect(settings))
    store = Store.find(client, settings)
    shards = len(store.shards) if store else settings.store.shards or 1
    say(f"Redis at {address(settings)}: {f'store {store.id}, shards {shards}' if store else 'no store yet'}")
    for broker, cause in try_connecting(settings, store).items():
        say(f"Warning: a worker cannot use broker {broker}, at {cause}.")
    admin = KafkaAdmin(settings)
    topics = admin.require_topics()
    try:
        newest = newest_records(settings, admin, at_least=records)
        samples = as_read(settings, newest, shards)
        for name, sample in samples.items():
            say(f"Topic {name}: partitions {topics[name].partitions}{'' if sample.messages else ', no records yet'}")
            for line in _described(_last_of_each_partition(sample, records), sample.messages):
                say(line)
        warnings = findings(samples, settings)
        for warning in warnings:
            say(f"Warning: {warning}.")
        if warnings or _misread_topics(samples):
            say("The newest records suggest these settings, which `betastream init` would write:\n")
            say(as_yaml(proposed(settings, newest)))
        if store:
            topic_entries(store, settings, admin, topics, remembered={})
    except (KafkaUnavailable, SchemaUnavailable) as error:
        raise UserError(str(error)) from None
    require_events(samples)
