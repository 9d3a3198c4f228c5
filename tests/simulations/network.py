"""An ad network, minute by minute, as its operator would have it watched."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from betastream.counts.record import Cells
from betastream.scoring.arrivals import Arrivals, Waits
from betastream.scoring.open_incidents import Assessment, Judgement, Watched
from betastream.settings.schema import Flags
from betastream.stats.drift import USUAL_DRIFT, Drift
from tests.simulations.records import DAY, HOUR, MINUTE, SimulatedRecords

DEVICES = ("mobile", "desktop")


@dataclass(frozen=True)
class Plan:
    """The ads' traffic follows Zipf's law. An ad that ends is replaced by a new one, of which `spare_ads` are ready."""

    ads: int = 3000
    campaigns: int = 150
    placements: int = 12
    per_second: float = 300
    cycle: float = 0.3
    daily_churn: float = 0.03
    spare_ads: int = 2000
    drift: Drift = USUAL_DRIFT


class Network:
    """Each ad runs on 2 to 6 placements. Troubles are set in `clicks_factor` and `traffic_factor`, by cell."""

    def __init__(self, seed, plan=Plan()):
        self.plan, self.random = plan, np.random.default_rng(seed)
        random, ads = self.random, plan.ads + plan.spare_ads
        self.campaign = random.integers(plan.campaigns, size=ads)
        self.weight = np.append(1 / np.arange(1, plan.ads + 1), np.zeros(plan.spare_ads))
        self.weight /= self.weight.sum()
        self.level = np.log(0.015) + random.normal(0, 0.4, plan.campaigns)[self.campaign] + random.normal(0, 0.3, ads)

        popularity = 1 / np.arange(3, plan.placements + 3)
        preference = popularity * random.gamma(2, 1, (ads, plan.placements))
        runs = np.argsort(np.argsort(-preference)) < random.integers(2, 7, (ads, 1))
        ad, placement = np.nonzero(runs)
        self.ad, self.placement, self.device = ad.repeat(2), placement.repeat(2), np.tile([0, 1], len(ad))
        mobile = random.uniform(0.3, 0.9, plan.placements)[self.placement]
        self.share = preference[self.ad, self.placement] * np.where(self.device, 1 - mobile, mobile)
        self.share /= np.bincount(self.ad, self.share)[self.ad]
        self.effect = np.exp(random.normal(0, 0.5, plan.placements))[self.placement] * np.where(self.device, 0.7, 1.2)
        self.effect *= np.exp(random.normal(0, 0.15, len(self.ad)))

        cells = len(self.ad)
        self.clicks_factor, self.traffic_factor = np.ones(cells), np.ones(cells)
        self.records, self._next_ad, self._due = SimulatedRecords(cells), plan.ads, np.zeros(cells)
        self.judgement = Judgement()

    @property
    def now_ms(self):
        return self.records.now_ms

    def fork(self, seed):
        """The same past with a future of its own."""
        other = copy.deepcopy(self)
        other.random = np.random.default_rng(seed)
        return other

    def run(self, minutes, step=1):
        for _ in range(minutes // step):
            self._step(step)
        return self

    def run_days(self, days):
        """By the hour, and the last three hours by the minute."""
        return self.run(round(days * 24 - 3) * 60, step=60).run(180)

    def _step(self, minutes):
        random, plan, (_, _, clumping) = self.random, self.plan, self.plan.drift
        if self.now_ms % HOUR == 0:
            self._next_hour()
        middle_ms = self.now_ms + minutes * MINUTE / 2
        phase = 2 * np.pi * middle_ms / DAY
        traffic = plan.per_second * 60 * minutes * (1 + plan.cycle * np.sin(phase - 2))
        shown = random.poisson(traffic * (self.weight * self._pace)[self.ad] * self.share * self.traffic_factor)
        ctr = np.exp(self.level + self._noise)[self.ad] * self.effect * (1 + plan.cycle * np.sin(phase))
        mean = shown * np.minimum(ctr * self.clicks_factor, 1)
        clicks = random.poisson(random.gamma(mean / clumping, clumping) if clumping else mean)
        if minutes == 1:
            clicks, self._due = self._due, clicks
        self.records.add(clicks, shown, minutes)

    def _next_hour(self):
        random, hour, (drift, daily_noise, _) = self.random, self.now_ms // HOUR, self.plan.drift
        ads = len(self.level)
        self.level += random.normal(0, (drift / 24) ** 0.5, ads)
        for ended in np.flatnonzero((random.random(ads) < self.plan.daily_churn / 24) & (self.weight > 0)):
            if self._next_ad < ads:
                self.weight[self._next_ad], self.weight[ended] = self.weight[ended], 0
                self._next_ad += 1
        if hour % 24 == 0:
            self._noise = random.normal(0, daily_noise**0.5, ads)
            self._pace = np.exp(random.normal(0, 0.15, ads))

    def daily_clicks(self, group):
        """What each group of cells gets on an average day."""
        clicks = self.plan.per_second * 86_400 * (self.weight * np.exp(self.level))[self.ad] * self.share * self.effect
        return np.bincount(group, clicks)

    def counts(self):
        seen = np.flatnonzero(self.records.last_ms)
        ads, starts, ad = np.unique(self.ad[seen], return_index=True, return_inverse=True)
        placements = range(self.plan.placements)
        names = [f'["device={device}","placement=p{number}"]' for number in placements for device in DEVICES]
        cells = self.records.counts(seen, seen.astype(str), (self.placement * 2 + self.device)[seen], names)
        campaigns = [f"c{number}" for number in range(self.plan.campaigns)]
        counts = self.records.counts(seen, [f"ad{number}" for number in ads], self.campaign[ads], campaigns, starts)
        return replace(counts, cells=Cells(ad, cells))

    def assessment(self):
        counts = self.counts()
        # The service looks every few seconds, so it has seen the events flow since the last judgement.
        arrivals = self.judgement.arrivals
        if counts.last_ms.max() == self.now_ms - 1:
            arrivals = Arrivals(Waits(self.now_ms - 1, self.now_ms - 1))
        before = Judgement(self.judgement.incidents, self.now_ms - 1, arrivals)
        return Assessment(Watched(counts, self.records.store_hours()), before, self.plan.drift, Flags())

    def judge(self):
        """The open incidents, as the service would find them now."""
        self.judgement = self.assessment().judged()
        return self.judgement.incidents
