"""The ad server's events in Avro and in Protobuf, framed as Confluent's serializers do."""

import base64
import io
import json

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from tests.benchmarks.ad_server import AdServer, Spelling

_FIELD = descriptor_pb2.FieldDescriptorProto
_AVRO_TYPES = {str: "string", int: "long", float: "double", bool: "boolean", type(None): "string"}
_PROTOBUF_TYPES = {str: _FIELD.TYPE_STRING, int: _FIELD.TYPE_INT64, float: _FIELD.TYPE_DOUBLE, bool: _FIELD.TYPE_BOOL}
_OPTIONAL = {"consent", "referrer", "experiments", "deal"}


def _full_event():
    event = AdServer(Spelling(optional_fields=False)).impression(1, 0)
    event["user"]["audiences"], event["page"]["keywords"] = [1], ["x"]
    return event


def _avro_type(name, value):
    if isinstance(value, list):
        return {"type": "array", "items": _avro_type(name, value[0])}
    if not isinstance(value, dict):
        return _AVRO_TYPES[type(value)]
    fields = [{"name": key, "type": _avro_type(key, each)} for key, each in value.items()]
    for field in fields:
        if field["name"] in _OPTIONAL:
            field |= {"type": ["null", field["type"]], "default": None}
    return {"type": "record", "name": name.title(), "fields": fields}


def _header(registry, schema):
    registry.schemas.append(schema)
    return b"\0" + len(registry.schemas).to_bytes(4)


def avro_encoder(registry):
    schema = _avro_type("event", _full_event())
    header, parsed = _header(registry, {"schema": json.dumps(schema)}), fastavro.parse_schema(schema)

    def encode(event):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, event)
        return header + body.getvalue()

    return encode


def _add_message(file, name, document):
    message = file.message_type.add(name=name.title())
    for number, (key, value) in enumerate(document.items(), start=1):
        field = message.field.add(name=key, number=number, label=_FIELD.LABEL_OPTIONAL)
        if isinstance(value, list):
            field.label, value = _FIELD.LABEL_REPEATED, value[0]
        if isinstance(value, dict):
            field.type, field.type_name = _FIELD.TYPE_MESSAGE, f".{key.title()}"
            _add_message(file, key, value)
        else:
            field.type = _PROTOBUF_TYPES.get(type(value), _FIELD.TYPE_STRING)


def protobuf_encoder(registry):
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    _add_message(file, "event", _full_event())
    schema = {"schemaType": "PROTOBUF", "schema": base64.b64encode(file.SerializeToString()).decode()}
    # The zero says that the message is the first in its file.
    header, pool = _header(registry, schema) + b"\0", descriptor_pool.DescriptorPool()
    pool.Add(file)
    message_class = message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
    return lambda event: header + message_class(**event).SerializeToString()
