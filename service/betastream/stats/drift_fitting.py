"""Learns the drift from ads' own days, by maximising the one-day-ahead predictive likelihood on a grid."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import special

from betastream.stats.beta import Beta
from betastream.stats.current import DailyCounts, current_ctr, filtered, predictive_rate
from betastream.stats.drift import USUAL_DRIFT, Drift

_GRIDS = (
    (0, 0.0001, 0.0003, 0.001, 0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3),
    (0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1),
    (0, 0.03, 0.1, 0.3, 0.6, 1, 2, 4, 10, 30, 100),
)
# Each step away from the usual drift must gain this much log likelihood, so that a few days cannot lead far.
_STEP_COST = 0.5
# An ad whose CTR broke by this factor has a fault, which says nothing of how the others drift.
_FAULT_RATIO = 4

_GridPoint = tuple[int, ...]
_USUAL: _GridPoint = tuple(grid.index(value) for grid, value in zip(_GRIDS, USUAL_DRIFT, strict=True))
_NONE: _GridPoint = (0, 0, 0)


def fit_drift(prior: Beta, counts: DailyCounts) -> Drift | None:
    """Climbs the grid from the usual drift. None if no ad has a day that could have been predicted."""
    ratio = current_ctr(prior, counts, USUAL_DRIFT).break_ratio
    sound = ~((ratio < 1 / _FAULT_RATIO) | (ratio > _FAULT_RATIO))
    prior, counts = prior[sound], counts.of_ads(sound)
    predictable = counts.predictable
    if not predictable.any():
        return None
    impressions = counts.impressions[predictable]
    clicks = np.minimum(counts.clicks[predictable], impressions)

    @cache
    def score(point: _GridPoint) -> float:
        drift = _drift_at(point)
        level = filtered(prior, counts, drift).before_day[predictable]
        rate = predictive_rate(level, drift.daily_noise, drift.clumping, impressions)
        # The binomial coefficient is the same at every point, so it is left out.
        after = rate.update(clicks, impressions)
        log_likelihood = special.betaln(after.alpha, after.beta) - special.betaln(rate.alpha, rate.beta)
        steps = sum(abs(own - usual) for own, usual in zip(point, _USUAL, strict=True))
        return float(log_likelihood.sum()) - _STEP_COST * steps

    best = _USUAL
    while score(neighbour := max(_neighbours(best), key=score)) > score(best):
        best = neighbour
    return _drift_at(max(best, _NONE, key=score))


def _drift_at(point: _GridPoint) -> Drift:
    return Drift(*(float(grid[position]) for grid, position in zip(_GRIDS, point, strict=True)))


def _neighbours(point: _GridPoint) -> Iterator[_GridPoint]:
    for axis, grid in enumerate(_GRIDS):
        for position in (point[axis] - 1, point[axis] + 1):
            if 0 <= position < len(grid):
                yield (*point[:axis], position, *point[axis + 1 :])
