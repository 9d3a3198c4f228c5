"""A few runs of the simulated network. `make bench ARGS=incidents` gives the figures over many."""

from dataclasses import replace

import numpy as np
import pytest

from betastream.scoring.ad_changes import AdChanges
from betastream.scoring.periods import periods_until
from tests.simulations import troubles
from tests.simulations.network import Network, Plan
from tests.simulations.records import MINUTE
from tests.simulations.troubles import causes, networks, opened, outcome, touched

SMALL = Plan(ads=40, campaigns=5, placements=6, per_second=100, daily_churn=0, spare_ads=0)


@pytest.fixture(scope="module")
def large():
    return list(networks(3))


@pytest.fixture(scope="module")
def small():
    return Network(2, SMALL).run_days(5.4)


@pytest.mark.parametrize(
    ("trouble", "minutes"),
    [
        (troubles.dead_placement, 10),
        (troubles.mobile_halves, 15),
        (troubles.store_halves, 15),
        (troubles.dead_top_ad, 15),
        (troubles.undelivered_top_ad, 15),
        (troubles.small_campaign_halves, 240),
        (troubles.two_at_once, 15),
    ],
)
def test_the_cause_is_named_in_time_and_nothing_else(large, trouble, minutes):
    outcomes = [outcome(network.fork(1), trouble, 2 * minutes, every=minutes) for network in large]
    assert np.median([each.minutes for each in outcomes]) <= minutes
    assert all(each.is_blamed_rightly for each in outcomes)


def test_a_quiet_day_pages_nobody(large):
    incidents = opened(large[0].fork(1), 1440, every=60)
    assert len(incidents) <= 5 and "critical" not in {each.severity for each in incidents}


@pytest.mark.parametrize("trouble", [troubles.moved_ad, troubles.surge])
def test_a_moved_ad_and_a_surge_raise_nothing(large, trouble):
    network = large[1].fork(2)
    network.judge()
    trouble(network)
    assert touched(network, opened(network, 6, every=2) + opened(network, 240, every=60)) == []


def test_a_moved_ad_is_flagged_only_without_its_cells(small):
    network = small.fork(1)
    own = network.ad == 0
    network.effect[own] *= np.where(network.placement[own] == network.placement[0], 0.3, 1)
    network.run_days(6)
    network.traffic_factor[own] = 3 * (network.placement[own] == network.placement[0])
    counts, patterns = network.run(300).counts(), network.assessment().patterns
    changes = AdChanges(periods_until(counts.calendar, network.now_ms - 1), patterns)
    assert not changes.flags(counts).drop[0]
    assert changes.flags(replace(counts, cells=None)).drop[0]


@pytest.mark.parametrize("hours", [1, 3, 14])
@pytest.mark.parametrize("trouble", [troubles.dead_placement, troubles.dead_top_ad])
def test_a_store_in_its_first_hours_catches_what_is_dead(hours, trouble):
    network = Network(2, SMALL)
    assert opened(network, hours * 60, every=20) == []
    assert outcome(network, trouble, 40, every=10).is_blamed_rightly


