"""Priors learned by empirical Bayes: which ads to learn from, and when there is too little to learn at all.

The fit itself is in hyperprior.py.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.stats.beta import Beta
from betastream.stats.frequentist import wilson
from betastream.stats.hyperprior import fit_groups
from betastream.stats.priors import MIN_SHAPE

# A store with fewer ads or fewer clicks than these gets the cautious prior.
MIN_ADS = 10
MIN_CLICKS = 16
# A campaign with fewer than MIN_CLICKS still gets its own prior if its traffic would usually bring this many clicks.
_MIN_EXPECTED_CLICKS = 4
# An ad is a suspect if its lower bound is this many times its campaign's usual CTR.
_OUTLIER_FACTOR = 10
# Where clicks are rare, one or two are far above the usual CTR by luck alone, and such ads hold nearly all clicks.
# Leaving them out would select on the outcome, and the prior would collapse towards 0.
_MIN_SUSPECT_CLICKS = 3
# The store's CTR is shrunk towards 1% by adding one click in this many impressions.
_PSEUDO_IMPRESSIONS = 100


@dataclass(frozen=True)
class Learned:
    """The priors that `learn_priors` found, and what they rest on."""

    default: Beta
    """The prior for an ad whose campaign is unknown or too small."""
    cautious: bool
    """Whether there were too few ads or clicks to learn from."""
    campaigns: Beta
    """By campaign: its prior, which may be the default."""
    fitted: Bools
    """By campaign: whether it has a prior of its own, and not the default."""
    pooled_ctr: Floats
    """By campaign: its clicks over its impressions, or `overall_ctr` if it has too little traffic."""
    overall_ctr: float
    """The pooled CTR of all ads in the fit, or that CTR shrunk towards 1% if this is lower."""
    outliers: Bools
    """By ad: so far above its campaign, on so many clicks, that the campaign's prior cannot be meant for it."""


def learn_priors(
    clicks: ArrayLike, impressions: ArrayLike, campaign: Ints | None = None, campaigns: int = 1
) -> Learned:
    """Learn a prior for each campaign, and a default one, from the counts of all ads.

    `campaign` numbers each ad's campaign from 0; by default all ads are in one.

    >>> learned = learn_priors([2], [5])
    >>> learned.cautious, round(learned.default.update(2, 5).mean.item(), 3)
    (True, 0.088)
    """
    clicks = floats(clicks)
    impressions = floats(impressions)
    if campaign is None:
        campaign = np.zeros(len(clicks), dtype=np.intp)
    campaigns = max(campaigns, int(campaign.max(initial=0)) + 1)

    # 1. Choose the ads to learn from.
    usable = np.flatnonzero((impressions > 0) & (clicks <= impressions))
    enough_ads = len(usable) >= MIN_ADS
    outliers = np.zeros(len(clicks), dtype=bool)
    if enough_ads:
        suspect = _far_above(campaign[usable], clicks[usable], impressions[usable], campaigns)
        # Every suspect is left out of the fit, but only one with many clicks also loses its campaign's prior.
        outliers[usable] = suspect & (clicks[usable] >= MIN_CLICKS)
        usable = usable[~suspect]
    campaign = campaign[usable]
    clicks = clicks[usable]
    impressions = impressions[usable]

    # 2. Learn the default prior from all of them.
    shrunk_ctr = (clicks.sum() + 1) / (impressions.sum() + _PSEUDO_IMPRESSIONS)
    cautious = not enough_ads or clicks.sum() < MIN_CLICKS
    if cautious:
        default = _cautious_prior(shrunk_ctr, clicks, impressions)
    else:
        default = fit_groups(np.zeros_like(campaign), clicks, impressions, 1)[0]

    # 3. Choose the campaigns that get a prior of their own.
    # A campaign of one ad, or of a handful of impressions, would only be told its own luck.
    campaign_clicks = np.bincount(campaign, clicks, campaigns)
    campaign_impressions = np.bincount(campaign, impressions, campaigns)
    enough_traffic = (campaign_clicks >= MIN_CLICKS) | (campaign_impressions * shrunk_ctr >= _MIN_EXPECTED_CLICKS)
    several_ads = np.bincount(campaign, minlength=campaigns) > 1
    fitted = np.zeros(campaigns, dtype=bool) if cautious else enough_traffic & several_ads

    # 4. Fit those campaigns. If there is only one campaign, the default is already its fit.
    alpha = np.full(campaigns, default.alpha)
    beta = np.full(campaigns, default.beta)
    if fitted.any() and np.count_nonzero(campaign_impressions) > 1:
        ads = fitted[campaign]
        number_among_fitted = np.cumsum(fitted) - 1
        own = fit_groups(number_among_fitted[campaign[ads]], clicks[ads], impressions[ads], int(fitted.sum()))
        alpha[fitted] = own.alpha
        beta[fitted] = own.beta

    raw_ctr = clicks.sum() / max(impressions.sum(), 1)
    overall_ctr = min(raw_ctr, shrunk_ctr)
    pooled_ctr = np.where(enough_traffic, campaign_clicks / np.maximum(campaign_impressions, 1), overall_ctr)
    return Learned(default, bool(cautious), Beta(alpha, beta), fitted, pooled_ctr, float(overall_ctr), outliers)


