"""Whole stores with known true CTRs, from their first hundred impressions to a hundred million."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from tests.simulations.campaigns import learned_priors

IMPRESSIONS = [10**power for power in range(2, 9)]
TRAFFIC = ["even", "zipf", "giants"]
CTRS = [0.0002, 0.005, 0.03, 0.3]
# Pairs of campaigns and ads.
SIZES = [(1, 5), (1, 30), (1, 5000), (10, 300), (30, 5000), (1000, 5000)]


@dataclass(frozen=True)
class SimulatedStore:
    impressions: int
    traffic: str
    ctr: float
    campaigns: int
    ads: int
    spread: float = 0.4
    """The standard deviation of the log odds of a click, both among campaigns and among the ads of one."""

    def traffic_shares(self):
        rank = np.arange(1, self.ads + 1)
        giants = max(1, self.ads // 250)
        weights = {"even": np.ones(self.ads), "zipf": 1 / rank, "giants": np.where(rank <= giants, 1000, 1)}
        return weights[self.traffic] / weights[self.traffic].sum()

    def covered(self, random):
        """Draws one store, and returns the share of its shown ads whose default 95% interval holds their CTR."""
        campaign = random.permutation(self.ads) % self.campaigns
        offset = random.normal(0, self.spread, self.ads)
        if self.campaigns > 1:
            offset += random.normal(0, self.spread, self.campaigns)[campaign]
        odds = self.ctr / (1 - self.ctr) * np.exp(offset)
        impressions = random.multinomial(self.impressions, self.traffic_shares())
        shown = impressions > 0
        ctr, impressions = (odds / (1 + odds))[shown], impressions[shown]
        campaign = np.unique(campaign[shown], return_inverse=True)[1]
        clicks = random.binomial(impressions, ctr)
        prior = learned_priors(clicks, impressions, campaign)
        lower, upper = prior.update(clicks, impressions).interval()
        return ((lower <= ctr) & (ctr <= upper)).mean()

    def coverage(self, draws, seed=1):
        """A store's ads share their prior and so tend to miss together. The mean over several stores evens that out."""
        random = np.random.default_rng(seed)
        return float(np.mean([self.covered(random) for _ in range(draws)]))


def every_store(spread):
    for impressions, traffic, ctr, size in product(IMPRESSIONS, TRAFFIC, CTRS, SIZES):
        yield SimulatedStore(impressions, traffic, ctr, *size, spread)
