"""A batch as the steps that lua/apply.lua understands: a MessagePack header, then packed numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from betastream import limits
from betastream.arrays import Floats, Ints
from betastream.events.batch import Events, fold
from betastream.events.counts import AdCounts
from betastream.events.ids import digests
from betastream.settings import Settings
from betastream.store.layout import ad_reference

# About 10 ms of Redis's time; Lua's unpack also needs fewer than 4,000 field and value pairs.
STEP_WORK = 3000
_JOIN_STEP_EVENTS = 2000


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


def _numbered(table: Floats) -> Any:
    """The rows that are not all zeros, each after its number."""
    rows = np.flatnonzero(table.any(1))
    return np.column_stack([rows, table[rows]]).tolist()


class StepWriter:
    def __init__(self, settings: Settings, shards: int) -> None:
        join, self._measures = settings.join, settings.measures
        self.lateness_ms = join.lateness_ms
        self._shared = {
            "limits": {
                "ads": settings.store.ads_per_shard(shards),
                "campaigns": settings.store.max_campaigns,
                "rejects": limits.REJECTS_KEPT,
                "sightings": limits.SIGHTINGS_PER_ID,
            },
            "join": {"window": join.window_ms, "lateness": join.lateness_ms, "idle": join.idle_seconds * 1000},
        }

    def events(self, events: Events) -> Iterator[bytes]:
        """For accepted events."""
        joined = events.joinable
        yield from self.ads(*fold(events[~joined]))
        if joined.any():
            sightings = events[joined].separated()
            for start in range(0, len(sightings), _JOIN_STEP_EVENTS):
                yield self._join(sightings[start : start + _JOIN_STEP_EVENTS].compacted())

    def ads(self, counts: AdCounts, events: Ints) -> Iterator[bytes]:
        for start in range(0, len(counts), STEP_WORK):
            rows = slice(start, start + STEP_WORK)
            yield self._with_counts("ads", len(events[rows]), counts[rows], events[rows], {})

    def erase(self, ad_ids: list[str], keep: bool, idle_before_ms: float | None) -> bytes:
        header = self._step("erase", len(ad_ids), ids=ad_ids, keep=keep, idle_before=idle_before_ms)
        return header + b"".join(map(ad_reference, ad_ids))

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
        )

    def _join(self, events: Events) -> bytes:
        """The fold of the impressions, a reference for each ad in it, then each event's digest and sighting."""
        references = dict(zip(events.ads, map(ad_reference, events.ads), strict=True))
        # NO_AD picks the last reference, which is all zeros.
        table = np.frombuffer(b"".join([*references.values(), bytes(8)]), np.uint8).reshape(-1, 8)
        head = (events.time_ms * 8 + events.clicks).astype("<u8").view(np.uint8).reshape(-1, 8)
        # Clicks and values count only once the script has seen that they are no copies. A value needs its ad to exist.
        bare = replace(
            events, clicks=0 * events.clicks, observed={name: 0 * table for name, table in events.observed.items()}
        )
        counts, seen = fold(bare[(events.clicks == 0) | events.observes])
        # Without the batch's other campaigns, of which there can be more than a script can take.
        counts = counts[:]
        work = STEP_WORK * len(events) // _JOIN_STEP_EVENTS
        return b"".join(
            [
                self._with_counts("join", work, counts, seen, events.observed, events=len(events)),
                *map(references.__getitem__, counts.ids),
                np.hstack([digests(events.impression_id), head[:, :6], table[events.ad]]).tobytes(),
            ]
        )

    def _with_counts(
        self, kind: str, work: int, counts: AdCounts, seen: Ints, observed: dict[str, Floats], **content: Any
    ) -> bytes:
        content["measures"] = [
            {
                "name": name,
                "by_exposure": bool(self._measures[name].exposure),
                "per": self._measures[name].counted_per,
                "samples": _numbered(table),
                "values": _numbered(observed[name]) if observed else [],
            }
            for name, table in counts.samples.items()
        ]
        work *= 1 + len(counts.samples)
        changes = np.column_stack([counts.numbers, counts.campaign, seen]).astype("<f8", copy=False)
        return (
            self._step(kind, work, ids=counts.ids.tolist(), campaigns=counts.campaigns, **content) + changes.tobytes()
        )

    def _step(self, kind: str, work: int, **content: Any) -> bytes:
        return msgspec.msgpack.encode({"kind": kind, "work": work, **self._shared, **content})
