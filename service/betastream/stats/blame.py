"""Names the causes among units that overlap. A broken placement also drags down its ads, their campaigns and the store.

The counts come in parts, and a unit is a set of parts. Each cause that is found is taken out of what its parts are
expected to bring, and the others are then judged again.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from betastream.stats.arrays import Bools, Floats, Ints
from betastream.stats.onset import Onset, find_onset, measured_from
from betastream.stats.shifts import NO_WINDOW, find_shifts, lasting_window, may_shift
from betastream.stats.timeline import Timeline
from betastream.stats.windows import Direction, Noise, Series, Windows, ratio_of, sure

_MOST_ROUNDS = 100
# An onset is no longer estimated afresh once it is this long ago, unless the rate shifts again.
_SETTLED_DAYS = 20 / 1440
# A shift is over once it is back to normal by this many standard errors. Their difference keeps it from flapping.
_DOUBT_TO_OPEN, _DOUBT_TO_CLOSE = 0.5, 2
# A rival must explain this much more than a cause that is already known: a factor, and then log likelihood.
_INCUMBENT_FACTOR, _INCUMBENT_MARGIN = 1.25, 3
# A unit is not the cause if this share of it, beside smaller units that have shifted, is surely unharmed.
_UNHARMED_SHARE, _UNHARMED_LOG_RATIO = 0.1, 3


def membership(group: Ints, groups: int) -> sparse.csr_array:
    """A row for each group, with a 1 for each of its members. An entry of `group` below 0 is in none."""
    members = np.flatnonzero(group >= 0)
    return sparse.csr_array((np.ones(len(members)), (group[members], members)), (groups, len(group)))


class Units(NamedTuple):
    """Arrays with an entry for each unit."""

    members: sparse.csr_array
    """A row for each unit, with a 1 for each of its parts."""
    family: Ints
    """Units of one family, such as the campaigns, have no part in common."""
    concentration: Floats
    preference: Floats
    """A little above 1 for the units that should be blamed where several explain the same."""
    is_split: Bools
    piece: Ints
    """This has an entry for each part. A unit that `is_split` is taken out piece by piece, since a fault in one
    placement on one device must not leave that device to be blamed too."""
    began: Floats | None = None
    """The time before which nothing is expected of the unit, where its exposure does not show that."""


class Search(NamedTuple):
    """What to look for in one direction."""

    direction: Direction
    threshold: Floats
    """How unusual each unit's shift must be."""
    known: dict[int, float]
    """The onsets of the shifts that were found before, by unit."""


class Cause(NamedTuple):
    """A unit whose shift no other explains."""

    unit: int
    direction: Direction
    onset: Onset


class _Culprit(NamedTuple):
    """A cause as it stood before it was taken out. `exposure` has a row for each of its parts."""

    unit: int
    search: Search
    window: int
    windows: Windows
    exposure: Floats


