"""The join within one file. With every event at hand nothing is late; otherwise the rules are the stream's.

The join matches each click to the impression with the same impression id, and counts copies of an event once.
docs/join.md gives the rules.
"""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from typing import IO, Any, NamedTuple

import numpy as np

from betastream.events.event_table import NO_AD, Events
from betastream.events.ids import DIGEST_BYTES, id_numbers
from betastream.settings import Join, Measure, limits
from betastream.stats.arrays import Bools, Ints, Objects, objects

_BUCKETS = 32
_NO_ROW = -1
# An event as it waits on disk. `high` and `low` are the two parts of its impression id's digest.
_ROW = [
    ("high", "u8"),
    ("low", "u4"),
    ("ad", "i4"),
    ("campaign", "i4"),
    ("segment", "i4", limits.DIMENSIONS),
    ("time", "f8"),
    ("click", "?"),
    ("weight", "f8"),
]


class _FileRun(NamedTuple):
    """An event and its copies: the same id, ad and kind, each within the window of the one before."""

    ad: int
    first_ms: float
    last_ms: float
    row: int
    """That of its first event."""

    def gap_ms(self, other: "_FileRun") -> float:
        """The time between two runs, or 0 if they overlap. An event without a time is near every other."""
        if not (self.first_ms and other.first_ms):
            return 0
        return max(self.first_ms - other.last_ms, other.first_ms - self.last_ms, 0)


def _nearest_of_one_ad(click: _FileRun, impressions: list[_FileRun]) -> _FileRun | None:
    """The impression nearest in time. If there are those of several ads, nothing tells which was clicked."""
    ads = {each.ad for each in impressions}
    return min(impressions, key=click.gap_ms) if len(ads) == 1 else None


def _match_clicks(clicks: list[_FileRun], impressions: list[_FileRun], window_ms: float) -> list[_FileRun | None]:
    """The impression of each of one id's clicks, which are in order of time.

    A click cannot really come before its impression. If it seems to, by however much, its clock is wrong. That is
    only a guess, so it gives way to any other click on that impression.
    """
    matches = []
    guesses = {}
    for position, click in enumerate(clicks):
        own = [each for each in impressions if click.ad in (each.ad, NO_AD)]
        within_window = [each for each in own if click.gap_ms(each) <= window_ms]
        matches.append(_nearest_of_one_ad(click, within_window))
        if not within_window:
            later = [each for each in own if each.first_ms > click.last_ms]
            guesses[position] = _nearest_of_one_ad(click, later)
    for position, impression in guesses.items():
        if impression not in matches:
            matches[position] = impression
    return matches


def _changes(column: Any) -> Bools:
    """Which rows differ from the row before. The first always does."""
    return np.append(True, column[1:] != column[:-1])


def _join_order(rows: Any) -> Ints:
    """By id, impressions before clicks, by ad, by time, and the heaviest first."""
    order = np.argsort(rows["high"])
    # Most ids have one row, and sorting those by every key would take most of the join's time.
    starts_id = _changes(rows["high"][order])
    shares_id = ~(starts_id & np.append(starts_id[1:], True))
    shared = np.sort(order[shares_id])
    own = rows[shared]
    last_key_first = [-own["weight"], own["time"], own["ad"], own["click"], own["low"], own["high"]]
    order[shares_id] = shared[np.lexsort(last_key_first)]
    return order


