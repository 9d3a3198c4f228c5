"""A sighting is one event as the join stores it. The scripts get this format and these constants from here."""

from collections.abc import Iterable
from enum import IntEnum, IntFlag

import numpy as np
from numpy.typing import ArrayLike

from betastream.counts.combinations import REFERENCE_BYTES
from betastream.events.ids import DIGEST_BYTES
from betastream.stats.arrays import Ints

AD_BYTES = 8
NO_AD_REFERENCE = bytes(AD_BYTES)
# After the ad's reference come these unsigned little-endian numbers, each with its size in bytes.
# Up to 30 bytes in all, Redis needs no more memory for an id with one event.
_NUMBERS = {
    "time_ms": 6,
    "flags": 1,
    "outcome": 1,
    "window_seconds": 3,
    "weight": 5,
    "events": 2,
    "combination": REFERENCE_BYTES,
}
SIGHTING_BYTES = AD_BYTES + sum(_NUMBERS.values())


class SightingFlag(IntFlag):
    """What is known of an event, apart from its outcome."""

    CLICK = 1
    NAMELESS = 2
    """A click that named no ad. While it counts, its reference is that of its impression's ad."""
    NEEDS_IMPRESSION = 4
    """It arrived under `join.require_impression`."""
    LATE = 8
    """When it arrived, an earlier copy may already have been forgotten."""
    COPY = 16


class Outcome(IntEnum):
    """The verdict on an event. docs/join.md explains each, and which of them count."""

    NEW = 0
    """A click that is neither counted nor tallied yet. Never stored."""
    COUNTED = 1
    UNMATCHED = 2
    UNCHECKED = 3
    DUPLICATE = 4
    ORPHAN = 5


_LUA_FIELDS = [f"<c{AD_BYTES}", *(f"I{size}" for size in _NUMBERS.values())]
LUA_CONSTANTS: dict[str, int | str] = {
    "SIGHTING": "".join(_LUA_FIELDS),
    "SIGHTING_START": "".join(_LUA_FIELDS[:3]),
    "DIGEST_BYTES": DIGEST_BYTES,
    "SIGHTING_BYTES": SIGHTING_BYTES,
    "MOST_WEIGHT": 256 ** _NUMBERS["weight"] - 1,
    "MOST_EVENTS": 256 ** _NUMBERS["events"] - 1,
    **{name: int(member) for kind in (SightingFlag, Outcome) for name, member in kind.__members__.items()},
}


def pack_sightings(
    references: Ints,
    time_ms: ArrayLike,
    flags: ArrayLike,
    outcome: ArrayLike,
    window_seconds: ArrayLike,
    weight: ArrayLike,
    combination: ArrayLike = 0,
) -> Ints:
    """A row of bytes for each row of `references`. `weight` is the impressions or clicks that the event stands for.

    `combination` is the reference of the event's segments as a number. A click that counts for an impression gets
    that impression's.
    """
    given = (time_ms, flags, outcome, window_seconds, weight, 1, combination)
    return packed_rows(references, given, _NUMBERS.values())


def packed_rows(references: Ints, columns: Iterable[ArrayLike], sizes: Iterable[int]) -> Ints:
    """Each row of `references`, followed by its number in each of the columns, in that many bytes."""
    parts = [references]
    for values, size in zip(columns, sizes, strict=True):
        numbers = np.empty((len(references), 1), "<u8")
        numbers[:, 0] = values
        parts.append(numbers.view(np.uint8)[:, :size])
    return np.hstack(parts)


def split_entry(entry: bytes, size: int) -> list[bytes]:
    """An id's sightings or marks, each starting with its ad's reference. A placeholder's entry has none."""
    return [entry[at : at + size] for at in range(0, len(entry) - size + 1, size)]
