"""Where and when some ads ran, in the finest strata that the history has: each combination, by the hour or the day."""

from typing import NamedTuple, Self

import numpy as np

from betastream.counts.buckets import HOURS_KEPT
from betastream.counts.record import AdCounts
from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.blame import membership
from betastream.stats.windows import ratio_of


class Slots(NamedTuple):
    """The stretches of time: first the days, and then the hours. A day holds only what is in none of the hours."""

    day: Ints
    hour: Ints
    """The numbers of the last entries, which are hours."""

    @property
    def days(self) -> int:
        return len(self.day) - len(self.hour)


class Showings(NamedTuple):
    """An entry for each ad in each stratum in which it was shown."""

    ad: Ints
    slot: Ints
    stratum: Ints
    """Numbered from 0."""
    clicks: Floats
    impressions: Floats

    def only(self, chosen: Bools) -> Self:
        return type(self)(
            self.ad[chosen], self.slot[chosen], self.stratum[chosen], self.clicks[chosen], self.impressions[chosen]
        )


def latest_slots(counts: AdCounts, days_kept: int) -> Slots | None:
    """Those that end with the ads' last event, for which all of them still have their buckets. None without days."""
    if not counts.days.impressions.any():
        return None
    calendar = counts.calendar
    hours = int(calendar.hour(counts.last_ms.max())) + np.arange(1 - HOURS_KEPT, 1)
    last_day = max(int(counts.days.number.max()), int(calendar.day_of_hour(hours)[-1]))
    days = last_day + np.arange(1 - max(days_kept, 3), 1)
    return Slots(np.concatenate([days, calendar.day_of_hour(hours)]), hours)


def showings_of(counts: AdCounts, slots: Slots | None) -> Showings:
    """Without slots, the lifetime counts are one. What is in no cell is a combination of its own."""
    clicks, impressions = _tables(counts, slots)
    ad, combination = np.arange(len(counts)), np.zeros(len(counts), np.intp)
    if counts.cells and _clicks_have_segments(counts, counts.cells.counts):
        cells, of_ad = counts.cells, membership(counts.cells.ad, len(counts))
        cell_clicks, cell_impressions = _tables(cells.counts, slots)
        # A retraction that names no segment leaves its ad with fewer clicks than its cells have.
        cell_clicks = cell_clicks * np.minimum(ratio_of(clicks, of_ad @ cell_clicks), 1)[cells.ad]
        clicks = np.vstack([np.maximum(clicks - of_ad @ cell_clicks, 0), cell_clicks])
        impressions = np.vstack([np.maximum(impressions - of_ad @ cell_impressions, 0), cell_impressions])
        ad, combination = np.concatenate([ad, cells.ad]), np.concatenate([combination, cells.counts.campaign + 1])
    row, slot = np.nonzero(impressions)
    _, stratum = np.unique(combination[row] * impressions.shape[1] + slot, return_inverse=True)
    return Showings(ad[row], slot, stratum, clicks[row, slot], impressions[row, slot])


def _clicks_have_segments(counts: AdCounts, cells: AdCounts) -> bool:
    """Where only impressions name their segments, no cell could tell the ads apart."""
    return bool(cells.clicks.sum() * counts.impressions.sum() >= cells.impressions.sum() * counts.clicks.sum() / 2)


def _tables(counts: AdCounts, slots: Slots | None) -> tuple[Floats, Floats]:
    """Clicks and impressions, with a row for each record and a column for each slot."""
    if slots is None:
        return counts.clicks[:, None], counts.impressions[:, None]
    by_day = counts.days.tables(slots.days, np.full(len(counts), slots.day[slots.days - 1]))
    by_hour = counts.hours.tables(HOURS_KEPT, np.full(len(counts), slots.hour[-1]))
    day_of_hour = slots.day[slots.days :] - slots.day[0]
    tables = []
    for days, hours in zip(by_day, by_hour, strict=True):
        in_hours = floats(membership(day_of_hour, slots.days) @ hours)
        # A retraction that has only a date leaves its day with fewer clicks than its hours have.
        hours = hours * np.minimum(ratio_of(days, in_hours), 1)[day_of_hour]
        tables.append(np.vstack([np.maximum(days - in_hours, 0), hours]).T)
    return tables[0], tables[1]
