"""Which prior applies to which ad."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.parts import Patterns
from betastream.settings import Settings
from betastream.stats.arrays import Floats, Ints, Objects, among, objects
from betastream.stats.beta import Beta
from betastream.stats.drift import STEADY, USUAL_DRIFT, Drift
from betastream.stats.models import Typical
from betastream.stats.priors import Prior

CONFIGURED = "configured"
OUTLIER = "outlier"
# An ad that moves more than this shows so in its own days, which the tests of change look at too.
_MOST_NATURAL_DRIFT, _MOST_NATURAL_NOISE = 0.01, 0.03


class PriorEntry(NamedTuple):
    """One Beta prior in a `PriorBook`."""

    alpha: float
    beta: float
    source: str
    """Where the prior comes from: configured, learned, all_ads, cautious or outlier. See docs/statistics.md."""
    pooled_ctr: float
    """The raw CTR of the ads that this prior is for, against which evidence is judged."""

    @property
    def prior(self) -> Beta:
        return Beta(self.alpha, self.beta)


# This is the default until priors have been learned.
STARTING_PRIOR = PriorEntry(1.0, 99.0, "cautious", 0.0)


class DriftEntry(NamedTuple):
    """The drift in a `PriorBook`."""

    values: Drift
    source: str
    """Where it comes from: configured, learned or usual."""

    @property
    def is_off(self) -> bool:
        """Whether CTRs are said never to move. A learned drift of 0 still lets an ad's CTR break."""
        return self.values == STEADY and self.source == CONFIGURED

    @property
    def for_changes(self) -> Drift:
        """The drift that the tests of change allow for. A fault of the whole store inflates the learned one."""
        if self.source == CONFIGURED:
            # Asking for lifetime estimates does not make every ordinary wobble an incident.
            return USUAL_DRIFT if self.is_off else self.values
        drift, daily_noise, clumping = self.values
        return Drift(min(drift, _MOST_NATURAL_DRIFT), min(daily_noise, _MOST_NATURAL_NOISE), clumping)


# This serves until the store has days to learn from.
STARTING_DRIFT = DriftEntry(USUAL_DRIFT, "usual")


class AdPriors(NamedTuple):
    """The fields of `PriorEntry` as arrays, with one entry per ad."""

    prior: Beta
    source: Objects
    pooled_ctr: Floats


@dataclass(frozen=True)
class PriorBook:
    """A store's priors and its drift. An ad's own entry comes first, then its campaign's, then the default."""

    default: PriorEntry
    campaigns: dict[str, PriorEntry]
    ads: dict[str, PriorEntry]
    """Only outliers and ads with a stated prior have an entry of their own."""
    measures: dict[str, Typical] = field(default_factory=dict)
    drift: DriftEntry = STARTING_DRIFT
    patterns: Patterns = field(default_factory=Patterns)
    """Each replica learns these for itself."""

    def of_campaign(self, name: str) -> PriorEntry:
        """The campaign's entry, or the default if it has none."""
        return self.campaigns.get(name, self.default)

    def of_ads(self, counts: AdCounts) -> AdPriors:
        """The prior of each ad in `counts`. The pooled CTR is its campaign's, even if the ad has its own entry."""
        # Each entry is listed once and the ads index into the list, which avoids a Python loop over all ads.
        # The default goes first, so that the list is never empty.
        entries = [self.default, *map(self.of_campaign, counts.campaigns)]
        campaign_entry = counts.campaign + 1
        ad_entry = campaign_entry.astype(np.intp, copy=True)
        for row in rows_among(counts, self.ads):
            ad_entry[row] = len(entries)
            entries.append(self.ads[counts.ids[row]])
        alpha, beta, source, pooled_ctr = zip(*entries, strict=True)
        return AdPriors(
            prior=Beta(alpha, beta)[ad_entry],
            source=objects(list(source))[ad_entry],
            pooled_ctr=np.array(pooled_ctr)[campaign_entry],
        )

    def with_stated(self, settings: Settings, counts: AdCounts) -> Self:
        """A copy in which the settings' priors override these, for the ads in `counts` and their campaigns."""
        default = _overridden(self.default, settings.prior)

        campaigns = dict(self.campaigns)
        for name in counts.campaigns:
            campaigns[name] = _overridden(self.of_campaign(name), _stated_for_campaign(settings, name))

        ads = dict(self.ads)
        # A prior that is stated for a campaign applies to its outliers too, so they lose their own entries.
        for row in rows_among(counts, self.ads):
            campaign = counts.campaigns[counts.campaign[row]]
            if _stated_for_campaign(settings, campaign):
                del ads[counts.ids[row]]
        for ad_id in counts.ids[rows_among(counts, settings.ads)]:
            stated = settings.ads[ad_id].prior
            if stated:
                ads[ad_id] = _overridden(self.default, stated)
        drift = self.drift if settings.drift is None else DriftEntry(settings.drift, CONFIGURED)
        return replace(self, default=default, campaigns=campaigns, ads=ads, drift=drift)


def _stated_for_campaign(settings: Settings, name: str) -> Prior | None:
    """The prior that the settings state for this campaign, or else the one that they state for everything."""
    override = settings.campaigns.get(name)
    if override is not None and override.prior:
        return override.prior
    return settings.prior


def _overridden(entry: PriorEntry, stated: Prior | None) -> PriorEntry:
    """The entry with the stated prior in place of its own, if one is stated. The pooled CTR stays."""
    if not stated:
        return entry
    return PriorEntry(stated.alpha, stated.beta, CONFIGURED, entry.pooled_ctr)


def rows_among(counts: AdCounts, ids: Collection[str]) -> Ints:
    """The numbers of the rows of `counts` whose ad is one of `ids`."""
    return np.flatnonzero(among(counts.ids, ids))
