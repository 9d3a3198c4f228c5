"""Record values that stay side by side in one buffer, so that reading them needs no object for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from betastream.stats.arrays import Bools, Ints

# A scan may run this far past the last value.
PADDING = bytes(32)


def padded_lines(text: str) -> bytes:
    """The text's bytes, with a line break at the end and then PADDING."""
    last_break = b"" if text.endswith("\n") else b"\n"
    return b"".join([text.encode("utf-8", "surrogateescape"), last_break, PADDING])


@dataclass(frozen=True)
class Packed(Sequence[bytes | None]):
    """The values of many Kafka records. That of record `i` is `data[starts[i]:ends[i]]`."""

    data: bytes
    """Ends with PADDING."""
    starts: Ints
    ends: Ints
    is_tombstone: Bools
    """Whether the record has no value, as against an empty one."""

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Self:
        given = [value or b"" for value in values]
        lengths = np.array(list(map(len, given)), np.uint32)
        ends = np.cumsum(lengths, dtype=np.uint32)
        is_tombstone = np.array([value is None for value in values], bool)
        return cls(b"".join([*given, PADDING]), ends - lengths, ends, is_tombstone)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        return None if self.is_tombstone[row] else self.data[self.starts[row] : self.ends[row]]

    def rows(self, chosen: Ints) -> "Packed":
        return Packed(self.data, self.starts[chosen], self.ends[chosen], self.is_tombstone[chosen])

    def unpacked(self, rows: Ints) -> list[bytes | None]:
        """Copies out the values of these records, for the readers that need an object for each."""
        data = self.data
        spans: Iterable[tuple[int, int]] = zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True)
        values: list[bytes | None] = [data[start:end] for start, end in spans]
        for position in np.flatnonzero(self.is_tombstone[rows]):
            values[position] = None
        return values
