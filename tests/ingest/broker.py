"""A stand-in for Kafka's side of a worker, for tests that must decide what each fetch brings and when."""

from concurrent.futures import Future

from betastream.ingest.kafka import wire
from betastream.ingest.kafka.admin import Topic
from betastream.ingest.kafka.records import Fetched, KafkaUnavailable, Partition
from tests.ingest.test_wire import batch
from tests.support import NOW, encode


class MovableClock:
    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        return self.seconds


class Log:
    """One partition, as real record batches."""

    def __init__(self):
        self.batches, self.start, self.end = [], 0, 0
        self.open_transaction_at = None
        self.gives_nothing = False
        self.leader = 1
        self.failure = None

    def append(self, events, copies=1):
        for _ in range(copies):
            data, self.end = batch(self.end, [(1, NOW, None, encode(event), []) for event in events])
            self.batches += wire.committed_batches(data, [])

    def read(self, offset, most_bytes):
        stable = self.end if self.open_transaction_at is None else self.open_transaction_at
        if not self.start <= offset <= self.end:
            return Fetched([], self.end, stable, out_of_range=True)
        found, size = [], 0
        for each in self.batches:
            if offset < each.next_offset <= stable and size < most_bytes and not self.gives_nothing:
                found.append(each)
                size += len(each.data)
        return Fetched(found, self.end, stable)


class Broker:
    """Plays both the group member and the admin client, for the one topic `t`."""

    def __init__(self, partitions=1):
        self.logs = {Partition("t", number): Log() for number in range(partitions)}
        self.assigned = frozenset(self.logs)
        self.topic_id = "first"
        self.failures = []
        self.frozen = set()
        self.fetches = []
        self.published = {}

    def __getitem__(self, number):
        return self.logs[Partition("t", number)]

    def leader(self, partition):
        return self.logs[partition].leader

    def check_membership(self):
        pass

    def fetch(self, leader, wanted, total_bytes, wait_ms):
        self.fetches.append(wanted)
        reply = Future()
        if leader not in self.frozen:
            reply.set_result({partition: self._read(partition, asked) for partition, asked in wanted.items()})
        return reply

    def _read(self, partition, asked):
        if asked.topic_id != self.topic_id:
            return KafkaUnavailable("UNKNOWN_TOPIC_ID")
        return self.logs[partition].failure or self.logs[partition].read(asked.offset, asked.most_bytes)

    def publish_offsets(self, offsets):
        self.published |= offsets

    def topics(self):
        if self.failures:
            raise self.failures.pop()
        return {"t": Topic(self.topic_id, len(self.logs))}

    def within_reach(self, partitions):
        logs = {partition: self.logs[partition] for partition in partitions if self.leader(partition) >= 0}
        return {partition: range(log.start, log.end) for partition, log in logs.items()}

    offset_ranges = within_reach
