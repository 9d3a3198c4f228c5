"""`resume`: accept the gaps that the workers have stopped at."""

from betastream.ingest.audit import Gap, audit
from betastream.ingest.kafka.admin import Cluster, partitions_of
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import journal, offsets
from betastream.store.encoding import Progress, StepWriter
from betastream.store.store import Store


def resume(store: Store, settings: Settings, dry_run: bool) -> list[Gap]:
    cluster = Cluster(settings)
    topics = cluster.require_topics()
    try:
        gaps = audit(store, cluster, topics, partitions_of(topics))[1]
    except KafkaUnavailable as error:
        raise UserError(str(error)) from None
    if dry_run or not gaps:
        return gaps
    journal.record(store, journal.Entry("resume", "; ".join(dict.fromkeys(gap.message for gap in gaps)), 0))
    writer, sizes = StepWriter(settings, len(store.shards)), {name: topic.partitions for name, topic in topics.items()}
    for shard in store.shards:
        moves = {gap.partition.source: gap.move(shard.number) for gap in gaps}
        lost = sum(gap.lost for gap in gaps) if shard is store.home else 0
        offsets.commit(store, [offsets.Commit(shard, moves, [writer.progress(Progress(sizes, {}, {"lost": lost}))])])
    # Last, since the workers wait for it.
    for name, topic in topics.items():
        if (entry := offsets.topic_entry(store, name)) and entry.id != topic.id:
            offsets.replace_topic(store, name, offsets.TopicEntry(topic.id, {}, entry.start_ms), topic.partitions)
    return gaps
