"""Finds the mapped fields of Avro records in one compiled pass, so that the library decodes only their distinct values.

A schema becomes a program of instructions, which steps over a record's bytes and marks where those fields stand.
"""

import io
from collections.abc import Callable, Iterable
from typing import Any

import fastavro
import numpy as np
from fastavro.schema import SchemaParseException, UnknownType

from betastream.events.decode.documents import ENVELOPE, Route, Walker
from betastream.events.decode.packed import Packed
from betastream.events.decode.tokens import Tokens
from betastream.runtime.compiled import byte_at, compiled, int64
from betastream.stats.arrays import Bools, Bytes, Ints, objects

# An instruction is one of these and an argument.
_SKIP_NUMBER, _SKIP_TEXT, _SKIP_BYTES, _BRANCH, _JUMP, _NEXT_ITEM, _MARK, _END = range(8)
_SIZES = {"null": 0, "boolean": 1, "float": 4, "double": 8}
# Items may take no bytes at all, so a record's length alone does not end its program.
_STEPS_PER_BYTE = 20


@compiled
def _number(data: Bytes, at: int) -> tuple[int, int]:
    """The zigzag number at `at`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        byte = byte_at(data, at)
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return (value >> 1) ^ -(value & 1), at


@compiled
def _run(data: Bytes, at: int, end: int, program: Ints, items_left: Ints, marks: Ints) -> bool:
    """Returns whether the record is whole."""
    step = 0
    for _ in range(len(program) + _STEPS_PER_BYTE * (end - at)):
        kind, argument = program[step, 0], program[step, 1]
        step += 1
        if kind == _SKIP_TEXT:
            length, at = _number(data, at)
            at += length if 0 <= length <= end else end
        elif kind == _SKIP_NUMBER:
            at = _number(data, at)[1]
        elif kind == _SKIP_BYTES:
            at += argument
        elif kind == _MARK:
            marks[argument] = at
        elif kind == _JUMP:
            step = argument
        elif kind == _BRANCH:
            # A jump to each branch of the union follows.
            branch, at = _number(data, at)
            if not 0 <= branch < argument:
                return False
            step += branch
        elif kind == _NEXT_ITEM:
            # Items come in blocks, each after its count. A negative count is followed by the block's size.
            if not items_left[step]:
                count, at = _number(data, at)
                at = _number(data, at)[1] if count < 0 and at <= end else at
                items_left[step] = abs(count)
            if items_left[step]:
                items_left[step] -= 1
            else:
                step = argument
        else:
            return True
        if at > end:
            return False
    return False


@compiled
def _run_each(data: Bytes, starts: Ints, ends: Ints, program: Ints, items_left: Ints, marks: Ints, fits: Bools) -> None:
    for row in range(len(starts)):
        fits[row] = _run(data, int64(starts[row]), int64(ends[row]), program, items_left, marks[row])
        if not fits[row]:
            for step in range(len(items_left)):
                items_left[step] = 0


def _kind(schema: Any) -> str:
    return "union" if isinstance(schema, list) else str(schema["type"] if isinstance(schema, dict) else schema)


def _is_record(schema: Any) -> bool:
    """Also one that may be null."""
    branches = schema if isinstance(schema, list) else [schema]
    return [_kind(each) for each in branches if each != "null"] == ["record"]


def _array_of(schema: Any) -> Any:
    try:
        return fastavro.parse_schema({"type": "array", "items": schema})
    except (SchemaParseException, UnknownType) as error:
        raise ValueError(error) from None


class AvroFields:
    """Raises ValueError for a schema that it cannot step through, such as one that contains itself."""

    def __init__(self, parsed_schema: Any, routes: Iterable[Route]) -> None:
        schema: Any = fastavro.parse_schema(parsed_schema, expand=True)
        if _kind(schema) != "record" or {field["name"] for field in schema["fields"]} == ENVELOPE:
            raise ValueError("it is no event")
        self._paths = {tuple(route.steps) for route in routes}
        self._instructions: list[list[int]] = []
        # By the path of each marked field, the schema of an array of its values.
        self._fields: dict[tuple[str, ...], Any] = {}
        self._add_value(schema, path=())
        self._add(_END)
        self._program = np.array(self._instructions)

    def _add(self, kind: int, argument: int = 0) -> list[int]:
        self._instructions.append([kind, argument])
        return self._instructions[-1]

    def _add_value(self, schema: Any, path: tuple[str, ...] | None) -> None:
        """`path` is None within a value that is marked as a whole, or that no mapped path leads into."""
        kind = _kind(schema)
        if path and not any(each[: len(path)] == path for each in self._paths):
            path = None
        if path and (path in self._paths or not _is_record(schema)):
            first_mark = 2 * len(self._fields)
            self._fields[path] = _array_of(schema)
            self._add(_MARK, first_mark)
            self._add_value(schema, None)
            self._add(_MARK, first_mark + 1)
        elif kind == "record":
            for field in schema["fields"]:
                self._add_value(field["type"], None if path is None else (*path, field["name"]))
        elif kind == "union":
            self._add_union(schema, path)
        elif kind in ("array", "map"):
            self._add_items(schema)
        elif kind in ("string", "bytes"):
            self._add(_SKIP_TEXT)
        elif kind in ("int", "long", "enum"):
            self._add(_SKIP_NUMBER)
        elif kind == "fixed" or kind in _SIZES:
            self._add(_SKIP_BYTES, schema["size"] if kind == "fixed" else _SIZES[kind])
        else:
            raise ValueError(f"{kind} contains itself")

    def _add_union(self, branches: list[Any], path: tuple[str, ...] | None) -> None:
        self._add(_BRANCH, len(branches))
        jumps_in = [self._add(_JUMP) for _ in branches]
        jumps_out = []
        for branch, jump in zip(branches, jumps_in, strict=True):
            jump[1] = len(self._instructions)
            self._add_value(branch, None if branch == "null" else path)
            jumps_out.append(self._add(_JUMP))
        for jump in jumps_out:
            jump[1] = len(self._instructions)

    def _add_items(self, schema: Any) -> None:
        start = len(self._instructions)
        next_item = self._add(_NEXT_ITEM)
        if schema["type"] == "map":
            self._add(_SKIP_TEXT)
        self._add_value(schema["values" if schema["type"] == "map" else "items"], None)
        self._add(_JUMP, start)
        next_item[1] = len(self._instructions)

    def read(self, records: Packed) -> tuple[Bools, Callable[[Route], list[Any]]]:
        """Which of the records are whole, and what gives their values at a path. Raises whatever the library does."""
        marks = np.zeros((len(records), 2 * len(self._fields)), np.int64)
        fits, items_left = np.empty(len(records), bool), np.zeros(len(self._program), np.int64)
        data = np.frombuffer(records.data, np.uint8)
        _run_each(data, records.starts, records.ends, self._program, items_left, marks, fits)
        starts, ends = marks[fits, 0::2].T, marks[fits, 1::2].T
        columns = {}
        for (path, schema), own_starts, own_ends in zip(self._fields.items(), starts, ends, strict=True):
            tokens = Tokens.at(records.data, own_starts.copy(), own_ends - own_starts)
            columns[path] = _decoded(tokens, schema), tokens.codes

        def values_at(route: Route) -> list[Any]:
            for path, (distinct, codes) in columns.items():
                if tuple(route.steps[: len(path)]) == path:
                    if further_steps := route.steps[len(path) :]:
                        distinct = Walker(distinct).values_at(further_steps)
                    values: list[Any] = objects(distinct)[codes].tolist()
                    return values
            return [None] * int(fits.sum())

        return fits, values_at


def _decoded(tokens: Tokens, array_schema: Any) -> list[Any]:
    """The distinct values. One of no bytes is that of a field whose record is null."""
    given = np.count_nonzero(tokens.lengths)
    array = io.BytesIO()
    fastavro.schemaless_writer(array, "long", given)
    array.write(np.delete(np.frombuffer(tokens.text, np.uint8), tokens.starts + tokens.lengths).tobytes() + b"\0")
    array.seek(0)
    values: Any = fastavro.schemaless_reader(array, array_schema, None)
    for position in np.flatnonzero(tokens.lengths == 0):
        values.insert(position, None)
    return list(values)
