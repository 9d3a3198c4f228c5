"""A sample of records as columns, one for each path that leads to text, a number or a flag."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from betastream.events.columns import Unset
from betastream.events.decode.documents import Parse, events_of, opened
from betastream.events.ids import read_impression_ids
from betastream.events.reasons import Unreadable

_DEEPEST = 8
_MOST_FIELDS = 2000
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def words_of(name: str) -> list[str]:
    """The words of a name such as ad.creativeID or AD_SHOWN, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def rank_of(name: str, hints: str, unless: str = "") -> int:
    """0 if the name has none of the `hints` or one of the words in `unless`, and otherwise more for an earlier hint.

    A word may have its plural s, or an id at its end as in adid.
    """
    words = {form for word in words_of(name) for form in (word, word.removesuffix("s"), word.removesuffix("id"))}
    if not words.isdisjoint(unless.split()):
        return 0
    return max((rank for rank, hint in enumerate(reversed(hints.split()), start=1) if hint in words), default=0)


@dataclass(frozen=True)
class Field:
    """One path, and what the events have there."""

    path: str
    values: dict[int, Any]
    """By the number of the event. Those that lack it are left out."""

    @property
    def name(self) -> str:
        """The last step, with the one before if it says nothing by itself, as in creative.id."""
        *parents, last = self.path.split(".")
        is_bare = set(words_of(last)) <= {"id", "ref", "key", "code", "name", "uuid", "no", "number", "type", "kind"}
        return ".".join([*parents[-1:], last]) if is_bare else last

    @cached_property
    def distinct(self) -> set[Any]:
        return set(self.values.values())

    @cached_property
    def ids(self) -> dict[int, str]:
        """The values that can be ids, as text."""
        texts, _ = read_impression_ids(list(self.values.values()))
        return {event: text for event, text in zip(self.values, texts, strict=True) if text}

    @property
    def is_count(self) -> bool:
        return all(type(value) is int and 0 <= value < 10**9 for value in self.distinct)

    def share_of(self, events: Collection[int]) -> float:
        """The share of those events that have it."""
        return sum(map(self.values.__contains__, events)) / max(len(events), 1)


def fields_of(records: Iterable[bytes | None], parse: Parse) -> tuple[list[Field], int]:
    """The fields of the records, and the number of their events. Records that cannot be parsed are left out."""
    events: list[dict[str, Any]] = []
    for record in filter(None, records):
        with suppress(Unreadable):
            events += [each for each in events_of(parse(record)) if isinstance(each, dict)]
    columns: dict[str, dict[int, Any]] = {}
    for number, event in enumerate(events):
        for path, value in _leaves(event, ()):
            if path in columns or len(columns) < _MOST_FIELDS:
                columns.setdefault(path, {})[number] = value
    return [Field(path, values) for path, values in columns.items()], len(events)


def _leaves(node: Any, steps: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """The first item of an array stands for all of them."""
    node = opened(node.default if type(node) is Unset else node)
    if isinstance(node, list):
        if node and "[]" not in "".join(steps):
            yield from _leaves(node[0], (*steps[:-1], steps[-1] + "[]"))
    elif isinstance(node, dict):
        for key, child in node.items() if len(steps) < _DEEPEST else ():
            # A path cannot spell any other key.
            if re.fullmatch(r"[^\s.|\[\]]+([ .][^\s.|\[\]]+)*", str(key)) and str(key).isprintable():
                yield from _leaves(child, (*steps, str(key)))
    elif node is not None and node != "":
        yield ".".join(steps), node if isinstance(node, str | int | float) else str(node)
