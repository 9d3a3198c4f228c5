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
from betastream.events.reasons import Unreadable
from betastream.settings import limits
from betastream.stats.arrays import Ints

# Few enough that one bad record sends little to the plain reader, and that their messages take little memory.
_MOST_AT_ONCE = 2000


class FramedReader:
    """It reads the paths of `plain`, and leaves to that whatever is unusual or wrong."""

    def __init__(self, parser: RegistryParser, plain: DocumentReader) -> None:
        self._parser = parser
        self._plain = plain
        # By header, for the schemas that the parser has read a record of. None if only the plain reader can.
        self._readers: dict[bytes, AvroFields | ProtobufFields | CompiledReader | None] = {}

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
            if len(rows) and header not in self._readers:
                with suppress(Unreadable):
                    self._readers[header] = self._reader_for(packed[rows[0]])
            for start in range(0, len(rows) if self._readers.get(header) else 0, _MOST_AT_ONCE):
                part = rows[start : start + _MOST_AT_ONCE]
                bodies = replace(packed.rows(part), starts=packed.starts[part] + len(header))
                is_read[np.delete(part, self._read_bodies(header, bodies, numbers[part], into))] = True
        return np.flatnonzero(~is_read)

    def _reader_for(self, value: bytes) -> AvroFields | ProtobufFields | CompiledReader | None:
        document = self._parser(value)
        if self._parser.record_format == "json-schema":
            return CompiledReader(self._plain)
        if self._plain.steps_to_items or not isinstance(document, dict) or "payload" in document:
            return None
        routes = [route for options in self._plain.routes.values() for route in options]
        kind = AvroFields if self._parser.record_format == "avro" else ProtobufFields
        with suppress(ValueError):
            return kind(self._parser.schema_of(value), routes)
        return None

    def _read_bodies(self, header: bytes, bodies: Packed, numbers: Ints, into: RawEvents) -> Ints:
        reader = self._readers[header]
        assert reader
        if isinstance(reader, CompiledReader):
            return reader.read(bodies, numbers, into)
        try:
            fits, values_at = reader.read(bodies)
            columns = self._plain.columns(values_at)
        except Exception:
            # Broken bytes make the libraries raise almost anything. The plain reader finds the record at fault.
            return np.arange(len(bodies))
        into.add(numbers[fits], columns)
        return np.flatnonzero(~fits)
