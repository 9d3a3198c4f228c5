"""Which prior applies to which ad."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from betastream.counts.record import AdCounts
from betastream.settings import Settings
from betastream.stats.arrays import Floats, Ints, Objects, among, objects
from betastream.stats.beta import Beta
from betastream.stats.models import Typical
from betastream.stats.priors import Prior

CONFIGURED, OUTLIER = "configured", "outlier"


class PriorEntry(NamedTuple):
    alpha: float
    beta: float
    source: str
    pooled_ctr: float
    """The raw CTR of the ads that this prior is for, against which evidence is judged."""


STARTING_PRIOR = PriorEntry(1.0, 99.0, "cautious", 0.0)


class AdPriors(NamedTuple):
    prior: Beta
    source: Objects
    pooled_ctr: Floats


@dataclass(frozen=True)
class PriorBook:
    """An ad's own entry comes first, then its campaign's, then the default."""

    default: PriorEntry
    campaigns: dict[str, PriorEntry]
    ads: dict[str, PriorEntry]
    measures: dict[str, Typical] = field(default_factory=dict)

    def of_campaign(self, name: str) -> PriorEntry:
        return self.campaigns.get(name, self.default)

    def of_ads(self, counts: AdCounts) -> AdPriors:
        entries = [self.default, *map(self.of_campaign, counts.campaigns)]
        shared = counts.campaign + 1
        index = shared.astype(np.intp)
        for row in rows_among(counts, self.ads):
            index[row] = len(entries)
            entries.append(self.ads[counts.ids[row]])
        alpha, beta, source, pooled_ctr = zip(*entries, strict=True)
        return AdPriors(Beta(alpha, beta)[index], objects(list(source))[index], np.array(pooled_ctr)[shared])

    def with_stated(self, settings: Settings, counts: AdCounts) -> Self:
        """The priors in the settings over these, as far as they concern the ads in `counts` and their campaigns."""

        def stated(entry: PriorEntry, prior: Prior | None) -> PriorEntry:
            return PriorEntry(*prior, CONFIGURED, entry.pooled_ctr) if prior else entry

        def of_campaign(name: str) -> Prior | None:
            return (name in settings.campaigns and settings.campaigns[name].prior) or settings.prior

        campaigns = self.campaigns | {
            name: stated(self.of_campaign(name), of_campaign(name)) for name in counts.campaigns
        }
        ads = dict(self.ads)
        for row in rows_among(counts, self.ads):
            if of_campaign(counts.campaigns[counts.campaign[row]]):
                del ads[counts.ids[row]]
        for ad_id in counts.ids[rows_among(counts, settings.ads)]:
            if prior := settings.ads[ad_id].prior:
                ads[ad_id] = stated(self.default, prior)
        return type(self)(stated(self.default, settings.prior), campaigns, ads, self.measures)


def rows_among(counts: AdCounts, ids: Collection[str]) -> Ints:
    return np.flatnonzero(among(counts.ids, ids))