def _cautious_prior(mean: float, clicks: Floats, impressions: Floats) -> Beta:
    """A wide prior around `mean`, which is the store's CTR shrunk towards 1%. The constants come from simulation."""
    # A rare event's Beta has a relative variance of about 1 / alpha. It covers the spread among ads, and the error of
    # a mean that rests on few clicks. In the first few impressions the mean is still the 1%, and not the store's own.
    spread_among_ads = 1.25
    total_impressions = impressions.sum()
    share_of_own_data = total_impressions / (total_impressions + 30)
    error_of_mean = 5 / (clicks.sum() + 1) * share_of_own_data**2
    # An ad with most of the traffic would get its own luck back as its prior.
    # The Herfindahl index, the sum of the squared shares of traffic, is near 1 when there is such an ad.
    herfindahl_index = (impressions**2).sum() / max(total_impressions, 1) ** 2
    share_of_other_ads = max(1 - herfindahl_index, 0.4)
    relative_variance = spread_among_ads + error_of_mean / share_of_other_ads
    alpha = 1 / relative_variance
    beta = max(alpha / mean - alpha, MIN_SHAPE)
    return Beta(alpha, beta)


def _far_above(campaign: Ints, clicks: Floats, impressions: Floats, campaigns: int) -> Bools:
    """Ads, such as those that bots click, whose Wilson lower bound is over ten times their campaign's usual CTR."""
    lower = wilson(clicks, impressions)[0]
    of_all_ads = _usual_ctr(np.zeros_like(campaign), clicks, impressions, lower, groups=1, fallback=0.01)
    of_campaigns = _usual_ctr(campaign, clicks, impressions, lower, groups=campaigns, fallback=of_all_ads.item())
    return (clicks >= _MIN_SUSPECT_CLICKS) & (lower > _OUTLIER_FACTOR * of_campaigns[campaign])


def _usual_ctr(group: Ints, clicks: Floats, impressions: Floats, lower: Floats, groups: int, fallback: float) -> Floats:
    """A robust CTR for each group: the larger of its median ad's CTR and its trimmed pooled CTR.

    The median alone would be 0 where clicks are rare. Ads are ranked by `lower`, and trimming leaves out those in the
    top tenth that have enough clicks to be suspects. The pooled CTR is shrunk towards `fallback` by one click.
    """
    group_size = np.bincount(group, minlength=groups)
    group_start = np.cumsum(group_size) - group_size
    order = np.lexsort((lower, group))
    rank_in_group = np.arange(len(order)) - group_start[group[order]]
    top_tenth_start = np.floor(group_size * 0.9)
    in_top_tenth = rank_in_group >= top_tenth_start[group[order]]

    kept = order[~in_top_tenth | (clicks[order] < _MIN_SUSPECT_CLICKS)]
    kept_clicks = np.bincount(group[kept], clicks[kept], groups)
    kept_impressions = np.bincount(group[kept], impressions[kept], groups)
    trimmed_ctr = (kept_clicks + 1) / (kept_impressions + 1 / fallback)

    # An empty group has no middle, so its position is clipped into range and its median is not used.
    middle = np.clip(group_start + (group_size - 1) // 2, 0, len(order) - 1)
    median_ad = order[middle]
    median_ctr = np.where(group_size > 1, clicks[median_ad] / impressions[median_ad], 0)
    return floats(np.maximum(trimmed_ctr, median_ctr))
