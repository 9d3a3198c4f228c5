"""One compiled pass over JSON records, which checks their grammar and notes where the mapped values stand.

It accepts only what `documents.parse_json` accepts, and declines any record that the two could read differently.
Zeros must follow the last record, since they end every scan.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from betastream.runtime.compiled import byte_at, compiled, int64, word_at
from betastream.stats.arrays import Bools, Bytes, Ints

# The nodes of the tree that always exist. Nothing is noted of UNMAPPED.
UNMAPPED, ROOT, ITEM = 0, 1, 2
NO_ROOM = -2
_DECLINED = -1
_IN_ARRAY = -1
_LONGEST_NUMBER = 400

_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _TAB, _RETURN, _NEWLINE = b'"\\,: \t\r\n'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _U = b"-+.09eu"
_LOWER_CASE = 0x20
_IS_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))
_IS_HEXADECIMAL = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_LITERALS = (b"true", b"false", b"null", b"NaN")
_LITERAL_WORDS = np.array([int.from_bytes(each, "little") for each in _LITERALS])
_LITERAL_LENGTHS = np.array([len(each) for each in _LITERALS])
# A byte times this is that byte eight times over.
_EACH = 0x0101010101010101
_HIGH_BITS = ~(0x7F * _EACH)
_trailing_zeros: Any = numbers.trailing_zeros


class Tree(NamedTuple):
    """The mapped paths. Each key on a path leads from the node of an object to the node of one of its values."""

    first_keys: Ints
    """The keys of node `n` are those from `first_keys[n]` up to `first_keys[n + 1]`."""
    key_words: Ints
    """A row for each key, with its bytes in eights. Zeros fill the row."""
    key_lengths: Ints
    children: Ints
    """The node that each key leads to."""
    items: int
    """The node of the array that a path goes through with `[]`, or UNMAPPED."""
    schema: int
    payload: int
    """These two are the nodes of Kafka Connect's envelope, or UNMAPPED if that is not to be taken off."""
    most_events: int
    """In one record."""
    has_only_plain_keys: bool
    """Whether the keys are printable ASCII that a JSON writer has no cause to escape."""


@compiled
def _after_space(data: Bytes, at: int) -> int:
    while byte_at(data, at) <= _SPACE and byte_at(data, at) in (_SPACE, _NEWLINE, _TAB, _RETURN):
        at += 1
    return at


@compiled
def _after_digits(data: Bytes, at: int) -> int:
    """There must be at least one."""
    start = at
    while _ZERO <= byte_at(data, at) <= _NINE:
        at += 1
    return at if at > start else _DECLINED


@compiled
def _after_number(data: Bytes, start: int) -> int:
    at = start + (byte_at(data, start) == _MINUS)
    at = at + 1 if byte_at(data, at) == _ZERO else _after_digits(data, at)
    if at != _DECLINED and byte_at(data, at) == _POINT:
        at = _after_digits(data, at + 1)
    if at != _DECLINED and byte_at(data, at) | _LOWER_CASE == _E:
        at = _after_digits(data, at + 1 + (byte_at(data, at + 1) in (_PLUS, _MINUS)))
    return at if at - start <= _LONGEST_NUMBER else _DECLINED


@compiled
def _after_literal(data: Bytes, at: int) -> int:
    for literal in range(len(_LITERAL_WORDS)):
        if word_at(data, at, _LITERAL_LENGTHS[literal]) == _LITERAL_WORDS[literal]:
            return at + int(_LITERAL_LENGTHS[literal])
    return _DECLINED


