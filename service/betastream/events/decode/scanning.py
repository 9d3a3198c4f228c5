"""Steps through many records at once, eight bytes at a time.

A word is eight bytes read as one number. A token is one value from each record, kept as a list of arrays: the first
word of every value, then the second, and so on. Bytes past a value's end are zero.
"""

import numpy as np

from betastream.stats.arrays import Bools, Ints

_MOST_WORDS = 32
_ONES = 0x0101010101010101
_HIGH_BITS = np.uint64(0x80 * _ONES)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Scanner:
    """Keeps a position in each record, `at`. `fits` stays true for the records that have matched every literal."""

    def __init__(self, words: Ints, starts: Ints) -> None:
        self._words, self.at = words, starts.astype(np.intp)
        self.fits: Bools = np.ones(len(starts), dtype=bool)

    def expect(self, literal: bytes) -> None:
        """Steps past `literal` in every record, and clears `fits` for those that have other bytes there."""
        for offset in range(0, len(literal), 8):
            part, found = literal[offset : offset + 8], self._words[offset:][self.at]
            if len(part) < 8:
                found &= np.uint64(256 ** len(part) - 1)
            self.fits &= found == np.uint64(int.from_bytes(part, "little"))
        self.at += len(literal)

    def token(self, stops: bytes, below: int) -> list[Ints]:
        """Reads each record up to the first byte that is in `stops` or is less than `below`."""
        words: list[Ints] = []
        going = self.fits
        while len(words) < _MOST_WORDS and (not words or going.any()):
            word = self._words[self.at]
            # Subtracting from a byte that is too small sets its high bit. A borrow only disturbs later bytes.
            hits = word - np.uint64(below * _ONES)
            for stop in stops:
                hits |= (word ^ np.uint64(stop * _ONES)) - np.uint64(_ONES)
            hits &= ~word & _HIGH_BITS
            before = ((hits & -hits) >> np.uint64(7)) - np.uint64(1)
            word &= before
            self.at += np.bitwise_count(before) >> 3
            words.append(word)
            going = going & (hits == 0)
        return words


def factorize(token: list[Ints]) -> tuple[list[Ints], Ints]:
    """The distinct tokens, and each row's position among them."""
    size = len(token[0])
    bits = size.bit_length() + 1
    mixed = token[0] * _MULTIPLIER
    for word in token[1:]:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ word) * _MULTIPLIER
    # Of the rows that share a slot, one stands for those equal to it. The others try again; any still left stand alone.
    own = np.arange(size)
    rows, leader, slots = own, own.copy(), np.empty(1 << bits, dtype=np.intp)
    for _ in range(3):
        slot = (mixed >> np.uint64(64 - bits)).view(np.intp)
        slots[slot] = rows
        chosen = slots[slot]
        differs = np.zeros(len(rows), dtype=bool)
        for word in token:
            differs |= word[chosen] != (word if rows is own else word[rows])
        leader[rows] = chosen
        rows, mixed = rows[differs], mixed[differs] * _MULTIPLIER
        leader[rows] = rows
    leaders = np.flatnonzero(leader == own)
    slots[leaders] = np.arange(len(leaders))
    return [word[leaders] for word in token], slots[leader]


def _characters(token: list[Ints]) -> Ints:
    return np.column_stack(token).astype("<u8", copy=False).view(np.uint8)


def joined(token: list[Ints], separator: bytes) -> str:
    """The token's values as one text, so that they can be decoded or parsed in one call."""
    parts = _characters(token).view(f"S{8 * len(token)}").ravel().tolist()
    return separator.join(parts).decode("utf-8", "surrogateescape")


def equally_long_integers(token: list[Ints]) -> Ints | None:
    """The token's values as numbers if all are unsigned integers of one length, as epoch times are, or else None."""
    characters = _characters(token)
    if not 0 < (length := int(np.count_nonzero(characters[0]))) <= 18:
        return None
    digits = np.ascontiguousarray(characters[:, :length].T) - np.uint8(ord("0"))
    if digits.max() > 9 or not digits[0].all() or characters[:, length : length + 1].any():
        return None
    numbers = np.zeros(len(characters), dtype=np.int64)
    for digit in digits:
        numbers *= 10
        numbers += digit
    return numbers
