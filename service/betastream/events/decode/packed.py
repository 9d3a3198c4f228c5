"""Record values that stay side by side in one buffer, so that reading them needs no object for each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from betastream.stats.arrays import Ints

# A scan may run this far past the last value.
PADDING = bytes(1024)


@dataclass(frozen=True)
class Packed:
    """The values of many Kafka records. That of record `i` is `data[starts[i]:ends[i]]`."""

    data: bytes
    """Ends with PADDING."""
    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]]

    def unpacked(self, rows: Ints) -> list[bytes | None]:
        """Copies out the values of these records, for the readers that need an object for each."""
        data = self.data
        spans: Iterable[tuple[int, int]] = zip(self.starts[rows].tolist(), self.ends[rows].tolist(), strict=True)
        return [data[start:end] for start, end in spans]

    def words(self) -> Ints:
        """At each position, the eight bytes from there as a number."""
        return np.ndarray(shape=len(self.data) - 7, dtype="<u8", buffer=self.data, strides=(1,))
