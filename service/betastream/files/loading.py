"""A file's counts into the store, once."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from betastream.counts.calendar import DAY_MS, LONGEST_DAY_MS, calendar_of
from betastream.counts.fold import Fold
from betastream.counts.record import AdCounts
from betastream.events.times import iso
from betastream.files.reading import Reading
from betastream.files.request import FileRequest
from betastream.files.row_periods import ending_in_newest_day
from betastream.files.source import FileSource, source_name
from betastream.runtime.errors import UserError
from betastream.settings import Settings, limits
from betastream.stats.arrays import Bools, Floats, Ints, among
from betastream.store import journal
from betastream.store.encoding import STEP_WORK, StepEncoder
from betastream.store.journal import JournalEntry
from betastream.store.keys import shard_numbers
from betastream.store.reads import read_ads
from betastream.store.segment_places import admit_segments
from betastream.store.status import read_status
from betastream.store.store import Store
from betastream.store.writes import apply_queued_steps


class _StoredAds(NamedTuple):
    """What the store has of each of the file's ads; all 0 for one that it lacks."""

    exists: Bools
    events: Floats
    first_ms: Floats
    last_ms: Floats


class _CountedPeriod(NamedTuple):
    """A period from which the store has events, and each ad's own first and last time."""

    name: str
    since_ms: float
    until_ms: float
    ad_first_ms: Floats
    ad_last_ms: Floats