@compiled
def _after_string(data: Bytes, at: int) -> tuple[int, bool, bool]:
    """Also whether the string has an escape, and whether one of those spells an ASCII character by its number."""
    is_escaped = escapes_ascii = False
    at += 1
    while True:
        # Subtracting from a byte that is too small sets its high bit. A borrow only disturbs later bytes.
        word = word_at(data, at, 8)
        quotes = (word ^ (_QUOTE * _EACH)) - _EACH
        backslashes = (word ^ (_BACKSLASH * _EACH)) - _EACH
        controls = word - _SPACE * _EACH
        stops = (quotes | backslashes | controls) & ~word & _HIGH_BITS
        if stops == 0:
            at += 8
            continue
        at += _trailing_zeros(stops) >> 3
        if byte_at(data, at) == _QUOTE:
            return at + 1, is_escaped, escapes_ascii
        if byte_at(data, at) != _BACKSLASH:
            return _DECLINED, False, False
        is_escaped = True
        if byte_at(data, at + 1) == _U:
            for digit in range(at + 2, at + 6):
                if not _IS_HEXADECIMAL[byte_at(data, digit)]:
                    return _DECLINED, False, False
            escapes_ascii |= (
                byte_at(data, at + 2) == byte_at(data, at + 3) == _ZERO and byte_at(data, at + 4) < _ZERO + 8
            )
        elif not _IS_ESCAPE[byte_at(data, at + 1)]:
            return _DECLINED, False, False
        at += 2


@compiled
def _child(data: Bytes, tree: Tree, parent: int, start: int, length: int) -> int:
    """The node that the key at `start` leads to."""
    for key in range(tree.first_keys[parent], tree.first_keys[parent + 1]):
        if tree.key_lengths[key] == length:
            at = 0
            while at < length and word_at(data, start + at, length - at) == tree.key_words[key, at >> 3]:
                at += 8
            if at >= length:
                return int(tree.children[key])
    return UNMAPPED


@compiled
def _scan_value(data: Bytes, at: int, end: int, tree: Tree, node: int, spans: Ints, parents: Ints) -> tuple[int, int]:
    """Notes in `spans` where each node's value starts and ends. That of an object or an array is only its bracket.

    Returns the position after the value, and how many keys it has itself. `parents` is room for the open brackets.
    """
    depth = own_keys = 0
    parent = UNMAPPED
    while at < end:
        # 1. A value, or the bracket that opens one.
        first = byte_at(data, at)
        has_opened = first in (_OPEN_OBJECT, _OPEN_ARRAY)
        if first == _QUOTE:
            after = _after_string(data, at)[0]
        elif has_opened:
            if depth == len(parents):
                break
            parents[depth] = parent
            parent = node if first == _OPEN_OBJECT else _IN_ARRAY
            depth += 1
            after = at + 1
        elif first <= _NINE:
            after = _after_number(data, at)
        else:
            after = _after_literal(data, at)
        if after == _DECLINED:
            break
        if node != UNMAPPED:
            # Which of two values for one path counts is left to the plain reader.
            if spans[node, 1]:
                break
            spans[node, 0] = at
            spans[node, 1] = after

        # 2. The brackets that close after it.
        at = after
        while depth:
            at = _after_space(data, at)
            if byte_at(data, at) != (_CLOSE_ARRAY if parent == _IN_ARRAY else _CLOSE_OBJECT):
                break
            depth -= 1
            parent = parents[depth]
            at += 1
            has_opened = False
        if not depth:
            return at, own_keys

        # 3. The comma, and in an object the key, before the next value.
        if not has_opened:
            if byte_at(data, at) != _COMMA:
                break
            at = _after_space(data, at + 1)
        node = UNMAPPED
        if parent != _IN_ARRAY:
            if byte_at(data, at) != _QUOTE:
                break
            after, is_escaped, escapes_ascii = _after_string(data, at)
            if after == _DECLINED:
                break
            if parent != UNMAPPED:
                if escapes_ascii or (is_escaped and not tree.has_only_plain_keys):
                    break
                node = _child(data, tree, int64(parent), at + 1, after - at - 2)
            own_keys += depth == 1
            at = _after_space(data, after)
            if byte_at(data, at) != _COLON:
                break
            at = _after_space(data, at + 1)
    return _DECLINED, 0


