"""The CTR as it is now: a discounted Beta posterior, as in West and Harrison's dynamic models.

docs/drift.md gives the steps, and docs/storage.md has the same ones in Lua for ad servers. As there, k is clicks
and n is impressions.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from betastream.stats.arrays import Bools, Floats, Ints, Rows, floats
from betastream.stats.beta import Beta
from betastream.stats.drift import STEADY, Drift
from betastream.stats.windows import unusual

# Counts from before this many days enter as one sum.
WINDOW_DAYS = 28
_NO_BREAK = -1

# A prior describes lifetime averages, and today's CTR is about this many days of drift away from its own average.
_PRIOR_AGE_DAYS = 10
# Drift never weakens a prior to less than this many clicks' worth.
_PRIOR_CLICKS_KEPT = 2
# A break needs this log likelihood ratio, beyond the drift and beyond these further variances of the log CTR. They
# keep a small step, or the CTR's cycle within a day, from counting as one.
_BREAK_LOG_RATIO = 8
_BREAK_VARIANCE = 0.005
_BREAK_DAILY_VARIANCE = 0.04
# One day's squared z-score counts towards restlessness up to this size, and the estimate is shrunk by this weight.
_MAX_SQUARED_Z = 16
_RESTLESSNESS_SHRINKAGE = 3
# Up to this share of a day's clicks may come after midnight, when the ad may hardly be shown any more.
_LATE_CLICKS_SHARE = 0.02
# The counts of a drop replace a level if they leave it less than this probability.
_DROP_DOUBT = 0.01
# They may include minutes from before the drop, so they are never worth more than this.
_MOST_CLICKS_IN_DROP = 20
_MAX_LOG_FADE = 100
_TINY = 1e-12


class DailyCounts(NamedTuple):
    """Ads' counts by day. Every array has an entry, or a column, for each ad."""

    clicks: Floats
    impressions: Floats
    """With `clicks`, a row for each day, oldest first."""
    older_clicks: Floats
    older_impressions: Floats
    older_days: Floats
    """The days that the older counts span."""
    first_row: Ints
    """The row of the day that follows the older counts."""
    idle_days: Ints
    """The days from the last row to today."""

    def of_ads(self, ads: Rows) -> Self:
        arrays: list[Any] = [array[..., ads] for array in self]
        return type(self)(*arrays)

    def since(self, first_row: Ints) -> Self:
        """Without any counts from before each ad's `first_row`."""
        kept = np.arange(len(self.clicks))[:, None] >= first_row
        nothing = np.zeros(len(first_row))
        clicks, impressions = self.clicks * kept, self.impressions * kept
        return type(self)(clicks, impressions, nothing, nothing, nothing, first_row, self.idle_days)

    @property
    def predictable(self) -> Bools:
        """The days on which an ad was shown, and had been shown before."""
        shown_before = self.older_impressions + np.cumsum(self.impressions, axis=0) - self.impressions
        return (self.impressions > 0) & (shown_before > 0)


class Levels(NamedTuple):
    """What the filter gives."""

    before_day: Beta
    """A row for each day: the level just before that day's counts were added."""
    last: Beta
    clicks: Floats
    impressions: Floats
    """With `clicks`, what is left of the counts in `last`."""


@dataclass(frozen=True)
class Current:
    """Each ad's CTR as it is now, and how far it may move from here."""

    drift: Drift
    level: Beta
    clicks: Floats
    impressions: Floats
    """With `clicks`, the working counts: what is left of the ad's counts in `level`."""
    restlessness: Floats
    """By what share the ad's CTR varies more than the drift says."""
    break_ratio: Floats
    """Where its CTR broke with its past, the CTR since then over the level before. Otherwise NaN."""

    def __getitem__(self, ads: Rows) -> Self:
        alpha, beta, *figures = (array[ads] for array in self._arrays())
        return type(self)(self.drift, Beta(alpha, beta), *figures)

    def put(self, ads: Ints, other: Self) -> None:
        """Overwrites those ads' figures with the ones in `other`."""
        for own, others in zip(self._arrays(), other._arrays(), strict=True):
            own[ads] = others

    def _arrays(self) -> list[Any]:
        level = [self.level.alpha, self.level.beta]
        return [*level, self.clicks, self.impressions, self.restlessness, self.break_ratio]

    def variance_ahead(self, days: float = 1) -> Floats:
        """The variance around the level of the mean logit CTR over the next `days`, which are at least 1."""
        q, r, _ = self.drift
        usual = q * (days - 1) * (2 * days - 1) / (6 * days) + r / days
        return usual + self.restlessness * (usual + q)

    def rate_for(self, impressions: Floats | float, days: float = 1) -> Beta:
        """The Beta whose beta-binomial predicts the clicks in those `impressions`, spread over `days`."""
        return predictive_rate(self.level, self.variance_ahead(days), self.drift.clumping, impressions)