class Inquiry:
    """One search for causes. `observed` and `exposure` have a row for each part, and `exposure` is changed.

    A shift that began before `fresh` is no cause, unless it is known. It may still explain others.
    """

    def __init__(
        self,
        observed: Floats,
        exposure: Floats,
        units: Units,
        timeline: Timeline,
        noise: Noise,
        fresh: float,
        searches: list[Search],
    ) -> None:
        self._observed = observed
        self._exposure = exposure
        self._units = units
        self._timeline = timeline
        self._noise = noise
        self._fresh = fresh
        self._series = Series(units.members @ observed, units.members @ exposure, units.concentration)
        self._searches = searches

        windows = self._windows(slice(None))
        self._is_suspect = np.logical_or.reduce([may_shift(windows, search.direction) for search in searches])
        self._is_suspect[[unit for search in searches for unit in search.known]] = True
        self._units_of_part = (sparse.diags_array(self._is_suspect.astype(float)) @ units.members).T.tocsr()
        # These have a row for each search, and a column for each unit.
        self._window = np.full((len(searches), len(units.family)), NO_WINDOW)
        self._unusual = np.zeros(self._window.shape)

    def causes(self) -> list[Cause]:
        """Call it once."""
        searches = self._searches
        self._judge(np.flatnonzero(self._is_suspect))
        culprits = []
        for _ in range(_MOST_ROUNDS):
            if not self._unusual.any():
                break
            number, lead = np.unravel_index(self._unusual.argmax(), self._unusual.shape)
            unit = self._culprit(int(lead), searches[number], self._window[number])
            if self._unusual[number, unit]:
                own, exposure = self._windows(np.array([unit])), self._exposure[self._parts(unit)]
                culprits.append(_Culprit(unit, searches[number], self._window[number, unit], own, exposure))
            self._judge(self._take_out(unit))

        causes_of_part = self._units.members[[each.unit for each in culprits]].sum(axis=0)
        causes = [Cause(each.unit, each.search.direction, self._onset(each, causes_of_part)) for each in culprits]
        known = {unit for search in searches for unit in search.known}
        return [each for each in causes if each.onset.time >= self._fresh or each.unit in known]

    def _windows(self, units: Ints | slice) -> Windows:
        return self._windows_of(self._series.of_units(units), units)

    def _windows_of_parts(self, unit: int, observed: Floats, exposure: Floats) -> Windows:
        """For some of the unit's parts together."""
        series = Series(observed.sum(axis=0)[None], exposure.sum(axis=0)[None], self._units.concentration[[unit]])
        return self._windows_of(series, slice(unit, unit + 1))

    def _windows_of(self, series: Series, units: Ints | slice) -> Windows:
        if self._units.began is not None:
            series = series._replace(exposure=series.exposure * self._timeline.share_after(self._units.began[units]))
        return Windows.of(series, self._timeline, self._noise)

    def _parts(self, unit: int) -> Ints:
        members = self._units.members
        return np.asarray(members.indices[members.indptr[unit] : members.indptr[unit + 1]])

    def _overlapping(self, unit: int) -> Ints:
        return np.flatnonzero(np.bincount(self._units_of_part[self._parts(unit)].indices))

    def _judge(self, units: Ints) -> None:
        """Finds the units' windows. Only those that are fresh or known count as unusual, and so lead to a cause."""
        self._window[:, units], self._unusual[:, units] = NO_WINDOW, 0
        units = units[self._is_suspect[units]]
        windows = self._windows(units)
        for number, search in enumerate(self._searches):
            window, unusual = find_shifts(windows, search.direction, search.threshold[units], _DOUBT_TO_OPEN)
            unusual *= self._timeline.starts[window] >= self._fresh
            for row in np.flatnonzero(np.isin(units, list(search.known)) & (unusual == 0)):
                own = windows.of_units(slice(row, row + 1))
                window[row] = lasting_window(own, search.direction, search.known[units[row]], _DOUBT_TO_CLOSE)
                unusual[row] = window[row] != NO_WINDOW
            self._window[number, units], self._unusual[number, units] = window, unusual

    def _culprit(self, lead: int, search: Search, shifted_window: Ints) -> int:
        """The unit that explains the lead's shift best. If that has a shift of its own, it becomes the lead."""
        tried = set()
        while lead not in tried and shifted_window[lead] != NO_WINDOW:
            tried.add(lead)
            lead = self._best_explanation(lead, shifted_window[lead], search, shifted_window != NO_WINDOW)
        return lead

    def _best_explanation(self, lead: int, window: int, search: Search, has_shifted: Bools) -> int:
        rivals = self._overlapping(lead)
        rivals = rivals[self._is_suspect[rivals]]
        windows = self._windows(rivals)
        observed, expected = windows.observed[:, window], windows.expected[:, window]
        gain = sure(observed, expected) * self._units.preference[rivals]
        gain = np.where(np.isin(rivals, list(search.known)), gain * _INCUMBENT_FACTOR + _INCUMBENT_MARGIN, gain)
        gain *= search.direction.passes(windows.ratio[:, window], search.direction.ends)
        for row in np.argsort(-gain)[: np.count_nonzero(gain)].tolist():
            if not self._is_partly_unharmed(rivals[row], window, observed[row], expected[row], has_shifted):
                return int(rivals[row])
        return lead

    def _is_partly_unharmed(self, unit: int, window: int, observed: float, expected: float, has_shifted: Bools) -> bool:
        """Two broken ads of three are two causes, though their campaign explains more than either."""
        parts, others = self._parts(unit), self._overlapping(unit)
        others = others[has_shifted[others] & (others != unit)]
        ratio = max(observed / expected, 0.01)
        for family in np.unique(self._units.family[others]):
            shifted_parts = self._units.members[others[self._units.family[others] == family]].indices
            rest = parts[~np.isin(parts, shifted_parts)]
            windows = self._windows_of_parts(unit, self._observed[rest], self._exposure[rest])
            rest_observed, rest_expected = windows.observed[0, window], windows.expected[0, window]
            for_unharmed = rest_expected * (ratio - 1) - rest_observed * np.log(ratio)
            if rest_expected > _UNHARMED_SHARE * expected and for_unharmed > _UNHARMED_LOG_RATIO:
                return True
        return False

    def _onset(self, culprit: _Culprit, causes_of_part: Floats) -> Onset:
        unit, search, window, own, exposure = culprit
        onset = find_onset(own, window, search.direction)
        # Another cause within the unit would blur the time, so that is taken from the parts that have no other.
        is_alone = causes_of_part[self._parts(unit)] == 1
        if not is_alone.all() and exposure[is_alone].sum() > exposure.sum() / 2:
            alone = self._windows_of_parts(unit, self._observed[self._parts(unit)[is_alone]], exposure[is_alone])
            onset = measured_from(own, find_onset(alone, window, search.direction).time, search.direction)
        if search.known.get(unit, 0) > -_SETTLED_DAYS:
            return onset
        settled = measured_from(own, search.known[unit], search.direction)
        has_worsened = search.direction.sign * (onset.ratio - search.direction.begins * settled.ratio) > 0
        return onset if has_worsened and onset.time > settled.time + _SETTLED_DAYS else settled

    def _take_out(self, unit: int) -> Ints:
        """Scales the exposure of the unit's parts, so that it has done just as expected. Returns the units affected."""
        parts, affected = self._parts(unit), self._overlapping(unit)
        _, piece = np.unique(self._units.piece[parts] * self._units.is_split[unit], return_inverse=True)
        pieces = membership(piece, piece.max() + 1)
        factor = ratio_of(pieces @ self._observed[parts], pieces @ self._exposure[parts])
        change = self._exposure[parts] * (factor[piece] - 1)
        self._exposure[parts] += change
        changed = self._series.exposure[affected] + self._units_of_part[parts].T.tocsr()[affected] @ change
        # What is left of a sum whose parts have all become 0 is only a rounding error.
        self._series.exposure[affected] = changed * (changed > 1e-9 * self._series.exposure[affected])
        self._is_suspect[unit] = False
        return affected
