"""Learned priors: which ads to learn from, and when there is too little to learn at all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.beta import Beta
from betastream.stats.frequentist import wilson
from betastream.stats.hyperprior import fit_groups
from betastream.stats.priors import JEFFREYS, MIN_SHAPE

MIN_ADS, MIN_CLICKS = 10, 16
_MIN_EXPECTED_CLICKS = 4
_OUTLIER_FACTOR = 10
# Where clicks are rare, one or two are far above the usual CTR by luck alone, and such ads hold nearly all clicks.
# Leaving them out would select on the outcome, and the prior would collapse towards 0.
_MIN_SUSPECT_CLICKS = 3


@dataclass(frozen=True)
class Learned:
    default: Beta
    """For an ad of an unknown campaign."""
    cautious: bool
    """Whether there were too few ads or clicks to learn from."""
    campaigns: Beta
    fitted: Bools
    """By campaign: whether it has a prior of its own, and not the default."""
    pooled_ctr: Floats
    """By campaign."""
    overall_ctr: float
    outliers: Bools
    """By ad: so far above its campaign, on so many clicks, that the campaign's prior cannot be meant for it."""

    def of_ads(self, campaign: Ints) -> Beta:
        shared = self.campaigns[campaign]
        return Beta(
            np.where(self.outliers, JEFFREYS.alpha, shared.alpha), np.where(self.outliers, JEFFREYS.beta, shared.beta)
        )


def learn_priors(
    clicks: ArrayLike, impressions: ArrayLike, campaign: Ints | None = None, campaigns: int = 1
) -> Learned:
    """`campaign` numbers each ad's campaign from 0; by default all ads are in one.

    >>> learned = learn_priors([2], [5])
    >>> learned.cautious, round(learned.default.update(2, 5).mean.item(), 3)
    (True, 0.088)
    """
    clicks, impressions = floats(clicks), floats(impressions)
    campaign = np.zeros(len(clicks), dtype=np.intp) if campaign is None else campaign
    campaigns = max(campaigns, int(campaign.max(initial=0)) + 1)
    usable = np.flatnonzero((impressions > 0) & (clicks <= impressions))
    outliers, enough_ads = np.zeros(len(clicks), dtype=bool), len(usable) >= MIN_ADS
    if enough_ads:
        far = _far_above(campaign[usable], clicks[usable], impressions[usable], campaigns)
        outliers[usable] = far & (clicks[usable] >= MIN_CLICKS)
        usable = usable[~far]
    campaign, clicks, impressions = campaign[usable], clicks[usable], impressions[usable]
    total_clicks, total_shown = np.bincount(campaign, clicks, campaigns), np.bincount(campaign, impressions, campaigns)
    overall = (clicks.sum() + 1) / (impressions.sum() + 100)

    cautious = not enough_ads or clicks.sum() < MIN_CLICKS
    # A campaign of one ad, or of a handful of impressions, would only be told its own luck.
    solid = (total_clicks >= MIN_CLICKS) | (total_shown * overall >= _MIN_EXPECTED_CLICKS)
    fitted = solid & (np.bincount(campaign, minlength=campaigns) > 1) & (not cautious)
    if cautious:
        default = _cautious_prior(overall, clicks, impressions)
    else:
        default = fit_groups(np.zeros_like(campaign), clicks, impressions, 1)[0]
    alpha, beta = np.full(campaigns, default.alpha), np.full(campaigns, default.beta)
    if fitted.any() and np.count_nonzero(total_shown) > 1:
        rows = fitted[campaign]
        own = fit_groups((np.cumsum(fitted) - 1)[campaign[rows]], clicks[rows], impressions[rows], int(fitted.sum()))
        alpha[fitted], beta[fitted] = own.alpha, own.beta

    raw = clicks.sum() / max(impressions.sum(), 1)
    pooled = np.where(solid, total_clicks / np.maximum(total_shown, 1), min(raw, overall))
    return Learned(default, bool(cautious), Beta(alpha, beta), fitted, pooled, float(min(raw, overall)), outliers)


def _cautious_prior(mean: float, clicks: Floats, impressions: Floats) -> Beta:
    """A wide prior around `mean`, which is the store's CTR shrunk towards 1%. The constants come from simulation."""
    # A rare event's Beta has a relative variance of about 1 / alpha. It covers the spread among ads, and the error of
    # a mean that rests on few clicks. In the first few impressions the mean is still the 1%, and not the store's own.
    spread_among_ads = 1.25
    total = impressions.sum()
    error_of_mean = 5 / (clicks.sum() + 1) * (total / (total + 30)) ** 2
    # An ad with most of the traffic would get its own luck back as its prior.
    concentration = (impressions**2).sum() / max(total, 1) ** 2
    alpha = 1 / (spread_among_ads + error_of_mean / max(1 - concentration, 0.4))
    return Beta(alpha, max(alpha / mean - alpha, MIN_SHAPE))


def _far_above(campaign: Ints, clicks: Floats, impressions: Floats, campaigns: int) -> Bools:
    """Ads, such as those that bots click, whose lower bound is over ten times their campaign's usual CTR."""
    lower = wilson(clicks, impressions)[0]
    overall = _usual_ctr(np.zeros_like(campaign), clicks, impressions, lower, 1, fallback=0.01)
    usual = _usual_ctr(campaign, clicks, impressions, lower, campaigns, overall.item())
    return (clicks >= _MIN_SUSPECT_CLICKS) & (lower > _OUTLIER_FACTOR * usual[campaign])


def _usual_ctr(group: Ints, clicks: Floats, impressions: Floats, lower: Floats, groups: int, fallback: float) -> Floats:
    """The median CTR or, as that is 0 where clicks are rare, the pooled CTR without the suspects in the top tenth."""
    size = np.bincount(group, minlength=groups)
    start = np.cumsum(size) - size
    order = np.lexsort((lower, group))
    rank = np.arange(len(order)) - start[group[order]]
    in_top_tenth = rank >= np.floor(size * 0.9)[group[order]]
    rest = order[~in_top_tenth | (clicks[order] < _MIN_SUSPECT_CLICKS)]
    rest_clicks = np.bincount(group[rest], clicks[rest], groups)
    rest_impressions = np.bincount(group[rest], impressions[rest], groups)
    pooled = (rest_clicks + 1) / (rest_impressions + 1 / fallback)
    middle = order[np.clip(start + (size - 1) // 2, 0, len(order) - 1)]
    return floats(np.maximum(pooled, np.where(size > 1, clicks[middle] / impressions[middle], 0)))
