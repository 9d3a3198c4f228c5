"""The prior book for a whole store."""

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.measure_scores import learn_typical
from betastream.scoring.priorbook import OUTLIER, PriorBook, PriorEntry
from betastream.settings import Settings
from betastream.stats.learning import learn_priors
from betastream.stats.priors import JEFFREYS


def fit_priors(counts: AdCounts, settings: Settings) -> PriorBook:
    """The learned priors, and over them the stated ones."""
    return learn_book(counts, settings).with_stated(settings, counts)


def learn_book(counts: AdCounts, settings: Settings) -> PriorBook:
    """From the counts alone, whatever priors the settings state."""
    learned = learn_priors(counts.clicks, counts.impressions, counts.campaign, len(counts.campaigns))
    borrowed = "cautious" if learned.cautious else "all_ads"
    default = PriorEntry(learned.default.alpha.item(), learned.default.beta.item(), borrowed, learned.overall_ctr)
    sources = np.where(learned.fitted, "learned", borrowed)
    columns = (learned.campaigns.alpha, learned.campaigns.beta, sources, learned.pooled_ctr)
    entries = map(PriorEntry, *(column.tolist() for column in columns))
    outliers = dict.fromkeys(counts.ids[learned.outliers], PriorEntry(*JEFFREYS, OUTLIER, 0.0))
    typical = {name: learn_typical(settings.measures[name], table) for name, table in counts.samples.items()}
    return PriorBook(default, dict(zip(counts.campaigns, entries, strict=False)), outliers, typical)


def with_every_stated(book: PriorBook, settings: Settings, counts: AdCounts) -> PriorBook:
    """Ad servers that read Redis directly also need the priors of ads and campaigns without events."""
    book = book.with_stated(settings, counts)
    unseen = [ad_id for ad_id, own in settings.ads.items() if own.prior]
    named = AdCounts.of(unseen, [""] * len(unseen), 0, 0)
    return book.with_stated(settings, AdCounts(named.ids, named.campaign, ["", *settings.campaigns], named.numbers))
