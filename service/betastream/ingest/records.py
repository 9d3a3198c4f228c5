"""What Kafka hands over, in terms that need no client library."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol


class KafkaUnavailable(Exception):
    """Kafka could not do this now. Try again later."""


class Partition(NamedTuple):
    topic: str
    number: int

    @property
    def source(self) -> str:
        """Its name among the store's offsets."""
        return f"{self.topic}:{self.number}"


class Record(Protocol):
    offset: int
    timestamp: int
    value: bytes | None


class RecordBatch(NamedTuple):
    """Records as one producer request wrote them. Iterating decompresses, and works once."""

    records: Iterable[Record]
    """Empty for a transaction marker or an aborted batch."""
    next_offset: int
    stored_bytes: int
    compressed: bool


@dataclass
class Fetched:
    batches: list[RecordBatch]
    end_offset: int
    """Just past the last committed record."""
    out_of_range: bool = False
