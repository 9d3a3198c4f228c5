"""Incidents: the fresh shifts in CTR or delivery of the store, its segments, its campaigns and its ads, by cause."""

from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np
from scipy import sparse

from betastream.counts.combinations import segments_in
from betastream.counts.record import COLUMN, AdCounts
from betastream.events.segments import dimension_of
from betastream.scoring.parts import Parts
from betastream.scoring.periods import Periods
from betastream.stats.arrays import Floats, among, floats, objects
from betastream.stats.blame import Cause, Inquiry, Search, Units, membership
from betastream.stats.drift import Drift
from betastream.stats.rhythm import Rhythm
from betastream.stats.timeline import DECAYED_DAY
from betastream.stats.windows import DROP, SPIKE, Direction, Noise, ratio_of

IncidentKind = Literal["ctr_drop", "ctr_spike", "delivery_drop"]
UnitScope = Literal["store", "segment", "campaign", "ad"]
Severity = Literal["critical", "warning", "info"]
_SCOPES: tuple[UnitScope, ...] = ("store", "segment", "campaign", "ad")

# These have an entry for each of the scopes. A shift must be as unusual as its threshold, and by this much more for
# each factor of e by which the unit is smaller than the store, since small units are many and matter less.
_CTR_DROP_THRESHOLDS = np.array([7, 6, 5, 4.5])
_CTR_SPIKE_THRESHOLDS = np.array([10, 10, 10, 10])
_DELIVERY_THRESHOLDS = np.array([8, 8, 6, 6])
_STRICTER_WHEN_SMALLER = np.array([0, 0.3, 0.3, 0.6])
# Where several explain the same, the narrowest is blamed for clicks. For delivery it is the campaign that has ended.
_CTR_PREFERENCE = np.array([1, 1.04, 1.02, 1.06])
_DELIVERY_PREFERENCE = np.array([1.06, 1, 1.04, 1.02])
# Ads and campaigns begin and end all the time, so their delivery is only watched from this share of the impressions.
_LEAST_DELIVERY_SHARE = np.array([0, 0, 0.005, 0.005])
# Budgets and bandits move an ad's traffic far more than anything moves its CTR.
_DELIVERY_DRIFT = Drift(drift=0.02, daily_noise=0.06, clumping=1)
_DELIVERY_SHARED_VARIANCE = 0.005
# Only a shift that began within this many days becomes an incident.
_FRESH_CTR_DAYS, _FRESH_DELIVERY_DAYS = 2, 1
_ONSET_ERROR_DAYS = 10 / 1440
# An ad's rate is taken from its latest counts, and from this many clicks at its lifetime rate.
_LIFETIME_CLICKS = 5


class Incident(msgspec.Struct, frozen=True):
    """One cause."""

    kind: IncidentKind
    scope: UnitScope
    name: str
    campaign: str
    """That of an ad, or the campaign itself."""
    since_ms: float
    ratio: float
    clicks_lost: float
    share: float
    """The share of the store's usual clicks that is being lost or, in a spike, added."""
    last_event_ms: float
    severity: Severity = "warning"

    @property
    def cause(self) -> tuple[IncidentKind, UnitScope, str]:
        return self.kind, self.scope, self.name


