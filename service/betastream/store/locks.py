"""The store's two locks. Both expire, so a holder that dies frees them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from redis.exceptions import LockError
from redis.lock import Lock

from betastream.runtime.errors import UserError
from betastream.store.keys import Shard
from betastream.store.offsets import read_offsets
from betastream.store.store import Store
from betastream.store.writes import apply_queued_steps

_EXPORT_LOCK_SECONDS = 20
_ATTEMPTS = 10
_ATTEMPT_SECONDS = 2


def _lock(store: Store, shard: Shard, name: str, seconds: float) -> Lock:
    return Lock(store.client, shard.key(name), timeout=seconds, blocking=False, thread_local=False)


def _release(locks: list[Lock]) -> None:
    for lock in locks:
        # It may have expired, or never have been taken.
        with suppress(LockError):
            lock.release()


class FittingLock:
    """Held by the one replica that fits the priors. Its key is `lease`."""

    def __init__(self, store: Store) -> None:
        self._lock = _lock(store, store.home, "lease", seconds=1)

    def take(self, seconds: float) -> bool:
        """Takes or renews it for that long, without waiting. False while another replica has it."""
        self._lock.timeout = seconds
        with suppress(LockError):
            self._lock.reacquire()
            return True
        return bool(self._lock.acquire())

    def release(self) -> None:
        _release([self._lock])


@contextmanager
def export_lock(store: Store) -> Iterator[Callable[[], None]]:
    """Keeps writers off the store, at a point where all its shards have counted the same records. Its keys are `hold`.

    Yields a function to call every few seconds, which raises UserError if the lock has expired.
    """
    locks = [_lock(store, shard, "hold", _EXPORT_LOCK_SECONDS) for shard in store.shards]

    def renew() -> None:
        try:
            for lock in locks:
                lock.reacquire()
        except LockError:
            raise UserError("the hold on the store lapsed, so the export would not be whole; try again") from None

    try:
        _lock_at_equal_offsets(store, locks)
        apply_queued_steps(store)
        yield renew
        renew()
    finally:
        _release(locks)


def _lock_at_equal_offsets(store: Store, locks: list[Lock]) -> None:
    for _ in range(_ATTEMPTS):
        # A batch reaches shard 0 first, so locking only that lets the batches under way finish.
        _acquire(locks[:1])
        deadline = time.monotonic() + _ATTEMPT_SECONDS
        while not _offsets_agree(store) and time.monotonic() < deadline:
            time.sleep(0.02)
        _acquire(locks[1:])
        if _offsets_agree(store):
            return
        _release(locks)
        time.sleep(1)
    raise UserError("the shards stand at different offsets; run a worker, or finish an interrupted load, first")


def _acquire(locks: list[Lock]) -> None:
    if not all(lock.acquire() for lock in locks):
        raise UserError("another export or import holds the store")


def _offsets_agree(store: Store) -> bool:
    first, *others = read_offsets(store)
    return all(each == first for each in others)
