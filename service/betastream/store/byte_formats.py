"""How ads' records and partitions' states are packed. The scripts get their formats from here."""

import struct
from typing import NamedTuple, Self

import msgspec

from betastream.counts.buckets import HOURS_KEPT
from betastream.counts.calendar import HOUR_MS
from betastream.counts.record import FIELDS, HALF_LIVES_MS

# A record is its numbers as little-endian doubles, and then its campaign's name.
RECORD_BYTES = 8 * len(FIELDS)
# The impressions and clicks of a whole shard in one hour.
STORE_HOUR = struct.Struct("<dd")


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
    "RECORD_BYTES": RECORD_BYTES,
    "PARTITION": _PARTITION,
    "STORE_HOUR": STORE_HOUR.format,
    "HOUR_MS": HOUR_MS,
    "HOURS_KEPT": HOURS_KEPT,
    **{f"HALF_LIFE_{number}": half_life for number, half_life in enumerate(HALF_LIVES_MS.tolist(), 1)},
}


def campaign_of(record: bytes) -> bytes:
    """The name that ends a packed record; empty if the ad has no campaign."""
    return record[RECORD_BYTES:]


def entry_without_buckets(record: bytes) -> bytes:
    """The ad's entry in `buckets` when none of the counts in its record is in a bucket."""
    impressions, clicks = struct.unpack_from("<dd", record)
    return msgspec.msgpack.encode([int(impressions), int(clicks), [], []])
