"""Reads only the mapped fields of a record where it can, and any other record whole."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from betastream.events.decode.documents import DocumentReader, Parse, parse_json
from betastream.events.decode.packed import Packed
from betastream.events.decode.vendors import parse_ga4, parse_snowplow
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.stats.arrays import Ints

if TYPE_CHECKING:
    from betastream.events.decode.compiled_reader import CompiledReader
    from betastream.events.decode.framed_reader import FramedReader

# Loading the compiled code takes as long as reading about this many records without it.
_RECORDS_BEFORE_COMPILING = 20_000
# One call of the compiled reader takes as long as reading about this many.
_FEWEST_COMPILED = 16
# Few enough for their documents to stay in the processor's cache.
_SLICE_RECORDS = 512


class Decoder:
    """Finds the raw value of each role in the records of one topic or file."""

    def __init__(self, rules: Rules, parse: Parse = parse_json) -> None:
        self.rules = rules
        self._parse = parse
        self._plain = DocumentReader(rules, parse)
        self._is_framed = parse not in (parse_json, parse_snowplow, parse_ga4)
        self._records_read = 0

    def read(self, values: Sequence[bytes | None], first: int, into: RawEvents) -> None:
        """Adds the events of `values`, which are the records numbered from `first`.

        A bad record raises nothing: it is added with its Reason. The formats that need a schema registry may block on
        it, and raise SchemaUnavailable.
        """
        packed = values if isinstance(values, Packed) else Packed.of(values)
        self._records_read += len(packed)
        unread: Ints = np.arange(len(packed))
        is_worth_it = self._records_read > _RECORDS_BEFORE_COMPILING and len(packed) >= _FEWEST_COMPILED
        # The fast reader of framed records is the more lenient, so their number must not decide which reads them.
        if (is_worth_it or self._is_framed) and self._parse is not parse_ga4:
            unread = self._fast.read(packed, first + unread, into)
        for start in range(0, len(unread), _SLICE_RECORDS):
            rows = unread[start : start + _SLICE_RECORDS]
            self._plain.read(zip((first + rows).tolist(), packed.unpacked(rows), strict=True), into)

    @cached_property
    def _fast(self) -> "CompiledReader | FramedReader":
        from betastream.events.decode.compiled_reader import CompiledReader

        if not self._is_framed:
            return CompiledReader(self._plain)
        from betastream.events.decode.framed_reader import FramedReader

        return FramedReader(cast(Any, self._parse), self._plain)
