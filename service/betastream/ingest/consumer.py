"""The consumer loop: fetch records, decode them into a batch, commit the batch, and again.

While one batch is written, the next is decoded and the one after it fetched. Whatever goes wrong, the remedy
is the same: drop everything in hand, read the store's offsets, and go on from there.
"""

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from betastream.events.decode.formats import decoder_for
from betastream.events.reasons import SchemaUnavailable
from betastream.ingest.assignment import AssignedPartition, pause_those_ahead
from betastream.ingest.audit import Audit, audit
from betastream.ingest.background_check import BackgroundCheck
from betastream.ingest.batch import TopicBatch
from betastream.ingest.commit import Committer
from betastream.ingest.health import Health
from betastream.ingest.kafka.admin import KafkaAdmin, Topic, out_of_reach_error
from betastream.ingest.kafka.faust_app import GroupMember
from betastream.ingest.kafka.fetcher import Fetcher, OutOfRange
from betastream.ingest.kafka.records import Clock, KafkaUnavailable, Partition
from betastream.ingest.starting import topic_entries
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store.connection import REDIS_ERRORS
from betastream.store.offsets import TopicEntry, register_topics
from betastream.store.store import Store
from betastream.store.writes import Conflict, Locked, apply_queued_steps

_BATCH_SECONDS = 1.5
# The start of a backlog is counted soon, before any code has to be compiled for the rest.
_FIRST_BATCH_BYTES = 8 << 20
_LINGER_SECONDS = 0.025
_HEARTBEAT_SECONDS = 1
_RECHECK_SECONDS = 3
_RETRY_SECONDS = 0.05
_LOCKED_RETRY_SECONDS = 0.3
_FIRST_BACKOFF_SECONDS = 0.2
_LONGEST_BACKOFF_SECONDS = 2.0
_RECOVERED_SECONDS = 10


