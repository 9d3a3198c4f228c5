"""Each dimension has a limited number of places for values. Shard 0 gives them out, so that all shards agree."""

from collections.abc import Collection
from typing import Any

from betastream.events.segments import with_room
from betastream.store import scripts
from betastream.store.store import Store


def placed_segments(store: Store) -> set[str]:
    """The names of the segments that have a place."""
    names: Any = store.client.hkeys(store.home.key("segments"))
    return set(map(bytes.decode, names))


def admit_segments(store: Store, most_values: int, wanted: list[str]) -> set[str]:
    """Gives places to the `wanted` segments, the first ones first, and returns all that have one."""
    placed = placed_segments(store)
    if new := with_room(wanted, placed, most_values):
        placed = set(map(bytes.decode, scripts.ADMIT.run(store.client, store.home, most_values, *new)))
    return placed


def free_places(store: Store, segments: Collection[str]) -> None:
    """One of these segments that comes again takes a place anew."""
    if segments:
        store.client.hdel(store.home.key("segments"), *segments)
