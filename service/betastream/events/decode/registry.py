"""Records in Confluent's framing, read through confluent-kafka's deserializers.

Such a record starts with a header: a zero byte, and four bytes with the id of its schema in the registry. Newer
producers may write a one and the schema's GUID instead.
"""

import io
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.common._httpx_compat import httpx
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf import empty_pb2, json_format, message_factory
from google.protobuf.message import Message

from betastream.events.columns import Unset
from betastream.events.decode.documents import parse_json
from betastream.events.decode.packed import Packed
from betastream.events.reasons import Reason, SchemaUnavailable, Unreadable
from betastream.runtime.tls import EXCLUDED_CHECKS
from betastream.settings.schema import Registry

_SCHEMA_NOT_FOUND = 40403
# A schema that the registry lacks is not asked for again this soon, so that bad records cannot flood the registry.
_UNKNOWN_SECONDS = 10
_MOST_UNKNOWN_SCHEMAS = 10_000
_HEADER_BYTES = {b"\0": 5, b"\1": 17}
_SCHEMA_TYPES = {"avro": "AVRO", "protobuf": "PROTOBUF", "json-schema": "JSON"}


def _client(registry: Registry) -> Any:
    url = registry.url and registry.url.get_secret_value()
    config: dict[str, Any] = {"url": url, "timeout": 4, "max.retries": 0}
    if registry.password:
        config["basic.auth.user.info"] = f"{registry.username}:{registry.password.get_secret_value()}"
    if registry.ca_file:
        config["ssl.ca.location"] = str(registry.ca_file)
    client: Any = SchemaRegistryClient.new_client(config)
    client._rest_client.verify.verify_flags &= ~EXCLUDED_CHECKS
    return client


class _Protobuf:
    """The library's deserializer wants a generated class, so each message type gets one from its own schema."""

    def __init__(self, client: Any) -> None:
        self._deserializer = cache(lambda kind: ProtobufDeserializer(kind, {"use.deprecated.format": False}, client))
        self.resolver: Any = self._deserializer(empty_pb2.Empty)
        self._classes: dict[tuple[Any, ...], Any] = {}

    def message_class(self, value: bytes) -> Any:
        header = SchemaId("PROTOBUF")
        header.from_bytes(io.BytesIO(value))
        key = (header.id, header.guid, *(header.message_indexes or ()))
        if key not in self._classes:
            schema = self.resolver._get_writer_schema(header, None, fmt="serialized")
            file, pool = self.resolver._get_parsed_schema(schema)
            kind = self.resolver._get_message_desc(pool, pool.FindFileByName(file.name), header.message_indexes)
            self._classes[key] = message_factory.GetMessageClass(kind)
        return self._classes[key]

    def __call__(self, value: bytes) -> Any:
        message = self._deserializer(self.message_class(value))(value)
        document = json_format.MessageToDict(message, preserving_proto_field_name=True)
        _add_unset_fields(document, message)
        return document


