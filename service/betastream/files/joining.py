"""The join within one file. With every event at hand nothing is late; otherwise the rules are the stream's."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from typing import IO, Any

import numpy as np

from betastream.arrays import Ints, Objects, objects
from betastream.events.batch import NO_AD, Events
from betastream.events.ids import digests
from betastream.settings import Measure

_BUCKETS = 32
_ROW = [("high", "u8"), ("low", "u4"), ("ad", "i4"), ("campaign", "i4"), ("time", "f8"), ("click", "?")]


class FileJoin(ExitStack):
    """Events wait on disk, sorted into buckets by id, so that only one bucket need fit in memory."""

    def __init__(self, window_ms: float, measures: dict[str, Measure]) -> None:
        super().__init__()
        self._window_ms, self._measures = window_ms, measures
        self._row = np.dtype([*_ROW, ("observed", "f8", (len(measures), 3))])
        self._buckets: dict[int, IO[bytes]] = {}
        self._ads: defaultdict[str, int] = defaultdict(count().__next__)
        self._campaigns: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self.skipped: Counter[str] = Counter()

    def add(self, events: Events) -> None:
        events = events.separated().compacted()
        rows, digest = np.zeros(len(events), self._row), digests(events.impression_id)
        rows["high"], rows["low"] = digest[:, :8].copy().view("u8")[:, 0], digest[:, 8:].copy().view("u4")[:, 0]
        rows["ad"] = np.array([*map(self._ads.__getitem__, events.ads), NO_AD])[events.ad]
        rows["campaign"] = np.array(list(map(self._campaigns.__getitem__, events.campaigns)))[events.campaign]
        rows["time"], rows["click"] = events.time_ms, events.clicks
        for index, table in enumerate(events.observed.values()):
            rows["observed"][:, index] = table
        bucket = rows["low"] % _BUCKETS
        for number in np.unique(bucket).tolist():
            if number not in self._buckets:
                self._buckets[number] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._buckets[number].write(rows[bucket == number].tobytes())

    def results(self) -> Iterator[Events]:
        """Copies stay, counting for nothing, since they still move their ad's first and last times."""
        ads = objects(list(self._ads))
        campaigns, rank = np.unique(objects(list(self._campaigns)), return_inverse=True)
        for file in self._buckets.values():
            file.seek(0)
            yield self._join(np.frombuffer(file.read(), self._row), ads, campaigns.tolist(), rank)

    def _join(self, rows: Any, ads: Objects, campaigns: list[str], rank: Ints) -> Events:
        rows = rows[np.lexsort([rows[name] for name in ("time", "ad", "click", "low", "high")])]

        def changes(name: str) -> Any:
            return np.append(True, rows[name][1:] != rows[name][:-1])

        new_id = changes("high") | changes("low")
        starts = new_id | changes("click") | changes("ad") | np.append(True, np.diff(rows["time"]) > self._window_ms)
        first, sighting = np.flatnonzero(starts), np.cumsum(starts) - 1
        self.skipped["duplicate"] += len(rows) - len(first)
        seen = rows[first]
        owner = self._owners(seen, rows["time"][np.append(first[1:], len(rows)) - 1], np.cumsum(new_id)[first])
        counted, observed = owner[sighting] != NO_AD, rows["observed"] * starts[:, None, None]
        ad, kept = np.where(counted, owner[sighting], rows["ad"]), counted | observed.any((1, 2))
        rows, counts, nothing = rows[kept], (starts & counted)[kept] * 1.0, np.zeros(kept.sum(), dtype=bool)
        events = Events(
            ads,
            campaigns,
            record=nothing * 0,
            reason=nothing * 0,
            ad=ad[kept],
            campaign=rank[rows["campaign"] * ~rows["click"]],
            time_ms=rows["time"],
            impressions=counts * ~rows["click"],
            clicks=counts * rows["click"],
            ahead=nothing,
            joinable=nothing,
            impression_id=nothing.astype(object),
            flaw=nothing * 0,
            measures=self._measures,
            observed={name: observed[kept, index] for index, name in enumerate(self._measures)},
        )
        return events.compacted()

    def _owners(self, seen: Any, until: Any, id_number: Ints) -> Ints:
        """The ad that each sighting counts for, or NO_AD."""
        owner = np.where(seen["click"], NO_AD, seen["ad"])
        earned: dict[int, int] = {}
        clicks = np.flatnonzero(seen["click"])
        clicks = clicks[np.argsort(seen["time"][clicks], kind="stable")]
        ad, since, is_click, last = seen["ad"].tolist(), seen["time"].tolist(), seen["click"].tolist(), until.tolist()
        for click, row in zip(clicks.tolist(), np.searchsorted(id_number, id_number[clicks]).tolist(), strict=True):
            near = []
            while not is_click[row]:
                gap = max(since[row] - last[click], since[click] - last[row], 0) if since[row] and since[click] else 0
                if gap <= self._window_ms and ad[click] in (ad[row], NO_AD):
                    near.append((gap, since[row], row))
                row += 1
            if len({ad[each] for *_, each in near}) != 1:
                self.skipped["orphan"] += 1
            elif earned.setdefault(impression := min(near)[2], click) != click:
                self.skipped["duplicate"] += 1
            else:
                owner[click] = ad[impression]
        return owner
