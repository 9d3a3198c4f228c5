"""Ids are text: 7 and "7" are one ad, and 0 is an id."""

import re
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from betastream.events.columns import Odd
from betastream.events.reasons import Reason
from betastream.settings import limits
from betastream.stats.arrays import Bools, Ints

KEY_SEPARATOR = "|"

_MACRO_NAME = r"[a-z_][a-z_ .:-]*\d{0,2}"
_PLACEHOLDER_PATTERNS = [
    # Blank, a dash, 0, or a nil UUID.
    r"[-0]*|\{[-0]+\}",
    r"-1|true|false|unknown|missing|null|nil|none|undefined|nan|n/a|\\n|\(not set\)|\(none\)|<nil>",
    # A macro that was never expanded: ${X}, {{x}}, %%X%%, and then $X, {X}, [X], __X__ and their URL encodings.
    r"\$\{[^{}\n]*\}|\{\{[^{}\n]*\}\}|%%[^%\n]*%%",
    rf"\${_MACRO_NAME}|\{{{_MACRO_NAME}\}}|\[{_MACRO_NAME}\]|__{_MACRO_NAME}__|(?:%24)?(?:%7b|%5b)+{_MACRO_NAME}(?:%7d|%5d)+",
]
_PLACEHOLDER = rf"[ \t]*(?:{'|'.join(_PLACEHOLDER_PATTERNS)})[ \t\r]*"
_IS_PLACEHOLDER = re.compile(_PLACEHOLDER, re.IGNORECASE).fullmatch
# The lookahead only saves time: most real ids start with zeros at most, and then a hexadecimal digit.
_HAS_PLACEHOLDER_LINE = re.compile(rf"\n(?!0*+[1-9a-eA-E])(?i:{_PLACEHOLDER})\n").search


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


def read_impression_ids(values: list[Any]) -> tuple[list[str], Bools]:
    """Each value as text, empty if it is missing or a placeholder, and which values were neither text nor numbers."""
    unusable = np.zeros(len(values), dtype=bool)
    texts = values
    if set(map(type, values)) != {str}:
        texts = [str(value) if type(value) in (str, int) else "" for value in values]
        unusable[:] = [value is Odd.VALUE for value in values]
    # One search over all ids is much faster than a match for each, and it rarely finds anything.
    if _HAS_PLACEHOLDER_LINE("\n".join(["", *filter(None, texts), ""])):
        placeholders = set(filter(_IS_PLACEHOLDER, set(texts)))
        texts = ["" if text in placeholders else text for text in texts]
    return texts, unusable


def join_key(parts: list[str]) -> str:
    """One id from several fields. Escaping keeps ("a|b", "c") apart from ("a", "b|c")."""
    if not all(parts):
        return ""
    return KEY_SEPARATOR.join(part.replace("\\", "\\\\").replace(KEY_SEPARATOR, "\\" + KEY_SEPARATOR) for part in parts)


def digests(impression_ids: Iterable[str]) -> Ints:
    """A row of 12 bytes for each: among a billion open ids, two share one with a chance of 1e-11."""
    packed = b"".join(
        [blake2b(text.encode("utf-8", "surrogatepass"), digest_size=12).digest() for text in impression_ids]
    )
    return np.frombuffer(packed, np.uint8).reshape(-1, 12)
