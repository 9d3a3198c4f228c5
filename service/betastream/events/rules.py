"""How a source's values are read, one value at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Any, Literal

import numpy as np

from betastream.events.columns import Odd
from betastream.settings import Mapping, Measure
from betastream.settings.measure import measure_fields

_TRUTH = {"1": 1.0, "1.0": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "0.0": 0.0, "false": 0.0, "no": 0.0}
UNUSABLE = -np.inf


class Kind(IntEnum):
    MISSING = 0
    IMPRESSION = 1
    CLICK = 2
    OTHER = 3
    MEASURED = 4
    """Neither, but it feeds a measure."""


@dataclass(frozen=True)
class Rules:
    """Everything that decides how a source's values are read."""

    mapping: Mapping
    join: Literal["off", "named clicks", "all"] = "all"
    """A click that names no ad can only be joined where one shard holds every ad."""
    measures: dict[str, Measure] = field(default_factory=dict)
    is_table: bool = False

    def fields(self) -> dict[str, str]:
        unused = {"impression_id"} if self.join == "off" else set()
        if self.mapping.every_record_is:
            unused.add("type")
        return {role: path for role, path in self.mapping.fields().items() if role not in unused} | measure_fields(
            self.measures
        )

    def kind(self, value: Any) -> Kind:
        """`value` is the event's type."""
        mapping = self.mapping
        if mapping.every_record_is:
            if (own := mapping.every_record_is.upper()) in ("IMPRESSION", "CLICK"):
                return Kind[own]
        elif value is None or value == "":
            return Kind.MISSING
        elif matches(mapping.impression_types, value):
            return Kind.IMPRESSION
        elif matches(mapping.click_types, value):
            return Kind.CLICK
        return Kind.MEASURED if any(self.feeds(each, value) for each in self.measures.values()) else Kind.OTHER

    def feeds(self, measure: Measure, value: Any) -> bool:
        return matches([measure.event], self.mapping.every_record_is or value)


def _spelling(value: Any) -> str:
    """Letter case is ignored, and true is 1: a Column cannot tell True from 1 either."""
    text = str(value).strip().lower()
    return {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}.get(text, text)


def matches(patterns: Iterable[str], value: Any) -> bool:
    if value is None or value == "":
        return False
    return any(fnmatchcase(_spelling(value), _spelling(pattern).replace("[", "[[]")) for pattern in patterns)


def read_flag(value: Any) -> float:
    return np.nan if value is None or value == "" else _TRUTH.get(str(value).strip().lower(), UNUSABLE)


def read_number(value: Any) -> float:
    """NaN if there is none."""
    if value is None or value == "":
        return np.nan
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return UNUSABLE
    return number if math.isfinite(number) else UNUSABLE


def read_count(value: Any) -> float:
    if value is Odd.UNSET_COUNT:
        return 0
    number = read_number(value)
    if number == UNUSABLE:
        return read_flag(value)
    return number if number.is_integer() or math.isnan(number) else UNUSABLE
