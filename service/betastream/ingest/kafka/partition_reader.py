"""A worker's position in one partition, and the batches that it has fetched beyond that."""

import math
from collections import deque
from collections.abc import Iterator

from betastream.ingest.kafka.log_end import LogEnd
from betastream.ingest.kafka.records import (
    Clock,
    Fetched,
    KafkaRefusal,
    KafkaUnavailable,
    Partition,
    RecordBatch,
    Records,
)
from betastream.ingest.kafka.splitting import Piece, split_records
from betastream.ingest.kafka.unpacking import PIECE_BYTES, pieces_of

_BACKLOG_RECORDS = 30_000
# A batch may go past its limit by about this many, and each of them may name a new ad.
_MOST_RECORDS_AT_ONCE = 25_000
_UNSERVED_SECONDS = 10
_OVERDUE_SECONDS = 1
_OUT_OF_REACH_SECONDS = 5
_RETRY_SECONDS = 0.2
_SILENCE = KafkaUnavailable("its broker does not answer")


class PartitionReader:
    """The Fetcher fills its buffer and empties it. It never talks to Kafka itself."""

    def __init__(self, partition: Partition, topic_id: str, position: int, high_watermark: int, clock: Clock) -> None:
        self.partition = partition
        self.topic_id = topic_id
        self.position = position
        """The next offset to hand over."""
        self.fetch_offset = position
        """The next offset to fetch."""
        self.end = LogEnd(high_watermark, clock)
        self.paused = False
        self.served_at = clock()
        """When a fetch last brought records, or showed that there are none to get."""
        self.buffered_bytes = 0
        self._clock = clock
        # Of the fetches since the last good reply: when the first began, and why and when the latest failed.
        self._asked_at = math.inf
        self._failure = _SILENCE
        self._failed_at = -math.inf
        self._damage: KafkaRefusal | None = None
        self._batches: deque[RecordBatch] = deque()
        # What is left of the first batch, once that is begun.
        self._pieces: Iterator[Piece] | None = None

    @property
    def has_buffered(self) -> bool:
        return bool(self._batches)

    @property
    def is_within_a_batch(self) -> bool:
        """It then holds a decompressor, which may take 128 MB."""
        return self._pieces is not None

    @property
    def has_readable(self) -> bool:
        return self.position < self.end.readable

    @property
    def has_backlog(self) -> bool:
        return self.end.readable - self.position > _BACKLOG_RECORDS

    @property
    def is_catching_up(self) -> bool:
        """Whether it has unread records within reach. A partition whose fetches bring nothing has not."""
        recently_served = self._clock() - self.served_at < _UNSERVED_SECONDS
        return self.has_buffered or (self.has_readable and recently_served)

    @property
    def is_overdue(self) -> bool:
        """Whether it has waited so long for a reply that other partitions should not wait with it."""
        return self._waited_seconds > _OVERDUE_SECONDS or self._damage is not None

    @property
    def problem(self) -> KafkaUnavailable | None:
        """Why it cannot be read, once that has lasted longer than a change of leader does."""
        if self._waited_seconds < _OUT_OF_REACH_SECONDS and not self._damage:
            return None
        cause = self._damage or self._failure
        return type(cause)(f"{self.partition.in_words} cannot be read: {cause}")

    @property
    def may_ask(self) -> bool:
        return not (self.paused or self._damage) and self._clock() - self._failed_at >= _RETRY_SECONDS

    @property
    def _waited_seconds(self) -> float:
        return 0 if self.paused or self.has_buffered else self._clock() - self._asked_at

    def note_asking(self) -> None:
        self._asked_at = min(self._asked_at, self._clock())

    def note_failure(self, cause: KafkaUnavailable) -> None:
        self.note_asking()
        self._failure = cause
        self._failed_at = self._clock()

    def receive(self, fetched: Fetched, reply_is_empty: bool) -> None:
        """Takes this partition's part of a reply to a fetch from `fetch_offset`."""
        self._asked_at = math.inf
        self._failure = _SILENCE
        # A reply can be empty although records exist, as while tiered storage fetches them.
        # They still count as lag, but waiting for them would hold up the batch.
        readable = min(self.fetch_offset, fetched.last_stable_offset) if reply_is_empty else fetched.last_stable_offset
        self.end.note(fetched.high_watermark, readable)
        if fetched.batches or self.fetch_offset >= fetched.last_stable_offset:
            self.served_at = self._clock()
        for batch in fetched.batches:
            self._batches.append(batch)
            self.buffered_bytes += len(batch.data)
            self.fetch_offset = max(self.fetch_offset, batch.next_offset)

    def next_records(self) -> Records:
        """Hands over about 4 MB or 25,000 of the buffered records. Transaction markers alone give none."""
        first_offset = self.position
        try:
            records = split_records(list(self._next_pieces()), first_offset)
        except KafkaRefusal as damage:
            self._damage = damage
            self.position = first_offset
            self.drop_buffer()
            return split_records([], first_offset)
        if len(records.offsets):
            self.position = max(self.position, int(records.offsets[-1]) + 1)
        return records

    def _next_pieces(self) -> Iterator[Piece]:
        size = records = 0
        while self._batches and size < PIECE_BYTES and records < _MOST_RECORDS_AT_ONCE:
            if not self._batches[0].data:
                self._finish_batch()
                continue
            self._pieces = self._pieces or pieces_of(self._batches[0].data)
            piece = next(self._pieces)
            yield piece
            size += len(piece.data)
            records += piece.records
            if piece.is_last:
                self._finish_batch()

    def drop_buffer(self) -> None:
        """Frees the memory. The records will be fetched again."""
        self._batches.clear()
        self._pieces = None
        self.buffered_bytes = 0
        self.fetch_offset = self.position
        self._asked_at = math.inf

    def _finish_batch(self) -> None:
        batch = self._batches.popleft()
        self._pieces = None
        self.position = max(self.position, batch.next_offset)
        self.buffered_bytes -= len(batch.data)
