"""Steps, which are the pieces of work that lua/apply.lua understands.

A step is its kind and a header, both in MessagePack, and then packed numbers. Nothing here talks to Redis.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypedDict

import msgspec
import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import calendar_of
from betastream.counts.combinations import combinations_of, reference_of
from betastream.counts.fold import Fold, JoinFold
from betastream.counts.record import AdCounts
from betastream.counts.retractions import Retractions
from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import id_numbers
from betastream.settings import Settings, limits
from betastream.stats.arrays import Bools, Floats, Ints
from betastream.store.keys import ad_reference
from betastream.store.marks import pack_marks
from betastream.store.sightings import AD_BYTES, NO_AD_REFERENCE, Outcome, SightingFlag, pack_sightings

# The ads, or joined events, in one step. That is about 10 ms of Redis's time, and within what Lua's unpack can take.
STEP_WORK = 3000
# This many buckets take Redis as long as one ad does.
_BUCKETS_PER_WORK = 8
# One retraction takes Redis as long as this many ads do.
_WORK_PER_RETRACTION = 20


class PartitionReport(TypedDict):
    """What a worker knows of a partition after a batch."""

    watermark: float
    """The event time that it has been read up to."""
    events: int
    """The batch's events in the join, which give that watermark its weight."""
    end_offset: int
    complete_ago: float | None
    """Milliseconds since the last moment at which it held no record that is still unread, if there was one."""
    catching_up: bool
    """Whether unread records are within reach."""
    reads_old_records: bool
    """Whether some of the records that it held when the worker took it over are still unread."""


@dataclass
class BatchProgress:
    """What a batch adds to a shard besides counts."""

    topics: dict[str, int]
    """Every topic that the worker reads, with its number of partitions."""
    partitions: dict[str, PartitionReport] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)
    rejects: list[str] = field(default_factory=list)
    first_ms: float = 0
    last_ms: float = 0


