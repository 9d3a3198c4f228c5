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
DIGEST_BYTES = 12

# A placeholder is what a producer writes when it has no impression id. Joining on one would merge unrelated events.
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
    """Reads the ids of ads or campaigns.

    Returns each value as text, which is empty if it is missing or unusable, and the Reason that it is unusable, or 0.
    """
    reasons = np.zeros(len(values), dtype=np.int8)
    if _are_usable_texts(values):
        return values, reasons
    texts = [str(value) if type(value) in (str, int) else "" for value in values]
    for index, text in enumerate(texts):
        if not text:
            if values[index] not in (None, ""):
                reasons[index] = Reason.bad_id
        elif len(text) > limits.ID_CHARACTERS:
            texts[index] = ""
            reasons[index] = Reason.id_too_long
        elif not text.isascii() and _has_surrogate(text):
            texts[index] = ""
            reasons[index] = Reason.unencodable_id
    return texts, reasons


def _are_usable_texts(values: list[Any]) -> bool:
    """Checks all values at once, which spares the usual batch a loop in Python."""
    try:
        "".join(values).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return max(map(len, values), default=0) <= limits.ID_CHARACTERS


def _has_surrogate(text: str) -> bool:
    """Broken bytes are decoded as lone surrogates, which UTF-8 cannot encode."""
    return any("\ud800" <= character <= "\udfff" for character in text)


def read_impression_ids(values: list[Any]) -> tuple[list[str], Bools]:
    """Each value as text, empty if it is missing or a placeholder, and which values were neither text nor numbers."""
    unusable = np.zeros(len(values), dtype=bool)
    texts = values
    if set(map(type, values)) != {str}:
        texts = [str(value) if type(value) in (str, int) else "" for value in values]
        unusable[:] = [value is Odd.VALUE for value in values]
    # One search over all ids is much faster than a match for each, and it rarely finds anything.
    one_id_a_line = "\n".join(["", *filter(None, texts), ""])
    if _HAS_PLACEHOLDER_LINE(one_id_a_line):
        placeholders = set(filter(_IS_PLACEHOLDER, set(texts)))
        texts = ["" if text in placeholders else text for text in texts]
    return texts, unusable


def join_key(parts: Iterable[str]) -> str:
    """One id from several fields. Escaping keeps ("a|b", "c") apart from ("a", "b|c")."""
    escaped = (part.replace("\\", "\\\\").replace(KEY_SEPARATOR, "\\" + KEY_SEPARATOR) for part in parts)
    return KEY_SEPARATOR.join(escaped)


def digests(impression_ids: Iterable[str]) -> Ints:
    """A row of 12 hashed bytes for each id, which the join keeps in place of the id.

    Among a billion open ids, two share a digest with a chance of 1e-11.
    """
    # Copying a hash takes a third less time than making one.
    new_hash = blake2b(digest_size=DIGEST_BYTES).copy
    hashes = []
    for text in impression_ids:
        own = new_hash()
        own.update(text.encode("utf-8", "surrogatepass"))
        hashes.append(own.digest())
    return np.frombuffer(b"".join(hashes), np.uint8).reshape(-1, DIGEST_BYTES)


def id_numbers(id_digests: Ints) -> Ints:
    """The first 8 bytes of each digest as one number, which is quick to sort."""
    return np.ascontiguousarray(id_digests[:, :8]).view(np.uint64).ravel()
