"""JSON values, or a table's cells, kept as their bytes, so that equal ones need become only one object."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from betastream.events.decode.packed import PADDING
from betastream.runtime.compiled import byte_at, compiled, word_at
from betastream.stats.arrays import Bytes, Ints

_NEWLINE, _QUOTE, _POINT, _ZERO, _NINE = b'\n".09'
# The least and the greatest byte at each place of an ISO time, up to its seconds.
_LOWEST = np.frombuffer(b"2000-00-00 00:00:00", np.uint8)
_HIGHEST = np.frombuffer(b"2999-19-39T29:59:59", np.uint8)
_EMPTY_LINE = re.compile(rb"\n(?=\n)")
_BRACKET_LINE = re.compile(rb"\n[{[](?=\n)")
_MULTIPLIER = 0x2545F4914F6CDD1D


@compiled
def _are_equal(data: Bytes, one: int, other: int, length: int) -> bool:
    at = 0
    while at < length and word_at(data, one + at, length - at) == word_at(data, other + at, length - at):
        at += 8
    return at >= length


@compiled
def _factorize(data: Bytes, starts: Ints, lengths: Ints, slots: Ints, firsts: Ints, codes: Ints) -> int:
    """Gives equal bytes one code, and notes the first row of each code. `slots` is a hash table of codes plus one."""
    distinct = 0
    for row in range(len(starts)):
        start, length = starts[row], lengths[row]
        if row and lengths[row - 1] == length and _are_equal(data, start, starts[row - 1], length):
            codes[row] = codes[row - 1]
            continue
        mixed = length
        for at in range(0, length, 8):
            mixed = (mixed ^ (mixed >> 29) ^ word_at(data, start + at, length - at)) * _MULTIPLIER
        slot = (((mixed ^ (mixed >> 32)) * _MULTIPLIER) >> 32) & (len(slots) - 1)
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            if lengths[other] == length and _are_equal(data, start, starts[other], length):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[distinct] = row
            distinct += 1
            slots[slot] = distinct
        codes[row] = slots[slot] - 1
    return distinct


@compiled
def _gather(data: Bytes, starts: Ints, lengths: Ints, text: Bytes) -> None:
    """Copies the values into `text`, each as a line, and sets their new `starts`."""
    size = 0
    for row in range(len(starts)):
        for at in range(lengths[row]):
            text[np.uint64(size + at)] = byte_at(data, starts[row] + at)
        starts[row] = size
        size += lengths[row] + 1
        text[size - 1] = _NEWLINE


@compiled
def _take_seconds(text: Bytes, starts: Ints, lengths: Ints, milliseconds: Ints) -> None:
    for row in range(len(starts)):
        at = starts[row] + (text[starts[row]] == _QUOTE)
        if lengths[row] < len(_LOWEST):
            continue
        is_iso = True
        for place in range(len(_LOWEST)):
            is_iso &= _LOWEST[place] <= byte_at(text, at + place) <= _HIGHEST[place]
        if not is_iso:
            continue
        at += len(_LOWEST)
        milliseconds[row] = 10_000 * (text[at - 2] - _ZERO) + 1000 * (text[at - 1] - _ZERO)
        text[at - 2] = text[at - 1] = _ZERO
        place_value = 100
        if text[at] == _POINT:
            while _ZERO <= text[at + 1] <= _NINE:
                at += 1
                milliseconds[row] += place_value * (text[at] - _ZERO)
                place_value //= 10
                text[at] = _ZERO


@dataclass(frozen=True)
class Tokens:
    """A column in which row `i` has the value number `codes[i]`."""

    text: bytes
    """The values, each as a line."""
    starts: Ints
    lengths: Ints
    codes: Ints

    @classmethod
    def at(cls, data: bytes, starts: Ints, lengths: Ints) -> Self:
        """`data` ends with PADDING."""
        slots = np.zeros(2 << len(starts).bit_length(), np.int32)
        firsts, codes = np.empty((2, len(starts)), np.int32)
        firsts = firsts[: _factorize(np.frombuffer(data, np.uint8), starts, lengths, slots, firsts, codes)]
        return replace(cls._each_at(data, starts[firsts], lengths[firsts]), codes=codes)

    @classmethod
    def _each_at(cls, data: bytes, starts: Ints, lengths: Ints) -> Self:
        starts = starts.copy()
        text = np.empty(lengths.sum() + len(starts), np.uint8)
        _gather(np.frombuffer(data, np.uint8), starts, lengths, text)
        return cls(text.tobytes(), starts, lengths, np.arange(len(starts)))

    @classmethod
    def of_role(cls, role: str, data: bytes, starts: Ints, lengths: Ints) -> Self:
        """Times and these ids differ in nearly every row, so looking for equal ones would save nothing."""
        make = cls._each_at if role in ("time", "impression_id", "event_id") else cls.at
        return make(data, starts, lengths)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of one part after those of the other."""
        if len(parts) == 1:
            return parts[0]
        sizes = np.cumsum([(0, 0), *((len(part.text), len(part.starts)) for part in parts)], axis=0)
        starts = np.concatenate([part.starts + size for part, size in zip(parts, sizes[:-1, 0], strict=True)])
        codes = np.concatenate([part.codes + size for part, size in zip(parts, sizes[:-1, 1], strict=True)])
        lengths = np.concatenate([part.lengths for part in parts])
        of_values = cls.at(b"".join([*(part.text for part in parts), PADDING]), starts, lengths)
        return replace(of_values, codes=of_values.codes[codes])

    def without_seconds(self) -> tuple[Self, Ints]:
        """With zeros for the seconds of each ISO time, which leaves few to parse; and the milliseconds taken."""
        text = np.frombuffer(self.text + PADDING, np.uint8).copy()
        milliseconds = np.zeros(len(self.starts), np.int64)
        _take_seconds(text, self.starts, self.lengths, milliseconds)
        minutes = self.at(text.tobytes(), self.starts, self.lengths)
        return replace(minutes, codes=minutes.codes[self.codes]), milliseconds[self.codes]

    def texts(self) -> list[str]:
        """The values, if none has a line break."""
        return self.text.decode("utf-8", "surrogateescape").split("\n")[:-1]

    def values(self) -> list[Any]:
        """The values, parsed as JSON. One of no length is null, and a bracket alone stands for any list."""
        lines = b"\n" + self.text
        if self.lengths.min() <= 1:
            lines = _BRACKET_LINE.sub(b"\n[]", _EMPTY_LINE.sub(b"\nnull", lines))
        listed = lines[1:-1].replace(b"\n", b",").decode("utf-8", "surrogateescape")
        values: list[Any] = json.loads(f"[{listed}]")
        return values
