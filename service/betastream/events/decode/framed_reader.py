"""The fast way to read records in Confluent's framing. Those of one schema are read together, and only in part."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from betastream.events.decode.avro_fields import AvroFields
from betastream.events.decode.compiled_reader import CompiledReader
from betastream.events.decode.documents import DocumentReader
from betastream.events.decode.packed import Packed
from betastream.events.decode.protobuf_fields import ProtobufFields
from betastream.events.decode.registry import RegistryParser
from betastream.events.interpret import RawEvents
from betastream.settings import limits
from betastream.stats.arrays import Ints

_Reader = AvroFields | ProtobufFields | CompiledReader
# Few enough for their messages to take little memory.
_MOST_AT_ONCE = 2000


class FramedReader:
    """It reads the paths of `plain`, and leaves to that whatever is unusual or wrong.

    Unlike the libraries, it does not mind a bad value in a field that is not mapped, such as broken text.
    """

    def __init__(self, parser: RegistryParser, plain: DocumentReader) -> None:
        self._parser = parser
        self._plain = plain
        # By header. None if only the plain reader can read that schema.
        self._readers: dict[bytes, _Reader | None] = {}

    def read(self, packed: Packed, numbers: Ints, into: RawEvents) -> Ints:
        """As `CompiledReader.read`. Raises SchemaUnavailable."""
        by_header = defaultdict(list)
        for row, header in enumerate(self._parser.headers_of(packed)):
            by_header[header].append(row)
        is_read = np.zeros(len(packed), bool)
        for header, listed in by_header.items():
            rows = np.array(listed)
            sizes = packed.ends[rows] - packed.starts[rows]
            rows = rows[(sizes > len(header)) & (sizes <= limits.RECORD_BYTES)]
            reader = self._reader_for(header, packed[rows[0]]) if len(rows) else None
            if reader is None:
                continue
            bodies = replace(packed, starts=packed.starts + len(header))
            for part in np.array_split(rows, len(rows) // _MOST_AT_ONCE + 1):
                unread = self._read_bodies(reader, bodies.rows(part), numbers[part], into)
                is_read[np.delete(part, unread)] = True
        return np.flatnonzero(~is_read)

    def _reader_for(self, header: bytes, value: bytes) -> _Reader | None:
        if header not in self._readers and self._parser.has_schema_of(value):
            self._readers[header] = None
            routes = [route for options in self._plain.routes.values() for route in options]
            if self._parser.record_format == "json-schema":
                self._readers[header] = CompiledReader(self._plain)
            elif not self._plain.steps_to_items:
                kind = AvroFields if self._parser.record_format == "avro" else ProtobufFields
                with suppress(ValueError):
                    self._readers[header] = kind(self._parser.schema_of(value), routes)
        return self._readers.get(header)

    def _read_bodies(self, reader: _Reader, bodies: Packed, numbers: Ints, into: RawEvents) -> Ints:
        if isinstance(reader, CompiledReader):
            return reader.read(bodies, numbers, into)
        rows = np.arange(len(bodies))
        try:
            fits, values_at = reader.read(bodies)
            columns = self._plain.columns(values_at)
        except Exception:
            # Broken bytes make the libraries raise almost anything. Halving finds the records at fault.
            if len(rows) == 1:
                return rows
            halves = np.array_split(rows, 2)
            return np.concatenate(
                [half[self._read_bodies(reader, bodies.rows(half), numbers[half], into)] for half in halves]
            )
        into.add(numbers[fits], columns)
        return np.flatnonzero(~fits)
