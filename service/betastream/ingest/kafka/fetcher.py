"""Keeps fetches running ahead of the decoder, within a fixed amount of memory."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from operator import attrgetter

from betastream.ingest.kafka.faust_app import BatchConsumer
from betastream.ingest.kafka.partition_reader import Cursor
from betastream.ingest.kafka.records import Fetched, Partition, Records

_BUFFER_BYTES = 24 << 20
_FETCH_BYTES = 8 << 20
_PARTITION_BYTES = 1 << 20
_WAIT_SECONDS = 0.25


class OutOfRange(Exception):
    """Kafka does not hold the offset asked for."""


class Feed:
    def __init__(self, consumer: BatchConsumer, cursors: list[Cursor]) -> None:
        self._consumer = consumer
        self.cursors = deque(cursors)
        self._focus: Cursor | None = None
        self._fetches: dict[int, tuple[Future[dict[Partition, Fetched]], dict[Cursor, int]]] = {}

    @property
    def behind(self) -> bool:
        return any(not cursor.paused and cursor.has_readable for cursor in self.cursors)

    def hold_back(self, backlog: dict[str, float], window_ms: float) -> None:
        """Pause partitions that are over a window ahead of one with a backlog, which would only fill the join."""
        own = {cursor.partition.source: cursor for cursor in self.cursors}
        clocks = [clock for source, clock in backlog.items() if source not in own]
        clocks += [cursor.clock.time_ms for source, cursor in own.items() if source in backlog and cursor.has_readable]
        limit = min(clocks, default=float("inf")) + window_ms
        for cursor in self.cursors:
            # A partition at its end is still asked for more, so that it is known to be at its end.
            cursor.paused = cursor.clock.has_joined and cursor.clock.time_ms > limit and cursor.has_readable

    def take(self, poll: bool) -> tuple[Partition, Records] | None:
        """The next records. `poll` starts a batch, and also asks for records not yet known of."""
        self._collect()
        if poll:
            self.cursors.rotate(-1)
            self._focus = next((cursor for cursor in self.cursors if cursor.has_backlog and not cursor.paused), None)
        self._request(poll=False)
        if not self._ready() and (poll or self.behind):
            self._request(poll=True)
            if self._fetches:
                wait([future for future, _ in self._fetches.values()], _WAIT_SECONDS * 2, FIRST_COMPLETED)
            else:
                time.sleep(_WAIT_SECONDS / 5)
            self._collect()
            self._request(poll=False)
        if cursor := self._ready() or next(self._buffered(), None):
            return cursor.partition, cursor.next_slice()
        return None

    def _buffered(self) -> Iterator[Cursor]:
        return (cursor for cursor in self.cursors if cursor.batches and not cursor.paused)

    def _ready(self) -> Cursor | None:
        """A batch takes from one backlog at a time: on a topic keyed by ad, it then has fewer ads to write."""
        awaited = any(self._focus in offsets for _, offsets in self._fetches.values())
        ready = [cursor for cursor in self._buffered() if cursor is self._focus or not cursor.has_backlog]
        if ready:
            return min(ready, key=lambda cursor: cursor is self._focus)
        return None if awaited else next(self._buffered(), None)

    def _allowance(self, cursor: Cursor) -> int:
        return _FETCH_BYTES // 2 if cursor is self._focus else _PARTITION_BYTES

    def _request(self, poll: bool) -> None:
        if sum(cursor.buffered_bytes for cursor in self.cursors) > _BUFFER_BYTES - _FETCH_BYTES:
            for cursor in self.cursors:
                if cursor.paused:
                    cursor.drop_buffer()
            return
        hungry = [
            cursor for cursor in self.cursors if not cursor.paused and cursor.buffered_bytes <= self._allowance(cursor)
        ]
        if not poll and all(cursor.fetch_offset >= cursor.end.readable for cursor in hungry):
            return
        by_leader: dict[int, dict[Cursor, int]] = {}
        # The broker fills a reply in the order asked, so those that have waited longest go first.
        for cursor in sorted(hungry, key=attrgetter("served_at")):
            by_leader.setdefault(self._consumer.leader(cursor.partition), {})[cursor] = cursor.fetch_offset
        total_bytes = max(1 << 20, _FETCH_BYTES // max(1, len(by_leader)))
        for leader, offsets in by_leader.items():
            if leader >= 0 and leader not in self._fetches:
                asked = {cursor.partition: (offset, self._allowance(cursor)) for cursor, offset in offsets.items()}
                wait_ms = 20 if self.behind else int(_WAIT_SECONDS * 1000)
                future = self._consumer.fetch(leader, asked, total_bytes, wait_ms)
                self._fetches[leader] = future, offsets

    def _collect(self) -> None:
        for leader in [leader for leader, (future, _) in self._fetches.items() if future.done()]:
            future, offsets = self._fetches.pop(leader)
            reply = future.result()
            empty = not any(fetched.batches for fetched in reply.values())
            for cursor, offset in offsets.items():
                fetched = reply.get(cursor.partition)
                if fetched is None or offset != cursor.fetch_offset:
                    continue
                if fetched.out_of_range:
                    raise OutOfRange(cursor.partition)
                # A reply can be empty although records exist, as while tiered storage fetches them.
                # They still count as lag, but waiting for them would hold up the batch.
                readable = min(offset, fetched.last_stable_offset) if empty else fetched.last_stable_offset
                cursor.end.note(fetched.high_watermark, readable)
                if fetched.batches or offset >= fetched.last_stable_offset:
                    cursor.served_at = time.monotonic()
                if fetched.batches:
                    cursor.batches += fetched.batches
                    cursor.buffered_bytes += sum(len(batch.data) for batch in fetched.batches)
                    cursor.fetch_offset = max(offset, fetched.batches[-1].next_offset)
