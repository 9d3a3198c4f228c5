"""The store's segments: their effects, their usual mix, and ads' counts with the mix allowed for."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from betastream.counts.buckets import Buckets
from betastream.counts.combinations import segments_in
from betastream.counts.record import COLUMN, AdCounts, Cells
from betastream.events.segments import dimension_of
from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.effects import NO_SEGMENT, SHRINKAGE_CLICKS, CellCounts, fit_effects, own_effects

_HIGHEST_CTR = 0.99


@dataclass(frozen=True)
class Mix:
    """What is learned from the cells of all ads. A segment that is not in it has no effect."""

    effects: dict[str, float] = field(default_factory=dict)
    """By segment: an ad's CTR there, over its CTR across that dimension."""
    shares: dict[str, float] = field(default_factory=dict)
    """By combination: its share of the impressions."""

    @classmethod
    def learned_from(cls, cells: Cells | None) -> Self:
        if not cells:
            return cls()
        combinations = list(map(segments_in, cells.counts.campaigns))
        names = sorted({name for combination in combinations for name in combination})
        numbers = {name: number for number, name in enumerate(names)}
        dimensions = sorted(set(map(dimension_of, names)))
        segments = np.full((len(combinations), len(dimensions)), NO_SEGMENT)
        for row, combination in enumerate(combinations):
            for name in combination:
                segments[row, dimensions.index(dimension_of(name))] = numbers[name]

        counts = _cell_counts(cells)
        effects = fit_effects(counts, segments)
        shares = np.bincount(counts.combination, counts.impressions, len(combinations)) / max(
            counts.impressions.sum(), 1
        )
        return cls(
            dict(zip(names, effects.tolist(), strict=True)),
            dict(zip(cells.counts.campaigns, shares.tolist(), strict=True)),
        )

    def of_combinations(self, names: list[str]) -> Floats:
        """Their effects, which average 1 over the usual mix."""
        return self._products(names) / self._average

    def of_segments(self, segments: list[str]) -> float:
        """The average effect of the traffic that is in all of them, or their product if there has been none."""
        names = [name for name, share in self.shares.items() if share and set(segments) <= set(segments_in(name))]
        if not names:
            return math.prod(self.effects.get(segment, 1) for segment in segments)
        return float(np.average(self.of_combinations(names), weights=[self.shares[name] for name in names]))

    def of_cells(self, cells: Cells) -> Floats:
        """Each cell's effect on its own ad."""
        return own_effects(_cell_counts(cells), self.of_combinations(cells.counts.campaigns))

    @cached_property
    def squared_click_shares(self) -> float:
        """The sum over all combinations of their squared shares of the clicks."""
        return float(((floats(list(self.shares.values())) * self.of_combinations(list(self.shares))) ** 2).sum())

    @cached_property
    def _average(self) -> float:
        return float(self._products(list(self.shares)) @ floats(list(self.shares.values()))) or 1

    def _products(self, names: list[str]) -> Floats:
        return floats([math.prod(self.effects.get(segment, 1) for segment in segments_in(name)) for name in names])


def _cell_counts(cells: Cells) -> CellCounts:
    return CellCounts(cells.ad, cells.counts.campaign, cells.counts.clicks, cells.counts.impressions)


class Standardised(NamedTuple):
    """Ads as if they had been shown at the store's usual mix."""

    counts: AdCounts
    """Their clicks, and in the totals and days the impressions that would have brought those clicks at that mix."""
    variance: Floats
    """What is added to the variance of each ad's log CTR, since it was hardly shown in some combinations."""


def at_usual_mix(counts: AdCounts, mix: Mix) -> Standardised:
    """Direct standardisation. Impressions that are in no cell are taken to be spread like the ad's others."""
    cells = counts.cells
    if not (cells and mix.shares):
        return Standardised(counts, np.zeros(len(counts)))

    def by_ad(values: Floats) -> Floats:
        return floats(np.bincount(cells.ad, values, len(counts)))

    own, combinations = mix.of_cells(cells), cells.counts.campaigns
    usual = mix.of_combinations(combinations)[cells.counts.campaign]
    share = floats([mix.shares.get(name, 0) for name in combinations])[cells.counts.campaign]
    # In a combination where an ad has no cell, it has the usual effect and no clicks.
    effect_at_usual_mix = 1 + by_ad(share * (own - usual))
    weight = own / effect_at_usual_mix[cells.ad]
    shown = cells.counts.impressions
    average_weight = (by_ad(shown * weight) + 1e-9) / (by_ad(shown) + 1e-9)

    numbers = counts.numbers.copy()
    numbers[:, COLUMN["impressions"]] *= average_weight
    days, of_cells = counts.days, cells.counts.days
    ad = cells.ad[of_cells.ad]
    corrections = of_cells.impressions * (weight[of_cells.ad] - average_weight[ad])
    weighted = Buckets.merged(
        [
            replace(days, impressions=days.impressions * average_weight[days.ad]),
            Buckets(ad, of_cells.number, corrections, np.zeros(len(ad))),
        ],
        [np.arange(len(counts))] * 2,
    )
    weighted = replace(weighted, impressions=np.maximum(weighted.impressions, 0))

    of_cells_variance = (share * own) ** 2 / (cells.counts.clicks + SHRINKAGE_CLICKS)
    of_rest = (mix.squared_click_shares - by_ad((share * usual) ** 2)) / SHRINKAGE_CLICKS
    variance = (by_ad(of_cells_variance) + of_rest) / effect_at_usual_mix**2 - 1 / (counts.clicks + 1)
    standardised = replace(counts, numbers=numbers, cells=None).with_buckets(weighted, Buckets.none())
    return Standardised(standardised, np.maximum(variance, 0) * (by_ad(shown) > 0))


def in_segment(at_mix: Beta, counts: AdCounts, mix: Mix, segments: list[str]) -> Beta:
    """Ads' CTRs where all of `segments` hold, from those at the usual mix. An ad's own clicks there move its effect."""
    effect = np.full(len(counts), mix.of_segments(segments), float)
    clicks_there: Floats = np.zeros(len(counts))
    if cells := counts.cells:
        combinations, combination = cells.counts.campaigns, cells.counts.campaign
        is_there = np.array([set(segments) <= set(segments_in(name)) for name in combinations])[combination]
        exposure = cells.counts.impressions * mix.of_combinations(combinations)[combination]
        clicks_there, exposure_there, clicks, all_exposure = (
            floats(np.bincount(cells.ad, each, len(counts)))
            for each in (cells.counts.clicks * is_there, exposure * is_there, cells.counts.clicks, exposure)
        )
        expected = exposure_there * clicks / np.maximum(all_exposure, 1e-9)
        effect *= (clicks_there + SHRINKAGE_CLICKS) / (expected + SHRINKAGE_CLICKS)
    mean = np.minimum(at_mix.mean * effect, _HIGHEST_CTR)
    # The level is as unsure as before, or as the ad's own effect there if that is less sure.
    alpha = np.minimum(at_mix.alpha, clicks_there + SHRINKAGE_CLICKS)
    return Beta(alpha, alpha * (1 - mean) / mean)
