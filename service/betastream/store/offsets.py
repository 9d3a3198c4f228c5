"""How far the store has counted each source, and where it began each topic. store/writes.py moves the offsets."""

import msgspec

from betastream.store.store import Store


class TopicEntry(msgspec.Struct):
    """What the store knows a topic by."""

    id: str
    starts: dict[int, int] = {}
    """The offset at which each partition was begun; 0 for those that are left out or were added since."""
    start_ms: int = 0
    """Events from before this time are skipped."""


def read_offsets(store: Store) -> list[dict[str, int]]:
    """Each shard's next offset for each source."""
    return [{source: int(offset) for source, offset in store.read(shard, "offsets").items()} for shard in store.shards]


def topic_entry(store: Store, topic: str) -> TopicEntry | None:
    """None for a topic that the store has never read."""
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
    """For a topic that was recreated, perhaps with fewer partitions. Shard 0 comes last, as it speaks for all."""
    by_shard = read_offsets(store)
    for shard in reversed(store.shards):
        for source in by_shard[shard.number]:
            name, _, number = source.partition(":")
            if name == topic and int(number) >= partitions:
                store.client.hdel(shard.key("offsets"), source)
                store.client.hdel(shard.key("partitions"), source)
        store.client.hset(shard.key("meta"), f"topic:{topic}", msgspec.json.encode(entry))
