"""A batch of events as columns."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from itertools import count
from typing import Any, Self

import numpy as np

from betastream.events.reasons import Reason
from betastream.settings import Measure
from betastream.stats.arrays import Bools, Floats, Ints, Objects, Rows, objects

NO_AD = -1
_NOT_COLUMNS = ("ads", "campaigns", "segments", "measures", "observed")


@dataclass(frozen=True)
class Events:
    """One row per event, in the order read."""

    ads: Objects
    campaigns: list[str]
    """Sorted, so that a greater index is a greater name. The first is the empty name: no campaign."""
    segments: list[str]
    """Names such as `placement=footer`. The first is empty, and stands for no value."""
    record: Ints
    """The position, among the records read, of the one that held this event."""
    reason: Ints
    """0 if accepted, else a Reason."""
    ad: Ints
    """An index into `ads`, or NO_AD."""
    campaign: Ints
    """An index into `campaigns`."""
    segment: Ints
    """A column for each dimension, with indexes into `segments`."""
    time_ms: Floats
    impressions: Floats
    clicks: Floats
    retracted: Floats
    """The clicks that it takes back. Such an event has no impressions or clicks, and is never folded."""
    own_time: Bools
    """False where the event had no time, or one too far ahead, so that `time_ms` is Kafka's."""
    joinable: Bools
    """Whether it has an impression id, and so goes through the join."""
    impression_id: Objects
    """Only meaningful where `joinable`."""
    digest: Ints
    """A row of bytes for each impression id, by which the join knows it. It is zeros unless `joinable`."""
    event_id: Objects
    """Empty where the event has none."""
    flaw: Ints
    """0, or the Reason that an accepted event's impression id or one of its measures was left out."""
    measures: dict[str, Measure]
    observed: dict[str, Floats]
    """For each measure, rows of (stated exposure, n, value)."""

    def __len__(self) -> int:
        return len(self.record)

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        size = len(self.reason[rows])
        columns = {name: _rows_of(getattr(self, name), rows, size) for name in _column_names()}
        observed = {name: table[rows] for name, table in self.observed.items()}
        return replace(self, observed=observed, **columns)

    def separated(self) -> Self:
        """With each impression that says it was clicked as two rows: an impression, and then a click."""
        is_both = (self.impressions > 0) & (self.clicks > 0)
        if not is_both.any():
            return self
        source_row = np.repeat(np.arange(len(self)), np.where(is_both, 2, 1))
        events = self[source_row]
        is_second = np.append(False, source_row[1:] == source_row[:-1])[: len(events)]
        is_click = is_second | (events.impressions == 0)

        observed = {}
        for name, table in events.observed.items():
            measures_clicks = self.measures[name].event.lower() == "click"
            keeps_value = ~is_both[source_row] | (is_click == measures_clicks)
            observed[name] = table * keeps_value[:, None]
        impressions = np.where(is_click, 0, events.impressions)
        clicks = np.where(is_click, events.clicks, 0)
        return replace(events, impressions=impressions, clicks=clicks, observed=observed)

    @property
    def observes(self) -> Bools:
        """Which events tell some measure something."""
        return sum((table[:, 1] for table in self.observed.values()), np.zeros(len(self))) > 0

    @property
    def reason_or_flaw(self) -> Ints:
        return np.where(self.reason, self.reason, self.flaw)

    @property
    def is_rejected(self) -> Bools:
        """Which events have a reason or a flaw that `is_rejection`."""
        return self.reason_or_flaw > Reason.dropped

    def compacted(self) -> Self:
        """Without the ads that no row names."""
        named = self.ad != NO_AD
        used, renumbered = np.unique(self.ad[named], return_inverse=True)
        ad = np.full(len(self), NO_AD)
        ad[named] = renumbered
        return replace(self, ads=self.ads[used], ad=ad)


def _column_names() -> list[str]:
    return [field.name for field in fields(Events) if field.name not in _NOT_COLUMNS]


def blank(value: Any, size: int) -> Any:
    """A column with that value in every row, which takes no memory. It stays so when rows are picked or added."""
    return np.broadcast_to(value, (size, *np.shape(value)[1:]))


def _is_blank(column: Any) -> bool:
    return len(column) > 1 and not column.strides[0] and column.size > 0


def _rows_of(column: Any, rows: Rows, size: int) -> Any:
    if _is_blank(column):
        return blank(column[:1], size)
    # For a column of several numbers, `take` is many times as fast as an index.
    return column[rows] if isinstance(rows, slice) else column.take(rows, axis=0)


def _concatenated(columns: list[Any]) -> Any:
    first = columns[0][:1]
    if all(_is_blank(column) and np.array_equal(column[:1], first) for column in columns):
        return blank(first, sum(map(len, columns)))
    return np.concatenate(columns)


class EventCollector:
    """Puts tables of events together. Each ad is kept once, however many of them name it."""

    def __init__(self) -> None:
        self.size = 0
        self._ads: defaultdict[str, int] = defaultdict(count().__next__)
        self._parts: list[Events] = []
        self._longest_id = 0

    def add(self, events: Events) -> None:
        numbers = np.fromiter(map(self._ads.__getitem__, events.ads), np.intp, len(events.ads))
        named = events.ad != NO_AD
        ad = np.full(len(events), NO_AD)
        ad[named] = numbers[events.ad[named]]
        self._parts.append(replace(events, ads=objects([]), ad=ad))
        self._longest_id = max([self._longest_id, *map(len, events.ads[:100])])
        self.size += len(events)

    def names_bytes(self, least_each: int) -> float:
        """Roughly what the ids of its ads take, and the names of its campaigns and segments."""
        # Each table still has its own list of those.
        other_names = sum(len(part.campaigns) + len(part.segments) for part in self._parts)
        bytes_each = max(self._longest_id, least_each)
        return (len(self._ads) + other_names) * bytes_each

    def take(self) -> Events:
        """All the rows, in the order added. There must be a table, and the collector is of no use afterwards."""
        parts = self._parts
        self._parts = []
        campaigns = sorted({name for part in parts for name in part.campaigns})
        segments = list(dict.fromkeys(name for part in parts for name in part.segments))
        names = set(_column_names()) - {"campaign", "segment"}
        columns = {name: _concatenated([getattr(part, name) for part in parts]) for name in names}
        return Events(
            ads=objects(list(self._ads)),
            campaigns=campaigns,
            campaign=_renumbered([(part.campaigns, part.campaign) for part in parts], campaigns),
            segments=segments,
            segment=_renumbered([(part.segments, part.segment) for part in parts], segments),
            measures=parts[0].measures,
            observed={name: np.concatenate([part.observed[name] for part in parts]) for name in parts[0].observed},
            **columns,
        )


def _renumbered(parts: list[tuple[list[str], Ints]], names: list[str]) -> Ints:
    """Each part is names and indexes into them. The result has indexes into `names`."""
    number = {name: position for position, name in enumerate(names)}
    return np.concatenate([np.array([number[name] for name in own], np.int32)[indexes] for own, indexes in parts])
