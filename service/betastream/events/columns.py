"""Raw field values, dictionary-encoded so that each distinct value is interpreted only once.

A row's code is the position of its value in the list of distinct values.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from betastream.stats.arrays import Ints, objects

if TYPE_CHECKING:
    from betastream.events.decode.tokens import Tokens


class Odd(Enum):
    """Stands in for what is not a plain value."""

    VALUE = "odd"
    """Of a kind that its field cannot hold, such as a list for an id."""
    UNSET_COUNT = "unset"
    """A Protobuf count at its default: 0 in a row of totals, and no count on a single event."""


@dataclass(frozen=True)
class Unset:
    """A Protobuf field that was not sent. Its default counts only if no other path of the same role has a value."""

    default: Any


class Coded(NamedTuple):
    """Row `i` holds `distinct[codes[i]]`."""

    distinct: list[Any]
    codes: Ints
    later_ms: Ints | None = None
    """For times, how much later each row is than its value says. See `Tokens.without_seconds`."""

    @classmethod
    def of(cls, values: list[Any]) -> "Coded":
        """Equal values are not looked for."""
        return cls(values, np.arange(len(values)))

    def value(self, row: int) -> Any:
        return self.distinct[self.codes[row]]

    def values(self) -> list[Any]:
        values: list[Any] = objects(self.distinct)[self.codes].tolist()
        return values

    def rows(self, chosen: Ints) -> "Coded":
        return Coded(self.distinct, self.codes[chosen], None if self.later_ms is None else self.later_ms[chosen])


RawColumn: TypeAlias = "list[Any] | Coded | Tokens"
"""What a reader gives for a role. Only the values of tokens are not yet `usable`."""


def coded(role: str, column: RawColumn) -> Coded:
    """With usable values."""
    if isinstance(column, list):
        return Coded.of(column)
    if isinstance(column, Coded):
        return column
    return Coded(usable(role, column.values()), column.codes)


def is_id(role: str) -> bool:
    """Whether the role holds an id, which must be text or a whole number."""
    return role.startswith("ad:") or role in ("campaign", "impression_id", "event_id")


def usable(role: str, values: list[Any]) -> list[Any]:
    """The values as types that the role can hold. One that cannot be converted, such as a list, becomes Odd.VALUE."""
    allowed: set[type] = {str, int, type(None), Odd}
    if not is_id(role):
        allowed |= {float, bool}
    if set(map(type, values)) <= allowed:
        return values
    if role in ("impressions", "clicks"):
        values = [Odd.UNSET_COUNT if type(value) is Unset else value for value in values]
    values = [value.default if type(value) is Unset else value for value in values]
    return [value if type(value) in allowed else _coerce(value) for value in values]


def _coerce(value: Any) -> Any:
    if type(value) is float:
        if math.isnan(value):
            return None
        # Beyond 2^53 a float has already lost some of the id's digits.
        return int(value) if value.is_integer() and abs(value) < 2**53 else Odd.VALUE
    # Avro's logical types arrive as datetimes, decimals and UUIDs, whose text is their value.
    return Odd.VALUE if isinstance(value, bool | dict | list | bytes) else str(value)


class Column:
    """One role's values for a whole batch, collected a slice of rows at a time."""

    def __init__(self, role: str) -> None:
        self._role = role
        # Looking up a new value gives it the next code, without a call into Python. Code 0 is a missing value.
        self._codes: defaultdict[Any, int] = defaultdict(count(1).__next__, {None: 0})
        # Each entry of these two lists is the number of a slice's first row, and the slice's values.
        self._parts: list[tuple[int, Ints]] = []
        self._tokens: list[tuple[int, Tokens]] = []

    def put(self, start: int, values: RawColumn) -> None:
        """Sets the values of the rows from `start` on. Rows that are never set are missing."""
        if isinstance(values, list | Coded):
            distinct, codes, _ = coded(self._role, values)
            self._parts.append((start, self._coded(distinct)[codes]))
        else:
            self._tokens.append((start, values))

    def _coded(self, values: list[Any]) -> Ints:
        return np.fromiter(map(self._codes.__getitem__, values), np.int32, len(values))

    def _settle(self) -> None:
        """Encodes the tokens. They wait until now so that each value becomes an object once, and not once a slice."""
        if not self._tokens:
            return
        starts, parts = zip(*self._tokens, strict=True)
        self._tokens = []
        distinct, positions, _ = coded(self._role, parts[0].joined(parts))
        codes = self._coded(distinct)[positions]
        ends = np.cumsum([len(part.codes) for part in parts])
        self._parts += zip(starts, np.split(codes, ends[:-1]), strict=True)

    def distinct_bytes(self, least_each: int) -> int:
        """Roughly what its distinct values take. Half of the short tokens not yet encoded are taken to be new."""
        waiting = sum(max(len(part.text), len(part.starts) * least_each // 2) for _, part in self._tokens)
        return (len(self._codes) - 1) * least_each + waiting

    @property
    def is_empty(self) -> bool:
        """Whether the value is missing in every row."""
        return len(self._codes) == 1 and not self._tokens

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
