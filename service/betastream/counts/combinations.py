"""A combination is the segments of one event, such as its placement and its device. A cell is an ad in one of them.

docs/storage.md says how the store names both.
"""

import json
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from betastream.events.event_table import Events
from betastream.stats.arrays import Ints, objects

REFERENCE_BYTES = 4
# A cell's id is its combination's reference in this many hexadecimal digits, and then its ad's id.
REFERENCE_DIGITS = 2 * REFERENCE_BYTES


def combinations_of(events: Events) -> tuple[list[str], Ints]:
    """The sorted names of the combinations, and each event's position among them. The first, empty name is none."""
    if len(events.segments) == 1:
        return [""], np.zeros(len(events), np.intp)
    key = np.zeros(len(events), np.int64)
    for column in events.segment.T:
        key = key * len(events.segments) + column
    _, examples, position = np.unique(key, return_index=True, return_inverse=True)
    names = [_name([events.segments[number] for number in row if number]) for row in events.segment[examples].tolist()]
    distinct, number = np.unique(objects(["", *names]), return_inverse=True)
    return distinct.tolist(), number[1:][position]


def _name(segments: list[str]) -> str:
    return json.dumps(sorted(segments), ensure_ascii=False, separators=(",", ":")) if segments else ""


@lru_cache(maxsize=100_000)
def segments_in(combination: str) -> tuple[str, ...]:
    """The names of its segments."""
    return tuple(json.loads(combination)) if combination else ()


@lru_cache(maxsize=100_000)
def reference_of(combination: str) -> str:
    """A hash of its name, in hexadecimal. Zeros stand for no combination."""
    if not combination:
        return "0" * REFERENCE_DIGITS
    return blake2b(combination.encode(), digest_size=REFERENCE_BYTES).hexdigest()