class FileJoin(ExitStack):
    """Joins a file's events: `add` takes all that have an impression id, and `results` then gives what they count for.

    Events wait in temporary files, sorted into buckets by id, so that only one bucket need fit in memory. Use it in a
    `with` block, which deletes those files. `skipped` and `unmatched_clicks` are complete once `results` is exhausted.
    """

    def __init__(self, settings: Join, measures: dict[str, Measure]) -> None:
        super().__init__()
        self._settings = settings
        self._measures = measures
        self._row = np.dtype([*_ROW, ("observed", "f8", (len(measures), 3))])
        self._buckets: dict[int, IO[bytes]] = {}
        # Each chunk numbers its names afresh. Looking a name up here gives its number in the whole file.
        self._ads: defaultdict[str, int] = defaultdict(count().__next__)
        self._campaigns: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self._segments: defaultdict[str, int] = defaultdict(count(1).__next__, {"": 0})
        self.skipped: Counter[str] = Counter()
        self.unmatched_clicks = 0

    def add(self, events: Events) -> None:
        """Writes the events to their buckets. All of them must be accepted and joinable."""
        events = events.separated().compacted()
        digest = events.digest
        ad_numbers = np.fromiter(map(self._ads.__getitem__, events.ads), np.intp)
        campaign_numbers = np.fromiter(map(self._campaigns.__getitem__, events.campaigns), np.intp)
        segment_numbers = np.fromiter(map(self._segments.__getitem__, events.segments), np.intp)
        has_ad = events.ad != NO_AD

        rows = np.zeros(len(events), self._row)
        rows["high"] = id_numbers(digest)
        rows["low"] = digest[:, 8:].copy().view("u4").ravel()
        rows["ad"] = NO_AD
        rows["ad"][has_ad] = ad_numbers[events.ad[has_ad]]
        rows["campaign"] = campaign_numbers[events.campaign]
        rows["segment"][:, : events.segment.shape[1]] = segment_numbers[events.segment]
        rows["time"] = events.time_ms
        rows["click"] = events.clicks > 0
        rows["weight"] = events.impressions + events.clicks
        for index, table in enumerate(events.observed.values()):
            rows["observed"][:, index] = table

        bucket = rows["low"] % _BUCKETS
        for number in np.unique(bucket).tolist():
            if number not in self._buckets:
                self._buckets[number] = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._buckets[number].write(rows[bucket == number].tobytes())

    def results(self) -> Iterator[Events]:
        """Yields the joined events, a bucket at a time.

        Copies stay, counting for nothing, since they still move their ad's first and last times. In place of its
        impression id, a click has the `id_numbers` of that.
        """
        ads = objects(list(self._ads))
        # Events keeps its campaigns sorted, so each campaign's number is translated to its rank.
        campaigns, campaign_rank = np.unique(objects(list(self._campaigns)), return_inverse=True)
        for file in self._buckets.values():
            file.seek(0)
            rows = np.frombuffer(file.read(), self._row)
            yield self._join(rows, ads, campaigns.tolist(), campaign_rank)

    def _join(self, rows: Any, ads: Objects, campaigns: list[str], campaign_rank: Ints) -> Events:
        rows = rows[_join_order(rows)]

        # The first row of each run stands for it, and the others are copies. Under a placeholder no row is a copy.
        starts_id = _changes(rows["high"]) | _changes(rows["low"])
        after_pause = np.append(True, np.diff(rows["time"]) > self._settings.window_ms)
        starts_run = starts_id | _changes(rows["click"]) | _changes(rows["ad"]) | after_pause
        id_number = np.cumsum(starts_id) - 1
        is_placeholder = self._placeholders(rows, id_number, starts_run)
        without_id = is_placeholder[id_number]
        is_first = starts_run | without_id
        self.skipped["duplicate"] += int(np.count_nonzero(~is_first))

        owner = self._owners(rows, id_number, is_first, without_id)
        counted = owner != _NO_ROW
        ad = np.where(counted, rows["ad"][owner], rows["ad"])
        segment = rows["segment"][owner] * counted[:, None]
        weight = np.where(counted, rows["weight"], 0)
        observed = np.where(is_first[:, None, None], rows["observed"], 0)

        # A row that counts for nothing stays if it names an ad, unless it is only a click that needed an impression.
        observes = observed.any(axis=(1, 2))
        may_stay_alone = ~rows["click"] | observes | (not self._settings.require_impression)
        names_ad = rows["ad"] != NO_AD
        kept = counted | (may_stay_alone & names_ad)
        # A click that names no ad has no say in the campaign of the ad that it is joined to.
        campaign = np.where(names_ad, rows["campaign"], 0)

        rows = rows[kept]
        weight = weight[kept]
        zeros = np.zeros(len(rows), dtype=np.intp)
        events = Events(
            ads=ads,
            campaigns=campaigns,
            segments=list(self._segments),
            segment=segment[kept],
            record=zeros,
            reason=zeros,
            ad=ad[kept],
            campaign=campaign_rank[campaign[kept]],
            time_ms=rows["time"],
            impressions=np.where(rows["click"], 0, weight),
            clicks=np.where(rows["click"], weight, 0),
            retracted=np.zeros(len(rows)),
            own_time=rows["time"] > 0,
            joinable=rows["click"],
            impression_id=np.where(rows["click"], rows["high"], 0).astype(object),
            digest=np.zeros((len(rows), DIGEST_BYTES), np.uint8),
            event_id=np.full(len(rows), "", dtype=object),
            flaw=zeros,
            measures=self._measures,
            observed={name: observed[kept, index] for index, name in enumerate(self._measures)},
        )
        return events.compacted()

    def _placeholders(self, rows: Any, id_number: Ints, starts_run: Bools) -> Bools:
        """For each id, whether it is a placeholder that unrelated events share.

        It is one if it has more impressions of one ad than retries explain, or more events than a page has.
        """
        row = np.arange(len(rows))
        start_of_run = np.maximum.accumulate(np.where(starts_run, row, 0))
        place_in_run = row - start_of_run
        too_many_copies = ~rows["click"] & (place_in_run + 1 >= limits.COPIES_PER_ID)
        found = np.zeros(id_number[-1] + 1, dtype=bool)
        found[id_number[too_many_copies]] = True

        most = limits.EVENTS_PER_ID
        reach_ms = self._settings.window_ms + self._settings.lateness_ms
        events_of_id = np.bincount(id_number)
        crowded = (events_of_id[id_number] > most) & (place_in_run < limits.COPIES_PER_ID)
        order = np.lexsort([rows["time"][crowded], id_number[crowded]])
        ids = id_number[crowded][order]
        times = rows["time"][crowded][order]
        # Each event is compared with the one that is `most` places before it.
        same_id = ids[most:] == ids[:-most]
        within_reach = times[most:] - times[:-most] <= reach_ms
        found[ids[most:][same_id & within_reach]] = True
        return found

    def _owners(self, rows: Any, id_number: Ints, is_first: Bools, without_id: Bools) -> Ints:
        """For each row, the one whose ad and segments it counts for: its impression, itself, or _NO_ROW."""
        needs_match = rows["click"] & ~without_id
        owner = np.where(is_first & ~needs_match & (rows["ad"] != NO_AD), np.arange(len(rows)), _NO_ROW)
        orphans = without_id & (rows["ad"] == NO_AD)
        self.skipped["orphan"] += int(np.count_nonzero(orphans))

        # Matching is a loop in Python, so it only sees the runs of ids that have a click. Most ids have none.
        firsts = np.flatnonzero(is_first)
        lasts = np.append(firsts[1:], len(rows)) - 1
        relevant = np.flatnonzero(np.isin(id_number[firsts], id_number[needs_match]))
        by_time = relevant[np.argsort(rows["time"][firsts[relevant]], kind="stable")]
        firsts = firsts[by_time]
        lasts = lasts[by_time]
        columns = (rows["ad"][firsts], rows["time"][firsts], rows["time"][lasts], firsts)
        runs = map(_FileRun, *(column.tolist() for column in columns))

        impressions_by_id: defaultdict[int, list[_FileRun]] = defaultdict(list)
        clicks_by_id: defaultdict[int, list[_FileRun]] = defaultdict(list)
        for number, is_click, run in zip(id_number[firsts].tolist(), rows["click"][firsts].tolist(), runs, strict=True):
            (clicks_by_id if is_click else impressions_by_id)[number].append(run)
        for number, clicks in clicks_by_id.items():
            owner[[click.row for click in clicks]] = self._click_owners(clicks, impressions_by_id[number])
        return owner

    def _click_owners(self, clicks: list[_FileRun], impressions: list[_FileRun]) -> list[int]:
        """The same for one id's clicks."""
        owners = [_NO_ROW] * len(clicks)
        clicked = set()
        matches = _match_clicks(clicks, impressions, self._settings.window_ms)
        for position, impression in enumerate(matches):
            if impression in clicked:
                self.skipped["duplicate"] += 1
            elif impression:
                clicked.add(impression)
                owners[position] = impression.row
            elif clicks[position].ad == NO_AD or self._settings.require_impression:
                self.skipped["orphan"] += 1
            else:
                self.unmatched_clicks += 1
                owners[position] = clicks[position].row
        return owners
