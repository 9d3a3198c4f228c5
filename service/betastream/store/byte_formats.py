"""How ads' records and partitions' states are packed. The scripts get their formats from here."""

import struct
from itertools import compress, count
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from betastream.counts.buckets import HOURS_KEPT, NO_BUCKET, BucketHistory, Buckets
from betastream.counts.calendar import HOUR_MS, Calendar
from betastream.counts.combinations import REFERENCE_DIGITS, reference_of
from betastream.counts.packed_history import ENTRY_HEADER, NO_ENTRY, PackedHistory
from betastream.counts.record import FIELDS, HALF_LIVES_MS, RECENT_CLICKS, AdCounts
from betastream.stats.arrays import objects

# A record is its numbers as little-endian doubles, and then its campaign's name.
RECORD_BYTES = 8 * len(FIELDS)
# The impressions and clicks of a whole shard in one hour.
STORE_HOUR = struct.Struct("<dd")
# A day's number, and the clicks that were taken back from it.
RETRACTED_DAY = struct.Struct("<dd")
# A time, a kind, and two numbers of clicks that wait. lua/retract.lua explains them.
WAITING_ROW = struct.Struct("<dBdd")


class PartitionState(NamedTuple):
    """What the store knows of one Kafka partition, besides its offset."""

    watermark_ms: float
    """The event time that it has been read up to."""
    events: float
    """Its recent events in the join, which weigh its watermark against the others."""
    end_offset: float
    """Kafka's high watermark: the offset just past its last record."""
    complete_ms: float
    """By Redis's clock, the last moment at which it held no record that is still unread."""
    catching_up_ms: float
    """By Redis's clock, when it last had unread records within reach."""

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls(*struct.unpack(_PARTITION, packed))


_PARTITION = "<" + "d" * len(PartitionState._fields)

LUA_CONSTANTS: dict[str, float | str] = {
    "RECORD": "<" + "d" * len(FIELDS),
    "RECORD_START": "<" + "d" * (FIELDS.index("last_ms") + 1),
    "RECORD_BYTES": RECORD_BYTES,
    "RECENT_CLICKS_AT": RECENT_CLICKS[0],
    "PARTITION": _PARTITION,
    "ENTRY_HEADER": ENTRY_HEADER.format,
    "STORE_HOUR": STORE_HOUR.format,
    "RETRACTED_DAY": RETRACTED_DAY.format,
    "WAITING_ROW": WAITING_ROW.format,
    "WAITING_ROW_BYTES": WAITING_ROW.size,
    "REFERENCE_DIGITS": REFERENCE_DIGITS,
    "NO_COMBINATION": reference_of(""),
    "NO_BUCKET": NO_BUCKET,
    "HOUR_MS": HOUR_MS,
    "HOURS_KEPT": HOURS_KEPT,
    **{f"HALF_LIFE_{number}": half_life for number, half_life in enumerate(HALF_LIVES_MS.tolist(), 1)},
}


def campaign_of(record: bytes) -> bytes:
    """The name that ends a packed record; empty if the ad has no campaign."""
    return record[RECORD_BYTES:]


def totals_of(record: bytes) -> tuple[float, float]:
    """The impressions and clicks that begin a packed record."""
    return struct.unpack_from("<dd", record)


class CountsBuilder:
    """Unpacks ad records page by page, so that the raw replies never pile up."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._numbers = bytearray()
        self._campaign = bytearray()
        self._campaign_numbers: dict[bytes, int] = {}
        self._entries: list[bytes] = []
        self._retracted: dict[int, bytes] = {}

    def add(self, ids: list[str], records: list[Any], entries: list[Any], retracted: list[Any]) -> None:
        """Leaves out the ids whose record is None.

        `entries` are those that the ads have in `buckets`. `retracted` has theirs in that hash, or is empty.
        """
        if None in records:
            ids, entries, retracted = (list(compress(each, records)) for each in (ids, entries, retracted))
            records = list(filter(None, records))
        self._retracted.update(compress(enumerate(retracted, len(self._ids)), retracted))
        numbers = map(itemgetter(slice(RECORD_BYTES)), records)
        names = list(map(itemgetter(slice(RECORD_BYTES, None)), records))
        new_names = [name for name in set(names) if name not in self._campaign_numbers]
        self._campaign_numbers.update(zip(new_names, count(len(self._campaign_numbers))))
        self._ids += ids
        self._numbers += b"".join(numbers)
        self._campaign += np.fromiter(map(self._campaign_numbers.__getitem__, names), np.int32, len(names)).tobytes()
        self._entries += [entry or NO_ENTRY for entry in entries]

    def build(self, calendar: Calendar, has_history: bool) -> AdCounts:
        return AdCounts(
            ids=objects(self._ids),
            campaign=np.frombuffer(self._campaign, np.int32),
            campaigns=[name.decode() for name in self._campaign_numbers],
            numbers=np.frombuffer(self._numbers, "<f8").reshape(-1, len(FIELDS)),
            history=PackedHistory(objects(self._entries)) if has_history else BucketHistory(),
            calendar=calendar,
            retracted=self._retracted_days(),
        )

    def _retracted_days(self) -> Buckets:
        day, clicks = np.frombuffer(b"".join(self._retracted.values()), "<f8").reshape(-1, 2).T
        sizes = np.fromiter(map(len, self._retracted.values()), np.intp) // RETRACTED_DAY.size
        ad = np.repeat(np.fromiter(self._retracted, np.int32), sizes)
        return Buckets(ad, day.astype(np.int32), np.zeros(len(ad)), clicks)
