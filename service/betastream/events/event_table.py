"""A batch of events as columns, and its fold into counts per ad."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from betastream.counts import record as counts
from betastream.counts.record import AdCounts
from betastream.settings import Measure
from betastream.stats.arrays import Bools, Floats, Ints, Objects, Rows
from betastream.stats.samples import pooled

NO_AD = -1


@dataclass(frozen=True)
class Events:
    """One row per event, in the order read."""

    ads: Objects
    campaigns: list[str]
    """Sorted, so that a greater index is a greater name. The first is the empty name: no campaign."""
    record: Ints
    """The position, among the records read, of the one that held this event."""
    reason: Ints
    """0 if accepted, else a Reason."""
    ad: Ints
    campaign: Ints
    time_ms: Floats
    impressions: Floats
    clicks: Floats
    own_time: Bools
    """False where the event had no time, or one too far ahead, so that `time_ms` is Kafka's."""
    joinable: Bools
    impression_id: Objects
    """Only meaningful where `joinable`."""
    flaw: Ints
    """0, or the Reason that an accepted event's impression id or one of its measures was left out."""
    measures: dict[str, Measure]
    observed: dict[str, Floats]
    """For each measure, rows of (stated exposure, n, value)."""

    def __len__(self) -> int:
        return len(self.record)

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        columns = (
            field.name for field in fields(self) if field.name not in ("ads", "campaigns", "measures", "observed")
        )
        observed = {name: table[rows] for name, table in self.observed.items()}
        return replace(self, observed=observed, **{name: getattr(self, name)[rows] for name in columns})

    def separated(self) -> Self:
        """Single events, with each impression that says it was clicked as an impression and a click."""
        copies = 1 + (self.impressions * self.clicks > 0)
        second = np.zeros(copies.sum(), dtype=bool)
        second[np.cumsum(copies)[copies == 2] - 1] = True
        events = self[np.repeat(np.arange(len(self)), copies)]
        is_click = second | (events.impressions == 0)
        whole = np.repeat(copies == 1, copies)
        observed = {
            name: table * (whole | (is_click == (self.measures[name].event.lower() == "click")))[:, None]
            for name, table in events.observed.items()
        }
        return replace(
            events, impressions=events.impressions * ~is_click, clicks=events.clicks * is_click, observed=observed
        )

    @property
    def observes(self) -> Bools:
        """Which events tell some measure something."""
        return sum((table[:, 1] for table in self.observed.values()), np.zeros(len(self))) > 0

    @property
    def reason_or_flaw(self) -> Ints:
        return np.where(self.reason, self.reason, self.flaw)

    def compacted(self) -> Self:
        """Without the ads that no row names."""
        used, ad = np.unique(np.append(self.ad, NO_AD), return_inverse=True)
        return replace(self, ads=self.ads[used[1:]], ad=ad[:-1] + NO_AD)


def fold(events: Events) -> tuple[AdCounts, Ints]:
    """The counts of each ad among accepted events, and how many events each had.

    The result does not depend on the events' order. An ad's campaign is the one on its latest event
    that names any, and the greatest name on a tie. A joined click only names that of an ad which has no other.
    """
    size, ad, time = len(events.ads), events.ad, events.time_ms
    columns = np.zeros((counts.WIDTH, size))
    columns[counts.IMPRESSIONS] = np.bincount(ad, events.impressions, size)
    columns[counts.CLICKS] = np.bincount(ad, events.clicks, size)
    first, last = np.full(size, np.inf), columns[counts.LAST]
    np.minimum.at(first, ad, np.where(time > 0, time, np.inf))
    np.maximum.at(last, ad, time)
    columns[counts.FIRST] = np.where(last > 0, first, 0)

    age = np.where(time > 0, time - last[ad], -np.inf)
    clicked = np.flatnonzero(events.clicks)
    for index, half_life in enumerate(counts.HALF_LIVES_MS):
        weight = np.exp2(age / half_life)
        columns[counts.RECENT_IMPRESSIONS][index] = np.bincount(ad, weight * events.impressions, size)
        columns[counts.RECENT_CLICKS][index] = np.bincount(ad[clicked], weight[clicked] * events.clicks[clicked], size)

    campaign = np.zeros(size, dtype=np.intp)
    if len(events.campaigns) > 1:
        named_at = columns[counts.CAMPAIGN_TIME]
        naming_time = time * ~(events.joinable & (events.impressions == 0)) if events.joinable.any() else time
        np.maximum.at(named_at, ad, naming_time * (events.campaign > 0))
        latest = np.flatnonzero(naming_time == named_at[ad])
        np.maximum.at(campaign, ad[latest], events.campaign[latest])

    seen = np.bincount(ad, minlength=size)
    present = np.flatnonzero(seen)
    samples = {name: _sample(events, name, columns)[present] for name in events.measures}
    return AdCounts(events.ads[present], campaign[present], events.campaigns, columns.T[present], samples), seen[
        present
    ]


def _sample(events: Events, name: str, columns: Floats) -> Floats:
    measure, used = events.measures[name], np.flatnonzero(events.observed[name][:, 1])
    parts = np.column_stack([events.observed[name][used], np.zeros(len(used))])
    sample = pooled(parts, events.ad[used], len(events.ads), bool(measure.exposure))
    if measure.counted_per:
        sample[:, 0] = columns[counts.CLICKS if measure.counted_per == "click" else counts.IMPRESSIONS]
    return sample
