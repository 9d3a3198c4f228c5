"""Figures per campaign. They always cover every ad."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.merge import by_campaign
from betastream.scoring.scores import Flag, Scores
from betastream.stats.arrays import Bools, Floats, floats, objects
from betastream.views.current_view import CurrentView, current_views


class CampaignPrior(TypedDict):
    """The Beta(`alpha`, `beta`) prior that the campaign's ads start from, and its `source`.

    `mean` is the CTR to expect of a new ad in the campaign, and `lower` and `upper` are its credible interval.
    """

    alpha: float
    beta: float
    source: str
    mean: float
    lower: float
    upper: float


class CampaignView(TypedDict):
    """One campaign's totals over all its ads. `campaign` is null for the ads that belong to none.

    `current` is the CTR of all its traffic now. `target` is the target CTR, or null if there is none. `flagged_ads`
    says how many ads have each flag.
    """

    campaign: str | None
    ads: int
    impressions: int
    clicks: int
    retracted_clicks: int
    prior: CampaignPrior
    current: CurrentView
    target: float | None
    flagged_ads: dict[Flag, int]


class Campaigns:
    """The scores of ads, added up by campaign. Every array has one entry per campaign, in the order of `names`."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self.names = objects(scores.counts.campaigns)
        self._current: dict[int, CurrentView] = {}
        self.ads = self.total(np.ones(len(scores)))
        self.impressions = self.total(scores.counts.impressions)
        self.clicks = self.total(scores.counts.clicks)
        self._retracted_clicks = self.total(scores.counts.retracted_clicks)

    def total(self, by_ad: Floats | Bools) -> Floats:
        """Add up a figure of each ad by campaign. For a mask, this counts the ads where it is true."""
        return floats(np.bincount(self._scores.counts.campaign, by_ad, len(self.names)))

    def current(self, rows: Sequence[int]) -> list[CurrentView]:
        """The current CTR of the campaigns in these rows, each scored as one ad that had all its counts.

        That unpacks the days of all their ads, so it is done only for the campaigns that are asked for, and only once.
        """
        if missing := sorted(set(rows) - self._current.keys()):
            scores = self._scores
            own_ads = scores.counts[np.isin(scores.counts.campaign, missing)]
            counts = by_campaign(own_ads, scores.settings.history.days)
            as_ads = Scores(counts, replace(scores.book, ads={}), scores.settings, scores.moment)
            self._current.update(zip(missing, current_views(as_ads.current.level, scores.settings.level), strict=True))
        return [self._current[row] for row in rows]

    @cached_property
    def flagged_ads(self) -> dict[Flag, Floats]:
        """For each flag, how many of each campaign's ads have it."""
        return {flag: self.total(raised) for flag, raised in self._scores.flags.items()}

    def views(self, rows: Sequence[int]) -> list[CampaignView]:
        """The campaigns in these rows of `names`, as the API shows them."""
        return list(map(self._view, rows, self.current(rows)))

    def _view(self, row: int, current: CurrentView) -> CampaignView:
        name = self.names[row]
        settings = self._scores.settings
        entry = self._scores.book.of_campaign(name)
        prior = entry.prior
        lower, upper = prior.interval(settings.level)
        return {
            "campaign": name or None,
            "ads": int(self.ads[row]),
            "impressions": int(self.impressions[row]),
            "clicks": int(self.clicks[row]),
            "retracted_clicks": int(self._retracted_clicks[row]),
            "prior": {
                "alpha": entry.alpha,
                "beta": entry.beta,
                "source": entry.source,
                "mean": prior.mean.item(),
                "lower": lower.item(),
                "upper": upper.item(),
            },
            "current": current,
            "target": settings.target_for(name),
            "flagged_ads": {flag: int(ads[row]) for flag, ads in self.flagged_ads.items()},
        }