class Load:
    """One file on its way into the store. Call `check`, then `run`."""

    def __init__(self, store: Store, settings: Settings, request: FileRequest, reading: Reading) -> None:
        self._store = store
        self._settings = settings
        self._request = request
        self._untimed_ads = reading.untimed_ads
        self._segments = sorted(reading.segments)
        self.counts = reading.counts[np.argsort(reading.counts.ids)]
        counts = self.counts
        name = source_name(request, counts.ids, [counts.impressions, counts.clicks, counts.first_ms, counts.last_ms])
        self.source = FileSource(store, name, shard_numbers(counts.ids.tolist(), len(store.shards)))
        self._last_ms = _ends_of_rows(counts, settings.mapping.time_zone)

    def check(self, add: bool) -> None:
        """Raises UserError if loading could not count every ad or, unless `add`, would count events twice."""
        if self.counts.last_ms.max() > time.time() * 1000 + limits.FUTURE_MS:
            raise UserError(
                f"{self._request.path} has times up to {iso(self.counts.last_ms.max())}, in the future; "
                "check --time-zone and --time-format, or leave them out with --before"
            )
        apply_queued_steps(self._store)
        rows = np.flatnonzero(self.source.remaining())
        stored = self._read_stored(rows)
        self._refuse_overflow(new_rows=rows[~stored.exists[rows]])
        if not add:
            self._refuse_untimed(stored)
            self._refuse_overlap(stored)

    def run(self, advance: Callable[[int], None] = lambda done: None) -> None:
        """Stores the remaining ads, and calls `advance` with the number that are done."""
        counts, size = self.counts, len(self.counts)
        first_ms = float(counts.first_ms[counts.first_ms > 0].min(initial=counts.last_ms.max()))
        entry = JournalEntry(
            "load", self._request.path.name, size, first_ms=first_ms, last_ms=float(self._last_ms.max())
        )
        journal.record(self._store, entry, self.source.name)
        admit_segments(self._store, self._settings.store.max_segment_values, self._segments)
        encoder = StepEncoder(self._store.with_own_history(self._settings), len(self._store.shards))

        def steps_of(rows: Ints) -> Iterator[bytes]:
            own = counts[rows].also_cells(ending_in_newest_day)
            return encoder.ads(Fold(own, events=np.ones(len(rows), dtype=np.intp)))

        self.source.write(steps_of, advance)

    def _read_stored(self, rows: Ints) -> _StoredAds:
        size = len(self.counts)
        found = _StoredAds(np.zeros(size, dtype=bool), np.zeros(size), np.zeros(size), np.zeros(size))
        for start in range(0, len(rows), STEP_WORK):
            stored, _ = read_ads(self._store, self.counts.ids[rows[start : start + STEP_WORK]], cells=False)
            at = np.searchsorted(self.counts.ids, stored.ids)
            found.exists[at] = True
            found.events[at] = stored.impressions + stored.clicks
            found.first_ms[at] = stored.first_ms
            found.last_ms[at] = stored.last_ms
        return found

    def _refuse_overflow(self, new_rows: Ints) -> None:
        shards = self._store.shards
        new_ads = np.bincount(self.source.shard[new_rows], minlength=len(shards))
        room = self._settings.store.ads_per_shard(len(shards))
        for shard in shards:
            if self._store.client.hlen(shard.key("ads")) + new_ads[shard.number] > room:
                raise UserError("the file's ads would take the store past store.max_ads; raise that, or prune")
        # The first name is the empty one.
        if len(self.counts.campaigns) - 1 > self._settings.store.max_campaigns:
            raise UserError("the file has more campaigns than store.max_campaigns; raise that")

    def _refuse_untimed(self, stored: _StoredAds) -> None:
        lacks_times = among(self.counts.ids, self._untimed_ads) | (stored.last_ms == 0)
        doubtful = (stored.events > 0) & lacks_times
        if doubtful.any():
            raise UserError(
                f"{doubtful.sum()} of the file's ads, such as {self.counts.ids[doubtful][0]!r}, already have counts, "
                "and without times nothing tells whether these are the same ones; pass --add if they are not"
            )

    def _refuse_overlap(self, stored: _StoredAds) -> None:
        timed = self.source.remaining() & (self._last_ms > 0)
        overlapping, example = [], None
        for period in self._counted_periods(stored):
            counted_from = np.maximum(period.ad_first_ms, period.since_ms)
            counted_to = np.minimum(period.ad_last_ms, period.until_ms)
            in_both = np.maximum(counted_from, self.counts.first_ms) <= np.minimum(counted_to, self._last_ms)
            in_both &= timed & (counted_to > 0)
            if in_both.any():
                overlapping.append(period)
                example = self.counts.ids[in_both][0]
        if not overlapping:
            return
        names = " or ".join(period.name for period in overlapping[-3:])
        since_ms = min(period.since_ms for period in overlapping)
        until_ms = max(period.until_ms for period in overlapping)
        after = f" or --after {iso(until_ms)}" if until_ms < np.inf else ""
        raise UserError(
            f"the file overlaps {names} for ads such as {example!r}, and would count events twice; "
            f"keep only its rows --before {iso(since_ms)}{after}, or pass --add if the file's events are other ones"
        )

    def _counted_periods(self, stored: _StoredAds) -> list[_CountedPeriod]:
        periods = []
        for source, entry in journal.entries(self._store).items():
            if entry.action == "load" and source != self.source.name:
                ad_last_ms = _ends_in_load(stored.last_ms, entry)
                name = f"the load of {entry.subject}"
                periods.append(_CountedPeriod(name, entry.first_ms, entry.last_ms, stored.first_ms, ad_last_ms))

        status = read_status(self._store)
        if since_ms := status.first_event_ms:
            periods.append(
                _CountedPeriod("the stream", since_ms, status.last_event_ms, stored.first_ms, stored.last_ms)
            )
            if sum(status.lag.values()) and not status.caught_up:
                # Its unread records may be about any ad.
                always = np.zeros(len(self.counts)), np.full(len(self.counts), np.inf)
                periods.append(_CountedPeriod("what the stream has yet to read", since_ms, np.inf, *always))
        return periods


def _ends_of_rows(counts: AdCounts, zone: ZoneInfo) -> Floats:
    """When each ad's rows end. Rows that give only a date cover the whole of that day."""
    times_ms = np.unique([counts.first_ms, counts.last_ms])
    moments = (datetime.fromtimestamp(time_ms / 1000, zone) for time_ms in times_ms if time_ms)
    if all(moment.time() == datetime.min.time() for moment in moments):
        calendar = calendar_of(zone)
        days, position = np.unique(calendar.day(counts.last_ms), return_inverse=True)
        ends_ms = np.array([calendar.start_of_day_ms(day + 1) - 1 for day in days.tolist()])
        return np.where(counts.last_ms > 0, ends_ms[position], 0)
    return counts.last_ms


def _ends_in_load(last_ms: Floats, load: JournalEntry) -> Floats:
    """A load of dates covers each ad's last day too, though the ad's last time does not show that."""
    if not load.has_only_dates:
        return last_ms
    is_on_last_day = load.last_ms - last_ms < LONGEST_DAY_MS
    return np.select([last_ms == 0, is_on_last_day], [0, load.last_ms], last_ms + DAY_MS - 1)
