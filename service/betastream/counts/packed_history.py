"""Ads' days and hours as the store packs them. docs/storage.md gives the format, and store/lua/history.lua writes it.

A million ads' buckets would take gigabytes as arrays, so they stay packed until some of them are needed.
"""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from betastream.counts.buckets import BucketLength, Buckets
from betastream.stats.arrays import Floats, Ints, Objects, ranges

# The bytes that each number takes in the totals, the days and the hours, and then how many days and hours there are.
ENTRY_HEADER = struct.Struct("<BBBHB")
_HEADER_FIELDS = np.dtype([("widths", "u1", 3), ("days", "<u2"), ("hours", "u1")])
_TOTALS, _DAYS, _HOURS = range(3)


def entry_without_buckets(impressions: float, clicks: float) -> bytes:
    """The entry of an ad whose counts so far are in no bucket."""
    return ENTRY_HEADER.pack(8, 1, 1, 0, 0) + struct.pack("<QQ", int(impressions), int(clicks))


# This stands in for the entry that an ad lacks while all its counts belong to the hour of its last event.
NO_ENTRY = entry_without_buckets(0, 0)


@dataclass(frozen=True)
class PackedHistory:
    """An entry for each ad."""

    entries: Objects

    def of_ads(self, rows: Ints) -> Self:
        return type(self)(self.entries[rows])

    def unpack(self, by: BucketLength, newest: Ints, totals: Floats) -> Buckets:
        """`newest` is the day or hour of each ad's last event, and `totals` has its impressions and clicks as a row.

        What the totals have gained since the entry was written belongs to the newest bucket.
        """
        entries = _Entries(self.entries)
        gained = totals - entries.pairs(_TOTALS)
        series = _DAYS if by == "day" else _HOURS
        sizes = entries.sizes[:, series]
        pairs = entries.pairs(series)
        if not sizes.all():
            # An ad whose series is empty needs a row for its newest bucket too.
            pairs = np.insert(pairs, np.cumsum(sizes)[sizes == 0], 0, axis=0)
            sizes = np.maximum(sizes, 1)
        first_rows = np.cumsum(sizes) - sizes
        pairs[first_rows] = np.maximum(pairs[first_rows] + gained, 0)

        impressions, clicks = pairs.T
        ad = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        number = np.repeat(newest + first_rows, sizes) - np.arange(len(ad))
        is_kept = impressions + clicks > 0
        # A series' oldest bucket stays even if it is empty, since it says how far back the series reaches.
        is_kept[(first_rows + sizes - 1)[sizes > 1]] = True
        return Buckets(ad, number, impressions, clicks)[np.flatnonzero(is_kept)]


class _Entries:
    """Entries end to end. `sizes` has a row for each, with the number of pairs in each of its three series."""

    def __init__(self, entries: Objects) -> None:
        self._bytes = np.frombuffer(b"".join(entries), np.uint8)
        lengths = np.fromiter(map(len, entries), np.intp, len(entries))
        starts = np.cumsum(lengths) - lengths
        headers = self._bytes[starts[:, None] + np.arange(ENTRY_HEADER.size)].view(_HEADER_FIELDS).ravel()
        self.sizes = np.column_stack([np.ones(len(entries), np.intp), headers["days"], headers["hours"]])
        self._widths = headers["widths"].astype(np.intp)
        self._lengths = 2 * self.sizes * self._widths
        self._starts = starts[:, None] + ENTRY_HEADER.size + np.cumsum(self._lengths, axis=1) - self._lengths

    def pairs(self, series: int) -> Floats:
        """That series of all the entries, one after another, with a row for each pair of impressions and clicks."""
        widths, sizes = self._widths[:, series], self.sizes[:, series]
        numbers = np.empty(2 * sizes.sum())
        for width in set(widths.tolist()):
            own = widths == width
            packed = self._bytes[ranges(self._starts[own, series], self._lengths[own, series])]
            numbers[np.repeat(own, 2 * sizes)] = packed.view(f"<u{width}")
        return numbers.reshape(-1, 2)
