"""The join within one file. With every event at hand nothing is late; otherwise the rules are the stream's."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from typing import IO, Any, NamedTuple

import numpy as np

from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import digests
from betastream.settings import Join, Measure, limits
from betastream.stats.arrays import Bools, Ints, Objects, objects

_BUCKETS = 32
_ROW = [
    ("high", "u8"),
    ("low", "u4"),
    ("ad", "i4"),
    ("campaign", "i4"),
    ("time", "f8"),
    ("click", "?"),
    ("weight", "f8"),
]


class _FileRun(NamedTuple):
    """An event and its copies: the same id, ad and kind, each within the window of the one before."""

    ad: int
    first_ms: float
    last_ms: float

    def gap_ms(self, other: "_FileRun") -> float:
        """An event without a time is near every other."""
        if not (self.first_ms and other.first_ms):
            return 0
        return max(self.first_ms - other.last_ms, other.first_ms - self.last_ms, 0)


def _nearest_of_one_ad(click: _FileRun, impressions: list[_FileRun]) -> _FileRun | None:
    return min(impressions, key=click.gap_ms) if len({each.ad for each in impressions}) == 1 else None


def _match_clicks(clicks: list[_FileRun], impressions: list[_FileRun], window_ms: float) -> list[_FileRun | None]:
    """The impression of each of one id's clicks, which are in order of time.

    A click cannot really come before its impression. If it seems to, by however much, its clock is wrong. That is
    only a guess, so it gives way to any other click on that impression.
    """
    matches, guesses = [], {}
    for position, click in enumerate(clicks):
        own = [each for each in impressions if click.ad in (each.ad, NO_AD)]
        within_window = [each for each in own if click.gap_ms(each) <= window_ms]
        matches.append(_nearest_of_one_ad(click, within_window))
        if not within_window:
            guesses[position] = _nearest_of_one_ad(click, [each for each in own if each.first_ms > click.last_ms])
    for position, impression in guesses.items():
        if impression not in matches:
            matches[position] = impression
    return matches


def _changes(column: Any) -> Bools:
    return np.append(True, column[1:] != column[:-1])


class FileJoin(ExitStack):
    """Events wait on disk, sorted into buckets by id, so that only one bucket need fit in memory."""

    def __init__(self, settings: Join, measures: dict[str, Measure]) -> None:
        super().__init__()
        self._settings, self._measures = settings, measures
        self._row = np.dtype([*_ROW, ("observed", "f8", (len(measures), 3))])
        self._buckets: dict[int, IO[bytes]] = {}
        self._ads: defaultdict[str, int] = defaultdict(count().__next__)
        self._campaigns: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self.skipped: Counter[str] = Counter()
        self.unmatched_clicks = 0

    def add(self, events: Events) -> None:
        events = events.separated().compacted()
        rows, digest = np.zeros(len(events), self._row), digests(events.impression_id)
        rows["high"], rows["low"] = digest[:, :8].copy().view("u8")[:, 0], digest[:, 8:].copy().view("u4")[:, 0]
        rows["ad"] = np.array([*map(self._ads.__getitem__, events.ads), NO_AD])[events.ad]
        rows["campaign"] = np.array(list(map(self._campaigns.__getitem__, events.campaigns)))[events.campaign]
        rows["time"], rows["click"] = events.time_ms, events.clicks > 0
        rows["weight"] = events.impressions + events.clicks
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
        rows = rows[np.lexsort([-rows["weight"], *(rows[name] for name in ("time", "ad", "click", "low", "high"))])]
        starts_id = _changes(rows["high"]) | _changes(rows["low"])
        after_pause = np.append(True, np.diff(rows["time"]) > self._settings.window_ms)
        starts_run = starts_id | _changes(rows["click"]) | _changes(rows["ad"]) | after_pause
        id_number = np.cumsum(starts_id) - 1
        without_id = self._placeholders(rows, id_number, starts_run)[id_number]
        is_first = starts_run | without_id
        self.skipped["duplicate"] += int((~is_first).sum())

        owner = self._owners(rows, id_number, is_first, without_id)
        counted = owner != NO_AD
        observed = rows["observed"] * is_first[:, None, None]
        may_count_alone = ~rows["click"] | observed.any((1, 2)) | (not self._settings.require_impression)
        kept = counted | (may_count_alone & (rows["ad"] != NO_AD))
        ad, weight = np.where(counted, owner, rows["ad"])[kept], (rows["weight"] * counted)[kept]
        rows, nothing = rows[kept], np.zeros(kept.sum(), dtype=np.intp)
        events = Events(
            ads,
            campaigns,
            record=nothing,
            reason=nothing,
            ad=ad,
            campaign=rank[rows["campaign"] * (rows["ad"] != NO_AD)],
            time_ms=rows["time"],
            impressions=weight * ~rows["click"],
            clicks=weight * rows["click"],
            own_time=rows["time"] > 0,
            joinable=rows["click"],
            impression_id=nothing.astype(object),
            flaw=nothing,
            measures=self._measures,
            observed={name: observed[kept, index] for index, name in enumerate(self._measures)},
        )
        return events.compacted()

    def _placeholders(self, rows: Any, id_number: Ints, starts_run: Bools) -> Bools:
        """By id: whether it has more impressions of one ad than retries explain, or more events than a page has."""
        row = np.arange(len(rows))
        place_in_run = row - np.maximum.accumulate(row * starts_run)
        found = np.zeros(id_number[-1] + 1, dtype=bool)
        found[id_number[~rows["click"] & (place_in_run + 1 >= limits.COPIES_PER_ID)]] = True

        most, reach_ms = limits.EVENTS_PER_ID, self._settings.window_ms + self._settings.lateness_ms
        crowded = (np.bincount(id_number)[id_number] > most) & (place_in_run < limits.COPIES_PER_ID)
        order = np.lexsort([rows["time"][crowded], id_number[crowded]])
        ids, times = id_number[crowded][order], rows["time"][crowded][order]
        too_dense = (ids[most:] == ids[:-most]) & (times[most:] - times[:-most] <= reach_ms)
        found[ids[most:][too_dense]] = True
        return found

    def _owners(self, rows: Any, id_number: Ints, is_first: Bools, without_id: Bools) -> Ints:
        """The ad that each row counts for, or NO_AD. Within an id the impressions come first."""
        needs_verdict = rows["click"] & ~without_id
        owner = np.where(is_first & ~needs_verdict, rows["ad"], NO_AD)
        self.skipped["orphan"] += int((without_id & (rows["ad"] == NO_AD)).sum())

        firsts = np.flatnonzero(is_first)
        lasts = np.append(firsts[1:], len(rows)) - 1
        relevant = np.isin(id_number[firsts], id_number[needs_verdict])
        firsts, lasts = firsts[relevant], lasts[relevant]
        by_time = np.argsort(rows["time"][firsts], kind="stable")
        firsts, lasts = firsts[by_time], lasts[by_time]
        runs = map(_FileRun, rows["ad"][firsts].tolist(), rows["time"][firsts].tolist(), rows["time"][lasts].tolist())
        impressions: defaultdict[int, list[_FileRun]] = defaultdict(list)
        clicks: defaultdict[int, dict[int, _FileRun]] = defaultdict(dict)
        for row, number, is_click, run in zip(
            firsts.tolist(), id_number[firsts].tolist(), rows["click"][firsts].tolist(), runs, strict=True
        ):
            if is_click:
                clicks[number][row] = run
            else:
                impressions[number].append(run)
        for number, by_row in clicks.items():
            owner[list(by_row)] = self._click_owners(list(by_row.values()), impressions[number])
        return owner

    def _click_owners(self, clicks: list[_FileRun], impressions: list[_FileRun]) -> list[int]:
        """The ad that each of one id's clicks counts for, or NO_AD."""
        owners, clicked = [NO_AD] * len(clicks), set()
        for position, impression in enumerate(_match_clicks(clicks, impressions, self._settings.window_ms)):
            if impression in clicked:
                self.skipped["duplicate"] += 1
            elif impression:
                clicked.add(impression)
                owners[position] = impression.ad
            elif clicks[position].ad == NO_AD or self._settings.require_impression:
                self.skipped["orphan"] += 1
            else:
                self.unmatched_clicks += 1
                owners[position] = clicks[position].ad
        return owners
