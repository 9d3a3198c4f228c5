"""Raw field values, kept as codes into their distinct values so that each is interpreted only once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import count, zip_longest
from typing import Any

import numpy as np

from betastream.events.decode.scanning import factorize, joined
from betastream.stats.arrays import Ints, objects


class Odd(Enum):
    """Stands in for what is not a plain value."""

    VALUE = "odd"
    """Of a kind that its field cannot hold, such as a list for an id."""
    UNSET_COUNT = "unset"
    """A Protobuf count at its default: 0 in a row of totals, and no count on a single event."""


@dataclass(frozen=True)
class Coded:
    """Values that are already known by their positions among the distinct ones."""

    distinct: list[Any]
    codes: Ints

    def __iter__(self) -> Iterator[Any]:
        return iter(list(objects(self.distinct)[self.codes]))


@dataclass(frozen=True)
class Quoted:
    """Likewise, but for text that is still a scanner's words."""

    words: list[Ints]
    codes: Ints

    @property
    def distinct(self) -> list[str]:
        return joined(self.words, b'"').split('"')

    def __iter__(self) -> Iterator[Any]:
        return iter(Coded(self.distinct, self.codes))


class Column:
    """Code 0 is a missing value."""

    def __init__(self) -> None:
        self._codes: defaultdict[Any, int] = defaultdict(count().__next__)
        self._codes[None]
        self._parts: list[tuple[int, Ints]] = []
        self._quoted: list[tuple[int, Quoted]] = []

    def put(self, start: int, values: Iterable[Any]) -> None:
        if isinstance(values, Quoted):
            self._quoted.append((start, Quoted(values.words, values.codes.astype(np.int32))))
        elif isinstance(values, Coded):
            self._parts.append((start, self._coded(values.distinct)[values.codes]))
        else:
            self._parts.append((start, self._coded(values)))

    def _coded(self, values: Iterable[Any]) -> Ints:
        return np.fromiter(map(self._codes.__getitem__, values), np.int32)

    def _settle(self) -> None:
        """Quoted text waits until now, so that each distinct text becomes an object once and not once a slice."""
        parts, self._quoted = self._quoted, []
        if not parts:
            return
        columns = zip_longest(*(part.words for _, part in parts))
        sizes = [len(part.words[0]) for _, part in parts]
        words = [
            np.concatenate(
                [np.zeros(size, np.uint64) if each is None else each for each, size in zip(column, sizes, strict=True)]
            )
            for column in columns
        ]
        every = Quoted(*factorize(words))
        codes = np.split(self._coded(every.distinct)[every.codes], np.cumsum(sizes[:-1]))
        self._parts += [(start, own[part.codes]) for (start, part), own in zip(parts, codes, strict=True)]

    def __len__(self) -> int:
        """Roughly, its distinct values."""
        return len(self._codes) - 1 + sum(len(part.words[0]) for _, part in self._quoted) // 2

    @property
    def is_empty(self) -> bool:
        return len(self._codes) == 1 and not self._quoted

    def distinct(self) -> list[Any]:
        self._settle()
        return list(self._codes)

    def codes(self, size: int) -> Ints:
        self._settle()
        codes = np.zeros(size, dtype=np.intp)
        for start, part in self._parts:
            codes[start : start + len(part)] = part
        return codes

    def read(self, meaning: Callable[[Any], Any], size: int) -> Any:
        """The meaning of each row's value."""
        meanings = np.array([meaning(value) for value in self.distinct()])
        return np.broadcast_to(meanings[0], size) if self.is_empty else meanings[self.codes(size)]
