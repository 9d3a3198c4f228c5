"""`check`: would a worker with these settings count anything?"""

from collections.abc import Callable, Iterator
from typing import Any

from betastream.events.decode.formats import decoder_for
from betastream.events.event_table import NO_AD, Events
from betastream.events.reasons import Reason, SchemaUnavailable
from betastream.events.times import iso
from betastream.ingest.kafka.admin import KafkaAdmin, Topic, partitions_of
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.ingest.kafka.sampling import TopicSample, read_sample
from betastream.ingest.starting import topic_entries
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store.connection import address, connect, refuse_eviction
from betastream.store.store import Store


def _newest(settings: Settings, admin: KafkaAdmin, name: str, topic: Topic, records: int, shards: int) -> TopicSample:
    partitions = partitions_of({name: topic})
    starts, ends = admin.starts(partitions), admin.ends(partitions)
    offsets = {partition: range(starts[partition], ends[partition])[-records:] for partition in partitions}
    return read_sample(settings, decoder_for(settings, name, shards), offsets)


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
    admin, misread = KafkaAdmin(settings), []
    topics = admin.require_topics()
    try:
        for name, topic in topics.items():
            messages, events = _newest(settings, admin, name, topic, records, shards)
            say(f"Topic {name}: partitions {topic.partitions}{'' if messages else ', no records yet'}")
            for line in _described(events, messages):
                say(line)
            if len(events) and events.reason.all():
                misread.append(name)
        if store:
            topic_entries(store, settings, admin, topics, remembered={})
    except (KafkaUnavailable, SchemaUnavailable) as error:
        raise UserError(str(error)) from None
    if misread:
        raise UserError(f"none of the newest records of {', '.join(misread)} would count; check the mapping")
