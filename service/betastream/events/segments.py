"""A segment is one value of a dimension, and is named like `placement=footer`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from betastream.events.columns import Column, Odd
from betastream.events.event_table import Events
from betastream.events.ids import read_ids
from betastream.stats.arrays import Ints

OTHER_VALUES = "__other__"
Admit = Callable[[list[str]], Collection[str]]
"""Takes names in the order of their claim to a place, and returns those that have one, among others."""


def dimension_of(segment: str) -> str:
    """The part of a segment's name before the first equals sign."""
    return segment.partition("=")[0]


def read_segments(columns: dict[str, Column], size: int) -> tuple[list[str], Ints]:
    """The `segments` and `segment` of Events, from a column for each dimension."""
    names = {"": 0}
    segment = np.zeros((size, len(columns)), np.int32)
    for position, (dimension, column) in enumerate(columns.items()):
        texts, problems = read_ids(list(map(_text, column.distinct())))
        values = (OTHER_VALUES if problem else text for text, problem in zip(texts, problems.tolist(), strict=True))
        numbers = [names.setdefault(value and f"{dimension}={value}", len(names)) for value in values]
        segment[:, position] = np.array(numbers)[column.codes(size)]
    return list(names), segment


def _text(value: Any) -> str:
    """A Column cannot tell true from 1 or 1.0, so all three are spelled alike."""
    if value is None or isinstance(value, Odd):
        return ""
    is_whole = not isinstance(value, str) and value % 1 == 0
    return str(int(value) if is_whole else value).strip()


def capped(events: Events, admit: Admit) -> Events:
    """The events, with OTHER_VALUES for each value that finds no place.

    Only accepted events claim places, and their most frequent values come first.
    """
    if len(events.segments) == 1:
        return events
    frequency = np.bincount(events.segment[events.reason == 0].ravel(), minlength=len(events.segments))
    frequency[0] = 0
    by_frequency = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)].tolist()
    admitted = admit([events.segments[number] for number in by_frequency])

    names = {"": 0}
    renumbered = np.zeros(len(events.segments), np.int32)
    for number in by_frequency:
        name = events.segments[number]
        name = name if name in admitted else f"{dimension_of(name)}={OTHER_VALUES}"
        renumbered[number] = names.setdefault(name, len(names))
    return replace(events, segments=list(names), segment=renumbered[events.segment])


def with_room(wanted: Iterable[str], known: Collection[str], most_values: int) -> list[str]:
    """Those of the `wanted` names that are new, as far as their dimensions have room beside the `known` ones."""
    values = Counter(map(dimension_of, known))
    found = []
    for name in wanted:
        if name not in known and values[dimension_of(name)] < most_values:
            values[dimension_of(name)] += 1
            found.append(name)
    return found