def widened(rate: Beta, variance: Floats | float) -> Beta:
    """The Beta with the same mean, whose logit has about that much more variance."""
    divisor = 1 + variance * _information(rate)
    return Beta(rate.alpha / divisor, rate.beta / divisor)


def capped(prior: Beta, clicks: float) -> Beta:
    """The prior with the same mean, weakened where need be until it is worth only about that many clicks."""
    share = np.minimum(clicks / _information(prior), 1)
    return Beta(prior.alpha * share, prior.beta * share)


def predictive_rate(level: Beta, variance: Floats | float, clumping: float, impressions: Floats | float) -> Beta:
    """The level, widened by `variance` and so far that clicks vary 1 + `clumping` times as much as binomial ones."""
    binomial_variance = np.maximum(impressions, 1) * _information(level) / level.strength
    return widened(level, variance + clumping / binomial_variance)


def steady_ctr(prior: Beta, clicks: Floats, impressions: Floats, drift: Drift = STEADY) -> Current:
    """For counts without days. Their level is the lifetime posterior, though it may still drift from here."""
    ads = len(clicks)
    return Current(drift, prior.update(clicks, impressions), clicks, impressions, np.zeros(ads), np.full(ads, np.nan))


def current_ctr(prior: Beta, counts: DailyCounts, drift: Drift) -> Current:
    """Each ad's level after the last of its days. One whose CTR broke with its past starts afresh from that day."""
    levels = filtered(prior, counts, drift)
    restlessness = _restlessness(levels.before_day, counts, drift)
    break_day, break_ratio = _strongest_break(levels.before_day, counts, drift)
    current = Current(drift, levels.last, levels.clicks, levels.impressions, restlessness, break_ratio)

    broken = np.flatnonzero(break_day != _NO_BREAK)
    if not len(broken):
        return current
    # The prior came from the past too, so it keeps only one click's worth.
    afresh = current_ctr(capped(prior[broken], 1), counts.of_ads(broken).since(break_day[broken]), drift)
    # Of two breaks, the later one is reported.
    np.copyto(afresh.break_ratio, break_ratio[broken], where=np.isnan(afresh.break_ratio))
    current.put(broken, afresh)
    return current


def after_drop(current: Current, prior: Beta, clicks: Floats, impressions: Floats) -> Current:
    """An ad starts afresh from these latest counts if they are surely below its level, which days show too late."""
    ads = np.flatnonzero(impressions > 0)
    if not len(ads):
        return current
    divisor = 1 + clicks[ads] / _MOST_CLICKS_IN_DROP
    afresh = steady_ctr(capped(prior[ads], 1), clicks[ads] / divisor, impressions[ads] / divisor, current.drift)
    is_below = afresh.level.above(current.level.mean[ads]) < _DROP_DOUBT
    changed = current[np.arange(len(clicks))]
    changed.put(ads[is_below], afresh[is_below])
    return changed


