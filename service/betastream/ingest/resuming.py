"""`resume`: accept the gaps that the workers have stopped at."""

import time

from betastream.ingest.audit import Gap, audit
from betastream.ingest.kafka.admin import KafkaAdmin, Topic, out_of_reach_error, partitions_of
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import journal
from betastream.store.encoding import BatchProgress, StepEncoder
from betastream.store.journal import JournalEntry
from betastream.store.offsets import TopicEntry, replace_topic, topic_entry
from betastream.store.store import Store
from betastream.store.writes import ShardWrite, write_shards

_CONFIRM_SECONDS = 3


def _gaps(store: Store, admin: KafkaAdmin, topics: dict[str, Topic]) -> list[Gap]:
    try:
        found = audit(store, admin, topics, partitions_of(topics))
    except KafkaUnavailable as error:
        raise UserError(str(error)) from None
    if found.out_of_reach:
        raise UserError(str(out_of_reach_error(found.out_of_reach[0])))
    return found.gaps


def resume(store: Store, settings: Settings, dry_run: bool) -> list[Gap]:
    """Moves the offsets past every gap, and returns the gaps. Raises UserError if Kafka cannot be asked."""
    admin = KafkaAdmin(settings)
    topics = admin.require_topics()
    gaps = _gaps(store, admin, topics)
    # A broker that was frozen takes itself for the leader for a moment, and reports the end that its log had then.
    if any(gap.rewinds for gap in gaps):
        time.sleep(_CONFIRM_SECONDS)
        had_a_gap = {gap.partition for gap in gaps}
        gaps = [gap for gap in _gaps(store, KafkaAdmin(settings), topics) if gap.partition in had_a_gap]
    if dry_run or not gaps:
        return gaps

    messages = dict.fromkeys(gap.message for gap in gaps)
    journal.record(store, JournalEntry("resume", "; ".join(messages), ads=0))
    encoder = StepEncoder(store.with_own_history(settings), len(store.shards))
    sizes = {name: topic.partitions for name, topic in topics.items()}
    for shard in store.shards:
        moves = {gap.partition.source: gap.offset_move(shard.number) for gap in gaps}
        lost = sum(gap.lost for gap in gaps) if shard is store.home else 0
        step = encoder.progress(BatchProgress(sizes, totals={"lost": lost}))
        write_shards(store, [ShardWrite(shard, moves, [step])])

    # This comes last, since the workers wait for it.
    for name, topic in topics.items():
        entry = topic_entry(store, name)
        if entry and entry.id != topic.id:
            replace_topic(store, name, TopicEntry(topic.id, start_ms=entry.start_ms), topic.partitions)
    return gaps
