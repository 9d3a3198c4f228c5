"""The retractions in one file. Those with an impression id find their click there, as in store/lua/clicked_ids.lua."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from betastream.counts.calendar import HOUR_MS, Calendar
from betastream.counts.retractions import Retractions
from betastream.events.event_table import Events
from betastream.events.ids import id_numbers
from betastream.stats.arrays import among


class FileRetractions:
    """Give it all retractions with `add`, then the joined events with `find_clicks`, and then take the `result`."""

    def __init__(self) -> None:
        self._parts = [Retractions.none()]
        self._wanted: set[int] = set()
        self._clicks: defaultdict[int, list[tuple[float, str, str, float]]] = defaultdict(list)
        self.skipped: Counter[str] = Counter()

    def add(self, events: Events) -> None:
        self._parts.append(part := Retractions.of(events))
        self._wanted.update(id_numbers(part.digest[part.has_id]).tolist())

    def find_clicks(self, events: Events) -> None:
        """Notes the time, ad, combination and weight of those of a FileJoin's clicks that are retracted."""
        if not self._wanted:
            return
        clicks = events[events.clicks > 0]
        clicks = clicks[among(clicks.impression_id, self._wanted)]
        own = Retractions.of(replace(clicks, joinable=np.zeros(len(clicks), bool), retracted=clicks.clicks))
        for number, *click in zip(
            clicks.impression_id, own.time_ms, own.ad_id, own.combination, own.clicks, strict=True
        ):
            self._clicks[number].append(tuple(click))

    def result(self, own_calendar: Calendar) -> Retractions:
        """Without copies, and each as its click was counted if the file has that.

        If all the times are midnights in `own_calendar`, in whose zone they were read, they are only dates.
        """
        found = Retractions.joined(self._parts)
        found = found[np.argsort(found.time_ms, kind="stable")]
        times_ms = found.time_ms[found.has_hour]
        if (own_calendar.day(times_ms) != own_calendar.day(times_ms - 1)).all():
            found.has_hour[:] = False
        numbers = id_numbers(found.digest).tolist()
        seen = set()
        is_copy = np.zeros(len(found), bool)
        for row in np.flatnonzero(found.has_id).tolist():
            clicks = [click for click in self._clicks.get(numbers[row], ()) if found.ad_id[row] in ("", click[1])]
            if len({ad_id for _, ad_id, _, _ in clicks}) == 1:
                found.time_ms[row], found.ad_id[row], found.combination[row], found.clicks[row] = min(clicks)
                found.has_hour[row] = found.time_ms[row] > 0
            is_copy[row] = (numbers[row], found.ad_id[row]) in seen
            seen.add((numbers[row], found.ad_id[row]))
        self.skipped["duplicate"] += int(is_copy.sum())
        return found[~is_copy]


def on_their_dates(retractions: Retractions, own_calendar: Calendar, calendar: Calendar) -> Retractions:
    """Moves each that has only a date to the noon of that date in the history's `calendar`."""
    is_date = (retractions.time_ms > 0) & ~retractions.has_hour
    dates, position = np.unique(own_calendar.day(retractions.time_ms[is_date]), return_inverse=True)
    noons_ms = np.array([calendar.start_of_day_ms(date) + 12 * HOUR_MS for date in dates.tolist()])
    time_ms = retractions.time_ms.copy()
    time_ms[is_date] = noons_ms[position]
    return replace(retractions, time_ms=time_ms)