def filtered(prior: Beta, counts: DailyCounts, drift: Drift) -> Levels:
    """Fades the working counts and adds each day's, without looking for breaks."""
    q, r, c = drift
    if q:
        prior = capped(prior, max(1 / (_PRIOR_AGE_DAYS * q), _PRIOR_CLICKS_KEPT))
    prior_alpha, prior_strength = prior.alpha, prior.strength

    def spread(k: Floats, n: Floats) -> Floats:
        """m(1 - m) at the mean m that these working counts give."""
        mean = (prior_alpha + k) / (prior_strength + n)
        return mean * (1 - mean)

    n = counts.older_impressions
    k = np.minimum(counts.older_clicks, n)
    divisor = 1 + c + q * (counts.older_days / 3) * n * spread(k, n)
    k, n = k / divisor, n / divisor

    days = len(counts.clicks)
    daily_drift = q * (np.arange(days)[:, None] >= counts.first_row)
    daily_noise = r * counts.impressions
    k_before, n_before = np.empty((2, *counts.clicks.shape))
    for day in range(days):
        divisor = 1 + daily_drift[day] * (prior_strength + n) * spread(k, n)
        k = k_before[day] = k / divisor
        n = n_before[day] = n / divisor
        divisor = (1 + c) + daily_noise[day] * spread(k, n)
        n = n + counts.impressions[day] / divisor
        k = np.minimum(k + counts.clicks[day] / divisor, n)

    # This is the same as fading once for each idle day and once more, while the mean stays near where it is.
    mean = (prior_alpha + k) / (prior_strength + n)
    log_growth = (counts.idle_days + 1) * np.log1p(q * prior_alpha * (1 - mean))
    divisor = 1 + np.expm1(np.minimum(log_growth, _MAX_LOG_FADE)) * (prior_alpha + k) / prior_alpha
    k, n = k / divisor, n / divisor
    return Levels(prior.update(k_before, n_before), prior.update(k, n), k, n)


def _information(rate: Beta) -> Floats:
    """Roughly the inverse of the variance of its logit, which at a low CTR is the clicks that it is worth."""
    return rate.alpha * rate.beta / rate.strength


def _restlessness(level: Beta, counts: DailyCounts, drift: Drift) -> Floats:
    """A shrunken least-squares estimate, from how far each day fell from what was predicted for it."""
    q, r, c = drift
    mean = level.mean
    binomial_variance = np.maximum(counts.impressions * mean * (1 - mean), _TINY)
    logit_variance = (1 + c) / binomial_variance + r + 1 / level.alpha + 1 / level.beta
    logit_error = (counts.clicks - counts.impressions * mean) / binomial_variance
    squared_z = np.minimum(logit_error**2 / logit_variance, _MAX_SQUARED_Z)
    share_of_drift = counts.predictable * (q + r) / logit_variance
    excess = (share_of_drift * (squared_z - 1)).sum(axis=0)
    return floats(np.maximum(excess / (_RESTLESSNESS_SHRINKAGE + (share_of_drift**2).sum(axis=0)), 0))


def _strongest_break(level: Beta, counts: DailyCounts, drift: Drift) -> tuple[Ints, Floats]:
    """A generalised likelihood ratio test of the counts from each day on against the level before that day.

    The clicks are negative binomial if nothing broke, and Poisson at their own rate otherwise.
    """
    q, r, c = drift
    impressions = np.maximum(_from_each_day_on(counts.impressions), _TINY)
    observed = np.minimum(_from_each_day_on(counts.clicks), impressions) / (1 + c)
    expected = impressions * level.mean / (1 + c)
    # This is 1 over the number of days if they are equally busy.
    concentration = _from_each_day_on(counts.impressions**2) / impressions**2
    later_days = np.arange(len(impressions))[::-1, None]
    variance = 1 / level.alpha + (r + _BREAK_DAILY_VARIANCE) * concentration + q * later_days / 3 + _BREAK_VARIANCE

    clicks_of_day_before = np.vstack([np.zeros_like(counts.clicks[:1]), counts.clicks[:-1]])
    late_clicks = _LATE_CLICKS_SHARE * clicks_of_day_before / (1 + c)
    expected += np.clip(observed - expected, 0, late_clicks)

    ratio = observed / expected
    log_ratio = unusual(observed, expected, variance)
    log_ratio *= counts.predictable

    row, ads = log_ratio.argmax(axis=0), np.arange(log_ratio.shape[1])
    is_break = log_ratio[row, ads] > _BREAK_LOG_RATIO
    return np.where(is_break, row, _NO_BREAK), np.where(is_break, ratio[row, ads], np.nan)


def _from_each_day_on(table: Floats) -> Floats:
    return np.cumsum(table[::-1], axis=0)[::-1]