@lru_cache(maxsize=1000)
def _unset_fields(message_class: Any) -> dict[str, Unset]:
    defaults = json_format.MessageToDict(
        message_class(), always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return {name: Unset(default) for name, default in defaults.items()}


def _add_unset_fields(document: dict[str, Any], message: Any) -> None:
    """A proto3 field at its default is not sent, yet `click: false` and the id 0 can be values."""
    # Protobuf's well-known types have JSON forms of their own, such as text for a Timestamp.
    if message.DESCRIPTOR.file.package == "google.protobuf":
        return
    for field, value in message.ListFields():
        if isinstance(value, Message):
            _add_unset_fields(document[field.name], value)
        elif field.message_type:
            # This is a repeated field or a map. The document's parts are in the order of the message's items.
            parts = document[field.name]
            items = value
            if isinstance(parts, dict):
                parts = parts.values()
                items = items.values()
            for part, item in zip(parts, items, strict=True):
                if isinstance(item, Message):
                    _add_unset_fields(part, item)
    document.update(_unset_fields(message.__class__) | document)


class RegistryParser:
    """Parses Avro, Protobuf or JSON Schema records into documents, in the place of `parse_json`."""

    def __init__(self, record_format: str, registry: Registry) -> None:
        client = _client(registry)
        self.record_format = record_format
        self._schema_type = _SCHEMA_TYPES[record_format]
        self._unknown_until: dict[bytes, float] = {}
        self._deserialize: Callable[[bytes], Any]
        if record_format == "avro":
            self._deserialize = AvroDeserializer(client)
        elif record_format == "protobuf":
            self._deserialize = _Protobuf(client)
        else:
            config = {"validate": False, "subject.name.strategy": lambda *_: None}
            self._deserialize = JSONDeserializer(None, None, client, config, json_decode=parse_json)

    def __call__(self, value: bytes) -> Any:
        """The record's document. This blocks while it fetches a schema that it has not seen.

        Raises Unreadable if the record is at fault, and SchemaUnavailable if the registry is.
        """
        size = _HEADER_BYTES.get(value[:1], len(value))
        header = value[:size]
        if len(value) < size or value[:1] not in _HEADER_BYTES or self._unknown_until.get(header, 0) > time.monotonic():
            raise Unreadable(Reason.undecodable)
        try:
            return self._deserialize(value)
        except Unreadable:
            raise
        except SchemaRegistryError as error:
            # Any other refusal, such as a wrong password or path, says nothing about the record.
            if error.error_code != _SCHEMA_NOT_FOUND:
                raise SchemaUnavailable(f"the schema registry answers HTTP {error.http_status_code}") from None
            if len(self._unknown_until) > _MOST_UNKNOWN_SCHEMAS:
                self._unknown_until.clear()
            self._unknown_until[header] = time.monotonic() + _UNKNOWN_SECONDS
        except httpx.HTTPError as error:
            # Any other error's own words may quote the address, with its password.
            cause = str(error) if str(error).startswith("[SSL") else type(error).__name__
            raise SchemaUnavailable(f"cannot reach the schema registry: {cause}") from None
        except Exception:
            # Broken bytes make the three libraries raise almost anything, unless it was the registry's answer.
            self._require_schema(header)
        raise Unreadable(Reason.undecodable)

    def headers_of(self, records: Packed) -> list[bytes]:
        """What comes before each record's body. It is of no use for a record that is not framed."""
        data = np.frombuffer(records.data, np.uint8)
        ends = records.starts + np.where(data[records.starts], _HEADER_BYTES[b"\1"], _HEADER_BYTES[b"\0"])
        if self._schema_type == "PROTOBUF":
            # A count follows, and then that many indexes that say which message of the schema it is.
            ends += 1 + data[ends] // 2
        return [records.data[start:end] for start, end in zip(records.starts.tolist(), ends.tolist(), strict=True)]

    def has_schema_of(self, value: bytes) -> bool:
        """Whether the record names a schema of this format. Blocks and raises as a call does."""
        with suppress(Unreadable):
            self(value)
        header = value[: _HEADER_BYTES.get(value[:1], 0)]
        return bool(header) and self._unknown_until.get(header, 0) < time.monotonic() and self._require_schema(header)

    def schema_of(self, value: bytes) -> Any:
        """For a record whose schema it has: fastavro's schema, or the class of its Protobuf message.

        Raises ValueError if there is no such message, or `headers_of` would cut its header short.
        """
        deserializer: Any = self._deserialize
        schema_id = SchemaId(self._schema_type)
        try:
            header_bytes = schema_id.from_bytes(io.BytesIO(value)).tell()
            message_class = deserializer.message_class(value) if self._schema_type == "PROTOBUF" else None
        except Exception as error:
            raise ValueError(error) from None
        if [value[:header_bytes]] != self.headers_of(Packed.of([value])):
            raise ValueError("an index takes several bytes")
        return message_class or deserializer._get_parsed_schema(deserializer._get_writer_schema(schema_id, None))

    def _require_schema(self, header: bytes) -> bool:
        """Whether the registry has it, in this format. Raises SchemaUnavailable if that is unclear, or it is broken."""
        resolver: Any = getattr(self._deserialize, "resolver", self._deserialize)
        schema_id = SchemaId("AVRO")
        schema_id.from_bytes(io.BytesIO(header))
        name = f"schema {schema_id.guid or schema_id.id}"
        is_protobuf = self._schema_type == "PROTOBUF"
        try:
            schema = resolver._get_writer_schema(schema_id, None, "serialized" if is_protobuf else None)
        except Exception as error:
            if getattr(error, "error_code", None) == _SCHEMA_NOT_FOUND:
                return False
            raise SchemaUnavailable(f"the schema registry's answer for {name} is not a schema") from None
        # A record of another format has strayed into the topic, which must not stop for it.
        if schema.schema_str and (schema.schema_type or "AVRO") != self._schema_type:
            return False
        try:
            resolver._get_parsed_schema(schema)
        except Exception:
            advice = "; the registry must answer format=serialized, and older ones give .proto text" * is_protobuf
            raise SchemaUnavailable(f"the schema registry's {name} cannot be parsed{advice}") from None
        return True
