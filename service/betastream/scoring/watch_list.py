"""Which ads are watched for incidents, where a store has too many ads or cells to judge them all at each survey."""

from collections.abc import Collection

import numpy as np

from betastream.counts.record import AdCounts
from betastream.stats.arrays import Bools, Floats, Ints, among, floats
from betastream.stats.windows import ratio_of, sure

MOST_WATCHED_ADS = 20_000
MOST_WATCHED_CELLS = 100_000
_HOUR, _DAY = 1, 2
# A campaign is a suspect if its last hour is this surely off. Judging it takes more than twice that.
_SUSPECT_LOG_RATIO = 4


def is_too_large(ads: int, cells: int) -> bool:
    """Whether only a part of such a store is watched."""
    return ads > MOST_WATCHED_ADS or ads + cells > MOST_WATCHED_CELLS


def recent_traffic(counts: AdCounts, now_ms: float) -> Floats:
    """Impressions that decay by the day. Lifetime traffic only orders the ads that have no recent traffic."""
    _, impressions = counts.recent(now_ms)
    return floats(impressions[:, _DAY] + np.log1p(counts.impressions) / 100)


def watch_order(counts: AdCounts, now_ms: float, wanted: Bools, flagged: Bools) -> Ints:
    """The rows of the ads with the best claim, in that order. Suspects take turns with the busiest.

    The suspects are the `wanted` ads, the ads of campaigns whose last hour is off, and the `flagged` ones.
    """
    busiest = np.argsort(-recent_traffic(counts, now_ms), kind="stable")
    in_suspect_campaign = _suspect_campaigns(counts, now_ms)[counts.campaign]
    suspects = np.concatenate([busiest[each[busiest]] for each in (wanted, in_suspect_campaign, flagged)])
    turn = np.full(len(counts), 2 * len(counts))
    turn[busiest] = 2 * np.arange(len(busiest))
    np.minimum.at(turn, suspects, 2 * np.arange(len(suspects)) + 1)
    return np.argsort(turn)[:MOST_WATCHED_ADS]


def ads_named(counts: AdCounts, ad_ids: Collection[str], campaigns: Collection[str]) -> Bools:
    """Which ads have one of these ids, or are in one of these campaigns."""
    in_campaigns = np.array([name in campaigns for name in counts.campaigns], bool)
    return np.asarray(among(counts.ids, ad_ids) | in_campaigns[counts.campaign])


def _suspect_campaigns(counts: AdCounts, now_ms: float) -> Bools:
    clicks, impressions = counts.recent(now_ms)
    at_own_rate = impressions[:, _HOUR] * ratio_of(clicks[:, _DAY], impressions[:, _DAY])
    observed, expected = (
        floats(np.bincount(counts.campaign, each, len(counts.campaigns))) for each in (clicks[:, _HOUR], at_own_rate)
    )
    expected *= ratio_of(observed.sum(), expected.sum())
    return (sure(observed, expected) > _SUSPECT_LOG_RATIO) & (np.abs(ratio_of(observed, expected) - 1) > 0.2)
