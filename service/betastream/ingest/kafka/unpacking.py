"""From record batches, which may be compressed, to their records."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import codec
from aiokafka.record.memory_records import MemoryRecords

from betastream.ingest.kafka import wire
from betastream.ingest.kafka.records import Records

_DECOMPRESSORS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
_SLICE_BYTES = 1_500_000
_GUESSED_COMPRESSION = 20
_FEWEST_PACKED = 400
_OBJECT_BYTES = 64
_RETRY_PACKING_EVERY = 16


class Unpacker:
    """Unpacks one partition's batches into one buffer where it can, and else into an object for each record."""

    def __init__(self) -> None:
        # Records that cannot be packed are usually followed by more, so packing then rests for a while.
        self._slices_until_packing = 0

    def unpack(self, batches: Iterator[memoryview], first_offset: int) -> Records:
        """Takes batches until it has about 1.5 MB of records, and returns those from `first_offset` on."""
        tries_packing = self._slices_until_packing == 0
        taken, headers, bodies = [], [], []
        size = 0
        for batch in batches:
            header, body = wire.split(batch)
            taken.append(batch)
            headers.append(header)
            if tries_packing:
                bodies.append(_DECOMPRESSORS[header.codec](bytes(body)) if header.codec else body)
                size += len(bodies[-1])
            else:
                size += len(body) * (_GUESSED_COMPRESSION if header.codec else 1)
            if size >= _SLICE_BYTES:
                break

        enough = sum(header.records for header in headers) >= _FEWEST_PACKED
        if not tries_packing:
            self._slices_until_packing -= 1
        # A stored offset can lie in the middle of a batch.
        elif enough and headers[0].base_offset >= first_offset:
            if packed := wire.packed_records(headers, bodies):
                return packed
            self._slices_until_packing = _RETRY_PACKING_EVERY - 1
        return _plain_records(taken, first_offset)


def _plain_records(batches: list[memoryview], first_offset: int) -> Records:
    records: list[Any] = [
        record
        for batch in batches
        for record in MemoryRecords(bytes(batch)).next_batch()
        if record.offset >= first_offset
    ]
    values = [record.value for record in records]
    return Records(
        values=values,
        offsets=np.array([record.offset for record in records], np.int64),
        times_ms=np.array([record.timestamp for record in records], np.int64),
        size=_OBJECT_BYTES * len(values) + sum(map(len, filter(None, values))),
        headers=map(attrgetter("headers"), records),
    )
