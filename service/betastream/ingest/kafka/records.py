"""What Kafka hands over, in terms that need no client library."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from betastream.events.decode.packed import Packed
from betastream.stats.arrays import Ints

SCHEMA_ID_HEADER = "__value_schema_id"
Headers = Iterable[tuple[str, bytes | None]]
Clock = Callable[[], float]
"""Gives seconds that only go forward, as time.monotonic does. Tests pass one that they can move."""


class KafkaUnavailable(Exception):
    """Kafka could not do this now. Try again later."""


class KafkaRefusal(KafkaUnavailable):
    """Kafka answered, but with a refusal or with damaged data. A new process would get the same."""


class Partition(NamedTuple):
    """One partition of one topic."""

    topic: str
    number: int

    @property
    def source(self) -> str:
        """Its name among the store's offsets."""
        return f"{self.topic}:{self.number}"

    @property
    def in_words(self) -> str:
        return f"topic {self.topic}, partition {self.number}"


class Records(NamedTuple):
    """Consecutive records of one partition."""

    values: Packed
    offsets: Ints
    times_ms: Ints
    """Kafka's own."""
    size: int
    """The bytes of memory that they take."""


def with_schema_id(value: bytes | None, headers: Headers) -> bytes | None:
    """A producer may put the id of the value's schema in a header. This puts it before the value, where others do."""
    return value and (dict(headers).get(SCHEMA_ID_HEADER) or b"") + value


class RecordBatch(NamedTuple):
    """Records as one producer request wrote them, perhaps compressed."""

    data: memoryview
    """Empty for a transaction marker or an aborted batch."""
    next_offset: int


@dataclass
class Fetched:
    """One partition's part of the reply to a fetch."""

    batches: list[RecordBatch]
    high_watermark: int
    """Kafka's name for the offset just past the last record. It has nothing to do with event time."""
    last_stable_offset: int
    """Where the earliest open transaction begins, or else the high watermark."""
    out_of_range: bool = False


Reply = dict[Partition, Fetched | KafkaUnavailable]
"""For each partition of a fetch, its records or else why there are none."""
