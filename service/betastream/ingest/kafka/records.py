"""What Kafka hands over, in terms that need no client library."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from betastream.events.decode.packed import Packed
from betastream.stats.arrays import Ints


class KafkaUnavailable(Exception):
    """Kafka could not do this now. Try again later."""


class Partition(NamedTuple):
    topic: str
    number: int

    @property
    def source(self) -> str:
        """Its name among the store's offsets."""
        return f"{self.topic}:{self.number}"


class Records(NamedTuple):
    """Consecutive records of one partition."""

    values: Sequence[bytes | None] | Packed
    offsets: Ints
    times_ms: Ints
    """Kafka's own."""
    size: int
    """The bytes of memory that they take."""


class RecordBatch(NamedTuple):
    """Records as one producer request wrote them."""

    data: memoryview
    """Empty for a transaction marker or an aborted batch."""
    next_offset: int


@dataclass
class Fetched:
    batches: list[RecordBatch]
    high_watermark: int
    """Just past the last record."""
    last_stable_offset: int
    """Where the earliest open transaction begins, or else the high watermark."""
    out_of_range: bool = False
