"""Reads each record in the fastest way that fits it: by a template, into a struct of the mapped fields, or whole.

All three give the same values.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from betastream.events.decode.documents import DocumentReader, Parse, first_given, is_id, may_be_too_deep, parse_json
from betastream.events.decode.packed import Packed
from betastream.events.decode.templates import read_alike
from betastream.events.decode.vendors import parse_snowplow
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.settings import limits
from betastream.settings.mapping import alternatives
from betastream.stats.arrays import Ints

_MISFIT = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Few enough for their objects to stay in the processor's cache.
_SLICE_RECORDS = 2048


class Decoder:
    """Finds the raw value of each role in the records of one topic or file.

    It learns which of the mapped fields the records have, so one decoder should be kept for as long as its source.
    """

    def __init__(self, rules: Rules, parse: Parse = parse_json) -> None:
        self.rules = rules
        self._documents = DocumentReader(rules, parse)
        self._paths = {role: alternatives(field) for role, field in rules.fields().items()}
        every_path = {path for options in self._paths.values() for path in options}
        self._is_json = parse in (parse_json, parse_snowplow)
        self._uses_structs = self._is_json and all(_suits_a_struct(path, every_path) for path in every_path)
        if self._uses_structs:
            self._wide = _Shape(self._paths, present=every_path)
            # Pulling a column out costs as much when it is all missing, so only fields seen so far are allowed.
            self._narrow = _Shape(self._paths, present=set())

    def read(self, values: Sequence[bytes | None] | Packed, first: int, into: RawEvents) -> None:
        """Adds the events of `values`, which are the records numbered from `first`.

        A bad record raises nothing: it is added with its Reason. The formats that need a schema registry may block on
        it, and raise SchemaUnavailable.
        """
        unread: Ints = np.arange(len(values))
        if isinstance(values, Packed):
            if self._is_json:
                unread = read_alike(values, first, self._documents, into)
            values = values.unpacked(unread)
        for start in range(0, len(values), _SLICE_RECORDS):
            part = slice(start, start + _SLICE_RECORDS)
            self._read(values[part], records=first + unread[part], into=into)

    def _read(self, values: Sequence[bytes | None], records: Ints, into: RawEvents) -> None:
        """Reads into structs the records that fit one, and leaves the misfits to the plain reader."""
        if not self._uses_structs:
            self._documents.read(zip(records.tolist(), values, strict=True), into)
            return
        candidates = _screened(values)
        structs: list[Any] = []
        misfits: list[int] = []
        rest = iter(candidates)
        while len(structs) + len(misfits) < len(values):
            try:
                # After a misfit, `structs` keeps what came before it, and `rest` goes on behind it.
                structs.extend(map(self._narrow.decode, rest))
            except _MISFIT:
                position = len(structs) + len(misfits)
                if self._widen(candidates[position]):
                    # The structs read so far have the old shape, so the slice starts over.
                    self._read(values, records, into)
                    return
                misfits.append(position)
        fitting_records = np.delete(records, misfits) if misfits else records
        into.add(fitting_records, self._narrow.columns(structs))
        if misfits:
            numbered = ((int(records[position]), values[position]) for position in misfits)
            self._documents.read(numbered, into)

    def _widen(self, value: bytes) -> bool:
        """Adds to the narrow shape the mapped fields that this record is the first to have. Returns whether any was."""
        try:
            struct = self._wide.decode(value)
        except _MISFIT:
            return False
        present = {path for path, get in self._wide.getters.items() if get(struct) is not None}
        if present <= self._narrow.getters.keys():
            return False
        self._narrow = _Shape(self._paths, present | self._narrow.getters.keys())
        return True


def _suits_a_struct(path: str, every_path: set[str]) -> bool:
    goes_through_array = "[]" in path
    is_parent_of_another = any(other.startswith(path + ".") for other in every_path)
    # msgspec refuses field names that JSON would have to escape.
    needs_escaping = not path.isprintable() or '"' in path or "\\" in path
    return not (goes_through_array or is_parent_of_another or needs_escaping)


def _screened(values: Sequence[Any]) -> Sequence[bytes]:
    """Replaces records that need a closer look with nothing, which no struct fits."""
    try:
        # Each level of nesting takes two bytes, so a short record is neither too deep nor too large.
        if max(map(len, values), default=0) <= 2 * limits.NESTING:
            return values
    except TypeError:
        # One of the values is None, which is a tombstone.
        pass
    return [
        b"" if not value or len(value) > limits.RECORD_BYTES or may_be_too_deep(value) else value for value in values
    ]


class _Shape:
    """A decoder in which the `present` paths may hold a scalar and the other mapped paths only null."""

    def __init__(self, paths: dict[str, list[str]], present: set[str]) -> None:
        self._paths = paths
        self.getters: dict[str, attrgetter[Any]] = {}
        ids = {path for role, options in paths.items() if is_id(role) for path in options}
        # A `payload` that is not mapped may be Kafka Connect's envelope, so it must not fit.
        tree: dict[str, Any] = {"payload": None}
        for path in sorted({path for options in paths.values() for path in options}):
            *parents, leaf = path.split(".")
            node = tree
            attributes = []
            for depth, step in enumerate(parents):
                # A key with dots may stand for several steps, which is left to the plain reader.
                for dotted in islice(accumulate([*parents[depth:], leaf], "{}.{}".format), 1, None):
                    node[dotted] = None
                node[step] = node.get(step) or {}
                attributes.append(_attribute(node, step))
                node = node[step]
            node[leaf] = None
            if path in present:
                node[leaf] = str | int | None if path in ids else str | int | float | bool | None
                attributes.append(_attribute(node, leaf))
                self.getters[path] = attrgetter(".".join(attributes))
        self.decode = msgspec.json.Decoder(_struct(tree)).decode

    def columns(self, structs: list[Any]) -> dict[str, Iterable[Any]]:
        """The values of each role that has a present path. They are iterators, which can be read only once."""
        columns: dict[str, Iterable[Any]] = {}
        for role, options in self._paths.items():
            for path in filter(self.getters.__contains__, options):
                values = map(self.getters[path], structs)
                columns[role] = map(first_given, columns[role], values) if role in columns else values
        return columns


def _attribute(node: dict[str, Any], key: str) -> str:
    """A struct's attributes are numbered, since a JSON key need not be a Python name."""
    return f"f{list(node).index(key)}"


def _struct(tree: dict[str, Any]) -> type[msgspec.Struct]:
    """The struct for a tree whose values are either the types of fields or further trees."""
    fields = []
    for key, kind in tree.items():
        default = None
        if isinstance(kind, dict):
            kind = _struct(kind)
            default = kind()
        fields.append((_attribute(tree, key), kind, msgspec.field(default=default, name=key)))
    return msgspec.defstruct("Shape", fields, frozen=True, gc=False)
