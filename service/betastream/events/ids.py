"""Ids are text: 7 and "7" are one ad, and 0 is an id."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from betastream import limits
from betastream.arrays import Ints
from betastream.events.reasons import Reason

KEY_SEPARATOR = "|"


def read_ids(values: list[Any]) -> tuple[list[str], Ints]:
    """Each value as text, empty if missing or unusable, and the Reason that it is unusable or 0."""
    reasons = np.zeros(len(values), dtype=np.int8)
    try:
        "".join(values).encode()
    except (TypeError, UnicodeEncodeError):
        pass
    else:
        if max(map(len, values), default=0) <= limits.ID_CHARACTERS:
            return values, reasons
    texts = [value if type(value) is str else str(value) if type(value) is int else "" for value in values]
    for index, text in enumerate(texts):
        if not text:
            reasons[index] = 0 if values[index] in (None, "") else Reason.bad_id
        elif len(text) > limits.ID_CHARACTERS:
            texts[index], reasons[index] = "", Reason.id_too_long
        elif not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
            texts[index], reasons[index] = "", Reason.unencodable_id
    return texts, reasons


def join_key(parts: list[str]) -> str:
    """One id from several fields. Escaping keeps ("a|b", "c") apart from ("a", "b|c")."""
    if not all(parts):
        return ""
    return KEY_SEPARATOR.join(part.replace("\\", "\\\\").replace(KEY_SEPARATOR, "\\" + KEY_SEPARATOR) for part in parts)


def digests(impression_ids: Iterable[str]) -> Ints:
    """A row of 12 bytes for each: among a billion open ids, two share one with a chance of 1e-11."""
    packed = b"".join([blake2b(text.encode(), digest_size=12).digest() for text in impression_ids])
    return np.frombuffer(packed, np.uint8).reshape(-1, 12)
