"""A batch as the steps that lua/apply.lua understands: a MessagePack header, then packed numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from betastream import limits
from betastream.arrays import Ints
from betastream.events.counts import AdCounts
from betastream.settings import Settings

# About 10 ms of Redis's time; Lua's unpack also needs fewer than 4,000 field and value pairs.
STEP_WORK = 3000


@dataclass
class Progress:
    """What a batch adds to a shard besides counts."""

    topics: dict[str, int]
    """Every topic of the stream, with its number of partitions."""
    partitions: dict[str, dict[str, Any]]
    totals: dict[str, int] = field(default_factory=dict)
    rejects: list[str] = field(default_factory=list)
    first_ms: float = 0
    last_ms: float = 0


class StepWriter:
    def __init__(self, settings: Settings, shards: int) -> None:
        self._join = settings.join
        self._limits = {
            "ads": math.ceil(settings.store.max_ads / shards),
            "campaigns": settings.store.max_campaigns,
            "rejects": limits.REJECTS_KEPT,
        }

    def ads(self, counts: AdCounts, events: Ints) -> Iterator[bytes]:
        for start in range(0, len(counts), STEP_WORK):
            rows = slice(start, start + STEP_WORK)
            part = counts[rows]
            changes = np.column_stack([part.numbers, part.campaign, events[rows]]).astype("<f8", copy=False)
            yield self._step("ads", len(part), ids=part.ids.tolist(), campaigns=part.campaigns) + changes.tobytes()

    def progress(self, progress: Progress) -> bytes:
        return self._step(
            "progress",
            1,
            topics=progress.topics,
            partitions=progress.partitions,
            totals=progress.totals,
            rejects=progress.rejects,
            first=progress.first_ms,
            last=progress.last_ms,
            idle_ms=self._join.idle_seconds * 1000,
        )

    def _step(self, kind: str, work: int, **content: Any) -> bytes:
        return msgspec.msgpack.encode({"kind": kind, "work": work, "limits": self._limits, **content})
