"""Keeps fetches running ahead of the decoder, within a fixed amount of memory."""

import time
from collections import defaultdict, deque
from concurrent.futures import FIRST_COMPLETED, Future, wait
from operator import attrgetter
from typing import NamedTuple

from betastream.ingest.kafka.faust_app import GroupMember
from betastream.ingest.kafka.fetch_request import Wanted
from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.kafka.records import Fetched, KafkaUnavailable, Partition, Records, Reply

_BUFFER_BYTES = 24 << 20
_FETCH_BYTES = 8 << 20
_PARTITION_BYTES = 1 << 20
_MOST_BEGUN_BATCHES = 2
_WAIT_MS_WHEN_BEHIND = 20
_WAIT_MS_WHEN_IDLE = 250
_REPLY_SECONDS = 0.5
_NO_LEADER_SECONDS = 0.05


class OutOfRange(Exception):
    """Kafka does not hold the offset asked for."""


class _Request(NamedTuple):
    reply: Future[Reply]
    offsets: dict[PartitionReader, int]


class Fetcher:
    """Only the consumer's thread calls it. Each broker has at most one fetch under way.

    A partition that cannot be read is tried again and again, and holds up no other.
    """

    def __init__(self, member: GroupMember, readers: list[PartitionReader]) -> None:
        self._member = member
        self._readers = deque(readers)
        self._requests: dict[int, _Request] = {}
        # A batch takes from one backlog at a time. On a topic keyed by ad, it then has fewer ads to write.
        self._focus: PartitionReader | None = None

    @property
    def is_behind(self) -> bool:
        """Whether some partition that is not paused has records that can be read now."""
        return any(reader.has_readable for reader in self._expected())

    def problems(self) -> list[KafkaUnavailable]:
        """One for each partition that has been out of reach for some seconds. Raises OutOfRange, as `take` does."""
        # A reply that came while the last records were decoded shows that its broker answers.
        self._collect_replies()
        return sorted((reader.problem for reader in self._readers if reader.problem), key=str)

    def take(self, starts_batch: bool) -> tuple[Partition, Records] | None:
        """The next records of some partition, or None if there are none for now.

        It waits up to half a second if records are known to exist, or at the start of a batch, when it also asks for
        new ones. Raises OutOfRange if Kafka no longer holds a position.
        """
        self._collect_replies()
        if starts_batch:
            self._move_focus()
        self._send_requests(even_at_end=False)
        if not self._best_buffered() and (starts_batch or self.is_behind):
            self._send_requests(even_at_end=True)
            self._await_reply()
            self._collect_replies()
            self._send_requests(even_at_end=False)
        reader = self._best_buffered() or next(iter(self._buffered()), None)
        return (reader.partition, reader.next_records()) if reader else None

    def _move_focus(self) -> None:
        self._readers.rotate(-1)
        self._focus = next((reader for reader in self._expected() if reader.has_backlog), None)

    def _expected(self) -> list[PartitionReader]:
        return [reader for reader in self._readers if not reader.paused and not reader.is_overdue]

    def _buffered(self) -> list[PartitionReader]:
        return [reader for reader in self._readers if reader.has_buffered and not reader.paused]

    def _best_buffered(self) -> PartitionReader | None:
        """Partitions that keep up go first, then the focus, and other backlogs only if the focus expects nothing."""
        buffered = self._buffered()
        within_a_batch = [reader for reader in buffered if reader.is_within_a_batch]
        if len(within_a_batch) >= _MOST_BEGUN_BATCHES:
            return within_a_batch[0]
        keeping_up = [reader for reader in buffered if not reader.has_backlog and reader is not self._focus]
        if keeping_up:
            return keeping_up[0]
        if self._focus in buffered:
            return self._focus
        focus_is_awaited = any(self._focus in request.offsets for request in self._requests.values())
        return buffered[0] if buffered and not focus_is_awaited else None

    def _allowance_bytes(self, reader: PartitionReader) -> int:
        return _FETCH_BYTES // 2 if reader is self._focus else _PARTITION_BYTES

    def _send_requests(self, even_at_end: bool) -> None:
        is_full = sum(reader.buffered_bytes for reader in self._readers) > _BUFFER_BYTES - _FETCH_BYTES
        for reader in self._readers:
            if reader.paused and (is_full or reader.is_within_a_batch):
                reader.drop_buffer()
        if is_full:
            return
        with_room = [
            reader
            for reader in self._readers
            if reader.may_ask and reader.buffered_bytes <= self._allowance_bytes(reader)
        ]
        if not even_at_end and all(reader.fetch_offset >= reader.end.readable for reader in with_room):
            return

        by_leader: defaultdict[int, list[PartitionReader]] = defaultdict(list)
        # The broker fills a reply in the order asked, so those that have waited longest go first.
        for reader in sorted(with_room, key=attrgetter("served_at")):
            by_leader[self._member.leader(reader.partition)].append(reader)
        for leader, readers in by_leader.items():
            if leader < 0:
                for reader in readers:
                    reader.note_failure(KafkaUnavailable("it has no leader"))
            elif leader not in self._requests:
                self._send(leader, readers, total_bytes=max(_FETCH_BYTES // len(by_leader), _PARTITION_BYTES))

    def _send(self, leader: int, readers: list[PartitionReader], total_bytes: int) -> None:
        wanted = {
            reader.partition: Wanted(reader.topic_id, reader.fetch_offset, self._allowance_bytes(reader))
            for reader in readers
        }
        wait_ms = _WAIT_MS_WHEN_BEHIND if self.is_behind else _WAIT_MS_WHEN_IDLE
        for reader in readers:
            reader.note_asking()
        reply = self._member.fetch(leader, wanted, total_bytes, wait_ms)
        self._requests[leader] = _Request(reply, {reader: reader.fetch_offset for reader in readers})

    def _await_reply(self) -> None:
        if self._requests:
            wait([request.reply for request in self._requests.values()], _REPLY_SECONDS, FIRST_COMPLETED)
        else:
            time.sleep(_NO_LEADER_SECONDS)

    def _collect_replies(self) -> None:
        for leader in [leader for leader, request in self._requests.items() if request.reply.done()]:
            request = self._requests.pop(leader)
            reply = request.reply.result()
            reply_is_empty = not any(isinstance(fetched, Fetched) and fetched.batches for fetched in reply.values())
            for reader, offset in request.offsets.items():
                # A partition may have been fetched from a new leader, or have dropped its buffer, since it asked.
                if offset != reader.fetch_offset:
                    continue
                fetched = reply[reader.partition]
                if isinstance(fetched, KafkaUnavailable):
                    reader.note_failure(fetched)
                elif fetched.out_of_range:
                    raise OutOfRange(reader.partition)
                else:
                    reader.receive(fetched, reply_is_empty)
