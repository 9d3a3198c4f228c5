"""Which ads' CTRs have dropped, spiked or worn out, allowing for their mix of segments and for the time of day."""

from typing import NamedTuple

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.parts import Patterns, parts_of
from betastream.scoring.periods import Periods
from betastream.stats.arrays import Bools, Floats
from betastream.stats.fatigue import fatigued
from betastream.stats.onset import find_onset
from betastream.stats.shifts import NO_WINDOW, Shifts, find_shifts
from betastream.stats.windows import DROP, SPIKE, Noise, Series, Windows

# How unusual a shift must be to flag an ad. It is over once it is back to normal by this many standard errors.
_DROP_THRESHOLD, _SPIKE_THRESHOLD = 4.5, 10
_DOUBT = 1.5
# An ad with fewer clicks in all has no past that it could leave.
_LEAST_CLICKS = 15
# A drop that began longer ago is taken for a part of the ad's fatigue, if it has that.
_SUDDEN_DAYS = 2


class ChangeFlags(NamedTuple):
    """An entry for each ad."""

    drop: Bools
    spike: Bools
    fatigue: Bools
    clicks_in_drop: Floats
    impressions_in_drop: Floats
    """With `clicks_in_drop`, the counts since a drop of the last two days, at an average time of day. Else 0."""


class Change(NamedTuple):
    """One ad's drop or spike."""

    since_ms: float
    ratio: float


class _AdTests(NamedTuple):
    windows: Windows
    drops: Shifts
    spikes: Shifts
    flags: ChangeFlags


class AdChanges:
    """Judges any ads of one store at one moment."""

    def __init__(self, periods: Periods, patterns: Patterns) -> None:
        self._periods = periods
        self._patterns = patterns
        self._noise = Noise.of_clicks(patterns.drift, patterns.rhythm.ctr_noise)

    def flags(self, counts: AdCounts) -> ChangeFlags:
        found = ChangeFlags(*np.zeros((3, len(counts)), bool), *np.zeros((2, len(counts))))
        oldest_ms = self._periods.time_ms(self._periods.timeline.period_starts[1])
        rows = np.flatnonzero((counts.clicks >= _LEAST_CLICKS) & (counts.last_ms >= oldest_ms))
        if len(rows):
            for own, part in (counts if len(rows) == len(counts) else counts[rows]).chunks():
                for of_all, of_part in zip(found, self._tested(part).flags, strict=True):
                    of_all[rows[own]] = of_part
        return found

    def changes(self, counts: AdCounts) -> list[Change]:
        """For a few thousand ads at most, which all have a drop or a spike."""
        windows, drops, spikes, flags = self._tested(counts)
        found = []
        for row, has_dropped in enumerate(flags.drop):
            direction, shifts = (DROP, drops) if has_dropped else (SPIKE, spikes)
            onset = find_onset(windows.of_units(slice(row, row + 1)), shifts.window[row], direction)
            found.append(Change(self._periods.time_ms(onset.time), onset.ratio))
        return found

    def _tested(self, counts: AdCounts) -> _AdTests:
        periods, patterns = self._periods, self._patterns
        timeline = periods.timeline
        parts = parts_of(counts, periods, patterns.mix)
        clicks, impressions = parts.by_ad(parts.clicks), parts.by_ad(parts.weighted_impressions)
        exposure = periods.with_cycle(impressions, patterns.rhythm)
        windows = Windows.of(Series(clicks, exposure, np.ones(len(counts))), timeline, self._noise)
        drops = find_shifts(windows, DROP, _DROP_THRESHOLD, _DOUBT)
        spikes = find_shifts(windows, SPIKE, _SPIKE_THRESHOLD, _DOUBT)

        fatigue = fatigued(clicks @ periods.by_day, impressions @ periods.by_day, patterns.peers, patterns.drift)
        is_sudden = timeline.starts[drops.window] > -_SUDDEN_DAYS
        drop = (drops.window != NO_WINDOW) & (is_sudden | ~fatigue)
        # An ad that has had both is flagged for the later.
        spike = spikes.window > np.where(drop, drops.window, NO_WINDOW)
        drop &= ~spike

        fresh = np.flatnonzero(drop & is_sudden)
        in_window = (timeline.until_now * windows.scale).T[drops.window[fresh]]
        at_own_mix = periods.with_cycle(parts.by_ad(parts.impressions)[fresh], patterns.rhythm)
        in_drop = np.zeros((2, len(counts)))
        in_drop[:, fresh] = (clicks[fresh] * in_window).sum(axis=1), (at_own_mix * in_window).sum(axis=1)
        return _AdTests(windows, drops, spikes, ChangeFlags(drop, spike, fatigue, *in_drop))
