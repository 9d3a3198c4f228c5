"""A file's counts into the store, once. The file is a source like a partition, whose offset counts its ads."""

import hashlib
import time
from collections.abc import Callable
from datetime import datetime, tzinfo
from typing import Any, cast

import numpy as np

from betastream.counts.record import LAST, AdCounts
from betastream.events.times import iso
from betastream.files.reading import Reading
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Settings, limits
from betastream.stats.arrays import Bools, Floats, Ints, among
from betastream.store import journal, offsets
from betastream.store.encoding import STEP_WORK, StepWriter
from betastream.store.keys import shard_numbers
from betastream.store.reads import read_ads
from betastream.store.status import read_status
from betastream.store.store import Store

_DAY_MS = 86_400_000
_ADD = "or pass --add if the file's events are other ones"


def _source(request: FileRequest, counts: AdCounts) -> str:
    """From the content and what the mapping made of it, so that two spellings of one mapping agree."""
    with request.open("rb") as file:
        digest = hashlib.file_digest(cast(Any, file), "sha256")
    digest.update("\0".join(counts.ids).encode())
    digest.update(counts.numbers[:, : LAST + 1].astype("<f8").tobytes())
    return f"file/{digest.hexdigest()[:32]}"


def _ends(counts: AdCounts, zone: tzinfo) -> Floats:
    """When each ad's rows end. Rows that give only a date cover the whole of that day."""
    times = (datetime.fromtimestamp(at / 1000, zone) for at in np.unique([counts.first_ms, counts.last_ms]) if at)
    dated = all(moment.time() == datetime.min.time() for moment in times)
    return counts.last_ms + dated * (counts.last_ms > 0) * (_DAY_MS - 1.0)


class Load:
    def __init__(self, store: Store, settings: Settings, request: FileRequest, reading: Reading) -> None:
        self._store, self._settings, self._request, self._untimed = store, settings, request, reading.untimed_ads
        self.counts = reading.counts[np.argsort(reading.counts.ids)]
        self._source = _source(request, self.counts)
        self._shard = shard_numbers(self.counts.ids.tolist(), len(store.shards))
        self._last_ms = _ends(self.counts, settings.mapping.time_zone)

    def _offsets(self) -> list[int | None]:
        return [shard.get(self._source) for shard in offsets.read_offsets(self._store)]

    def remaining(self) -> Bools:
        return np.arange(len(self.counts)) >= np.array([offset or 0 for offset in self._offsets()])[self._shard]

    def check(self, add: bool) -> None:
        """Raises UserError if loading would count events twice, or could not count them all."""
        if self.counts.last_ms.max() > time.time() * 1000 + limits.FUTURE_MS:
            raise UserError(
                f"{self._request.path} has times up to {iso(self.counts.last_ms.max())}, in the future; "
                "check --time-zone and --time-format, or leave them out with --before"
            )
        offsets.settle(self._store)
        rows = np.flatnonzero(self.remaining())
        known, shown, first, last = np.zeros((4, len(self.counts)))
        for start in range(0, len(rows), STEP_WORK):
            stored = read_ads(self._store, self.counts.ids[rows[start : start + STEP_WORK]])[0]
            at = np.searchsorted(self.counts.ids, stored.ids)
            known[at], shown[at], first[at], last[at] = (
                1,
                stored.impressions + stored.clicks,
                stored.first_ms,
                stored.last_ms,
            )
        self._refuse_overflow(np.bincount(self._shard[rows], 1 - known[rows], len(self._store.shards)))
        if add:
            return
        untimed = among(self.counts.ids, self._untimed)
        if (unknown := (shown > 0) & (untimed | (last == 0))).any():
            raise UserError(
                f"{unknown.sum()} of the file's ads, such as {self.counts.ids[unknown][0]!r}, already have counts, "
                "and without times nothing tells whether these are the same ones; pass --add if they are not"
            )
        self._refuse_overlap(first, last)

    def _refuse_overflow(self, new_ads: Ints) -> None:
        room = self._settings.store.ads_per_shard(len(self._store.shards))
        for shard in self._store.shards:
            if self._store.client.hlen(shard.key("ads")) + new_ads[shard.number] > room:
                raise UserError("the file's ads would take the store past store.max_ads; raise that, or prune")
        if len(self.counts.campaigns) - 1 > self._settings.store.max_campaigns:
            raise UserError("the file has more campaigns than store.max_campaigns; raise that")

    def _refuse_overlap(self, first: Floats, last: Floats) -> None:
        status = read_status(self._store)
        spans = [
            (f"the load of {entry.subject}", entry.first_ms, entry.last_ms)
            for key, entry in journal.entries(self._store).items()
            if entry.action == "load" and key != self._source
        ]
        # A load of dates covers its last day too, though its ads' last times do not show that.
        reach = np.where(last > 0, last + (_DAY_MS - 1), 0)
        checks = [(*span, first, reach if (span[2] + 1) % 900_000 == 0 else last) for span in spans]
        if status.first_event_ms:
            checks.append(("the stream", status.first_event_ms, status.last_event_ms, first, last))
            if sum(status.lag.values()) and not status.caught_up:
                checks.append(
                    ("what the stream has yet to read", status.first_event_ms, np.inf, 0 * first, first + np.inf)
                )
        overlaps, remaining = [], self.remaining() & (self._last_ms > 0)
        for name, since, until, ad_first, ad_last in checks:
            begin, end = np.maximum(ad_first, since), np.minimum(ad_last, until)
            both = np.maximum(begin, self.counts.first_ms) <= np.minimum(end, self._last_ms)
            if (both := both & remaining & (end > 0)).any():
                overlaps.append((name, since, until, self.counts.ids[both][0]))
        if overlaps:
            names, sinces, untils, ads = zip(*overlaps, strict=True)
            after = f" or --after {iso(max(untils))}" if max(untils) < np.inf else ""
            raise UserError(
                f"the file overlaps {' or '.join(names[-3:])} for ads such as {ads[-1]!r}, and would count events "
                f"twice; keep only its rows --before {iso(min(sinces))}{after}, {_ADD}"
            )

    def run(self, advance: Callable[[int], None] = lambda done: None) -> None:
        store, counts, size = self._store, self.counts, len(self.counts)
        first_ms = float(counts.first_ms[counts.first_ms > 0].min(initial=counts.last_ms.max()))
        entry = journal.Entry("load", self._request.path.name, size, 0, first_ms, float(self._last_ms.max()))
        journal.record(store, entry, self._source)
        writer = StepWriter(self._settings, len(store.shards))
        while True:
            loaded = self._offsets()
            if (start := min(offset or 0 for offset in loaded)) == size:
                break
            end, commits = min(start + STEP_WORK, size), []
            for shard, offset in zip(store.shards, loaded, strict=True):
                rows = np.arange(offset or 0, end)
                rows = rows[self._shard[rows] == shard.number]
                steps = list(writer.ads(counts[rows], np.ones(len(rows), dtype=np.intp)))
                commits.append(offsets.Commit(shard, {self._source: (offset, max(offset or 0, end))}, steps))
            try:
                offsets.commit(store, commits)
            except offsets.Conflict as conflict:
                # If another run of this load moved the offset, the loop goes on from there.
                if isinstance(conflict, offsets.Held | offsets.Vanished):
                    raise
            advance(end)
        offsets.settle(store)
