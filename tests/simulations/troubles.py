"""Things that go wrong in a Network, and what the incidents make of them.

Each trouble takes a network, breaks it, and returns the causes that should be named.
"""

from typing import NamedTuple

import numpy as np

from tests.simulations.network import Network
from tests.simulations.records import MINUTE


def dead_placement(network):
    placement = network.random.integers(network.plan.placements)
    network.clicks_factor[network.placement == placement] = 0
    return {("ctr_drop", "segment", f"placement=p{placement}")}


def mobile_halves(network):
    network.clicks_factor[network.device == 0] /= 2
    return {("ctr_drop", "segment", "device=mobile")}


def store_halves(network):
    network.clicks_factor /= 2
    return {("ctr_drop", "store", "store")}


def _top_ad(network):
    return np.argsort(-network.weight)[network.random.integers(10)]


def dead_top_ad(network):
    ad = _top_ad(network)
    network.clicks_factor[network.ad == ad] = 0
    return {("ctr_drop", "ad", f"ad{ad}")}


def undelivered_top_ad(network):
    ad = _top_ad(network)
    network.traffic_factor[network.ad == ad] = 0
    return {("delivery_drop", "ad", f"ad{ad}")}


def small_campaign_halves(network):
    """One of the five campaigns that are nearest to 780 clicks a day."""
    of_cell = network.campaign[network.ad]
    campaign = np.argsort(np.abs(network.daily_clicks(of_cell) - 780))[network.random.integers(5)]
    network.clicks_factor[of_cell == campaign] /= 2
    return {("ctr_drop", "campaign", f"c{campaign}")}


def two_at_once(network):
    return dead_placement(network) | dead_top_ad(network)


def moved_ad(network):
    """A top ad moves from all its placements to the one where it does worst."""
    own = network.ad == _top_ad(network)
    worst = network.placement[own][network.effect[own].argmin()]
    network.traffic_factor[own] = (network.placement[own] == worst) / network.share[
        own & (network.placement == worst)
    ].sum()
    return set()


def surge(network):
    network.traffic_factor *= 10
    return set()


class Outcome(NamedTuple):
    minutes: float
    """Until the causes were all listed."""
    is_blamed_rightly: bool
    """Whether they were listed ten minutes later, and nothing else that the trouble has touched."""
    onset_error_minutes: float


def causes(incidents):
    return {(each.kind, each.scope, each.name) for each in incidents}


def touched(network, incidents):
    """The incidents of units with a troubled cell. Others came by chance, and are counted where nothing is wrong."""
    cells = (network.clicks_factor != 1) | (network.traffic_factor != 1)
    names = {
        "store",
        *(f"ad{ad}" for ad in network.ad[cells]),
        *(f"c{each}" for each in network.campaign[network.ad[cells]]),
    }
    return [each for each in incidents if each.scope == "segment" or each.name in names]


def outcome(network, trouble, most_minutes, every=1):
    before, began_ms = causes(network.judge()), network.now_ms
    wanted = trouble(network)
    for minutes in range(every, most_minutes + 1, every):
        if wanted <= causes(network.run(every).judge()):
            for _ in range(2):
                incidents = touched(network, network.run(5).judge())
            errors = [abs(each.since_ms - began_ms) / MINUTE for each in incidents if causes([each]) <= wanted]
            return Outcome(minutes, causes(incidents) - (before - wanted) == wanted, max(errors, default=np.inf))
    return Outcome(np.inf, False, np.inf)


def networks(count, days=8):
    """Each has run for `days` and a part of another, so that troubles strike at all times of day."""
    for seed in range(count):
        yield Network(seed).run_days(days + (seed * 7 % 24) / 24).run(seed * 23 % 60)


def opened(network, minutes, every):
    """The incidents that open, or become critical, in that time."""
    found = []
    for _ in range(minutes // every):
        before = {(each.kind, each.name, each.severity) for each in network.judgement.incidents}
        found += [each for each in network.run(every).judge() if (each.kind, each.name, each.severity) not in before]
    return found
