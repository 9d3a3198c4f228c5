"""Figures per campaign. They always cover every ad."""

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
    prior: CampaignPrior
    current: CurrentView
    target: float | None
    flagged_ads: dict[Flag, int]


class Campaigns:
    """The scores of ads, added up by campaign. Every array has one entry per campaign, in the order of `names`."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self.names = objects(scores.counts.campaigns)
        self.ads = self.total(np.ones(len(scores)))
        self.impressions = self.total(scores.counts.impressions)
        self.clicks = self.total(scores.counts.clicks)

    def total(self, by_ad: Floats | Bools) -> Floats:
        """Add up a figure of each ad by campaign. For a mask, this counts the ads where it is true."""
        return floats(np.bincount(self._scores.counts.campaign, by_ad, len(self.names)))

    @cached_property
    def as_ads(self) -> Scores:
        """Each campaign scored as one ad that had all its counts, from the campaign's prior."""
        scores = self._scores
        counts = by_campaign(scores.counts, scores.settings.history.days)
        return Scores(counts, replace(scores.book, ads={}), scores.settings, scores.moment)

    @cached_property
    def _current(self) -> list[CurrentView]:
        return current_views(self.as_ads)

    @cached_property
    def flagged_ads(self) -> dict[Flag, Floats]:
        """For each flag, how many of each campaign's ads have it."""
        return {flag: self.total(raised) for flag, raised in self._scores.flags.items()}

    def view(self, row: int) -> CampaignView:
        """The campaign in this row of `names`, as the API shows it."""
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
            "prior": {
                "alpha": entry.alpha,
                "beta": entry.beta,
                "source": entry.source,
                "mean": prior.mean.item(),
                "lower": lower.item(),
                "upper": upper.item(),
            },
            "current": self._current[row],
            "target": settings.target_for(name),
            "flagged_ads": {flag: int(ads[row]) for flag, ads in self.flagged_ads.items()},
        }
