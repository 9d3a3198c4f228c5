"""A batch of events as columns, and its fold into counts per ad."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from betastream.arrays import Floats, Ints, Objects, Rows
from betastream.events import counts
from betastream.events.counts import AdCounts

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
    impression_id: Objects | None = None
    """Empty text where an event takes no part in the join; None if no event does."""

    def __len__(self) -> int:
        return len(self.record)

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            record=self.record[rows],
            reason=self.reason[rows],
            ad=self.ad[rows],
            campaign=self.campaign[rows],
            time_ms=self.time_ms[rows],
            impressions=self.impressions[rows],
            clicks=self.clicks[rows],
            impression_id=None if self.impression_id is None else self.impression_id[rows],
        )


def fold(events: Events) -> tuple[AdCounts, Ints]:
    """The counts of each ad among accepted events, and how many events each had.

    The result does not depend on the events' order. An ad's campaign is the one on its latest event
    that names any, and the greatest name on a tie.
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
        np.maximum.at(named_at, ad, time * (events.campaign > 0))
        latest = np.flatnonzero(time == named_at[ad])
        np.maximum.at(campaign, ad[latest], events.campaign[latest])

    seen = np.bincount(ad, minlength=size)
    present = np.flatnonzero(seen)
    return AdCounts(events.ads[present], campaign[present], events.campaigns, columns.T[present]), seen[present]
