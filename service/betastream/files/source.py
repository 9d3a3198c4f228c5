"""A file is a source like a Kafka partition. Its offset counts the rows that are stored, so each is stored once."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from betastream.files.request import FileRequest
from betastream.stats.arrays import Bools, Floats, Ints, Objects
from betastream.store.encoding import STEP_WORK
from betastream.store.offsets import read_offsets
from betastream.store.store import Store
from betastream.store.writes import Conflict, Locked, OffsetMove, ShardWrite, Vanished, apply_queued_steps, write_shards


def source_name(request: FileRequest, ids: Objects, numbers: list[Floats]) -> str:
    """From the content and what the mapping made of it, so that two spellings of one mapping agree."""
    digest = hashlib.sha256()
    for part in request.parts:
        with replace(request, path=part).open("rb") as file:
            hashlib.file_digest(cast(Any, file), lambda: digest)
    digest.update("\0".join(ids).encode())
    digest.update(np.column_stack(numbers).astype("<f8").tobytes())
    return f"file/{digest.hexdigest()[:32]}"


@dataclass(frozen=True)
class FileSource:
    """The rows are a file's ads, or its retractions."""

    store: Store
    name: str
    shard: Ints
    """The number of each row's shard."""

    def remaining(self) -> Bools:
        """Which rows an earlier run of this same load has not stored yet."""
        loaded = np.array([offset or 0 for offset in self._offsets()])
        return np.arange(len(self.shard)) >= loaded[self.shard]

    def write(self, steps_of: Callable[[Ints], Iterable[bytes]], advance: Callable[[int], None]) -> None:
        """Stores the remaining rows, and calls `advance` with the number that are done."""
        while True:
            offsets = self._offsets()
            start = min(offset or 0 for offset in offsets)
            if start == len(self.shard):
                break
            end = min(start + STEP_WORK, len(self.shard))
            writes = []
            for shard, offset in zip(self.store.shards, offsets, strict=True):
                rows = np.arange(offset or 0, end)
                steps = list(steps_of(rows[self.shard[rows] == shard.number]))
                writes.append(ShardWrite(shard, {self.name: OffsetMove(offset, max(offset or 0, end))}, steps))
            try:
                write_shards(self.store, writes)
            except (Locked, Vanished):
                raise
            except Conflict:
                # Another run of this load moved the offset, and the loop goes on from there.
                pass
            advance(end)
        apply_queued_steps(self.store)

    def _offsets(self) -> list[int | None]:
        return [of_shard.get(self.name) for of_shard in read_offsets(self.store)]
