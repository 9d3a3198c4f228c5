"""Offsets, and the rule that makes counting exact: a write happens only from the offset its writer expected."""

from dataclasses import dataclass, field

import msgspec

from betastream.runtime.errors import UserError
from betastream.store import scripts
from betastream.store.encoding import STEP_WORK
from betastream.store.keys import Shard
from betastream.store.store import Store


class Conflict(UserError):
    """Nothing was written, because the shard was not as expected. Read the offsets again."""


class Held(Conflict):
    """An export or import has the store to itself for now."""


class Vanished(Conflict):
    """The shard is gone, belongs to another store, or has another format."""


_REFUSALS = {
    b"offset": (Conflict, "another writer moved the offset"),
    b"hold": (Held, "an export or import holds the store; try again when it has finished"),
    b"store": (Vanished, "the store vanished from Redis meanwhile"),
    b"kind": (UserError, "a step is of a kind that this release does not know, so nothing was written; upgrade it"),
}


@dataclass
class Commit:
    shard: Shard
    moves: dict[str, tuple[int | None, int]]
    """For each source, the offset expected (None if there is none yet) and the next one."""
    steps: list[bytes] = field(default_factory=list)
    script: scripts.Script = scripts.APPLY


class TopicEntry(msgspec.Struct):
    """What the store knows a topic by."""

    id: str
    starts: dict[int, int] = {}
    """Where reading began; 0 for partitions added since."""
    start_ms: int = 0
    """Events from before this time are skipped."""


def read_offsets(store: Store) -> list[dict[str, int]]:
    """Each shard's next offset for each source."""
    return [{source: int(offset) for source, offset in store.read(shard, "offsets").items()} for shard in store.shards]


def commit(store: Store, commits: list[Commit]) -> None:
    """Returns once the counts can be read. Each shard is atomic by itself."""
    queued = [(each, _apply(store, each)) for each in commits]
    for each, steps in queued:
        # Other workers may keep the queue filled, but these steps are the oldest in it.
        for _ in range(steps):
            if not _apply(store, Commit(each.shard, {}, [], each.script)):
                break


def settle(store: Store) -> None:
    """Apply the steps that a writer left queued when it died."""
    commit(store, [Commit(shard, {}) for shard in store.shards])


def _apply(store: Store, each: Commit) -> int:
    moves = {source: ("" if old is None else str(old), str(new)) for source, (old, new) in each.moves.items()}
    request = msgspec.msgpack.encode({"store": store.id, "moves": moves, "work": STEP_WORK})
    reply = each.script.run(store.client, each.shard, request, *each.steps)
    if isinstance(reply, bytes):
        raise _REFUSALS[reply][0](_REFUSALS[reply][1])
    return int(reply)


def topic_entry(store: Store, topic: str) -> TopicEntry | None:
    for shard in store.shards:
        if entry := store.client.hget(shard.key("meta"), f"topic:{topic}"):
            return msgspec.json.decode(entry, type=TopicEntry)
    return None


def register_topics(store: Store, entries: dict[str, TopicEntry]) -> dict[str, TopicEntry]:
    """The first worker to name a topic decides where it starts, for every shard. Returns the entries in force."""
    for shard in store.shards:
        for topic, entry in entries.items():
            store.client.hsetnx(shard.key("meta"), f"topic:{topic}", msgspec.json.encode(entry))
        entries = {topic: topic_entry(store, topic) or entry for topic, entry in entries.items()}
    return entries


def replace_topic(store: Store, topic: str, entry: TopicEntry, partitions: int) -> None:
    """For a topic that was recreated, perhaps with fewer partitions."""
    for shard, sources in reversed(list(zip(store.shards, read_offsets(store), strict=True))):
        for source in sources:
            name, _, number = source.partition(":")
            if name == topic and int(number) >= partitions:
                store.client.hdel(shard.key("offsets"), source)
                store.client.hdel(shard.key("partitions"), source)
        store.client.hset(shard.key("meta"), f"topic:{topic}", msgspec.json.encode(entry))
