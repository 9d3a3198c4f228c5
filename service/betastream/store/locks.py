"""Keeps writers off a store, at a point where all its shards have counted the same records."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from betastream.runtime.errors import UserError
from betastream.store import offsets
from betastream.store.store import Store

# If the holder dies, the writers go on after this long.
_HOLD_MS = 20_000
_ATTEMPTS = 10
_ATTEMPT_SECONDS = 2


def _agree(store: Store) -> bool:
    first, *others = offsets.read_offsets(store)
    return all(each == first for each in others)


@contextmanager
def holding(store: Store) -> Iterator[Callable[[], None]]:
    """Yields a function to call every few seconds, which raises UserError if the hold has lapsed."""
    token, keys = secrets.token_hex(8).encode(), [shard.key("hold") for shard in store.shards]

    def take(wanted: list[str]) -> None:
        if not all(store.client.set(key, token, nx=True, px=_HOLD_MS) for key in wanted):
            raise UserError("another export or import holds the store")

    def release() -> None:
        for key in keys:
            if store.client.get(key) == token:
                store.client.delete(key)

    def renew() -> None:
        if any(store.client.getex(key, px=_HOLD_MS) != token for key in keys):
            raise UserError("the hold on the store lapsed, so the export would not be whole; try again")

    try:
        for _ in range(_ATTEMPTS):
            # A batch reaches shard 0 first, so holding only that lets those under way finish.
            take(keys[:1])
            deadline = time.monotonic() + _ATTEMPT_SECONDS
            while not _agree(store) and time.monotonic() < deadline:
                time.sleep(0.02)
            take(keys[1:])
            if _agree(store):
                break
            release()
            time.sleep(1)
        else:
            raise UserError("the shards stand at different offsets; run a worker, or finish an interrupted load, first")
        offsets.settle(store)
        yield renew
        renew()
    finally:
        release()
