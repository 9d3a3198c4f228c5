"""Where the store begins a topic that it has never read."""

import math
from typing import NamedTuple

from betastream.events.decode.formats import decoder_for
from betastream.events.event_table import NO_AD
from betastream.events.times import iso
from betastream.ingest.kafka.admin import KafkaAdmin, Topic, partitions_of
from betastream.ingest.kafka.records import Partition
from betastream.ingest.kafka.sampling import read_sample
from betastream.runtime.errors import UserError
from betastream.settings import Settings, limits
from betastream.stats.arrays import objects
from betastream.store import journal, offsets
from betastream.store.keys import shard_numbers
from betastream.store.offsets import TopicEntry
from betastream.store.store import Store

_SAMPLE_RECORDS = 5000


class _Content(NamedTuple):
    """What a topic holds from its starting offsets on, judged by the records at both ends of each partition."""

    first_ms: float
    last_ms: float
    first_written_ms: float
    ads: list[str]


def topic_entries(
    store: Store, settings: Settings, admin: KafkaAdmin, topics: dict[str, Topic], remembered: dict[str, TopicEntry]
) -> dict[str, TopicEntry]:
    """Where each topic began, or would begin. Writes nothing.

    A worker passes the entries that it has seen as `remembered`, so that a store which Redis lost begins as before.
    Raises UserError if a new topic would count the events of a loaded file again.
    """
    return {
        name: offsets.topic_entry(store, name)
        or remembered.get(name)
        or _new_entry(store, settings, admin, name, topic)
        for name, topic in topics.items()
    }


def _new_entry(store: Store, settings: Settings, admin: KafkaAdmin, name: str, topic: Topic) -> TopicEntry:
    partitions, start_ms = partitions_of({name: topic}), settings.start_ms
    if start_ms > store.now_ms() + limits.FUTURE_MS:
        raise UserError(f"start is {iso(start_ms)}, in the future; a topic's start cannot be changed once it has begun")
    if start_ms:
        # An event's time is never further ahead of Kafka's than this, but it may be any way behind.
        starts = admin.offsets_at(partitions, max(start_ms - limits.FUTURE_MS, 0))
    else:
        held = admin.offset_ranges(partitions)
        starts = {
            partition: each.stop if settings.start == "latest" else each.start for partition, each in held.items()
        }
    _refuse_loaded_period(store, settings, admin, name, starts)
    return TopicEntry(topic.id, {partition.number: start for partition, start in starts.items() if start}, start_ms)


def _refuse_loaded_period(
    store: Store, settings: Settings, admin: KafkaAdmin, name: str, starts: dict[Partition, int]
) -> None:
    loads = [load for load in journal.entries(store).values() if load.action == "load"]
    loads = [load for load in loads if _covered_until_ms(load) >= settings.start_ms]
    if not loads or not (content := _content(store, settings, admin, name, starts)):
        return
    first_ms = max(content.first_ms, settings.start_ms)
    begun = [load for load in loads if first_ms <= _covered_until_ms(load)]
    overlapping = [load for load in begun if load.last_ms and load.first_ms <= content.last_ms]
    # A file without times may hold whatever happened before it was loaded. Only the user can say that it does not.
    if "start" not in settings.model_fields_set:
        overlapping += [load for load in begun if not load.last_ms and content.first_written_ms <= load.at_ms]
    if not overlapping or not _has_any(store, content.ads):
        return
    load = max(overlapping, key=_covered_until_ms)
    after = f"begin after it with --start {iso(_covered_until_ms(load) + 1)} (the setting start)"
    if load.last_ms:
        raise UserError(
            f"topic {name} holds events from {iso(first_ms)}, and the load of {load.subject} already counts the time "
            f"up to {iso(_covered_until_ms(load))}; {after}"
        )
    raise UserError(
        f"topic {name} holds events from before the load of {load.subject}, which has no times and may count them "
        f"already; {after}, or with --start earliest if they are other events"
    )


def _covered_until_ms(load: journal.JournalEntry) -> int:
    """A row for today covers only the part of the day before it was loaded."""
    return math.floor(min(load.last_ms or load.at_ms, load.at_ms))


def _content(
    store: Store, settings: Settings, admin: KafkaAdmin, name: str, starts: dict[Partition, int]
) -> _Content | None:
    decoder = decoder_for(settings, name, len(store.shards))
    held = {partition: range(starts[partition], each.stop) for partition, each in admin.offset_ranges(starts).items()}
    size = max(_SAMPLE_RECORDS // len(held), 10)
    times: list[float] = []
    written: list[float] = []
    ads: set[str] = set()
    for part in (slice(size), slice(-size, None)):
        sample = read_sample(settings, decoder, {partition: offsets[part] for partition, offsets in held.items()})
        events = sample.events
        events = events[(events.reason == 0) & (events.ad != NO_AD) & (events.retracted == 0)]
        times += events.time_ms.tolist()
        written += [message.timestamp()[1] for message in sample.messages]
        ads.update(events.ads[events.ad])
    return _Content(min(times), max(times), min(written), list(ads)) if times else None


def _has_any(store: Store, ad_ids: list[str]) -> bool:
    shard_of_ad = shard_numbers(ad_ids, len(store.shards))
    for shard in store.shards:
        own_ids = objects(ad_ids)[shard_of_ad == shard.number].tolist()
        if own_ids and any(store.client.hmget(shard.key("ads"), own_ids)):
            return True
    return False
