"""Takes only the mapped fields from Protobuf messages. Making a whole document takes thirty times as long."""

from collections.abc import Callable, Iterable
from functools import partial
from math import isfinite
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor

from betastream.events.columns import Unset
from betastream.events.decode.documents import ENVELOPE, Route, Walker
from betastream.events.decode.packed import Packed
from betastream.stats.arrays import Bools

# JSON writes the values of these types in another way than Python holds them.
_RESPELLED = (FieldDescriptor.TYPE_ENUM, FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_FLOAT)


def _is_own_message(field: Any) -> bool:
    """Protobuf's well-known types have JSON forms of their own, such as text for a Timestamp."""
    return bool(field.message_type) and not field.is_repeated and field.message_type.file.package != "google.protobuf"


def _is_map_of_texts(field: Any) -> bool:
    entry = field.message_type
    return bool(entry and entry.GetOptions().map_entry) and all(each.type == each.TYPE_STRING for each in entry.fields)


def _spelled(message_class: Any, field: Any, value: Any) -> Any:
    """As the library's JSON form of a message has the value."""
    message = message_class(**{field.name: value})
    options = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
    return json_format.MessageToDict(message, **options)[field.name]


def _field_values(messages: list[Any], field: Any) -> list[Any]:
    """None for a field that is absent, and for a message that is."""
    get, name = attrgetter(field.name), field.name
    if field.has_presence:
        return [None if each is None or not each.HasField(name) else get(each) for each in messages]
    return [None if each is None else get(each) for each in messages]


def _as_documents(messages: list[Any], field: Any) -> list[Any]:
    values = _field_values(messages, field)
    spell: Callable[[Any], Any]
    if _is_own_message(field):
        return [None if each is None else {} for each in values]
    if field.message_type:
        is_time = field.message_type.name == "Timestamp"
        spell = dict if field.is_repeated else methodcaller("ToJsonString") if is_time else json_format.MessageToDict
        return [None if each is None else spell(each) for each in values]
    spell = partial(_spelled, type(next(filter(None, messages), None)), field)
    respelled = {each: spell(each) for each in set(values) - {None}} if field.type in _RESPELLED else {}
    if field.type == FieldDescriptor.TYPE_DOUBLE:
        respelled = {each: spell(each) for each in values if each and not isfinite(each)}
    if not field.has_presence:
        # A proto3 field at its default is not sent.
        respelled[field.default_value] = Unset(respelled.get(field.default_value, field.default_value))
    return list(map(respelled.get, values, values))


class ProtobufFields:
    """Raises ValueError if a path meets a repeated field, other than a map of texts that it leads into."""

    def __init__(self, message_class: Any, routes: Iterable[Route]) -> None:
        descriptor = message_class.DESCRIPTOR
        if descriptor.file.package == "google.protobuf" or set(descriptor.fields_by_name) == ENVELOPE:
            raise ValueError("it is no event")
        self._message_class = message_class
        self._fields = {tuple(route.steps): self._fields_along(route.steps) for route in routes}

    def _fields_along(self, steps: list[str]) -> list[Any]:
        """Up to the first that is no message of the schema's own. There are none if the path leads nowhere."""
        fields, descriptor = [], self._message_class.DESCRIPTOR
        for step in steps:
            if (field := descriptor.fields_by_name.get(step)) is None:
                return []
            fields.append(field)
            if field.is_repeated and not (_is_map_of_texts(field) and len(fields) < len(steps)):
                raise ValueError(f"{step} is repeated")
            if not _is_own_message(field):
                break
            descriptor = field.message_type
        return fields

    def read(self, records: Packed) -> tuple[Bools, Callable[[Route], list[Any]]]:
        """As `AvroFields.read`. One record that is not whole makes the library raise."""
        messages = list(map(self._message_class.FromString, records.unpacked(np.arange(len(records)))))
        # Several paths may lead through one message.
        parents: dict[tuple[Any, ...], list[Any]] = {(): messages}

        def values_at(route: Route) -> list[Any]:
            fields = tuple(self._fields[tuple(route.steps)])
            if not fields:
                return [None] * len(messages)
            for depth in range(1, len(fields)):
                if fields[:depth] not in parents:
                    parents[fields[:depth]] = _field_values(parents[fields[: depth - 1]], fields[depth - 1])
            values = _as_documents(parents[fields[:-1]], fields[-1])
            further_steps = route.steps[len(fields) :]
            return Walker(values).values_at(further_steps) if further_steps else values

        return np.ones(len(records), bool), values_at
