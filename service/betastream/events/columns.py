"""Raw field values, dictionary-encoded so that each distinct value is interpreted only once.

A row's code is the position of its value in the list of distinct values.
"""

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
    """Values that a reader has already encoded: row `i` holds `distinct[codes[i]]`."""

    distinct: list[Any]
    codes: Ints

    def __iter__(self) -> Iterator[Any]:
        return iter(list(objects(self.distinct)[self.codes]))


@dataclass(frozen=True)
class Quoted:
    """Like `Coded`, for JSON strings whose distinct values are still the 8-byte words that `Scanner` read."""

    words: list[Ints]
    codes: Ints

    @property
    def distinct(self) -> list[str]:
        """The distinct texts. No scanned text holds a quotation mark, so one can separate them."""
        return joined(self.words, b'"').split('"')

    def __iter__(self) -> Iterator[Any]:
        return iter(Coded(self.distinct, self.codes))


class Column:
    """One role's values for a whole batch, collected a slice of rows at a time. Code 0 is a missing value."""

    def __init__(self) -> None:
        # Looking up a new value gives it the next code, without a call into Python.
        self._codes: defaultdict[Any, int] = defaultdict(count(1).__next__, {None: 0})
        # Each entry of these two lists is the number of a slice's first row, and the slice's values.
        self._parts: list[tuple[int, Ints]] = []
        self._quoted: list[tuple[int, Quoted]] = []

    def put(self, start: int, values: Iterable[Any]) -> None:
        """Sets the values of the rows from `start` on. Rows that are never set are missing."""
        if isinstance(values, Quoted):
            compact = Quoted(values.words, values.codes.astype(np.int32))
            self._quoted.append((start, compact))
        elif isinstance(values, Coded):
            own_codes = self._coded(values.distinct)
            self._parts.append((start, own_codes[values.codes]))
        else:
            self._parts.append((start, self._coded(values)))

    def _coded(self, values: Iterable[Any]) -> Ints:
        return np.fromiter(map(self._codes.__getitem__, values), np.int32)

    def _settle(self) -> None:
        """Encodes the quoted slices. They wait until now so that each text becomes an object once, not once a slice."""
        if not self._quoted:
            return
        slices = self._quoted
        self._quoted = []
        sizes = [len(part.words[0]) for _, part in slices]
        words = []
        for word_by_slice in zip_longest(*(part.words for _, part in slices)):
            # A slice of shorter texts has fewer words, so it is padded with zeros.
            padded = [
                np.zeros(size, np.uint64) if word is None else word
                for word, size in zip(word_by_slice, sizes, strict=True)
            ]
            words.append(np.concatenate(padded))
        every = Quoted(*factorize(words))
        codes = self._coded(every.distinct)[every.codes]
        codes_by_slice = np.split(codes, np.cumsum(sizes[:-1]))
        for (start, part), own_codes in zip(slices, codes_by_slice, strict=True):
            self._parts.append((start, own_codes[part.codes]))

    def __len__(self) -> int:
        """An estimate of the number of distinct values. Half of the texts not yet encoded are taken to be new."""
        encoded = len(self._codes) - 1
        waiting = sum(len(part.words[0]) for _, part in self._quoted)
        return encoded + waiting // 2

    @property
    def is_empty(self) -> bool:
        """Whether the value is missing in every row."""
        return len(self._codes) == 1 and not self._quoted

    def distinct(self) -> list[Any]:
        """The distinct values in the order of their codes, so the first is None."""
        self._settle()
        return list(self._codes)

    def codes(self, size: int) -> Ints:
        """The code of each row, in a batch of `size` rows."""
        self._settle()
        codes = np.zeros(size, dtype=np.intp)
        for start, part in self._parts:
            codes[start : start + len(part)] = part
        return codes

    def read(self, meaning: Callable[[Any], Any], size: int) -> Any:
        """An array of `meaning(value)` for each of `size` rows. `meaning` is called once for each distinct value."""
        meanings = np.array([meaning(value) for value in self.distinct()])
        if self.is_empty:
            return np.broadcast_to(meanings[0], size)
        return meanings[self.codes(size)]
