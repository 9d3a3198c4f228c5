"""The prior book for a whole store."""

import numpy as np

from betastream.events.counts import AdCounts
from betastream.scoring.priorbook import STARTING_PRIOR, PriorBook
from betastream.settings import Settings


def fit_priors(counts: AdCounts, settings: Settings) -> PriorBook:
    size = len(counts.campaigns)
    clicks = np.bincount(counts.campaign, np.minimum(counts.clicks, counts.impressions), size)
    pooled = clicks / np.maximum(np.bincount(counts.campaign, counts.impressions, size), 1)
    campaigns = {
        name: STARTING_PRIOR._replace(pooled_ctr=ctr)
        for name, ctr in zip(counts.campaigns, pooled.tolist(), strict=True)
    }
    return _with_every_stated(PriorBook(STARTING_PRIOR, campaigns, {}).with_stated(settings, counts), settings)


def _with_every_stated(book: PriorBook, settings: Settings) -> PriorBook:
    """Ad servers that read Redis directly also need the priors of ads and campaigns without events."""
    named = AdCounts.of(list(settings.ads), [""] * len(settings.ads), 0, 0)
    unseen = AdCounts(named.ids, named.campaign, ["", *settings.campaigns], named.numbers)
    return book.with_stated(settings, unseen)
