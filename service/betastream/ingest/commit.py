"""A commit takes one batch into the store, exactly once. `Committer.commit` shows its whole order."""

import logging
from collections.abc import Collection
from concurrent.futures import Executor, Future, wait
from functools import partial

from betastream.counts.fold import fold, fold_for_join
from betastream.counts.retractions import Retractions
from betastream.ingest.assignment import AssignedPartition
from betastream.ingest.batch import TopicBatch
from betastream.ingest.health import Health
from betastream.ingest.kafka.admin import Topic
from betastream.ingest.kafka.faust_app import GroupMember
from betastream.ingest.routing import ShardShare, route
from betastream.ingest.watermarks import backlog_watermarks, latest_true_time
from betastream.settings import Settings
from betastream.store.encoding import STEP_WORK, StepEncoder
from betastream.store.event_ids import claim_event_ids
from betastream.store.keys import Shard
from betastream.store.offsets import read_offsets
from betastream.store.segment_places import admit_segments
from betastream.store.status import read_partitions
from betastream.store.store import Store
from betastream.store.writes import ShardWrite, write_shards

log = logging.getLogger(__name__)


class Committer:
    """Only the consumer's thread calls it. Writes run on `thread`, so that the next batch is decoded meanwhile."""

    def __init__(self, store: Store, settings: Settings, member: GroupMember, health: Health, thread: Executor) -> None:
        self._store = store
        self._settings = settings
        self._member = member
        self._health = health
        self._thread = thread
        self._writing: Future[None] | None = None
        self._written: dict[tuple[int, str], int] = {}
        self.backlogs: dict[str, float] = {}
        """The watermark of each partition that has a backlog, as of the last write."""

    def commit(
        self, batches: list[TopicBatch], partitions: Collection[AssignedPartition], topics: dict[str, Topic]
    ) -> None:
        """Counts `batches`, which hold all that the partitions' readers have handed over since the last commit.

        Each record counts exactly once, because a shard takes its counts and its new offsets in one atomic call, and
        only from the offsets expected here. This blocks until the previous write has finished, and raises what that
        raised: Conflict or a Redis error. The caller must then drop every reader, and start again
        from the stored offsets.
        """
        store, settings = self._store, self._settings
        sizes = {name: topics[name].partitions if name in topics else 0 for name in settings.topics}

        # 1. Give each shard the events of its ads, without those that it counted before a crash.
        admit = partial(admit_segments, store, settings.store.max_segment_values)
        claim = partial(claim_event_ids, store, settings.join)
        shares = route(batches, partitions, sizes, len(store.shards), admit, claim)

        # 2. Fold them into one change for each ad, and put that with the offsets that the shard must be at.
        #    A shard with nothing to add gets a write too, which proves that its offsets still stand.
        writes = [shard_write(settings, store, shard, shares[shard.number], partitions) for shard in store.shards]
        for own in partitions:
            own.assume_written()
        positions = {own.reader.partition: own.reader.position for own in partitions}

        # 3. Wait for the previous write, since this one starts from the offsets at which that ends.
        self.finish()

        def write() -> None:
            # 4. Move each shard's offsets and counts together, or neither. This is the moment of the commit.
            write_shards(store, writes)
            self._note_written(writes)

            # 5. Tell Kafka. That is only for tools that show lag, and is never read back.
            self._member.publish_offsets(positions)

        self._writing = self._thread.submit(write)

    def finish(self) -> None:
        """Blocks until the write under way is done, and raises what it raised."""
        writing = self._writing
        self._writing = None
        if writing:
            writing.result()

    def abandon(self) -> None:
        """Blocks until the write under way is done. The stored offsets will tell whether it went through."""
        if self._writing:
            wait([self._writing])
            self._writing = None

    def notice_rollback(self) -> None:
        """Reports it if the store is behind what was written to it."""
        stored = read_offsets(self._store)
        written = self._written
        self._written = {}
        if any(stored[shard].get(source, 0) < offset for (shard, source), offset in written.items()):
            report_rollback(self._store, "Redis went back to an earlier state")

    def _note_written(self, writes: list[ShardWrite]) -> None:
        for write in writes:
            for source, move in write.moves.items():
                self._written[write.shard.number, source] = move.following
        self.backlogs = backlog_watermarks(read_partitions(self._store, self._store.home), self._store.now_ms())
        self._health.succeeded()


def shard_write(
    settings: Settings, store: Store, shard: Shard, share: ShardShare, partitions: Collection[AssignedPartition]
) -> ShardWrite:
    """Folds a shard's events and encodes them as steps, with the offsets that they take it to."""
    encoder = StepEncoder(store.with_own_history(settings), len(store.shards))
    steps: list[bytes] = []
    retractions = []
    latest_click_ms = latest_true_time([own.watermark for own in partitions])
    for events in share.events():
        is_retraction = events.retracted > 0
        if is_retraction.any():
            retractions.append(Retractions.of(events[is_retraction]))
            events = events[~is_retraction]
        steps += encoder.ads(fold(events[~events.joinable], store.calendar))
        if events.joinable.any():
            parts = fold_for_join(events[events.joinable], store.calendar, STEP_WORK, settings.join.require_impression)
            steps += (encoder.join(part, latest_click_ms) for part in parts)
    # They come last, so that they need not wait for the clicks of their own batch.
    if retractions:
        steps += encoder.retractions(Retractions.joined(retractions))
    steps.append(encoder.progress(share.progress))
    return ShardWrite(shard, {own.source: own.offset_move(shard.number) for own in partitions}, steps)


def report_rollback(store: Store, what: str) -> None:
    """Logs and tallies that Redis lost writes. The replay itself needs nothing special."""
    log.warning(
        "%s; replaying from Kafka. File loads, resets and removals are not replayed: check `betastream history`", what
    )
    store.client.hincrby(store.home.key("totals"), "rollbacks", 1)