class Watch:
    """One judgement of some ads, and of the units that they make up. `known` are the incidents that were open."""

    def __init__(self, counts: AdCounts, parts: Parts, periods: Periods, rhythm: Rhythm, known: list[Incident]) -> None:
        self._counts = counts
        self._parts = parts
        self._periods = periods
        self._rhythm = rhythm
        self._known = known

        families = list(self._families())
        self._names = objects([name for _, names, _ in families for name in names])
        sizes = [len(names) for _, names, _ in families]
        self._scope = np.repeat([_SCOPES.index(scope) for scope, _, _ in families], sizes)
        self._family = np.repeat(np.arange(len(families)), sizes)
        self._members = sparse.vstack([members for _, _, members in families], format="csr")
        self._usual_clicks = self._exposure_for_clicks()

    def _families(self) -> Iterator[tuple[UnitScope, list[str], sparse.csr_array]]:
        counts, ad = self._counts, self._parts.ad
        yield "store", ["store"], membership(np.zeros_like(ad), 1)
        yield "ad", counts.ids.tolist(), membership(ad, len(counts))
        is_named = np.array(list(map(bool, counts.campaigns)))
        campaign = np.where(is_named[counts.campaign], counts.campaign, -1)
        yield "campaign", counts.campaigns, membership(campaign[ad], len(counts.campaigns))
        if not counts.cells:
            return
        combinations = [
            {dimension_of(name): name for name in segments_in(each)} for each in counts.cells.counts.campaigns
        ]
        for dimension in sorted({dimension for each in combinations for dimension in each}):
            names = sorted({each[dimension] for each in combinations if dimension in each})
            numbers = {name: number for number, name in enumerate(names)}
            segment = np.array([numbers.get(each.get(dimension, ""), -1) for each in combinations])
            of_parts = np.concatenate([np.full(len(counts), -1), segment[counts.cells.counts.campaign]])
            yield "segment", names, membership(of_parts, len(names))

    def _exposure_for_clicks(self) -> Floats:
        """The clicks of each part at its ad's latest rate, so that a change in which ads are served is no shift."""
        parts = self._parts
        exposure = self._periods.with_cycle(parts.weighted_impressions, self._rhythm)
        clicks, impressions = parts.by_ad(parts.clicks), parts.by_ad(exposure)
        periods = slice(DECAYED_DAY)
        store_ctr = (clicks[:, periods].sum() + 1) / (impressions[:, periods].sum() + 1)
        lifetime_ctr = (clicks[:, periods].sum(axis=1) + 1) / (impressions[:, periods].sum(axis=1) + 1 / store_ctr)
        latest_clicks, latest_impressions = clicks[:, DECAYED_DAY], impressions[:, DECAYED_DAY]
        rate = (latest_clicks + _LIFETIME_CLICKS) / (latest_impressions + _LIFETIME_CLICKS / lifetime_ctr)
        exposure *= rate[parts.ad, None]
        return exposure

    def in_ctr(self, drift: Drift) -> Iterator[Incident]:
        """The drops and spikes of clicks for each impression."""
        weight = self._usual_clicks[:, DECAYED_DAY]
        stricter = _STRICTER_WHEN_SMALLER[self._scope] * -np.log(self._shares(weight))
        searches = [
            self._search("ctr_drop", DROP, _CTR_DROP_THRESHOLDS[self._scope] + stricter),
            self._search("ctr_spike", SPIKE, _CTR_SPIKE_THRESHOLDS[self._scope] + stricter),
        ]
        noise = Noise.of_clicks(drift, self._rhythm.ctr_noise)
        units = self._units(weight, _CTR_PREFERENCE)
        exposure = self._usual_clicks.copy()
        inquiry = Inquiry(
            self._parts.clicks, exposure, units, self._periods.timeline, noise, -_FRESH_CTR_DAYS, searches
        )
        for cause in inquiry.causes():
            yield self._incident("ctr_drop" if cause.direction is DROP else "ctr_spike", cause, clicks_each=1)

    def in_delivery(self) -> Iterator[Incident]:
        """The drops of impressions."""
        periods, impressions = self._periods, self._parts.impressions
        by_age = periods.timeline.decay[DECAYED_DAY]
        weight = impressions[:, :DECAYED_DAY] @ by_age
        is_watched = self._shares(weight) >= _LEAST_DELIVERY_SHARE[self._scope]
        search = self._search("delivery_drop", DROP, np.where(is_watched, _DELIVERY_THRESHOLDS[self._scope], np.inf))

        usual_traffic = self._rhythm.usual_traffic(periods.timeline, periods.now_hours)
        observed = impressions * (usual_traffic > 0)
        noise = Noise(_DELIVERY_DRIFT, self._rhythm.traffic_noise + _DELIVERY_SHARED_VARIANCE, trails=False)
        units = self._units(weight, _DELIVERY_PREFERENCE)._replace(began=self._first_times())
        exposure = np.outer(weight, usual_traffic)
        inquiry = Inquiry(observed, exposure, units, periods.timeline, noise, -_FRESH_DELIVERY_DAYS, [search])
        ctr = ratio_of(self._members @ (self._parts.clicks[:, :DECAYED_DAY] @ by_age), self._members @ weight)
        for cause in inquiry.causes():
            if not self._has_moved(cause):
                yield self._incident("delivery_drop", cause, clicks_each=ctr.item(cause.unit))

    def _has_moved(self, cause: Cause) -> bool:
        """Whether a segment's ads now get its impressions where they had none, as when the segment was renamed."""
        if _SCOPES[self._scope[cause.unit]] != "segment":
            return False
        parts, timeline, onset = self._parts, self._periods.timeline, cause.onset
        of_its_ads = np.isin(parts.ad, parts.ad[self._members[[cause.unit]].indices])
        impressions = parts.impressions[of_its_ads, :DECAYED_DAY]
        is_since = timeline.period_ends > onset.time - _ONSET_ERROR_DAYS
        was_idle = impressions @ (~is_since & (timeline.period_ends > onset.time - 1)) == 0
        was_shown = np.isin(parts.ad[of_its_ads], parts.ad[of_its_ads][~was_idle])
        return bool((impressions @ is_since)[was_idle & was_shown].sum() > onset.missing / 2)

    def _first_times(self) -> Floats:
        """When each unit had its first event, in days from now."""
        first_ms = self._of_parts("first_ms")
        days = np.minimum(self._periods.days_from_now(first_ms), 0) * (first_ms > 0)
        return floats(self._members.multiply(days).min(axis=1).toarray())

    def _of_parts(self, field: str) -> Floats:
        """That field of each part's record."""
        counts = self._counts
        records = [counts, counts.cells.counts] if counts.cells else [counts]
        return np.concatenate([each.numbers[:, COLUMN[field]] for each in records])

    def _shares(self, weight: Floats) -> Floats:
        return floats((self._members @ weight + 1e-9) / (weight.sum() + 1e-9))

    def _units(self, weight: Floats, preference: Floats) -> Units:
        by_ad = self._members.multiply(weight) @ membership(self._parts.ad, len(self._counts)).T
        concentration = ratio_of(by_ad.power(2).sum(axis=1), (self._members @ weight) ** 2)
        combination = np.full(len(self._parts.ad), -1)
        if cells := self._counts.cells:
            combination[len(self._counts) :] = cells.counts.campaign
        is_segment = self._scope == _SCOPES.index("segment")
        return Units(self._members, self._family, concentration, preference[self._scope], is_segment, combination)

    def _search(self, kind: IncidentKind, direction: Direction, threshold: Floats) -> Search:
        known = {}
        for incident in (each for each in self._known if each.kind == kind):
            is_its_unit = (self._scope == _SCOPES.index(incident.scope)) & among(self._names, {incident.name})
            for unit in np.flatnonzero(is_its_unit).tolist():
                known[unit] = self._periods.days_from_now(floats(incident.since_ms)).item()
        return Search(direction, threshold, known)

    def _incident(self, kind: IncidentKind, cause: Cause, clicks_each: float) -> Incident:
        """`clicks_each` is how many clicks one of the observed counts is worth."""
        counts, unit = self._counts, cause.unit
        scope = _SCOPES[self._scope[unit]]
        parts = self._members[[unit]].indices
        campaign = counts.campaigns[counts.campaign[self._parts.ad[parts[0]]]] if scope in ("campaign", "ad") else ""
        time, ratio, missing, usual = cause.onset
        share = min(usual * clicks_each * abs(1 - ratio) / (self._usual_clicks[:, DECAYED_DAY].sum() + 1e-9), 1)
        last_ms = self._of_parts("last_ms")[parts].max()
        figures = self._periods.time_ms(time), ratio, missing * clicks_each, float(share), float(last_ms)
        return Incident(kind, scope, self._names[unit], campaign, *figures)