def test_an_incident_is_measured_stays_open_and_closes_once(small):
    network = small.fork(1)
    placement = network.placement == 0
    network.clicks_factor[placement] = 0
    began_ms = network.now_ms
    for minutes in [15, *[2] * 10, *[60] * 5]:
        (incident,) = network.run(minutes).judge()
        assert (incident.name, incident.severity) == ("placement=p0", "critical")
        assert abs(incident.since_ms - began_ms) <= 5 * MINUTE and incident.ratio < 0.05

    healthy = small.fork(1).run((network.now_ms - began_ms) // MINUTE).counts()
    assert incident.clicks_lost == pytest.approx(healthy.clicks.sum() - network.counts().clicks.sum(), rel=0.2)
    network.clicks_factor[placement] = 1
    is_listed = [bool(network.run(minutes).judge()) for minutes in [*[2] * 20, *[30] * 10]]
    assert is_listed == sorted(is_listed, reverse=True) and not is_listed[10]


def test_a_drop_near_the_limit_does_not_flap(small):
    network = small.fork(1)
    network.clicks_factor[network.placement == 0] = 0.55
    assert [each.name for each in opened(network, 600, every=5)] == ["placement=p0"]


def test_each_broken_ad_of_a_campaign_is_its_own_cause(small):
    network = small.fork(1)
    network.campaign[:] = np.arange(SMALL.ads) // 3 % SMALL.campaigns
    network.campaign[3:] = np.maximum(network.campaign[3:], 1)
    for ad in (1, 0):
        network.clicks_factor[network.ad == ad] = 0
        assert [each.name for each in opened(network, 60, every=5) if each.severity == "critical"] == [f"ad{ad}"]
    assert causes(network.judge()) == {("ctr_drop", "ad", "ad0"), ("ctr_drop", "ad", "ad1")}


def test_a_campaign_that_ends_is_a_notice_for_a_day_and_a_silent_store_pages(small):
    network = small.fork(1)
    campaign = network.campaign[0]
    network.traffic_factor[network.campaign[network.ad] == campaign] = 0
    found = opened(network, 30, every=2) + opened(network, 26 * 60, every=60)
    assert [(each.kind, each.name, each.severity) for each in found] == [("delivery_drop", f"c{campaign}", "info")]
    assert network.judge() == []

    network.traffic_factor[:] = 0
    assert [(each.kind, each.scope, each.severity) for each in network.run(20).judge()] == [
        ("delivery_drop", "store", "critical")
    ]


def test_bots_are_a_spike_and_their_end_is_nothing(small):
    network = small.fork(1)
    network.clicks_factor[network.ad == 2] = 8
    (incident,) = network.run(60).judge()
    assert (incident.kind, incident.name, incident.ratio) == ("ctr_spike", "ad2", pytest.approx(8, rel=0.3))
    assert incident.clicks_lost < 0
    network.clicks_factor[:] = 1
    assert opened(network, 360, every=10) == [] and network.judge() == []


def test_ads_that_run_only_by_day_are_not_missed_at_night():
    network, found = Network(2, SMALL), []
    by_day = network.campaign[network.ad] == network.campaign[1]
    for half_hour in range(4 * 48):
        network.traffic_factor[by_day] = 19 <= half_hour % 48 < 35
        found += opened(network, 30, every=15) if half_hour >= 3 * 48 else network.run(30).judgement.incidents
    assert found == []


@pytest.mark.parametrize("factor", [0, 4])
def test_the_end_of_a_long_incident_is_not_its_opposite(factor):
    network = Network(2, SMALL).run_days(12)
    network.clicks_factor[network.placement == 0] = factor
    network.run_days(6).clicks_factor[:] = 1
    assert [each for each in opened(network, 120, every=20) if each.scope == "segment"] == []


def test_a_placement_stays_undelivered_for_days_but_its_usual_weekend_is_no_drop():
    network = Network(2, SMALL).run_days(6)
    for week in range(2):
        network.traffic_factor[network.placement == 0] = 0.2
        found = opened(network, 60, every=20) + opened(network, 47 * 60, every=60)
        assert [each.name for each in found if each.scope == "segment"] == ["placement=p0"] * (week == 0)
        network.traffic_factor[:] = 1
        network.run_days(5).judge()

    network.traffic_factor[network.placement == 1] = 0
    network.run(30).judge()
    assert ("delivery_drop", "segment", "placement=p1") in causes(network.run(30).run_days(4).judge())


def test_a_renamed_segment_has_not_dropped():
    network = Network(2, SMALL)
    network.traffic_factor[network.device == 1] = 0
    network.run_days(3)
    network.traffic_factor = np.where(network.device == 1, np.roll(network.share, 1) / network.share, 0)
    assert opened(network, 180, every=20) == []


def test_clicks_that_stop_at_the_same_hour_as_yesterday_are_a_new_incident(small):
    network = small.fork(1)
    for hours_between in (20, 7):
        network.clicks_factor[network.placement == 0] = 0
        network.run(240).clicks_factor[:] = 1
        network.run(hours_between * 60).clicks_factor[network.placement == 0] = 0
        began_ms = network.now_ms
        (incident,) = network.fork(1).run(180).judge()
        assert (incident.name, incident.since_ms) == ("placement=p0", pytest.approx(began_ms, abs=10 * MINUTE))


def test_one_placement_on_one_device_is_one_incident(small):
    network = small.fork(1)
    network.clicks_factor[(network.placement == 0) & (network.device == 0)] = 0
    assert [each.name for each in opened(network, 180, every=10) if each.scope == "segment"] == ["placement=p0"]


def test_totals_with_which_a_store_begins_are_not_its_pace():
    network = Network(2, SMALL)
    network.traffic_factor[:] = 1000
    network.run(1).traffic_factor[:] = 1
    assert opened(network, 600, every=15) == []
