"""Reads each record in the fastest way that fits it: by a template, into a struct of the mapped fields, or whole.

All three give the same values.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from betastream.events.decode.documents import DocumentReader, Parse, first_given, is_id, may_be_too_deep, parse_json
from betastream.events.decode.packed import Packed
from betastream.events.decode.templates import read_alike
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.settings import limits
from betastream.settings.mapping import alternatives
from betastream.stats.arrays import Ints

_MISFIT = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Few enough for their objects to stay in the processor's cache.
_SLICE_RECORDS = 2048


class Decoder:
    def __init__(self, rules: Rules, parse: Parse = parse_json) -> None:
        self.rules = rules
        self._documents = DocumentReader(rules, parse)
        self._paths = {role: alternatives(field) for role, field in rules.fields().items()}
        every = {path for options in self._paths.values() for path in options}
        self._is_json = parse is parse_json
        self._fits = self._is_json and not any(
            "[]" in path or any(other.startswith(path + ".") for other in every) or not _is_plain(path)
            for path in every
        )
        if self._fits:
            self._wide = _Shape(self._paths, every)
            # Pulling a column out costs as much when it is all missing, so only fields seen so far are allowed.
            self._narrow = _Shape(self._paths, set())

    def read(self, values: Sequence[bytes | None] | Packed, first: int, into: RawEvents) -> None:
        """Add the events of `values`, which are the records numbered from `first`."""
        rows: Ints = np.arange(len(values))
        if isinstance(values, Packed):
            rows = read_alike(values, first, self._documents, into) if self._is_json else rows
            values = values.unpacked(rows)
        for start in range(0, len(values), _SLICE_RECORDS):
            self._read(values[start : start + _SLICE_RECORDS], first + rows[start : start + _SLICE_RECORDS], into)

    def _read(self, values: Sequence[bytes | None], records: Ints, into: RawEvents) -> None:
        if not self._fits:
            self._documents.read(zip(records.tolist(), values, strict=True), into)
            return
        candidates = _screened(values)
        structs: list[Any] = []
        misfits: list[int] = []
        rest = iter(candidates)
        while len(structs) + len(misfits) < len(values):
            try:
                structs.extend(map(self._narrow.decode, rest))
            except _MISFIT:
                position = len(structs) + len(misfits)
                if self._widen(candidates[position]):
                    self._read(values, records, into)
                    return
                misfits.append(position)
        into.add(np.delete(records, misfits) if misfits else records, self._narrow.columns(structs))
        if misfits:
            self._documents.read(((int(records[position]), values[position]) for position in misfits), into)

    def _widen(self, value: bytes) -> bool:
        try:
            struct = self._wide.decode(value)
        except _MISFIT:
            return False
        present = {path for path, get in self._wide.getters.items() if get(struct) is not None}
        if present <= self._narrow.getters.keys():
            return False
        self._narrow = _Shape(self._paths, present | self._narrow.getters.keys())
        return True


def _is_plain(path: str) -> bool:
    """msgspec refuses field names that JSON would have to escape."""
    return path.isprintable() and '"' not in path and "\\" not in path


def _screened(values: Sequence[Any]) -> Sequence[bytes]:
    """Replaces records that need a closer look with nothing, which no struct fits."""
    try:
        if max(map(len, values), default=0) <= 2 * limits.NESTING:
            return values
    except TypeError:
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
            node, attributes = tree, []
            for step in parents:
                node[step] = node.get(step) or {}
                attributes.append(f"f{list(node).index(step)}")
                node = node[step]
            node[leaf] = None
            if path in present:
                node[leaf] = str | int | None if path in ids else str | int | float | bool | None
                self.getters[path] = attrgetter(".".join([*attributes, f"f{list(node).index(leaf)}"]))
        self.decode = msgspec.json.Decoder(_struct(tree)).decode

    def columns(self, structs: list[Any]) -> dict[str, Iterable[Any]]:
        columns: dict[str, Iterable[Any]] = {}
        for role, options in self._paths.items():
            for path in filter(self.getters.__contains__, options):
                values = map(self.getters[path], structs)
                columns[role] = map(first_given, columns[role], values) if role in columns else values
        return columns


def _struct(tree: dict[str, Any]) -> type[msgspec.Struct]:
    fields = []
    for index, (name, kind) in enumerate(tree.items()):
        nested = _struct(kind) if isinstance(kind, dict) else None
        fields.append((f"f{index}", nested or kind, msgspec.field(default=nested() if nested else None, name=name)))
    return msgspec.defstruct("Shape", fields, frozen=True, gc=False)
