"""The fastest way to read JSON records: one producer writes them all alike, so one record is a template for the rest.

A record fits if its bytes are the template's, apart from the scalar values. It then has the same structure, and gives
the same values as the DocumentReader would.
"""

import json
import re
from itertools import count
from typing import Any

import numpy as np

from betastream.events.columns import Coded, Quoted
from betastream.events.decode.documents import DocumentReader, usable
from betastream.events.decode.packed import Packed
from betastream.events.decode.scanning import Scanner, equally_long_integers, factorize, joined
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Unreadable
from betastream.stats.arrays import Ints

_FEWEST_RECORDS = 400
_LONGEST_TEMPLATE = 512
_TEMPLATES = 4
_TOKEN = re.compile(rb'"(?P<text>(?:[^"\\]|\\.)*)"(?P<key>\s*:)?|[^\s,:\[\]{}"]+')


class _NoTemplate(Exception):
    """These records are left to the slower readers."""


class _Template:
    """One record, split into its scalar values and the literal bytes between them. Raises _NoTemplate if unfit."""

    def __init__(self, sample: bytes, reader: DocumentReader) -> None:
        if len(sample) > _LONGEST_TEMPLATE or not sample.lstrip().startswith((b"{", b"[")):
            raise _NoTemplate
        # A key with dots may stand in for a nested one that is null.
        if any(found["key"] and b"." in found["text"] for found in _TOKEN.finditer(sample)):
            raise _NoTemplate
        values = [found for found in _TOKEN.finditer(sample) if not found["key"]]
        self._quoted = [found["text"] is not None for found in values]
        edges = [edge for found in values for edge in (found.span() if found["text"] is None else found.span("text"))]
        edges = [0, *edges, len(sample)]
        self._literals = [sample[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        # With each value replaced by its position, the plain reader tells where each role's value stands.
        positions = count()
        try:
            found = reader.options_in(
                _TOKEN.sub(lambda each: each[0] if each["key"] else b"%d " % next(positions), sample)
            )
        except Unreadable:
            raise _NoTemplate from None
        self._positions = {role: options[0] for role, options in found.items() if options}
        self._before_alternatives = [options[0] for options in found.values() if len(options) > 1]
        for role, position in self._positions.items():
            # An unquoted value may be null, and then the next alternative would count.
            if type(position) is not int or (len(found[role]) > 1 and not self._quoted[position]):
                raise _NoTemplate

    def read(self, packed: Packed, rows: Ints) -> tuple[Ints, dict[str, Any]]:
        """The positions in `rows` of the records that fit, and their values by role."""
        scanner, tokens = Scanner(packed.words(), packed.starts[rows]), []
        for literal, quoted in zip(self._literals, self._quoted, strict=False):
            scanner.expect(literal)
            tokens.append(scanner.token(b'"\\', 0x20) if quoted else scanner.token(b",}]", 0x21))
        scanner.expect(self._literals[-1])
        for position in self._before_alternatives:
            # After empty text the next alternative counts, which is left to the other readers.
            scanner.fits &= tokens[position][0] != 0
        fitting = np.flatnonzero(scanner.fits & (scanner.at == packed.ends[rows]))
        if not len(fitting):
            raise _NoTemplate
        columns = {}
        for position, token in enumerate(tokens):
            # Unquoted values are read even if no role wants them, since a bad one makes the record invalid.
            if not self._quoted[position] or position in self._positions.values():
                token = token if len(fitting) == len(rows) else [word[fitting] for word in token]
                columns[position] = Quoted(*factorize(token)) if self._quoted[position] else _scalars(token)
        return fitting, {role: _for_role(role, columns[position]) for role, position in self._positions.items()}


def _scalars(token: list[Ints]) -> Coded | Ints:
    """Parses unquoted values: numbers, true, false and null. Raises _NoTemplate if one of them is not JSON."""
    if (numbers := equally_long_integers(token)) is not None:
        return numbers
    distinct, codes = factorize(token)
    try:
        values = json.loads(f"[{joined(distinct, b',')}]")
    except (ValueError, RecursionError):
        raise _NoTemplate from None
    if len(values) != len(distinct[0]):
        raise _NoTemplate
    return Coded(values, codes)


def _for_role(role: str, column: Quoted | Coded | Ints) -> Quoted | Coded | Ints:
    """The column in the form that `RawEvents.add` takes for this role."""
    if isinstance(column, Quoted):
        return column
    if isinstance(column, Coded):
        return Coded(usable(role, column.distinct), column.codes)
    if role == "time":
        return column
    distinct, codes = np.unique(column, return_inverse=True)
    return Coded(distinct.tolist(), codes)


def read_alike(packed: Packed, first: int, reader: DocumentReader, into: RawEvents) -> Ints:
    """Adds the records that fit one of a few templates, and returns the positions of the rest.

    `Decoder.read` calls this first. The records are numbered from `first`.
    """
    rest = np.arange(len(packed))
    for attempt in range(_TEMPLATES):
        if len(rest) < _FEWEST_RECORDS:
            break
        try:
            fitting, columns = _Template(packed[int(rest[len(rest) // (attempt + 2)])] or b"", reader).read(
                packed, rest
            )
        except _NoTemplate:
            continue
        into.add(first + rest[fitting], columns)
        rest = np.delete(rest, fitting)
    return rest