@compiled
def _next_element(data: Bytes, at: int) -> int:
    """In an array that was checked, from its bracket or from the end of an element. It is _DECLINED after the last."""
    at = _after_space(data, at)
    if byte_at(data, at) != _CLOSE_ARRAY:
        at = _after_space(data, at + 1)
    return _DECLINED if byte_at(data, at) == _CLOSE_ARRAY else at


@compiled
def _scan_items(data: Bytes, end: int, tree: Tree, spans: Ints, event_row: int, parents: Ints) -> int:
    """Gives the event in that row a row for each of its items, if it has any. Returns the first row that is free."""
    at = int64(spans[event_row, tree.items, 0])
    at = _next_element(data, at) if at and byte_at(data, at) == _OPEN_ARRAY else _DECLINED
    if at == _DECLINED:
        return event_row + 1
    row = event_row
    while at != _DECLINED:
        if row + 1 == len(spans):
            return NO_ROOM
        _copy(spans, row, row + 1)
        after, _ = _scan_value(data, at, end, tree, int64(ITEM), spans[row], parents)
        if after == _DECLINED:
            return _DECLINED
        at = _next_element(data, after)
        row += 1
    return row


@compiled
def _scan_record(data: Bytes, start: int, end: int, tree: Tree, spans: Ints, first_row: int, parents: Ints) -> int:
    """Fills the rows of its events. Returns the first row that is free, or else _DECLINED or NO_ROOM."""
    at = _after_space(data, start)
    _clear(spans, first_row)
    after, keys = _scan_value(data, at, end, tree, int64(ROOT), spans[first_row], parents)
    if not 0 < after <= end <= _after_space(data, after):
        return _DECLINED

    # Most records are one event, which is then complete. An envelope or an array is scanned again inside.
    is_envelope = keys == 2 and spans[first_row, tree.schema, 1] > 0 and spans[first_row, tree.payload, 1] > 0
    if is_envelope:
        at = int64(spans[first_row, tree.payload, 0])
    is_array = byte_at(data, at) == _OPEN_ARRAY
    if is_array:
        at = _next_element(data, at)
    row = first_row
    while at != _DECLINED:
        if row == len(spans):
            return NO_ROOM
        if is_envelope or is_array:
            _clear(spans, row)
            after, _ = _scan_value(data, at, end, tree, int64(ROOT), spans[row], parents)
        if after == _DECLINED or byte_at(data, at) != _OPEN_OBJECT:
            return _DECLINED
        row = _scan_items(data, end, tree, spans, row, parents)
        if row < 0:
            return row
        at = _next_element(data, after) if is_array else _DECLINED
    return row if 0 < row - first_row <= tree.most_events else _DECLINED


@compiled
def scan(
    data: Bytes, starts: Ints, ends: Ints, tree: Tree, spans: Ints, records: Ints, declined: Bools, parents: Ints
) -> int:
    """Fills a row of `spans` and of `records` for each event, and marks the records that it leaves as `declined`.

    Returns the number of rows, or NO_ROOM if there are too few.
    """
    rows = 0
    for record in range(len(starts)):
        if rows == len(spans):
            return NO_ROOM
        free_row = _scan_record(data, int64(starts[record]), int64(ends[record]), tree, spans, int64(rows), parents)
        if free_row == NO_ROOM:
            return NO_ROOM
        declined[record] = free_row == _DECLINED
        while rows < free_row:
            records[rows] = record
            rows += 1
    return rows


@compiled
def _clear(spans: Ints, row: int) -> None:
    for node in range(spans.shape[1]):
        spans[row, node, 0] = spans[row, node, 1] = 0


@compiled
def _copy(spans: Ints, source_row: int, row: int) -> None:
    for node in range(spans.shape[1]):
        spans[row, node, 0] = spans[source_row, node, 0]
        spans[row, node, 1] = spans[source_row, node, 1]
