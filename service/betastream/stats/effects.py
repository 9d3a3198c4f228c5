"""How segments move CTRs. An ad's CTR in a cell is its own rate times the cell's effect. See docs/segments.md."""

from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Floats, Ints, floats

NO_SEGMENT = -1
_ROUNDS = 20
# Every effect is shrunk as if it had this many more clicks, all as expected.
SHRINKAGE_CLICKS = 10


class CellCounts(NamedTuple):
    """Lifetime counts, with an entry for each cell. Ads and combinations are numbered from 0."""

    ad: Ints
    combination: Ints
    clicks: Floats
    impressions: Floats


def fit_effects(cells: CellCounts, segments: Ints) -> Floats:
    """Each segment's effect, by iterative proportional fitting. In each dimension they average 1 over the impressions.

    `segments` has a row for each combination and a column for each dimension, with a segment's number or NO_SEGMENT.
    """
    # The last entry is that of NO_SEGMENT.
    effects = np.ones(segments.max(initial=NO_SEGMENT) + 2)
    ads, combinations = int(cells.ad.max()) + 1, len(segments)
    clicks_of_ad = np.bincount(cells.ad, cells.clicks, ads)
    clicks = np.bincount(cells.combination, cells.clicks, combinations)
    impressions = np.bincount(cells.combination, cells.impressions, combinations)
    impressions_per_click = (impressions.sum() + 1) / (clicks.sum() + 1)

    for _ in range(_ROUNDS):
        effect = effects[segments].prod(axis=1)[cells.combination]
        rate = (clicks_of_ad + 1) / (np.bincount(cells.ad, cells.impressions * effect, ads) + impressions_per_click)
        at_no_effect = np.bincount(cells.combination, cells.impressions * rate[cells.ad], combinations)
        for segment in segments.T:
            expected = at_no_effect * effects[segments].prod(axis=1) / effects[segment]
            named = segment != NO_SEGMENT
            own, position = np.unique(segment[named], return_inverse=True)
            sums = (floats(np.bincount(position, each[named])) for each in (clicks, expected, impressions))
            effects[own] = _relative(*sums)
    return effects[:-1]


def _relative(observed: Floats, expected: Floats, impressions: Floats) -> Floats:
    """The effects of one dimension. If its clicks never name it, they are all 1."""
    expected = expected * observed.sum() / max(expected.sum(), 1e-9)
    effects = (observed + SHRINKAGE_CLICKS) / (expected + SHRINKAGE_CLICKS)
    return floats(effects / np.average(effects, weights=impressions + 1e-9))


def own_effects(cells: CellCounts, usual: Floats) -> Floats:
    """Each cell's effect on its own ad: the `usual` one of its combination, moved by the cell's own clicks."""
    effect = usual[cells.combination]
    exposure = cells.impressions * effect
    rate = np.bincount(cells.ad, cells.clicks) / np.maximum(np.bincount(cells.ad, exposure), 1e-9)
    surprise = (cells.clicks + SHRINKAGE_CLICKS) / (exposure * rate[cells.ad] + SHRINKAGE_CLICKS)
    return floats(effect * np.where(cells.impressions > 0, surprise, 1))
