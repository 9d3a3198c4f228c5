"""The event ids that were seen lately. Shard 0 keeps them, so that all workers and shards agree on what is a copy.

An id belongs to the place in Kafka where it was first seen. A claim therefore need not be part of the commit: whoever
reads that place again after a crash finds that the id is its own, and counts the event.
"""

from betastream.settings import Join
from betastream.stats.arrays import Ints
from betastream.store import scripts
from betastream.store.encoding import STEP_WORK
from betastream.store.store import Store


def claim_event_ids(store: Store, join: Join, keys: Ints, places: Ints) -> list[int]:
    """Claims each key for the event at that place; both are rows of 12 bytes. Returns the positions of the copies."""
    copies = []
    for start in range(0, len(keys), STEP_WORK):
        part = slice(start, start + STEP_WORK)
        # Two generations are kept, and each takes half of the room.
        found = scripts.CLAIM.run(
            store.client,
            store.home,
            join.window_seconds,
            join.max_ids // 2,
            keys[part].tobytes(),
            places[part].tobytes(),
        )
        copies += [start + position for position in found]
    return copies
