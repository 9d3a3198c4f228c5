"""Ads whose days are known: drawn from a stated drift, or real traffic redrawn at constant CTRs."""

from dataclasses import replace

import numpy as np
from scipy import special

from betastream.counts.buckets import Buckets
from betastream.counts.record import COLUMN, AdCounts
from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.settings import Settings
from betastream.stats.predictive import Predictive

DAY = 86_400_000


def counts_of(clicks, impressions, last_day, campaign="c"):
    """From tables with a row for each day up to `last_day`, and a column for each ad."""
    days, ads = impressions.shape
    counts = AdCounts.of([f"ad-{ad}" for ad in range(ads)], [campaign] * ads, impressions.sum(0), clicks.sum(0))
    day, ad = np.nonzero(impressions)
    number = last_day - days + 1 + day
    counts.numbers[:, COLUMN["first_ms"]] = np.inf
    np.minimum.at(counts.numbers[:, COLUMN["first_ms"]], ad, number * DAY)
    np.maximum.at(counts.numbers[:, COLUMN["last_ms"]], ad, number * DAY)
    return counts.with_buckets(Buckets.summed(ad, number, impressions[day, ad], clicks[day, ad]), Buckets.none())


def drawn(drift, ads=300, days=35, impressions=20_000, spread=0.4, seed=1):
    """Clicks and impressions by day and ad. The CTRs begin around 2%."""
    random, shape = np.random.default_rng(seed), (days, ads)
    level = special.logit(0.02) + random.normal(0, spread, ads) + random.normal(0, drift.drift**0.5, shape).cumsum(0)
    ctr = special.expit(level + random.normal(0, drift.daily_noise**0.5, shape))
    shown = np.ceil(impressions * random.lognormal(0, 1.5, ads) * random.uniform(0.5, 1.5, shape)).astype(int)
    if drift.clumping:
        strength = shown / drift.clumping
        ctr = random.beta(ctr * strength, (1 - ctr) * strength)
    return random.binomial(shown, ctr), shown


def every_day_of(path):
    return read_file(FileRequest(path), Settings().with_history(days=10_000)).counts


def redrawn(counts):
    """The same impressions, with each ad clicked at its lifetime CTR."""
    days = counts.days
    ctr = np.minimum(counts.clicks / counts.impressions, 1)
    clicks = np.random.default_rng(1).binomial(days.impressions.astype(int), ctr[days.ad]) * 1.0
    numbers = counts.numbers.copy()
    numbers[:, COLUMN["clicks"]] = np.bincount(days.ad, clicks, len(counts))
    return replace(counts, numbers=numbers).with_buckets(replace(days, clicks=clicks), Buckets.none())


def width_ratio(predictions, rows):
    """The mean width of those predictions' 95% intervals, over that of the steady model's."""

    def total_width(rate):
        shapes = zip(rate.alpha[rows], rate.beta[rows], map(int, predictions.impressions[rows]), strict=True)
        return np.diff([Predictive(*each).interval() for each in shapes]).sum()

    return total_width(predictions.current) / total_width(predictions.steady)
