"""Which ads, or campaigns, get series of their own."""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Bools, Floats, Ints, Objects, among
from betastream.views.ordering import first_rows

_FLAG_MEMORY_MS = 600_000
_QUIET_TRAFFIC = 10


class Urgency(IntEnum):
    """How strong a claim to series of its own an ad's flags give it."""

    NONE = 0
    FLAGGED = 1
    ALERTING = 2


class _Claim(NamedTuple):
    urgency: int
    at_ms: float


class Selection:
    """The pinned come first. Half of the places left are for the flagged, and all the rest for the busiest.

    Every series that comes or goes costs Prometheus memory. So a newcomer needs twice the traffic of the one it
    replaces, and one whose flag clears keeps its claim for ten minutes.
    """

    def __init__(self, places: int, pinned: Collection[str] = ()) -> None:
        self._places = places
        self._pinned = frozenset(pinned)
        self._claims: dict[str, _Claim] = {}

    def choose(self, names: Objects, traffic: Floats, urgency: Ints, now_ms: float) -> Ints:
        """The rows that get series. Each array has a row for each ad, or for each campaign."""
        had_place = among(names, self._claims)
        claimed = urgency.copy()
        for row in np.flatnonzero(had_place):
            claim = self._claims[names[row]]
            if now_ms - claim.at_ms < _FLAG_MEMORY_MS:
                claimed[row] = max(claimed[row], claim.urgency)
        priority = (traffic + _QUIET_TRAFFIC) * np.where(had_place, 2, 1)
        chosen = np.zeros(len(names), dtype=bool)

        def fill(candidates: Bools, up_to: int) -> None:
            free = up_to - int(chosen.sum())
            if free > 0:
                chosen[first_rows(-priority, names, np.flatnonzero(candidates & ~chosen), free)] = True

        fill(among(names, self._pinned), up_to=self._places)
        half_of_the_rest = (self._places + int(chosen.sum()) + 1) // 2
        fill(claimed == Urgency.ALERTING, up_to=half_of_the_rest)
        fill(claimed == Urgency.FLAGGED, up_to=half_of_the_rest)
        fill(~chosen, up_to=self._places)

        rows = np.flatnonzero(chosen)
        self._claims = {
            names[row]: self._claims[names[row]] if claimed[row] > urgency[row] else _Claim(int(urgency[row]), now_ms)
            for row in rows
        }
        return rows
