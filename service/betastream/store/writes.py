"""The rule that makes counting exact: a shard takes a write only from the offsets that its writer expected."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import scripts
from betastream.store.connection import REDIS_ERRORS, connect
from betastream.store.encoding import STEP_WORK
from betastream.store.keys import Shard
from betastream.store.store import Store


class Conflict(UserError):
    """Nothing was written, because the shard was not as expected. Read the offsets again."""


class Locked(Conflict):
    """An export or import has the store to itself for now."""


class Vanished(Conflict):
    """The shard is gone, belongs to another store, or has another format."""


# By the reply of lua/apply.lua.
_REFUSALS = {
    b"offset": (Conflict, "another writer moved the offset"),
    b"hold": (Locked, "an export or import holds the store; try again when it has finished"),
    b"store": (Vanished, "the store vanished from Redis meanwhile"),
    b"kind": (UserError, "a step is of a kind that this release does not know, so nothing was written; upgrade it"),
}


class OffsetMove(NamedTuple):
    """What a write does to one source's offset."""

    expected: int | None
    """None if the shard has no offset for this source yet."""
    following: int


@dataclass
class ShardWrite:
    """Steps, and the offsets that they take a shard to. The shard accepts all of it or nothing."""

    shard: Shard
    moves: dict[str, OffsetMove] = field(default_factory=dict)
    """By source, which is a Kafka partition or a loaded file."""
    steps: list[bytes] = field(default_factory=list)
    script: scripts.Script = scripts.APPLY


def write_shards(store: Store, writes: list[ShardWrite]) -> None:
    """Blocks until the counts can be read. Raises Conflict or a Redis error, perhaps after some shards took theirs."""
    # Every shard first accepts its write, so that they stand at different offsets only for a moment.
    queue_lengths = [send(store, write) for write in writes]
    for write, queued in zip(writes, queue_lengths, strict=True):
        # Other workers may keep the queue filled, but these steps are the oldest in it.
        for _ in range(queued):
            if not send(store, ShardWrite(write.shard, script=write.script)):
                break


def apply_queued_steps(store: Store) -> None:
    """Finishes the work of a writer that died."""
    write_shards(store, [ShardWrite(shard) for shard in store.shards])


def send(store: Store, write: ShardWrite) -> int:
    """Calls lua/apply.lua once, and returns the number of steps that are still queued in the shard."""
    moves = {
        source: ("" if move.expected is None else str(move.expected), str(move.following))
        for source, move in write.moves.items()
    }
    request = msgspec.msgpack.encode({"store": store.id, "moves": moves, "work": STEP_WORK})
    reply = write.script.run(store.client, write.shard, request, *write.steps)
    if isinstance(reply, bytes):
        refusal, message = _REFUSALS[reply]
        raise refusal(message)
    return int(reply)


def takes_writes(settings: Settings) -> bool:
    """Whether a new process could write to every shard of the store. A Redis that is full or a replica could not."""
    try:
        with connect(settings) as client:
            apply_queued_steps(Store.existing(client, settings))
    except (*REDIS_ERRORS, UserError):
        return False
    return True
