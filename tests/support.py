"""Short ways to make events and to read a store."""

import json
import random
import re
import struct
import time
from collections import Counter, namedtuple
from functools import partial

import numpy as np

from betastream.counts.calendar import calendar_of
from betastream.events.decode.decoder import Decoder
from betastream.events.decode.formats import decoder_for, text_parser_for
from betastream.events.decode.packed import Packed
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason
from betastream.events.rules import Rules
from betastream.ingest.assignment import AssignedPartition
from betastream.ingest.batch import TopicBatch
from betastream.ingest.commit import shard_write
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import Partition, Records
from betastream.ingest.routing import route
from betastream.ingest.watermarks import PartitionWatermark
from betastream.settings import Mapping, Settings
from betastream.store.connection import connect
from betastream.store.event_ids import claim_event_ids
from betastream.store.offsets import read_offsets
from betastream.store.reads import read_all_ads
from betastream.store.segment_places import admit_segments
from betastream.store.status import read_partitions, read_status
from betastream.store.store import Store
from betastream.store.writes import write_shards
from tests.servers.process import until

NOW = 1_798_700_000_000
UTC_CALENDAR = calendar_of()


def encode(event):
    return event if event is None or isinstance(event, bytes) else json.dumps(event).encode()


def decode(records, join="all", **mapping):
    """The Events of records that Kafka stamped at NOW."""
    rules = Rules(Mapping(**mapping), join)
    decoder = Decoder(rules, text_parser_for(rules.mapping))
    raw = RawEvents(decoder.rules)
    decoder.read([encode(record) for record in records], 0, raw)
    return raw.interpret(np.full(len(records), float(NOW)))


def outcomes(events):
    """For each event, the name of its reason, or else (ad, impressions, clicks)."""
    return [
        Reason(reason).name if reason else (events.ads[ad] if ad >= 0 else None, impressions, clicks)
        for reason, ad, impressions, clicks in zip(
            events.reason, events.ad, events.impressions, events.clicks, strict=True
        )
    ]


def traffic(size, ads=50, seed=1):
    chance = random.Random(seed)
    return [
        {"type": "click" if chance.random() < 0.1 else "impression", "ad_id": f"ad-{chance.randrange(ads)}"}
        for _ in range(size)
    ]


def tally(events):
    """(impressions, clicks) of each ad, counted the obvious way."""
    kinds = Counter((event["ad_id"], event["type"]) for event in events)
    return {ad: (kinds[ad, "impression"], kinds[ad, "click"]) for ad, _ in kinds}


def open_store(url, **settings):
    settings = Settings(redis=url, **settings)
    return Store.open(connect(settings), settings)


def find_store(url, **settings):
    settings = Settings(redis=url, **settings)
    return Store.existing(connect(settings), settings)


def stored(store):
    return by_ad(read_all_ads(store))


def await_tally(url, expected, seconds=60, **settings):
    """Waits until nothing is left to read and the store holds exactly `expected`."""

    def check():
        store = find_store(url, **settings)
        status = read_status(store)
        assert sum(status.lag.values()) == 0 and status.partitions
        assert stored(store) == expected
        assert (status.totals["impressions"], status.totals["clicks"]) == tuple(
            map(sum, zip(*expected.values(), strict=True))
        )
        return status

    return until(check, seconds, 0.2)


class Writer:
    """Counts records into a real store as a worker does, without Kafka."""

    def __init__(self, url, partitions=1, topic="t", **settings):
        self.settings = Settings(redis=url, **settings)
        self.store = Store.open(connect(self.settings), self.settings)
        self.topic, self.partitions = topic, partitions
        self._watermarks = {}
        self._decoder = decoder_for(self.settings, topic, len(self.store.shards))

    def position(self, partition=0):
        return min(shard.get(f"{self.topic}:{partition}", 0) for shard in read_offsets(self.store))

    def writes(self, events, partition=0, at_end=False, old_records=False, timestamp=NOW):
        """One write for each shard, for events at the partition's next offsets. Nothing is sent.

        Unless `at_end`, more records are waiting; with `old_records` they were there before the worker started.
        """
        store, where, first = self.store, Partition(self.topic, partition), self.position(partition)
        end = first + len(events)
        reader = PartitionReader(where, "", end, end if at_end else end + 1, time.monotonic)
        if not old_records:
            reader.end.at_opening = 0
        state = read_partitions(store, store.shards[-1]).get(where.source)
        watermark = self._watermarks.setdefault(partition, PartitionWatermark(state.watermark_ms if state else 0))
        assigned = [AssignedPartition(reader, [shard.get(where.source) for shard in read_offsets(store)], watermark)]

        batch = TopicBatch(self.topic, self._decoder)
        if events:
            times = np.full(len(events), timestamp)
            batch.add(where, Records(Packed.of(list(map(encode, events))), np.arange(first, end), times, 0))
        admit = partial(admit_segments, store, self.settings.store.max_segment_values)
        claim = partial(claim_event_ids, store, self.settings.join)
        topics = {self.topic: self.partitions}
        shares = route([batch] if events else [], assigned, topics, len(store.shards), admit, claim)
        return [shard_write(self.settings, store, shard, shares[shard.number], assigned) for shard in store.shards]

    def write(self, events, **options):
        write_shards(self.store, self.writes(events, **options))
        return self

    def pass_time(self, seconds):
        """As if the workers had been running for that long since every moment that the store remembers."""
        client, shift = self.store.client, seconds * 1000
        for shard in self.store.shards:
            for source, state in read_partitions(self.store, shard).items():
                earlier = state._replace(
                    complete_ms=max(state.complete_ms - shift, 0), catching_up_ms=state.catching_up_ms - shift
                )
                client.hset(shard.key("partitions"), source, struct.pack("<5d", *earlier))
            for field in ("stream_time_at", "running_since"):
                client.hincrby(shard.key("meta"), field, -shift)
        return self


def by_ad(counts):
    return {ad: (int(n), int(k)) for ad, n, k in zip(counts.ids, counts.impressions, counts.clicks, strict=True)}


Case = namedtuple("Case", "name flags counts note")


def expected_cases(folder):
    """The rows of the shared cases' expected.tsv."""
    cases = []
    for line in (folder / "expected.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        name, flags, result, note = line.split("\t")
        counts = {ad: (int(shown), int(clicks)) for ad, shown, clicks in re.findall(r" ?(.+?)=(\d+)/(\d+)", result)}
        cases.append(Case(name, flags, counts, note))
    return cases
