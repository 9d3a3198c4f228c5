"""Ads' counts over time, cut into parts that can be added up to any ad, campaign or segment.

A part is a cell, or what is left of an ad beside its cells. An ad without cells is one part.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.record import AdCounts
from betastream.scoring.mix import Mix
from betastream.scoring.periods import Periods
from betastream.stats.arrays import Floats, Ints, floats
from betastream.stats.blame import membership
from betastream.stats.drift import USUAL_DRIFT, Drift
from betastream.stats.fatigue import Peers, peers_of
from betastream.stats.rhythm import Rhythm
from betastream.stats.timeline import DECAYED_DAY

# Impressions that are in no cell are taken to be spread like about this many of the ad's first that are in one.
_FIRST_IMPRESSIONS = 500


@dataclass(frozen=True)
class Patterns:
    """What is usual in a store, against which changes are judged. The defaults know of nothing."""

    rhythm: Rhythm = field(default_factory=Rhythm)
    mix: Mix = field(default_factory=Mix)
    peers: Peers = field(default_factory=Peers)
    drift: Drift = USUAL_DRIFT


class Parts(NamedTuple):
    """A row for each part: first one for each ad, and then one for each cell. The tables have a Timeline's columns."""

    ad: Ints
    clicks: Floats
    impressions: Floats
    effect: Floats
    """What the part's segments do to its ad's CTR."""

    @property
    def weighted_impressions(self) -> Floats:
        """The impressions that would have brought the same clicks without those effects."""
        return self.impressions * self.effect[:, None]

    def by_ad(self, table: Floats) -> Floats:
        ads = int(self.ad.max(initial=-1)) + 1
        return table if ads == len(self.ad) else floats(membership(self.ad, ads) @ table)


def parts_of(counts: AdCounts, periods: Periods, mix: Mix) -> Parts:
    """Ads and their cells are read at different moments, so what is left of an ad stops at 0."""
    ads, cells = len(counts), counts.cells
    clicks, impressions = periods.tables(counts)
    if not cells:
        return Parts(np.arange(ads), clicks, impressions, np.ones(ads))

    cell_clicks, cell_impressions = periods.tables(cells.counts)
    effect, of_ad = mix.of_cells(cells), membership(cells.ad, ads)
    in_cells = of_ad @ cell_impressions
    is_early = (in_cells.cumsum(axis=1) - in_cells < _FIRST_IMPRESSIONS)[:, :DECAYED_DAY]
    weighted = of_ad.multiply(effect) @ cell_impressions
    early_weighted, early = ((table[:, :DECAYED_DAY] * is_early).sum(axis=1) + 1e-9 for table in (weighted, in_cells))
    return Parts(
        ad=np.concatenate([np.arange(ads), cells.ad]),
        clicks=np.vstack([_rest(clicks, of_ad @ cell_clicks), cell_clicks]),
        impressions=np.vstack([_rest(impressions, in_cells), cell_impressions]),
        effect=np.concatenate([early_weighted / early, effect]),
    )


def learn_patterns(counts: AdCounts, store_hours: Buckets, periods: Periods, drift: Drift) -> tuple[Patterns, Parts]:
    """From the watched ads, or a file's busiest. It also returns their parts, which take long to make."""
    mix = Mix.learned_from(counts.cells)
    parts = parts_of(counts, periods, mix)
    clicks, impressions = (parts.by_ad(table @ periods.by_day) for table in (parts.clicks, parts.weighted_impressions))
    return Patterns(periods.rhythm(store_hours), mix, peers_of(clicks, impressions), drift), parts


def _rest(whole: Floats, in_cells: Floats) -> Floats:
    """Decayed counts differ by rounding errors even where nothing is left."""
    rest = whole - in_cells
    return floats(rest * (rest > 1e-6 * whole))
