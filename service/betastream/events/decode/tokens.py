"""JSON values that are still the bytes that their producer wrote, so that only the distinct ones become objects."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from betastream.events.decode.packed import PADDING, words_of
from betastream.runtime.compiled import compiled
from betastream.stats.arrays import Bytes, Ints

_COMMA, _OPEN_OBJECT, _OPEN_ARRAY = b",{["
_NULL = np.frombuffer(b"null", np.uint8)
_MULTIPLIER = 0x2545F4914F6CDD1D


@compiled
def _first_bytes(word: int, count: int) -> int:
    return word if count >= 8 else word & ((1 << (8 * count)) - 1)


@compiled
def _factorize(words: Ints, starts: Ints, lengths: Ints, slots: Ints, firsts: Ints, codes: Ints) -> int:
    """Gives equal bytes one code, and notes the first row of each code. `slots` is a hash table of codes plus one."""
    distinct = 0
    for row in range(len(starts)):
        start, length = starts[row], lengths[row]
        mixed = length
        for at in range(0, length, 8):
            mixed = (mixed ^ (mixed >> 29) ^ _first_bytes(words[start + at], length - at)) * _MULTIPLIER
        slot = (((mixed ^ (mixed >> 32)) * _MULTIPLIER) >> 32) & (len(slots) - 1)
        while slots[slot]:
            other = firsts[slots[slot] - 1]
            if lengths[other] == length:
                at = 0
                while at < length and not _first_bytes(words[start + at] ^ words[starts[other] + at], length - at):
                    at += 8
                if at >= length:
                    break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[distinct] = row
            distinct += 1
            slots[slot] = distinct
        codes[row] = slots[slot] - 1
    return distinct


@compiled
def _gather(data: Bytes, starts: Ints, lengths: Ints, text: Bytes, text_words: Ints, words: Ints) -> int:
    """Copies the values into `text`, each with a comma after it, and sets their new `starts` and `lengths`."""
    size = 0
    for row in range(len(starts)):
        start, length = starts[row], lengths[row]
        for at in range(0, length, 8):
            text_words[size + at] = words[start + at]
        if length == 0:
            length = len(_NULL)
            for at in range(length):
                text[size + at] = _NULL[at]
        elif data[start] in (_OPEN_OBJECT, _OPEN_ARRAY):
            # Its content does not matter, so it is closed at once. Each closing bracket is two after its opening one.
            text[size + 1] = data[start] + 2
            length = 2
        starts[row], lengths[row] = size, length
        text[size + length] = _COMMA
        size += length + 1
    return size


@dataclass(frozen=True)
class Tokens:
    """A column in which row `i` has the value number `codes[i]`."""

    text: bytes
    """The distinct values, each followed by a comma."""
    starts: Ints
    lengths: Ints
    codes: Ints

    @classmethod
    def at(cls, data: bytes, starts: Ints, lengths: Ints) -> Self:
        """`data` ends with PADDING. A value of no length is null."""
        words = words_of(data)
        slots = np.zeros(4 << len(starts).bit_length(), np.int32)
        firsts, codes = np.empty((2, len(starts)), np.int32)
        firsts = firsts[: _factorize(words, starts, lengths, slots, firsts, codes)]
        starts, lengths = starts[firsts], lengths[firsts]
        text = np.empty(lengths.sum() + 5 * len(firsts) + 16, np.uint8)
        size = _gather(np.frombuffer(data, np.uint8), starts, lengths, text, words_of(text), words)
        return cls(text[:size].tobytes(), starts, lengths, codes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of one part after those of the other."""
        sizes = np.cumsum([(0, 0), *((len(part.text), len(part.starts)) for part in parts)], axis=0)
        starts = np.concatenate([part.starts + size for part, size in zip(parts, sizes[:-1, 0], strict=True)])
        codes = np.concatenate([part.codes + size for part, size in zip(parts, sizes[:-1, 1], strict=True)])
        lengths = np.concatenate([part.lengths for part in parts])
        of_values = cls.at(b"".join([*(part.text for part in parts), PADDING]), starts, lengths)
        return cls(of_values.text, of_values.starts, of_values.lengths, of_values.codes[codes])

    def values(self) -> list[Any]:
        """The distinct values, parsed as `documents.parse_json` would."""
        values: list[Any] = json.loads(f"[{self.text[:-1].decode('utf-8', 'surrogateescape')}]")
        return values
