"""The plain way to read a record: parse it whole, then walk to each field. It handles every shape."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from betastream.events.columns import Unset, usable
from betastream.events.interpret import RawEvents
from betastream.events.reasons import Reason, Unreadable
from betastream.events.rules import Rules
from betastream.settings import limits
from betastream.settings.mapping import alternatives

ENVELOPE = {"schema", "payload"}
"""The keys of Kafka Connect's envelope."""
_JSON = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")

Parse = Callable[[bytes], Any]
"""Turns a record's bytes into a document of dicts, lists and scalars, or raises Unreadable."""


def first_given(one: Any, other: Any) -> Any:
    """Chooses between the values of `a | b` in a mapping.

    Empty text is no value, since many producers write that for a missing field.
    """
    if one is None or one == "":
        return one if other is None else other
    if type(one) is Unset and other is not None and other != "" and type(other) is not Unset:
        return other
    return one


def _may_be_too_deep(value: bytes) -> bool:
    """A cheap test on the bytes. If it is false, the record is certainly within the limit on nesting."""
    return len(value) > 2 * limits.NESTING and value.count(b"{") + value.count(b"[") > limits.NESTING


def documents_in(text: str, gap: re.Pattern[str] = _SPACE) -> Iterator[tuple[Any, slice]]:
    """Each JSON value and its place in the text. A `gap` may lie around each. Raises JSONDecodeError."""
    start = 0
    while (start := cast(re.Match[str], gap.match(text, start)).end()) < len(text):
        document, end = _JSON.raw_decode(text, start)
        yield document, slice(start, end)
        start = end


def opened(node: Any) -> Any:
    """The object or array that a string holds as JSON. Any other value is returned as it is."""
    if isinstance(node, str) and node.lstrip().startswith(("{", "[")):
        try:
            return parse_json(node.encode("utf-8", "surrogateescape"))
        except (Unreadable, UnicodeEncodeError):
            return node
    return node


def events_of(document: Any, unwraps: bool = True) -> list[Any]:
    """The events in a record's document. `unwraps` takes Kafka Connect's envelope off. May raise Unreadable."""
    if unwraps and isinstance(document, dict) and document.keys() == ENVELOPE:
        document = document["payload"]
        if document is None:
            raise Unreadable(Reason.tombstone)
    document = opened(document)
    return list(map(opened, document)) if isinstance(document, list) else [document]


def _parse_leniently(value: bytes) -> Any:
    # Nearly every record is strict JSON, which msgspec reads in a third of the time.
    try:
        return msgspec.json.decode(value)
    except ValueError:
        documents = [each for each, _ in documents_in(value.decode("utf-8-sig", "surrogateescape"))]
    if len(documents) == 1:
        return documents[0]
    if not documents or not all(isinstance(each, dict) for each in documents):
        raise Unreadable(Reason.not_json)
    return documents


def parse_json(value: bytes) -> Any:
    """Parses a record leniently, so that NaN or a broken character in some other field does not cost the event.

    Several documents, one after the other, give a list. Raises Unreadable if the record is not JSON or is nested too
    deeply.
    """
    try:
        document = _parse_leniently(value)
    except RecursionError:
        raise Unreadable(Reason.too_deep) from None
    except ValueError:
        raise Unreadable(Reason.not_json) from None
    if _may_be_too_deep(value):
        level = [document]
        for _ in range(limits.NESTING):
            level = [child for node in level for child in _children(node)]
        if any(isinstance(node, dict | list) for node in level):
            raise Unreadable(Reason.too_deep)
    return document


def _children(node: Any) -> Iterable[Any]:
    if isinstance(node, dict):
        return node.values()
    return node if isinstance(node, list) else ()


def _unless_none(one: Any, other: Any) -> Any:
    return other if one is None else one


