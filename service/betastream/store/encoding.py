"""A batch as the steps that lua/apply.lua understands: a kind and a header in MessagePack, then packed numbers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import msgspec
import numpy as np

from betastream.counts.record import AdCounts
from betastream.events.event_table import NO_AD, Events, fold
from betastream.events.ids import digests
from betastream.settings import Settings, limits
from betastream.stats.arrays import Floats, Ints
from betastream.store.keys import ad_reference
from betastream.store.sightings import AD_BYTES, NO_AD_REFERENCE, Flag, Outcome, pack_sightings

# About 10 ms of Redis's time; Lua's unpack also needs fewer than 4,000 field and value pairs.
STEP_WORK = 3000
_JOIN_STEP_EVENTS = 3000


class PartitionReport(TypedDict):
    """What a worker knows of a partition after a batch."""

    clock: float
    """The event time that it has been read up to."""
    events: int
    """The batch's events in the join, which give that clock its weight."""
    end_offset: int
    complete_ago: float | None
    """Milliseconds since the last moment at which it held no record that is still unread, if there was one."""
    catching_up: bool
    """Whether unread records are within reach."""
    reads_old_records: bool
    """Whether some of the records that it held when the worker took it over are still unread."""


@dataclass
class Progress:
    """What a batch adds to a shard besides counts."""

    topics: dict[str, int]
    """Every topic that the worker reads, with its number of partitions."""
    partitions: dict[str, PartitionReport]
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
        join = self._join_settings = settings.join
        self._measures = settings.measures
        self.limits = {
            "ads": settings.store.ads_per_shard(shards),
            "campaigns": settings.store.max_campaigns,
            "rejects": limits.REJECTS_KEPT,
            "copies": limits.COPIES_PER_ID,
            "sightings": limits.EVENTS_PER_ID,
        }
        self._expiry = {
            "window": join.window_ms,
            "lateness": join.lateness_ms,
            "idle": join.idle_seconds * 1000,
            "slot": join.slot_ms,
            "max_ids": join.ids_per_shard(shards),
        }

    def events(self, events: Events) -> Iterator[bytes]:
        """For accepted events."""
        joined = events.joinable
        yield from self.ads(*fold(events[~joined]))
        if joined.any():
            sightings = events[joined].separated()
            # Redis's work follows the distinct ads in a step, so an ad's events stay together.
            by_ad = np.argsort(sightings.ad, kind="stable")
            for start in range(0, len(sightings), _JOIN_STEP_EVENTS):
                yield self._join(sightings[by_ad[start : start + _JOIN_STEP_EVENTS]].compacted())

    def ads(self, counts: AdCounts, events: Ints) -> Iterator[bytes]:
        for start in range(0, len(counts), STEP_WORK):
            rows = slice(start, start + STEP_WORK)
            yield self._with_counts("ads", len(events[rows]), counts[rows], events[rows], {})

    def erase(self, ad_ids: list[str], keep: bool, idle_before_ms: float | None) -> bytes:
        header = self.header("erase", len(ad_ids), ids=ad_ids, keep=keep, idle_before=idle_before_ms)
        return header + b"".join(map(ad_reference, ad_ids))

    def progress(self, progress: Progress) -> bytes:
        return self.header(
            "progress",
            1,
            topics=progress.topics,
            partitions=progress.partitions,
            totals=progress.totals,
            rejects=progress.rejects,
            first=progress.first_ms,
            last=progress.last_ms,
        )

    def header(self, kind: str, work: int, **content: Any) -> bytes:
        """The kind stands apart, so that the script can check it without unpacking the rest."""
        header = {"work": work, "limits": self.limits, "join": self._expiry} | content
        return msgspec.msgpack.encode(kind) + msgspec.msgpack.encode(header)

    def _join(self, events: Events) -> bytes:
        """The fold of the impressions, a reference for each ad in it, then each event's digest and sighting."""
        id_digests = digests(events.impression_id)
        order, lone_impressions = self._lone_impressions_first(events, id_digests)
        events, id_digests = events[order], id_digests[order]
        references = dict(zip(events.ads, map(ad_reference, events.ads), strict=True))
        counts, seen = self._fold_before_verdicts(events)
        work = math.ceil(STEP_WORK * len(events) / _JOIN_STEP_EVENTS)
        header_and_counts = self._with_counts(
            "join", work, counts, seen, events.observed, events=len(events), lone_impressions=lone_impressions
        )
        rows = np.hstack([id_digests, self._sightings(events, list(references.values()))])
        return b"".join([header_and_counts, *map(references.__getitem__, counts.ids), rows.tobytes()])

    def _lone_impressions_first(self, events: Events, id_digests: Ints) -> tuple[Ints, list[tuple[float, int]]]:
        """An order that starts with the impressions whose id no other event has, grouped by time slot.

        Also returns each group's earliest time and size.
        """
        id_prefixes = np.ascontiguousarray(id_digests[:, :8]).view(np.uint64).ravel()
        _, id_number, events_of_id = np.unique(id_prefixes, return_inverse=True, return_counts=True)
        is_lone = (events_of_id[id_number] == 1) & (events.clicks == 0)
        lone = np.flatnonzero(is_lone)
        lone = lone[np.argsort(events.time_ms[lone])]
        times = events.time_ms[lone]
        _, starts, sizes = np.unique(
            np.ceil(times / self._join_settings.slot_ms), return_index=True, return_counts=True
        )
        groups = list(zip(times[starts].tolist(), sizes.tolist(), strict=True))
        return np.concatenate([lone, np.flatnonzero(~is_lone)]), groups

    def _fold_before_verdicts(self, events: Events) -> tuple[AdCounts, Ints]:
        """Clicks and values count only once the script has seen that they are no copies, but need their ad to exist."""
        no_values = {name: np.zeros_like(table) for name, table in events.observed.items()}
        impressions_only = replace(events, clicks=np.zeros(len(events)), observed=no_values)
        may_count_alone = (events.clicks == 0) | events.observes | (not self._join_settings.require_impression)
        counts, seen = fold(impressions_only[may_count_alone & (events.ad != NO_AD)])
        # Without the batch's other campaigns, of which there can be more than a script can take.
        return counts[:], seen

    def _sightings(self, events: Events, references: list[bytes]) -> Ints:
        is_click, join = events.clicks > 0, self._join_settings
        # NO_AD is -1, and so picks the last row.
        table = np.frombuffer(b"".join([*references, NO_AD_REFERENCE]), np.uint8).reshape(-1, AD_BYTES)
        click_flags = Flag.CLICK + Flag.NEEDS_IMPRESSION * join.require_impression
        flags = is_click * click_flags + (events.ad == NO_AD) * int(Flag.NAMELESS)
        outcome = np.where(is_click, Outcome.NEW, Outcome.COUNTED)
        weight = events.impressions + events.clicks
        return pack_sightings(table[events.ad], events.time_ms, flags, outcome, join.window_seconds, weight)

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
        header = self.header(kind, work, ids=counts.ids.tolist(), campaigns=counts.campaigns, **content)
        return header + changes.tobytes()
