"""Rows of totals for a few ads on two placements, up to now, in which things can break."""

import time
from itertools import pairwise, product

import numpy as np

SEGMENTS = {"segments": {"placement": "placement", "device": "device"}}
EFFECTS = {"top": 1.5, "side": 0.5}


def rows(ads, dead=None, hours=30, end_ms=None):
    """Each ad has a CTR of 2% times its placement's effect, and 1,000 impressions a minute on each placement.

    `dead` gives the minutes for which an ad or a placement has had no clicks.
    """
    random, end_ms = np.random.default_rng(1), end_ms or time.time() * 1000
    edges = [*range(hours * 60, 240, -30), *range(240, -1, -2)]
    for before, after in pairwise(edges):
        for ad, (placement, effect) in product(ads, EFFECTS.items()):
            is_dead = any(before <= (dead or {}).get(name, 0) for name in (ad, placement))
            impressions = 1000 * (before - after)
            yield {
                "ad_id": ad,
                "campaign": "spring",
                "placement": placement,
                "device": "mobile",
                "ts": int(end_ms - (before + after) * 30_000),
                "impressions": impressions,
                "clicks": 0 if is_dead else int(random.binomial(impressions, 0.02 * effect)),
            }
