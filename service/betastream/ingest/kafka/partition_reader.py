"""A worker's position in one partition, and the batches that it has fetched beyond that."""

from collections import deque
from collections.abc import Iterator

from betastream.ingest.kafka.log_end import LogEnd
from betastream.ingest.kafka.records import Clock, Fetched, Partition, RecordBatch, Records
from betastream.ingest.kafka.unpacking import Unpacker

_BACKLOG_RECORDS = 30_000
_UNSERVED_SECONDS = 10


class PartitionReader:
    """The Fetcher fills its buffer and empties it. It never talks to Kafka itself."""

    def __init__(self, partition: Partition, position: int, high_watermark: int, clock: Clock) -> None:
        self.partition = partition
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
        self._batches: deque[RecordBatch] = deque()
        self._unpacker = Unpacker()

    @property
    def has_buffered(self) -> bool:
        return bool(self._batches)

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

    def receive(self, fetched: Fetched, reply_is_empty: bool) -> None:
        """Takes this partition's part of a reply to a fetch from `fetch_offset`."""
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
        """Hands over the next buffered records and moves past them. Transaction markers alone give none."""
        return self._unpacker.unpack(self._pop_batches(), first_offset=self.position)

    def drop_buffer(self) -> None:
        """Frees the memory. The records will be fetched again."""
        self._batches.clear()
        self.buffered_bytes = 0
        self.fetch_offset = self.position

    def _pop_batches(self) -> Iterator[memoryview]:
        while self._batches:
            batch = self._batches.popleft()
            self.position = max(self.position, batch.next_offset)
            self.buffered_bytes -= len(batch.data)
            if batch.data:
                yield batch.data
