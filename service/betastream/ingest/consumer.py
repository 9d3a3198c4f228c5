"""The loop that moves batches from Kafka to the store.

While one batch is written, the next is decoded and the one after it fetched. Whatever goes wrong, the remedy
is the same: drop everything in hand, read the store's offsets, and go on from there.
"""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

from betastream.events.decode.decoder import Decoder
from betastream.events.decode.formats import decoder_for
from betastream.events.reasons import SchemaUnavailable
from betastream.ingest.audit import audit
from betastream.ingest.batch import TopicBatch, commits
from betastream.ingest.health import Health
from betastream.ingest.kafka.admin import Cluster, Topic
from betastream.ingest.kafka.faust_app import BatchConsumer
from betastream.ingest.kafka.fetcher import Feed, OutOfRange
from betastream.ingest.kafka.records import KafkaUnavailable, Partition
from betastream.ingest.starting import topic_entries
from betastream.ingest.watermarks import backlog_clocks
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import offsets
from betastream.store.connection import REDIS_ERRORS
from betastream.store.encoding import StepWriter
from betastream.store.offsets import Commit, Conflict, Held, TopicEntry
from betastream.store.status import read_partitions
from betastream.store.store import Store

log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.8
_LINGER_SECONDS = 0.04
_HEARTBEAT_SECONDS = 1
_RECHECK_SECONDS = 3


class Pump:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        cluster: Cluster,
        health: Health,
        stop: threading.Event,
        entries: dict[str, TopicEntry],
    ) -> None:
        """`entries` outlives the pump and is kept up to date, in case Redis loses the store."""
        self._settings, self._store, self._cluster, self._health, self._stop = settings, store, cluster, health, stop
        self._entries = entries
        self._steps = StepWriter(settings, len(store.shards))
        self._decoders: dict[str, Decoder] = {
            topic: decoder_for(settings, topic, len(store.shards)) for topic in settings.topics
        }
        self._topics: dict[str, Topic] = {}
        self._backlog: dict[str, float] = {}
        self._writing: Future[None] | None = None
        self._written: dict[tuple[int, str], int] = {}

    def run(self, consumer: BatchConsumer) -> None:
        """Returns when told to stop, or when the store is no longer the one it was given."""
        failures = 0
        with ThreadPoolExecutor(1, "writer") as writer:
            while not self._stop.is_set():
                began, pause = time.monotonic(), 0.0
                try:
                    if Store.open(self._store.client, self._settings).id != self._store.id:
                        return
                    self._read_assignment(consumer, writer)
                except Held:
                    pause = 0.3
                    self._health.failed("an export holds the store")
                except (Conflict, OutOfRange):
                    pause = 0.05
                except (*REDIS_ERRORS, KafkaUnavailable, SchemaUnavailable, UserError) as error:
                    from_redis = isinstance(error, REDIS_ERRORS)
                    self._health.redis_errors += from_redis
                    self._health.failed(f"Redis: {error}" if from_redis else str(error))
                    failures = failures + 1 if time.monotonic() - began < 10 else 1
                    pause = min(0.1 * 2 ** min(failures, 8), 2)
                if self._writing:
                    wait([self._writing])
                    self._writing = None
                self._stop.wait(pause)

    def _read_assignment(self, consumer: BatchConsumer, writer: ThreadPoolExecutor) -> None:
        """Count from the stored offsets until this worker's partitions change."""
        consumer.check_membership()
        if (assigned := consumer.assigned) is None:
            self._stop.wait(0.05)
            return
        feed, whole = self._open_feed(consumer, assigned)
        opened = time.monotonic()
        committed = published = -float("inf")
        while not self._stop.is_set() and consumer.assigned == assigned:
            began = time.monotonic()
            if not whole and began - opened > _RECHECK_SECONDS:
                break
            positions = [cursor.position for cursor in feed.cursors]
            feed.hold_back(self._backlog, self._settings.join.window_ms)
            batches = self._gather(feed)
            moved = sum(cursor.position for cursor in feed.cursors) > sum(positions)
            if moved or began - committed > _HEARTBEAT_SECONDS:
                done = {cursor.partition: at for cursor in feed.cursors if (at := cursor.stored[0]) is not None}
                pending = self._commits(feed, batches)
                batches.clear()
                self._finish_write()
                self._writing, committed = writer.submit(self._write, pending), began
                if began - published > _RECHECK_SECONDS:
                    consumer.check_membership()
                    consumer.publish_offsets(done)
                    published = began
            if not feed.behind:
                self._finish_write()
                self._stop.wait(began + _LINGER_SECONDS - time.monotonic())
        self._finish_write()

    def _open_feed(self, consumer: BatchConsumer, assigned: frozenset[Partition]) -> tuple[Feed, bool]:
        """Also says whether the feed has all that this worker should read."""
        self._topics = self._cluster.topics()
        entries = topic_entries(self._store, self._settings, self._cluster, self._topics, self._entries)
        self._entries.update(offsets.register_topics(self._store, entries))
        offsets.settle(self._store)
        self._notice_rollback()
        cursors, gaps = audit(self._store, self._cluster, self._topics, assigned)
        problems = [f"Kafka has no topic {topic}" for topic in self._settings.topics if topic not in self._topics]
        problems += [f"{gap.message}; to carry on, run `betastream resume`" for gap in gaps]
        self._health.gaps = gaps
        self._health.blocked(problems[0] if problems else None)
        return Feed(consumer, cursors), not problems and len(cursors) == len(assigned)

    def _gather(self, feed: Feed) -> dict[str, TopicBatch]:
        """Under a backlog batches grow, since Redis's work follows distinct ads and not events."""
        batches: dict[str, TopicBatch] = {}
        deadline, poll = time.monotonic() + _BATCH_SECONDS, True
        while taken := feed.take(poll):
            (partition, records), poll = taken, False
            if len(records.offsets):
                if partition.topic not in batches:
                    topic = partition.topic
                    batches[topic] = TopicBatch(topic, self._decoders[topic], self._entries[topic].start_ms)
                batches[partition.topic].add(partition, records)
            if sum(batch.fullness for batch in batches.values()) >= 1 or time.monotonic() > deadline:
                break
        return batches

    def _commits(self, feed: Feed, batches: dict[str, TopicBatch]) -> list[Commit]:
        counts = {name: self._topics[name].partitions if name in self._topics else 0 for name in self._settings.topics}
        return commits(self._store, self._steps, counts, feed.cursors, batches.values())

    def _write(self, pending: list[Commit]) -> None:
        # Asked after the fetch, so records of a topic recreated meanwhile are never counted at the old offsets.
        if self._cluster.topics() != self._topics:
            raise Conflict("topics")
        offsets.commit(self._store, pending)
        self._backlog = backlog_clocks(read_partitions(self._store, self._store.home), self._store.now_ms())
        for each in pending:
            self._written.update({(each.shard.number, source): move[1] for source, move in each.moves.items()})
        self._health.succeeded()

    def _finish_write(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _notice_rollback(self) -> None:
        stored = offsets.read_offsets(self._store)
        written, self._written = self._written, {}
        if any(stored[shard].get(source, 0) < at for (shard, source), at in written.items()):
            note_rollback(self._store, "Redis went back to an earlier state")


def note_rollback(store: Store, what: str) -> None:
    log.warning(
        "%s; replaying from Kafka. File loads, resets and removals are not replayed: check `betastream history`", what
    )
    store.client.hincrby(store.home.key("totals"), "rollbacks", 1)