class Consumer:
    """Counts one store's topics. `entries` outlives it and is kept up to date, in case Redis loses the store."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        admin: KafkaAdmin,
        health: Health,
        stop: threading.Event,
        entries: dict[str, TopicEntry],
        clock: Clock = time.monotonic,
    ) -> None:
        self._settings = settings
        self._store = store
        self._admin = admin
        self._health = health
        self._stop = stop
        self._entries = entries
        self._clock = clock
        self._decoders = {topic: decoder_for(settings, topic, len(store.shards)) for topic in settings.topics}

    def run(self, member: GroupMember) -> None:
        """Blocks until told to stop, or until the store is no longer the one it was given. It waits out any outage."""
        backoff_seconds = _FIRST_BACKOFF_SECONDS
        with ThreadPoolExecutor(1, "writer") as thread:
            committer = Committer(self._store, self._settings, member, self._health, thread)
            while not self._stop.is_set():
                began = self._clock()
                pause_seconds = 0.0
                try:
                    if Store.open(self._store.client, self._settings).id != self._store.id:
                        return
                    self._count_assignment(member, committer)
                except Locked:
                    self._health.waiting("an export or import holds the store")
                    pause_seconds = _LOCKED_RETRY_SECONDS
                except (Conflict, OutOfRange):
                    pause_seconds = _RETRY_SECONDS
                except (*REDIS_ERRORS, KafkaUnavailable, SchemaUnavailable, UserError) as error:
                    self._health.met(error)
                    if self._clock() - began >= _RECOVERED_SECONDS:
                        backoff_seconds = _FIRST_BACKOFF_SECONDS
                    pause_seconds = backoff_seconds
                    backoff_seconds = min(2 * backoff_seconds, _LONGEST_BACKOFF_SECONDS)
                committer.abandon()
                self._stop.wait(pause_seconds)

    def _count_assignment(self, member: GroupMember, committer: Committer) -> None:
        """Counts from the stored offsets until this worker's partitions change."""
        member.check_membership()
        assigned = member.assigned
        if assigned is None:
            self._stop.wait(_RETRY_SECONDS)
            return
        topics = self._admin.topics()
        found = self._open_partitions(assigned, topics, committer)
        partitions = found.readable
        fetcher = Fetcher(member, [own.reader for own in partitions])
        changes = BackgroundCheck(partial(self._has_changed, topics, found), self._clock)
        committed_at = checked_at = -math.inf
        most_bytes: float = _FIRST_BATCH_BYTES

        while not self._stop.is_set() and member.assigned == assigned and not changes.has_seen_change():
            began = self._clock()
            offsets_before = _sum_of_positions(partitions)
            pause_those_ahead(partitions, committer.backlogs, self._settings.join.window_ms)
            batches = self._fetch_and_decode(fetcher, most_bytes)
            most_bytes = math.inf
            problems = fetcher.problems()
            if problems and len(problems) == len(assigned):
                raise problems[0]
            self._health.out_of_reach([*map(out_of_reach_error, found.out_of_reach), *problems])
            # An idle worker commits too, and so notices if Redis has gone back in time.
            if _sum_of_positions(partitions) > offsets_before or began - committed_at > _HEARTBEAT_SECONDS:
                committer.commit(batches, partitions, topics)
                committed_at = began
            if began - checked_at > _RECHECK_SECONDS:
                member.check_membership()
                checked_at = began
            if not fetcher.is_behind:
                committer.finish()
                self._stop.wait(began + _LINGER_SECONDS - self._clock())
        committer.finish()

    def _open_partitions(self, assigned: frozenset[Partition], topics: dict[str, Topic], committer: Committer) -> Audit:
        """Finds those that can be read on from their stored offsets. The worker's health names the others."""
        entries = topic_entries(self._store, self._settings, self._admin, topics, remembered=self._entries)
        self._entries.update(register_topics(self._store, entries))
        apply_queued_steps(self._store)
        committer.notice_rollback()
        found = audit(self._store, self._admin, topics, assigned, self._clock)

        problems = [f"Kafka has no topic {topic}" for topic in self._settings.topics if topic not in topics]
        problems += [f"{gap.message}; to carry on, run `betastream resume`" for gap in found.gaps]
        self._health.gaps = found.gaps
        self._health.blocked(problems[0] if problems else None)
        self._health.out_of_reach(list(map(out_of_reach_error, found.out_of_reach)))
        return found

    def _has_changed(self, topics: dict[str, Topic], found: Audit) -> bool:
        """Whether opening the partitions anew would give another result. It runs in the background."""
        if self._admin.topics() != topics:
            return True
        unread = [*found.out_of_reach, *(gap.partition for gap in found.gaps)]
        if not unread:
            return False
        now = audit(self._store, self._admin, topics, unread)
        return (now.gaps, now.out_of_reach) != (found.gaps, found.out_of_reach)

    def _fetch_and_decode(self, fetcher: Fetcher, most_bytes: float) -> list[TopicBatch]:
        """Takes all that can be read now, up to a limit. Under a backlog batches grow, which spares Redis work."""
        batches: dict[str, TopicBatch] = {}
        deadline = self._clock() + _BATCH_SECONDS
        taken_bytes = 0
        taken = fetcher.take(starts_batch=True)
        while taken:
            partition, records = taken
            topic = partition.topic
            if len(records.offsets):
                if topic not in batches:
                    batches[topic] = TopicBatch(topic, self._decoders[topic], self._entries[topic].start_ms)
                batches[topic].add(partition, records)
            taken_bytes += records.size
            is_full = taken_bytes > most_bytes or sum(batch.fullness for batch in batches.values()) >= 1
            if is_full or self._clock() > deadline:
                break
            taken = fetcher.take(starts_batch=False)
        return list(batches.values())


def _sum_of_positions(partitions: list[AssignedPartition]) -> int:
    return sum(own.reader.position for own in partitions)
