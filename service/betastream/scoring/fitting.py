"""Builds the prior book of a whole store, from its counts and from the settings."""

from dataclasses import replace

import numpy as np

from betastream.counts.merge import all_together
from betastream.counts.record import AdCounts
from betastream.scoring.daily import daily_counts, drift_sample, last_whole_day, until
from betastream.scoring.measure_scores import learn_typical
from betastream.scoring.parts import learn_patterns
from betastream.scoring.periods import periods_until
from betastream.scoring.priorbook import OUTLIER, STARTING_DRIFT, DriftEntry, PriorBook, PriorEntry
from betastream.scoring.watch_list import MOST_WATCHED_ADS, MOST_WATCHED_CELLS, recent_traffic
from betastream.settings import Settings
from betastream.stats.drift_fitting import fit_drift
from betastream.stats.learning import learn_priors
from betastream.stats.priors import JEFFREYS


def fit_book(counts: AdCounts, settings: Settings, today: int) -> PriorBook:
    """Learn the priors and the drift from the counts, and let what the settings state override them."""
    book = learn_book(counts, settings).with_stated(settings, counts)
    return book if settings.drift else replace(book, drift=learn_drift(drift_sample(counts, today), book, today))


def learn_drift(sample: AdCounts, book: PriorBook, today: int) -> DriftEntry:
    """Learn the drift from the latest whole days of the ads that `drift_sample` chose."""
    last_day = last_whole_day(sample, today)
    sample = until(sample, last_day)
    daily, _ = daily_counts(sample, last_day)
    drift = fit_drift(book.of_ads(sample).prior, daily)
    return STARTING_DRIFT if drift is None else DriftEntry(drift, "learned")


def learn_book(counts: AdCounts, settings: Settings) -> PriorBook:
    """Learn priors from the counts alone, by empirical Bayes. Priors that the settings state are ignored."""
    learned = learn_priors(counts.clicks, counts.impressions, counts.campaign, len(counts.campaigns))
    default_source = "cautious" if learned.cautious else "all_ads"
    default = PriorEntry(learned.default.alpha.item(), learned.default.beta.item(), default_source, learned.overall_ctr)

    sources = np.where(learned.fitted, "learned", default_source)
    entries = map(
        PriorEntry,
        learned.campaigns.alpha.tolist(),
        learned.campaigns.beta.tolist(),
        sources.tolist(),
        learned.pooled_ctr.tolist(),
    )
    # `learn_priors` returns one campaign even for a store that has none, so the lengths may differ.
    campaigns = dict(zip(counts.campaigns, entries, strict=False))

    outlier_entry = PriorEntry(JEFFREYS.alpha, JEFFREYS.beta, OUTLIER, pooled_ctr=0.0)
    outliers = dict.fromkeys(counts.ids[learned.outliers], outlier_entry)
    typical = {name: learn_typical(settings.measures[name], table) for name, table in counts.samples.items()}
    return PriorBook(default, campaigns, outliers, typical)


def with_every_stated(book: PriorBook, settings: Settings, counts: AdCounts) -> PriorBook:
    """The book with every prior that the settings state, even those of ads and campaigns without events.

    Ad servers that read Redis directly need those priors too.
    """
    book = book.with_stated(settings, counts)
    # `with_stated` covers only what its counts name, so it gets empty counts that name everything in the settings.
    stated_ids = [ad_id for ad_id, override in settings.ads.items() if override.prior]
    no_campaigns = [""] * len(stated_ids)
    stated_ads = AdCounts.of(stated_ids, no_campaigns, 0, 0)
    campaign_names = ["", *settings.campaigns]
    everything_stated = AdCounts(stated_ads.ids, stated_ads.campaign, campaign_names, stated_ads.numbers)
    return book.with_stated(settings, everything_stated)


def with_patterns(book: PriorBook, counts: AdCounts, now_ms: float) -> PriorBook:
    """For counts that are all at hand, with all their cells and all their hours, as those of a file are."""
    busiest = np.argsort(-recent_traffic(counts, now_ms), kind="stable")[:MOST_WATCHED_ADS]
    if counts.cells:
        cells_so_far = np.bincount(counts.cells.ad, minlength=len(counts))[busiest].cumsum()
        busiest = busiest[cells_so_far <= max(MOST_WATCHED_CELLS, cells_so_far[0])]
    periods = periods_until(counts.calendar, now_ms)
    patterns, _ = learn_patterns(counts[busiest], all_together(counts, "hour"), periods, book.drift.for_changes)
    return replace(book, patterns=patterns)