class Walker:
    """Finds the values at paths in many documents at once. A key may hold dots, and a string may hold JSON."""

    def __init__(self, nodes: list[Any]) -> None:
        self._nodes = nodes
        opened_nodes = (node if isinstance(node, dict) else opened(node) for node in nodes)
        self._objects = [node if isinstance(node, dict) else {} for node in opened_nodes]
        self._keys = set().union(*self._objects)
        self._children: dict[str, Walker] = {}

    def values_at(self, steps: list[str]) -> list[Any]:
        """Each document's value at the end of these keys, or None. Where several keys fit, the shortest goes first."""
        if not steps:
            return self._nodes
        found: list[Any] = []
        for length in range(1, len(steps) + 1):
            key = ".".join(steps[:length])
            if key in self._keys:
                values = self._values_below(key, steps[length:])
                found = list(map(_unless_none, found, values)) if found else values
        return found or [None] * len(self._nodes)

    def _values_below(self, key: str, steps: list[str]) -> list[Any]:
        if not steps:
            return [each.get(key) for each in self._objects]
        if key not in self._children:
            self._children[key] = Walker(self._values_below(key, []))
        return self._children[key].values_at(steps)


class Route(NamedTuple):
    """A path of the mapping, as keys."""

    starts_at_item: bool
    """Whether they lead on from an item of the array that the mapping goes through with `[]`."""
    steps: list[str]


def _route(path: str) -> Route:
    _, brackets, rest = path.rpartition("[]")
    return Route(bool(brackets), rest.removeprefix(".").split(".") if rest else [])


class DocumentReader:
    """Reads records of any shape and format. `Decoder` gives it those that the compiled reader does not take."""

    def __init__(self, rules: Rules, parse: Parse = parse_json) -> None:
        self._parse = parse
        paths = {role: alternatives(field) for role, field in rules.fields().items()}
        self.routes = {role: [_route(path) for path in options] for role, options in paths.items()}
        every_path = [path for options in paths.values() for path in options]
        # The settings allow only one array, so the first stands for all.
        arrays = [path.partition("[]")[0] for path in every_path if "[]" in path]
        self.steps_to_items = arrays[0].split(".") if arrays else None
        # Kafka Connect's envelope is taken off, unless the mapping itself goes through it.
        self.unwraps = not any(path.split(".")[0] == "payload" for path in every_path)

    def read(self, numbered: Iterable[tuple[int, bytes | None]], into: RawEvents) -> None:
        """Adds the events of each (record number, value). A record that gives none is added with its Reason."""
        records: list[int] = []
        pairs: list[tuple[Any, Any]] = []
        unreadable = {}
        for record, value in numbered:
            try:
                found = self._events(value)
            except Unreadable as error:
                unreadable[record] = error.reason
            else:
                pairs += found
                records += [record] * len(found)

        events, items = Walker([event for event, _ in pairs]), Walker([item for _, item in pairs])

        def values_at(route: Route) -> list[Any]:
            return (items if route.starts_at_item else events).values_at(route.steps)

        into.add(np.array(records, dtype=np.intp), self.columns(values_at))
        into.add_unreadable(unreadable)

    def columns(self, values_at: Callable[[Route], list[Any]]) -> dict[str, list[Any]]:
        """The usable values of each role that some row has."""
        found = {}
        for role, routes in self.routes.items():
            column, *options = map(values_at, routes)
            for option in options:
                if option.count(None) < len(option):
                    column = list(map(first_given, column, option))
            if column.count(None) < len(column):
                found[role] = usable(role, column)
        return found

    def _events(self, value: bytes | None) -> list[tuple[Any, Any]]:
        """Each event in a record, as its document and its item."""
        if value is None:
            raise Unreadable(Reason.tombstone)
        if len(value) > limits.RECORD_BYTES:
            raise Unreadable(Reason.oversized)
        pairs = []
        for event in events_of(self._parse(value), self.unwraps):
            items = opened(*Walker([event]).values_at(self.steps_to_items)) if self.steps_to_items else None
            if items and isinstance(items, list):
                pairs += [(event, item) for item in items]
            else:
                pairs.append((event, None))
        if not any(isinstance(event, dict) for event, _ in pairs):
            raise Unreadable(Reason.not_an_object)
        if len(pairs) > limits.EVENTS_PER_RECORD:
            raise Unreadable(Reason.too_many_items)
        return pairs