class StepEncoder:
    """Has a method for each kind of step. Every step carries the limits and join settings that it is applied under."""

    def __init__(self, settings: Settings, shards: int) -> None:
        """The settings' history must be the store's own."""
        calendar = calendar_of(settings.history.zone)
        zone = {"changes": calendar.changes_ms.tolist(), "offsets": calendar.offsets_ms.tolist()}
        self.history = {"days": settings.history.days, "zone": zone}
        self._join = settings.join
        self._measures = settings.measures
        self._remembers_clicks = settings.expects_retractions
        self.limits = {
            "ads": settings.store.ads_per_shard(shards),
            "campaigns": settings.store.max_campaigns,
            "cells": settings.store.cells_per_shard(shards),
            "cells_per_ad": limits.CELLS_PER_AD,
            "rejects": limits.REJECTS_KEPT,
            "copies": limits.COPIES_PER_ID,
            "sightings": limits.EVENTS_PER_ID,
        }
        self._expiry = {
            "window": self._join.window_ms,
            "lateness": self._join.lateness_ms,
            "idle": self._join.idle_seconds * 1000,
            "slot": self._join.slot_ms,
            "max_ids": self._join.ids_per_shard(shards),
        }

    def ads(self, fold: Fold) -> Iterator[bytes]:
        """As many steps as the ads need, and then those of their cells.

        Each has the ids in its header, and then a change for each.
        """
        counts, cells = replace(fold.counts, cells=None), fold.counts.cells
        for rows, work in _step_parts(counts):
            yield self._with_changes("ads", work, Fold(counts[rows], fold.events[rows]), observed={})
        if cells:
            for rows, work in _step_parts(cells.counts):
                part = cells.counts[rows]
                header = self.header("cells", work, history=self.history, cells=_cells_header(part, part.campaigns))
                yield header + _cell_changes(part)

    def join(self, part: JoinFold, latest_click_ms: float) -> bytes:
        """The changes as in `ads`, a reference for each of those ads, and then each event's digest and sighting.

        The changes of the impressions' cells come last. `latest_click_ms` is the latest that a click among the events
        can really have happened, whatever its time says.
        """
        order, lone_impressions = self._lone_impressions_first(part.events)
        events = part.events[order]
        references = {ad_id: ad_reference(ad_id) for ad_id in events.ads}
        # The batch's other campaigns can be more than a script can take.
        fold = Fold(part.fold.counts.without_unused_campaigns(), part.fold.events)

        combinations, combination = combinations_of(events)
        cells = fold.counts.cells.counts if fold.counts.cells else AdCounts.none()
        content: dict[str, Any] = {"events": len(events), "lone_impressions": lone_impressions}
        content["remembers_clicks"] = self._remembers_clicks
        content["latest_click"] = latest_click_ms
        if any(combinations):
            content["cells"] = _cells_header(cells, combinations)

        changes = self._with_changes("join", len(events) + len(cells), fold, events.observed, **content)
        folded_references = b"".join(references[ad_id] for ad_id in fold.counts.ids)
        combination_references = np.array([int(reference_of(name), 16) for name in combinations])
        sightings = self._sightings(events, list(references.values()), combination_references[combination])
        rows = np.hstack([events.digest, sightings])
        return b"".join([changes, folded_references, rows.tobytes(), _cell_changes(cells)])

    def retractions(self, retractions: Retractions) -> Iterator[bytes]:
        """Each step has its ads' ids in the header, then their references, and then each row's digest and mark."""
        # An ad's rows stay together, so that few steps have to touch its record.
        by_ad = np.argsort(retractions.ad_id, kind="stable")
        size = STEP_WORK // _WORK_PER_RETRACTION
        for start in range(0, len(retractions), size):
            part = retractions[by_ad[start : start + size]]
            ids = sorted(set(part.ad_id) - {""})
            content = {"ids": ids, "history": self.history, "combinations": _by_reference(part.combination)}
            header = self.header("retract", len(part) * _WORK_PER_RETRACTION, **content)
            rows = np.hstack([part.digest, pack_marks(part)])
            yield b"".join([header, *map(ad_reference, ids), rows.tobytes()])

    def erase(self, ad_ids: list[str], keep: bool, idle_before_ms: float | None) -> bytes:
        """The ids in the header, and then their references. lua/erase.lua explains the options."""
        header = self.header("erase", len(ad_ids), ids=ad_ids, keep=keep, idle_before=idle_before_ms)
        return header + b"".join(map(ad_reference, ad_ids))

    def progress(self, progress: BatchProgress) -> bytes:
        """The last step of a batch, which is only a header."""
        return self.header(
            "progress",
            work=1,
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

    def _with_changes(self, kind: str, work: int, fold: Fold, observed: dict[str, Floats], **content: Any) -> bytes:
        counts = fold.counts
        measures = [
            {
                "name": name,
                "by_exposure": bool(self._measures[name].exposure),
                "per": self._measures[name].counted_per,
                "samples": _numbered_rows(samples),
                "values": _numbered_rows(observed[name]) if observed else [],
            }
            for name, samples in counts.samples.items()
        ]
        work *= 1 + len(measures)
        header = self.header(
            kind,
            work,
            ids=counts.ids.tolist(),
            campaigns=counts.campaigns,
            measures=measures,
            history=self.history,
            buckets=_listed_buckets(counts),
            **content,
        )
        return header + _changes(counts, counts.campaign, fold.events)

    def _lone_impressions_first(self, events: Events) -> tuple[Ints, list[tuple[float, int]]]:
        """An order that starts with the impressions whose id no other event has, grouped by time slot.

        Also returns each group's earliest time and size.
        """
        _, id_number, events_of_id = np.unique(id_numbers(events.digest), return_inverse=True, return_counts=True)
        is_lone = (events_of_id[id_number] == 1) & (events.clicks == 0)
        lone = np.flatnonzero(is_lone)
        lone = lone[np.argsort(events.time_ms[lone])]
        times = events.time_ms[lone]
        slots = np.ceil(times / self._join.slot_ms)
        _, starts, sizes = np.unique(slots, return_index=True, return_counts=True)
        groups = list(zip(times[starts].tolist(), sizes.tolist(), strict=True))
        return np.concatenate([lone, np.flatnonzero(~is_lone)]), groups

    def _sightings(self, events: Events, references: list[bytes], combination: Ints) -> Ints:
        is_click, is_nameless = events.clicks > 0, events.ad == NO_AD
        table = np.frombuffer(b"".join([*references, NO_AD_REFERENCE]), np.uint8).reshape(-1, AD_BYTES)
        own_references = table.take(np.where(is_nameless, len(references), events.ad), axis=0)

        flags = np.zeros(len(events), dtype=np.int64)
        flags[is_click] |= SightingFlag.CLICK
        flags[is_nameless] |= SightingFlag.NAMELESS
        if self._join.require_impression:
            flags[is_click] |= SightingFlag.NEEDS_IMPRESSION
        outcome = np.where(is_click, Outcome.NEW, Outcome.COUNTED)
        weight = events.impressions + events.clicks
        window = self._join.window_seconds
        return pack_sightings(own_references, events.time_ms, flags, outcome, window, weight, combination)


def _step_parts(counts: AdCounts) -> Iterator[tuple[slice, int]]:
    """Cuts the records into steps. Yields the rows and the work of each."""
    buckets = np.bincount(np.concatenate([counts.days.ad, counts.hours.ad]), minlength=len(counts))
    work = 1 + _needs_listing(counts) * (1 + buckets // _BUCKETS_PER_WORK)
    step_of_record = (np.cumsum(work) - 1) // STEP_WORK
    _, starts = np.unique(step_of_record, return_index=True)
    for start, end in pairwise([*starts.tolist(), len(counts)]):
        yield slice(start, end), int(work[start:end].sum())


def _changes(counts: AdCounts, campaign: Ints, events: Ints) -> bytes:
    return np.column_stack([counts.numbers, campaign, events]).astype("<f8", copy=False).tobytes()


def _cell_changes(cells: AdCounts) -> bytes:
    """A cell's record has no campaign, and its events only tell that the change is no correction."""
    return _changes(cells, campaign=np.zeros(len(cells), np.intp), events=np.ones(len(cells), np.intp))


def _cells_header(cells: AdCounts, combinations: list[str]) -> dict[str, Any]:
    return {"ids": cells.ids.tolist(), "buckets": _listed_buckets(cells), "combinations": _by_reference(combinations)}


def _by_reference(combinations: Iterable[str]) -> dict[str, str]:
    return {reference_of(name): name for name in combinations if name}


def _numbered_rows(table: Floats) -> Any:
    """The rows that are not all zeros, each after its number."""
    rows = np.flatnonzero(table.any(1))
    return np.column_stack([rows, table[rows]]).tolist()


def _needs_listing(counts: AdCounts) -> Bools:
    """Which ads have counts outside the hour of their last event, which is where Redis puts them by default."""
    hours = counts.hours
    in_last_hour = hours[hours.number == counts.calendar.hour(counts.last_ms)[hours.ad]]
    events_there = np.bincount(in_last_hour.ad, in_last_hour.impressions + in_last_hour.clicks, len(counts))
    events_elsewhere = counts.impressions + counts.clicks - events_there
    return (events_elsewhere > 0) & (counts.last_ms > 0)


def _listed_buckets(counts: AdCounts) -> dict[int, tuple[list[float], list[float]]]:
    """The days and hours of the ads that need them listed, by the ad's position from 1."""
    rows = np.flatnonzero(_needs_listing(counts))
    if not len(rows):
        return {}
    days, hours = _flat_by_ad(counts.days, rows), _flat_by_ad(counts.hours, rows)
    return dict(zip((rows + 1).tolist(), zip(days, hours, strict=True), strict=True))


def _flat_by_ad(buckets: Buckets, rows: Ints) -> list[list[float]]:
    """For each of those ads, its buckets' numbers, impressions and clicks in turn."""
    own = buckets.of_ads(rows)
    flat = np.column_stack([own.number, own.impressions, own.clicks]).ravel().tolist()
    starts = 3 * np.searchsorted(own.ad, np.arange(len(rows) + 1))
    return [flat[start:end] for start, end in pairwise(starts.tolist())]
