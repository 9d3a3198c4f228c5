"""Turns the ads' records and their entries in `buckets` into arrays. lua/history.lua explains those entries."""

from array import array
from functools import reduce
from itertools import count
from operator import iadd, itemgetter

import msgspec
import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import Calendar, calendar_of
from betastream.counts.record import COLUMN, FIELDS, AdCounts
from betastream.stats.arrays import Floats, Ints, objects
from betastream.store.byte_formats import RECORD_BYTES

# An ad has no entry while all its counts belong to the hour of its last event.
_NO_ENTRY = msgspec.msgpack.encode([0, 0, [], []])
_TOTALS = [COLUMN["impressions"], COLUMN["clicks"]]


class _BucketsBuilder:
    def __init__(self) -> None:
        self._ad, self._number = bytearray(), bytearray()
        self._impressions, self._clicks = bytearray(), bytearray()

    def add(self, first_ad: int, series: tuple[list[float], ...], newest: Ints, gained: Floats) -> None:
        """`gained` is each ad's impressions and clicks that its series lacks. They belong to its newest bucket."""
        filled = [each or [0, 0] for each in series]
        sizes = np.fromiter(map(len, filled), np.intp, len(filled)) // 2
        counts = np.frombuffer(array("d", reduce(iadd, filled, list[float]()))).reshape(-1, 2)
        newest_rows = np.cumsum(sizes) - sizes
        counts[newest_rows] = np.maximum(counts[newest_rows] + gained, 0)

        impressions, clicks = counts.T
        used = np.flatnonzero(impressions + clicks)
        ad = np.repeat(np.arange(len(sizes)), sizes)[used]
        age = used - newest_rows[ad]
        self._ad += (first_ad + ad).astype(np.int32).tobytes()
        self._number += (newest[ad] - age).astype(np.int32).tobytes()
        self._impressions += impressions[used].tobytes()
        self._clicks += clicks[used].tobytes()

    def build(self) -> Buckets:
        ad, number = np.frombuffer(self._ad, np.int32), np.frombuffer(self._number, np.int32)
        return Buckets(ad, number, np.frombuffer(self._impressions), np.frombuffer(self._clicks))


class CountsBuilder:
    """Unpacks ads page by page, so that the raw replies never pile up. Without a calendar they get no history."""

    def __init__(self, calendar: Calendar | None) -> None:
        self._calendar = calendar
        self._ids: list[str] = []
        self._numbers = bytearray()
        self._campaign = bytearray()
        self._campaign_numbers: dict[bytes, int] = {}
        self._days, self._hours = _BucketsBuilder(), _BucketsBuilder()

    def add(self, ids: list[str], records: list[bytes], entries: list[bytes | None]) -> None:
        numbers = b"".join(map(itemgetter(slice(RECORD_BYTES)), records))
        if ids and self._calendar:
            self._add_history(_table(numbers), entries, self._calendar)
        names = list(map(itemgetter(slice(RECORD_BYTES, None)), records))
        new_names = set(names) - self._campaign_numbers.keys()
        self._campaign_numbers.update(zip(new_names, count(len(self._campaign_numbers))))
        self._ids += ids
        self._numbers += numbers
        self._campaign += np.fromiter(map(self._campaign_numbers.__getitem__, names), np.int32, len(names)).tobytes()

    def build(self) -> AdCounts:
        return AdCounts(
            ids=objects(self._ids),
            campaign=np.frombuffer(self._campaign, np.int32),
            campaigns=[name.decode() for name in self._campaign_numbers],
            numbers=_table(self._numbers),
            days=self._days.build(),
            hours=self._hours.build(),
            calendar=self._calendar or calendar_of(),
        )

    def _add_history(self, numbers: Floats, entries: list[bytes | None], calendar: Calendar) -> None:
        decoded = [msgspec.msgpack.decode(entry or _NO_ENTRY) for entry in entries]
        impressions, clicks, days, hours = zip(*decoded, strict=True)
        last_ms = numbers[:, COLUMN["last_ms"]]
        gained = numbers[:, _TOTALS] - np.array([impressions, clicks], dtype=float).T
        gained[last_ms == 0] = 0
        last_hour = calendar.hour(last_ms)
        self._days.add(len(self._ids), days, calendar.day_of_hour(last_hour), gained)
        self._hours.add(len(self._ids), hours, last_hour, gained)


def _table(packed: bytes | bytearray) -> Floats:
    return np.frombuffer(packed, "<f8").reshape(-1, len(FIELDS))
