"""Raw field values, kept as codes into their distinct values so that each is interpreted only once."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum
from itertools import count
from typing import Any

import numpy as np

from betastream.arrays import Ints


class Odd(Enum):
    """Stands in for a value of a kind that its field cannot hold, such as a list for an id."""

    VALUE = "odd"


class Column:
    """Code 0 is a missing value."""

    def __init__(self) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(count().__next__)
        self._codes[None]
        self._parts: list[tuple[int, Ints]] = []

    def put(self, start: int, values: Iterable[Any], size: int) -> None:
        self._parts.append((start, np.fromiter(map(self._codes.__getitem__, values), np.intp, size)))

    @property
    def is_empty(self) -> bool:
        return len(self._codes) == 1

    def distinct(self) -> list[Any]:
        return list(self._codes)

    def codes(self, size: int) -> Ints:
        codes = np.zeros(size, dtype=np.intp)
        for start, part in self._parts:
            codes[start : start + len(part)] = part
        return codes

    def read(self, meaning: Callable[[Any], Any], size: int) -> Any:
        """The meaning of each row's value."""
        meanings = np.array([meaning(value) for value in self._codes])
        return np.broadcast_to(meanings[0], size) if self.is_empty else meanings[self.codes(size)]
