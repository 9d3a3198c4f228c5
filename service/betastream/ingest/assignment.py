"""The partitions that a worker is counting."""

from collections.abc import Collection
from dataclasses import dataclass

from betastream.ingest.kafka.partition_reader import PartitionReader
from betastream.ingest.watermarks import PartitionWatermark
from betastream.store.encoding import PartitionReport
from betastream.store.writes import OffsetMove


@dataclass
class AssignedPartition:
    """How far a partition is read, and how far each shard has counted it."""

    reader: PartitionReader
    stored: list[int | None]
    """Each shard's offset once the writes under way are done, or None if it has none. After a crash they may differ."""
    watermark: PartitionWatermark

    @property
    def source(self) -> str:
        return self.reader.partition.source

    def offset_move(self, shard: int) -> OffsetMove:
        """From the shard's offset to the reader's position. A shard that is ahead of the reader stays where it is."""
        expected = self.stored[shard]
        return OffsetMove(expected, max(expected or 0, self.reader.position))

    def assume_written(self) -> None:
        """The next batch then starts from where this one ends, without waiting for Redis."""
        self.stored = [self.offset_move(shard).following for shard in range(len(self.stored))]

    def report(self) -> PartitionReport:
        """Called once for each batch."""
        position, end = self.reader.position, self.reader.end
        return {
            "watermark": self.watermark.time_ms,
            "events": self.watermark.take_weight(),
            "end_offset": end.high_watermark,
            "complete_ago": end.complete_ago_ms(position),
            "catching_up": self.reader.is_catching_up,
            "reads_old_records": position < end.at_opening,
        }


def pause_those_ahead(partitions: Collection[AssignedPartition], backlogs: dict[str, float], window_ms: float) -> None:
    """Pauses partitions that are over a window ahead of a backlog, since their events would only fill the join.

    `backlogs` has the stored watermark of each partition with a backlog, whichever worker reads it.
    """
    watermarks = dict(backlogs)
    for own in partitions:
        if own.source in watermarks and own.reader.has_readable:
            watermarks[own.source] = own.watermark.time_ms
        else:
            watermarks.pop(own.source, None)
    limit_ms = min(watermarks.values(), default=float("inf")) + window_ms
    for own in partitions:
        is_ahead = own.watermark.has_joined and own.watermark.time_ms > limit_ms
        # A partition at its end is still asked for more, so that it is known to be at its end.
        own.reader.paused = is_ahead and own.reader.has_readable
