"""A mark is a click or a retraction, as the store remembers it under its impression id. The scripts get this format."""

import numpy as np

from betastream.counts.combinations import REFERENCE_BYTES, reference_of
from betastream.counts.retractions import Retractions
from betastream.settings import limits
from betastream.stats.arrays import Ints
from betastream.store.keys import ad_reference
from betastream.store.sightings import AD_BYTES, NO_AD_REFERENCE, packed_rows

# After the ad's reference come these unsigned little-endian numbers, each with its size in bytes.
_NUMBERS = {"time_ms": 6, "kind": 1, "clicks": 5, "combination": REFERENCE_BYTES}
_A_CLICK, _RETRACTION_AT_TIME, _RETRACTION_ON_DAY = range(3)
_MARK_BYTES = AD_BYTES + sum(_NUMBERS.values())
# In the store, each mark is followed by the day until which it is kept.
STORED_MARK_BYTES = _MARK_BYTES + 2

LUA_CONSTANTS: dict[str, int | str] = {
    "MARK": f"<c{AD_BYTES}" + "".join(f"I{size}" for size in _NUMBERS.values()),
    "MARK_BYTES": _MARK_BYTES,
    "STORED_MARK_BYTES": STORED_MARK_BYTES,
    "A_CLICK": _A_CLICK,
    "RETRACTION_AT_TIME": _RETRACTION_AT_TIME,
    "RETRACTION_ON_DAY": _RETRACTION_ON_DAY,
    "CLICK_MEMORY_DAYS": limits.CLICK_MEMORY_DAYS,
    "RETRACTION_MEMORY_DAYS": limits.RETRACTION_MEMORY_DAYS,
}


def pack_marks(retractions: Retractions) -> Ints:
    """A row of bytes for each."""
    references = b"".join(ad_reference(ad_id) if ad_id else NO_AD_REFERENCE for ad_id in retractions.ad_id)
    kind = np.where(retractions.has_hour, _RETRACTION_AT_TIME, _RETRACTION_ON_DAY)
    combination = [int(reference_of(name), 16) for name in retractions.combination]
    numbers = (retractions.time_ms, kind, retractions.clicks, combination)
    return packed_rows(np.frombuffer(references, np.uint8).reshape(-1, AD_BYTES), numbers, _NUMBERS.values())
