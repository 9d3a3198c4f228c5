"""Key names and record formats. Changing any of them needs a new FORMAT and a migration."""

import zlib
from dataclasses import dataclass
from hashlib import blake2b
from itertools import count
from operator import itemgetter

import numpy as np

from betastream.counts.record import WIDTH, AdCounts
from betastream.stats.arrays import Ints, objects

FORMAT = 2
# What the key `hold` says during an import.
IMPORTING = b"import"
RECORD_BYTES = 8 * WIDTH
# Every script gets all of a shard's keys, in this order, and knows them by these names in capitals.
KEY_NAMES = (
    "meta",
    "offsets",
    "pending",
    "ads",
    "campaigns",
    "totals",
    "rejects",
    "partitions",
    "priors",
    "learned",
    "measures",
    "open_ids",
    "open_ids_due",
    "join_ads",
    "history",
    "workers",
    "replicas",
    "hold",
    "lease",
)


@dataclass(frozen=True)
class Shard:
    prefix: str
    number: int

    def key(self, name: str) -> str:
        return f"{self.prefix}:{{{self.number}}}:{name}"

    def keys(self) -> list[str]:
        return [self.key(name) for name in KEY_NAMES]


def shard_numbers(ad_ids: list[str], shards: int) -> Ints:
    """CRC-32 of the id in UTF-8, modulo the number of shards."""
    if shards == 1:
        return np.zeros(len(ad_ids), dtype=np.intp)
    return np.fromiter(map(zlib.crc32, map(str.encode, ad_ids)), np.int64, len(ad_ids)) % shards


def ad_reference(ad_id: str) -> bytes:
    """How the join names an ad. It starts with the CRC-32, so the ad's shard can be told from it."""
    encoded = ad_id.encode()
    return zlib.crc32(encoded).to_bytes(4, "little") + blake2b(encoded, digest_size=4).digest()


class CountsBuilder:
    """Unpacks ad records page by page, so the raw replies never pile up."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._numbers = bytearray()
        self._campaign = bytearray()
        self._campaigns: dict[bytes, int] = {}

    def add(self, ids: list[str], records: list[bytes]) -> None:
        names = list(map(itemgetter(slice(RECORD_BYTES, None)), records))
        self._campaigns.update(zip(set(names) - self._campaigns.keys(), count(len(self._campaigns))))
        self._ids += ids
        self._numbers += b"".join(map(itemgetter(slice(RECORD_BYTES)), records))
        self._campaign += np.fromiter(map(self._campaigns.__getitem__, names), np.int32, len(names)).tobytes()

    def build(self) -> AdCounts:
        return AdCounts(
            objects(self._ids),
            np.frombuffer(self._campaign, np.int32),
            [name.decode() for name in self._campaigns],
            np.frombuffer(self._numbers, "<f8").reshape(-1, WIDTH),
        )
