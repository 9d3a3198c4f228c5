"""Which ads, or campaigns, get series of their own."""

from collections.abc import Collection

import numpy as np

from betastream.stats.arrays import Bools, Floats, Ints, Objects, among
from betastream.views.ordering import first_rows

_FLAG_MEMORY_MS = 600_000
_QUIET_TRAFFIC = 10


class Selection:
    """The pinned come first. Half of the places left are for the flagged, and all the rest for the busiest.

    Every series that comes or goes costs Prometheus memory. So a newcomer needs twice the traffic of the one it
    replaces, and one whose flag clears keeps its claim for ten minutes.
    """

    def __init__(self, places: int, pinned: Collection[str] = ()) -> None:
        self._places, self._pinned = places, frozenset(pinned)
        self._claims: dict[str, tuple[int, float]] = {}

    def choose(self, names: Objects, traffic: Floats, urgency: Ints, now_ms: float) -> Ints:
        """`urgency` is 2 for an alert, 1 for any other flag, else 0."""
        seated, claim = among(names, self._claims), urgency.copy()
        for row in np.flatnonzero(seated):
            had, since_ms = self._claims[names[row]]
            claim[row] = max(claim[row], had if now_ms - since_ms < _FLAG_MEMORY_MS else 0)
        key, chosen = -(traffic + _QUIET_TRAFFIC) * (1 + seated), np.zeros(len(names), dtype=bool)

        def seat(candidates: Bools, up_to: int) -> None:
            if (free := up_to - int(chosen.sum())) > 0:
                chosen[first_rows(key, names, np.flatnonzero(candidates & ~chosen), free)] = True

        seat(among(names, self._pinned), self._places)
        flagged_up_to = (self._places + int(chosen.sum()) + 1) // 2
        seat(claim == 2, flagged_up_to)
        seat(claim == 1, flagged_up_to)
        seat(~chosen, self._places)
        rows = np.flatnonzero(chosen)
        self._claims = {
            names[row]: self._claims[names[row]] if claim[row] > urgency[row] else (int(urgency[row]), now_ms)
            for row in rows
        }
        return rows
