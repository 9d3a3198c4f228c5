"""A worker's place in one partition."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betastream.ingest.kafka import wire
from betastream.ingest.kafka.faust_app import decompressed, each_record
from betastream.ingest.kafka.log_end import LogEnd
from betastream.ingest.kafka.records import Partition, RecordBatch, Records
from betastream.ingest.watermarks import Clock
from betastream.store.encoding import PartitionReport

_SLICE_BYTES = 1_500_000
_FEWEST_PACKED = 400
_OBJECT_BYTES = 64
_BACKLOG_RECORDS = 30_000
_UNSERVED_SECONDS = 10


@dataclass(eq=False)
class Cursor:
    partition: Partition
    stored: list[int | None]
    """Each shard's offset once the writes under way are done."""
    position: int
    """The next offset to decode."""
    fetch_offset: int
    end: LogEnd
    clock: Clock = field(default_factory=Clock)
    served_at: float = field(default_factory=time.monotonic)
    """When a fetch last brought records, or showed that there are none to get."""
    paused: bool = False
    batches: deque[RecordBatch] = field(default_factory=deque)
    buffered_bytes: int = 0
    _misses: int = 0

    @property
    def has_readable(self) -> bool:
        return self.position < self.end.readable

    @property
    def has_backlog(self) -> bool:
        return self.end.readable - self.position > _BACKLOG_RECORDS

    def report(self) -> PartitionReport:
        """Called once for each batch."""
        within_reach = self.has_readable and time.monotonic() - self.served_at < _UNSERVED_SECONDS
        return {
            "clock": self.clock.time_ms,
            "events": self.clock.take_weight(),
            "end_offset": self.end.high_watermark,
            "complete_ago": self.end.complete_ago_ms(self.position),
            "catching_up": bool(self.batches) or within_reach,
            "reads_old_records": self.position < self.end.at_opening,
        }

    def next_slice(self) -> Records:
        taken, headers, bodies, size, start = [], [], [], 0, self.position
        while self.batches and size < _SLICE_BYTES:
            batch = self.batches.popleft()
            self.position = max(self.position, batch.next_offset)
            self.buffered_bytes -= len(batch.data)
            if batch.data:
                header, body = wire.split(batch.data)
                taken.append(batch.data)
                headers.append(header)
                if self._packs:
                    bodies.append(body := decompressed(header.codec, body))
                # Without unpacking a batch, its size can only be guessed.
                size += len(body) * (1 if self._packs or not header.codec else 20)
        worth_packing = self._packs and sum(header.records for header in headers) >= _FEWEST_PACKED
        # A stored offset can lie in the middle of a batch.
        if worth_packing and headers[0].base_offset >= start:
            if records := wire.packed_records(headers, bodies):
                return records
            self._misses += 1
        else:
            self._misses += not self._packs
        return _plain_records([record for data in taken for record in each_record(data) if record.offset >= start])

    @property
    def _packs(self) -> bool:
        """After records that could not be packed, it is tried again only now and then."""
        return self._misses % 16 == 0

    def drop_buffer(self) -> None:
        self.batches.clear()
        self.buffered_bytes, self.fetch_offset = 0, self.position


def _plain_records(records: list[Any]) -> Records:
    values = [record.value for record in records]
    offsets, times = [record.offset for record in records], [record.timestamp for record in records]
    return Records(
        values,
        np.array(offsets, np.int64),
        np.array(times, np.int64),
        _OBJECT_BYTES * len(values) + sum(map(len, filter(None, values))),
    )
