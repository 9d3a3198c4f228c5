"""A worker's place in one partition."""

import time
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter

from betastream.ingest.clocks import Clock
from betastream.ingest.records import Partition, Record, RecordBatch

_SLICE_RECORDS = 4096
_SLICE_BYTES = 4 << 20
_END_TRUSTED_SECONDS = 2


@dataclass(eq=False)
class Cursor:
    partition: Partition
    stored: list[int | None]
    """Each shard's offset once the writes under way are done."""
    position: int
    """The next offset to decode."""
    fetch_offset: int
    end_offset: int
    clock: Clock = field(default_factory=Clock)
    end_seen: float = -float("inf")
    paused: bool = False
    batches: deque[RecordBatch] = field(default_factory=deque)
    buffered_bytes: int = 0

    @property
    def at_end(self) -> bool:
        return self.position >= self.end_offset and time.monotonic() - self.end_seen < _END_TRUSTED_SECONDS

    def next_slice(self) -> list[Record]:
        records: list[Record] = []
        size = 0
        while self.batches and len(records) < _SLICE_RECORDS and size < _SLICE_BYTES:
            batch = self.batches.popleft()
            part = list(batch.records)
            if part and part[0].offset < self.position:
                part = [record for record in part if record.offset >= self.position]
            records += part
            size += (
                sum(map(len, filter(None, map(attrgetter("value"), part)))) if batch.compressed else batch.stored_bytes
            )
            self.position = max(self.position, batch.next_offset)
            self.buffered_bytes -= batch.stored_bytes
        return records

    def drop_buffer(self) -> None:
        self.batches.clear()
        self.buffered_bytes, self.fetch_offset = 0, self.position
