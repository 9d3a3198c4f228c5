"""What may be kept and logged of a record: the names and types of its fields, and none of its values."""

import re
from itertools import islice
from typing import Any

from betastream.events.decode.documents import opened, parse_json
from betastream.events.reasons import Unreadable
from betastream.settings import limits

_DEEPEST = 4
_MOST_FIELDS = 40
# An object may be keyed by data, such as e-mail addresses or ids, and those are no names.
_NAME = re.compile(r"[@$_]?[A-Za-z][A-Za-z_.-]{0,39}\d{0,2}")
_TYPES = {str: "text", int: "number", float: "number", bool: "flag", type(None): "null", dict: "{...}", list: "[...]"}


def outline(value: bytes) -> str:
    """Such as `{ad: {id: text}, at: number}`. Of a record that is not JSON, it gives only the size."""
    if len(value) > limits.RECORD_BYTES:
        return f"over {limits.RECORD_BYTES:,} bytes"
    try:
        return _outline(parse_json(value), depth=0)[: limits.REJECT_SHAPE_CHARACTERS]
    except Unreadable:
        return f"{len(value):,} bytes that are not JSON"


def _outline(node: Any, depth: int) -> str:
    node = opened(node)
    if isinstance(node, dict) and depth < _DEEPEST:
        fields = islice(node.items(), _MOST_FIELDS)
        named = (f"{key if _NAME.fullmatch(key) else '*'}: {_outline(child, depth + 1)}" for key, child in fields)
        return "{" + ", ".join(named) + "}"
    if isinstance(node, list) and node and depth < _DEEPEST:
        return f"[{_outline(node[0], depth + 1)}]"
    return _TYPES[type(node)]
