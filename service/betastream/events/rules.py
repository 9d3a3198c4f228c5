"""How a source's values are read, one value at a time."""

import fnmatch
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any, Literal

import numpy as np

from betastream.events.columns import Odd
from betastream.settings import Mapping, Measure
from betastream.settings.measure import measure_fields

_TRUTH = {"1": 1.0, "1.0": 1.0, "true": 1.0, "yes": 1.0, "0": 0.0, "0.0": 0.0, "false": 0.0, "no": 0.0}
_CANONICAL_SPELLINGS = {"true": "1", "1.0": "1", "false": "0", "0.0": "0"}
# Any other unknown type may be an event, such as a conversion, whose producer fills in an unused click flag.
_AD_FORMATS = """
    banner display image text search shopping html html5 rich?media native video audio carousel story interstitial
    rewarded popup popunder push leaderboard skyscraper rectangle billboard pre*roll mid*roll in*stream out*stream
""".split()  # noqa: SIM905
_NEVER = "(?!)"
UNUSABLE = -np.inf
"""Stands for a value that is there but cannot be read. NaN stands for one that is missing."""


class Kind(IntEnum):
    """What an event's type field says that it is. OTHER is a type that the settings do not mention."""

    MISSING = 0
    IMPRESSION = 1
    CLICK = 2
    OTHER = 3
    MEASURED = 4
    """The event is neither an impression nor a click, but a measure follows its type."""
    RETRACTION = 5
    AD_FORMAT = 6
    """The field names the ad's format, so only a click flag or counts can say what happened."""


@dataclass(frozen=True)
class Rules:
    """Everything that decides how a source's values are read."""

    mapping: Mapping
    join: Literal["off", "named clicks", "all"] = "all"
    """Which clicks are joined. One that names no ad can only be joined where one shard holds every ad."""
    measures: dict[str, Measure] = field(default_factory=dict)
    is_table: bool = False
    """Whether the source is a CSV file or the like, where counts of 0 are always meant."""

    def fields(self) -> dict[str, str]:
        """The field of each role that has to be read: those of the mapping that are in use, and the measures'."""
        fields = self.mapping.fields()
        if self.join == "off":
            del fields["impression_id"]
            fields.pop("event_id", None)
        if self.mapping.every_record_is:
            del fields["type"]
        return fields | measure_fields(self.measures)

    def kind(self, value: Any) -> Kind:
        """The kind of an event whose type field holds `value`."""
        mapping = self.mapping
        if mapping.every_record_is:
            stated = mapping.every_record_is.upper()
            if stated in ("IMPRESSION", "CLICK", "RETRACTION"):
                return Kind[stated]
        elif value is None or value == "":
            return Kind.MISSING
        elif matches(mapping.retraction_types, value):
            return Kind.RETRACTION
        elif matches(mapping.impression_types, value):
            return Kind.IMPRESSION
        elif matches(mapping.click_types, value):
            return Kind.CLICK
        is_measured = any(self.feeds(measure, value) for measure in self.measures.values())
        if is_measured:
            return Kind.MEASURED
        # Whoever lists types of their own has said that the field names events.
        names_format = mapping.impression_types == ("impression",) and matches(_AD_FORMATS, value)
        return Kind.AD_FORMAT if names_format else Kind.OTHER

    def feeds(self, measure: Measure, value: Any) -> bool:
        """Whether an event whose type field holds `value` is one that the measure follows."""
        return matches([measure.event], self.mapping.every_record_is or value)


def _spelling(value: Any) -> str:
    """Letter case is ignored, and true is 1: a Column cannot tell True from 1 either."""
    text = str(value).strip().lower()
    return _CANONICAL_SPELLINGS.get(text, text)


@cache
def _prepared(patterns: tuple[str, ...]) -> tuple[list[str], re.Pattern[str]]:
    """The word of each pattern like `*bot*`, which is far quicker to look for; and one expression for the others."""
    words, expressions = [], []
    for pattern in map(_spelling, patterns):
        if anywhere := re.fullmatch(r"\*([^*?]*)\*", pattern):
            words.append(anywhere[1])
        else:
            # A bracket is escaped, since fnmatch would take it for the start of a set of characters.
            expressions.append(fnmatch.translate(pattern.replace("[", "[[]")))
    return words, re.compile("|".join(expressions) or _NEVER)


def matches(patterns: Iterable[str], value: Any) -> bool:
    """Whether the value fits one of the patterns, in which `*` and `?` are wildcards. A missing value fits none."""
    if value is None or value == "":
        return False
    text = _spelling(value)
    words, expression = _prepared(tuple(patterns))
    return any(map(text.__contains__, words)) or expression.match(text) is not None


def read_flag(value: Any) -> float:
    """A click flag as 1 or 0. It is NaN if missing, and UNUSABLE if it means neither yes nor no."""
    if value is None or value == "":
        return np.nan
    return _TRUTH.get(str(value).strip().lower(), UNUSABLE)


def read_number(value: Any) -> float:
    """A number, or its text, as a float. It is NaN if missing, and UNUSABLE if it is not a finite number."""
    if value is None or value == "":
        return np.nan
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return UNUSABLE
    return number if math.isfinite(number) else UNUSABLE


def read_count(value: Any) -> float:
    """Like `read_number`, but a fraction is UNUSABLE, and a word such as "yes" or "no" is 1 or 0."""
    if value is Odd.UNSET_COUNT:
        return 0
    number = read_number(value)
    if number == UNUSABLE:
        return read_flag(value)
    return number if number.is_integer() or math.isnan(number) else UNUSABLE
