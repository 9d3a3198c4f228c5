"""The keys of a shard, and what export, import and erasing do with each. docs/storage.md says what they hold.

Changing a key, or the format of what it holds, needs a new FORMAT and a migration.
"""

import zlib
from dataclasses import dataclass
from enum import Enum, auto
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from betastream.counts.combinations import REFERENCE_DIGITS
from betastream.stats.arrays import Ints

FORMAT = 2
# What the key `hold` says during an import.
IMPORTING = b"import"


class Scope(Enum):
    """How a key's content relates to the shards. That decides how it is exported and imported."""

    SAME = auto()
    """Every shard holds the same. An export takes shard 0's, and an import gives it to all."""
    HOME = auto()
    """Only shard 0 has it."""
    OWN = auto()
    """Each shard has its own part. An import spreads the parts by ad, or else gives their union to all."""
    TRANSIENT = auto()
    """Never exported, since it is rebuilt or only matters to running processes."""


class AdField(Enum):
    """How the fields of a hash belong to ads."""

    ID = auto()
    MEASURE_AND_ID = auto()
    REFERENCE = auto()
    """The field is the ad's reference, and the value is its id."""
    CELL = auto()
    """The field is a cell's id, which ends with that of its ad. With zeros as its reference, it means the ad itself."""

    def ad_id(self, field: bytes, value: bytes) -> bytes:
        """The ad that one field of such a hash belongs to."""
        if self is AdField.MEASURE_AND_ID:
            return field.partition(b":")[2]
        if self is AdField.CELL:
            return field[REFERENCE_DIGITS:]
        return value if self is AdField.REFERENCE else field


class Key(NamedTuple):
    """One of a shard's keys."""

    scope: Scope
    ad_field: AdField | None = None
    """Set for a hash whose fields move with their ad, and go when it is removed."""
    survives_reset: bool = False


# Every script gets all of a shard's keys, in this order, and knows them by these names in capitals.
KEYS = {
    "meta": Key(Scope.OWN),
    "offsets": Key(Scope.SAME),
    "pending": Key(Scope.TRANSIENT),
    "ads": Key(Scope.OWN, AdField.ID, survives_reset=True),
    "buckets": Key(Scope.OWN, AdField.ID),
    "cells": Key(Scope.OWN, AdField.CELL),
    "cell_buckets": Key(Scope.OWN, AdField.CELL),
    "ad_cells": Key(Scope.OWN, AdField.ID),
    "retracted": Key(Scope.OWN, AdField.CELL),
    "waiting": Key(Scope.OWN, AdField.CELL),
    "clicked_ids": Key(Scope.OWN),
    "combinations": Key(Scope.OWN),
    "segments": Key(Scope.HOME),
    "store_hours": Key(Scope.OWN),
    "campaigns": Key(Scope.TRANSIENT),
    "totals": Key(Scope.OWN),
    "rejects": Key(Scope.OWN),
    "partitions": Key(Scope.SAME),
    "priors": Key(Scope.OWN),
    "learned": Key(Scope.OWN),
    "measures": Key(Scope.OWN, AdField.MEASURE_AND_ID),
    "open_ids": Key(Scope.OWN),
    "open_ids_due": Key(Scope.TRANSIENT),
    "join_ads": Key(Scope.OWN, AdField.REFERENCE, survives_reset=True),
    "event_ids": Key(Scope.HOME),
    "event_ids_before": Key(Scope.HOME),
    "history": Key(Scope.HOME),
    "incidents": Key(Scope.TRANSIENT),
    "workers": Key(Scope.TRANSIENT),
    "replicas": Key(Scope.TRANSIENT),
    "hold": Key(Scope.TRANSIENT),
    "lease": Key(Scope.TRANSIENT),
}


@dataclass(frozen=True)
class Shard:
    """A part of a store whose keys share one slot of a Redis Cluster, so that one script can change them together."""

    prefix: str
    number: int

    def key(self, name: str) -> str:
        return f"{self.prefix}:{{{self.number}}}:{name}"

    def all_keys(self) -> list[str]:
        return [self.key(name) for name in KEYS]


def shard_numbers(ad_ids: list[str], shards: int) -> Ints:
    """Each ad's shard: the CRC-32 of its id in UTF-8, modulo the number of shards."""
    if shards == 1:
        return np.zeros(len(ad_ids), dtype=np.intp)
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, ad_ids)), np.int64, len(ad_ids))
    return checksums % shards


def ad_reference(ad_id: str) -> bytes:
    """How the join names an ad. It starts with the CRC-32, so the ad's shard can be told from it."""
    encoded = ad_id.encode()
    return zlib.crc32(encoded).to_bytes(4, "little") + blake2b(encoded, digest_size=4).digest()


def shard_of_reference(reference: bytes, shards: int) -> int:
    """The same as `shard_numbers` gives for the ad's id."""
    return int.from_bytes(reference[:4], "little") % shards
