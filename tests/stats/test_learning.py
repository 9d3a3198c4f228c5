import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.simulations import public_data
from tests.simulations.campaigns import MISFITS, ROWS, bot_harm, learned_priors, simulate
from tests.simulations.public_data import by_default
from tests.simulations.stores import SimulatedStore, every_store


def among(*ads, campaigns=None):
    """The default scores of ads given as (clicks, impressions)."""
    return by_default(*np.array(ads, dtype=float).T, None if campaigns is None else np.array(campaigns))


@pytest.mark.parametrize("scenario", ROWS, ids=lambda row: f"{row.ads} ads")
def test_intervals_hold(scenario):
    result = simulate(scenario, max(60, 1500 // scenario.ads), together=True)
    assert (0.90 if scenario.ads == 3 else 0.92) <= result.coverage <= 0.97
    assert scenario.ads < 30 or result.error_ratio <= 1.3


@pytest.mark.parametrize("scenario", MISFITS, ids=lambda row: f"{row.ads} ads {row.shape} x{row.fold}")
def test_intervals_hold_where_the_model_is_wrong(scenario):
    assert simulate(scenario, 80, together=True).coverage >= 0.9


def test_a_long_tail_of_ads_without_clicks_does_not_collapse_the_prior():
    impressions = np.repeat([10, 10_000], [5000, 20])
    scores = by_default(np.random.default_rng(1).binomial(impressions, 0.005), impressions)
    assert scores.prior.mean[0] == pytest.approx(0.005, rel=0.1)
    assert ((scores.lower < 0.005) & (scores.upper > 0.005)).mean() >= 0.9


@pytest.mark.parametrize("store", list(every_store(spread=0.4))[::11], ids=str)
def test_intervals_hold_in_stores_of_any_size_and_traffic(store):
    assert store.coverage(draws=4 if store.impressions * store.ctr > 1000 and store.ads > 30 else 40) >= 0.9


@pytest.mark.parametrize(
    "store",
    [
        pytest.param(SimulatedStore(100, "even", 0.0002, 10, 300), id="no click yet"),
        pytest.param(SimulatedStore(100, "even", 0.03, 1, 30), id="a few clicks"),
        pytest.param(SimulatedStore(100_000, "even", 0.005, 1000, 5000), id="hardly an ad with two clicks"),
        pytest.param(SimulatedStore(100_000, "giants", 0.3, 1000, 5000), id="a thousand tiny campaigns"),
    ],
)
def test_intervals_hold_where_the_spread_among_ads_is_hard_to_see(store):
    assert store.coverage(draws=200 if store.impressions == 100 else 12) >= 0.9


def test_a_botted_ad_is_found_in_a_long_tail():
    impressions = np.repeat([10, 10_000], [5000, 20])
    clicks = np.random.default_rng(1).binomial(impressions, 0.005)
    clicks[-1] = 5000
    scores = by_default(clicks, impressions)
    assert np.flatnonzero(scores.source == "outlier").tolist() == [5019]
    assert scores.prior.mean[0] == pytest.approx(0.005, rel=0.1)


@pytest.mark.parametrize("together", [True, False])
def test_one_botted_ad_spares_the_others(together):
    assert bot_harm(ROWS[1], 60, together) <= 1.2


@pytest.mark.parametrize("others", [[], [(0, 5)] * 2, [(100, 10_000)] * 3, [(100, 10_000)] * 30])
def test_2_in_5_is_not_40_percent(others):
    scores = among((2, 5), *others)
    assert scores.posterior.mean[0] < 0.1
    assert {"low_evidence", "prior_sensitive"} <= set(scores.flags_of(0))


def test_2_in_5_does_not_raise_its_own_campaigns_prior():
    scores = among((2, 5), *[(100, 10_000)] * 30, campaigns=["new"] + ["x", "y", "z"] * 10)
    assert scores.prior.mean[0] == pytest.approx(0.01, rel=0.1)


def test_a_lone_strong_ad_is_believed():
    scores = among((300, 1000))
    assert scores.posterior.mean[0] == pytest.approx(0.3, abs=0.01)
    assert scores.source[0] == "cautious"


def test_a_small_campaign_is_not_forced_to_the_others_level():
    scores = among((300, 1000), (280, 1000), *[(100, 10_000)] * 60, campaigns=["search"] * 2 + list("abcdef") * 10)
    assert scores.posterior.mean[:2] == pytest.approx([0.3, 0.28], abs=0.015)


def test_flags_clear_with_evidence():
    dud = among((0, 100_000), *[(clicks, 10_000) for clicks in range(80, 120, 2)])
    assert not {"low_evidence", "prior_sensitive"} & set(dud.flags_of(0))
    alike = among(*[(10_000, 1_000_000)] * 20)
    assert not any(raised.any() for raised in alike.flags.values())


def test_without_clicks_the_upper_bound_stays_honest():
    assert (among(*[(0, 1000)] * 50).upper > 1e-5).all()


def test_excess_clicks_are_flagged_and_left_out_of_the_fit():
    usual = [(clicks, 10_000) for clicks in range(80, 120, 2)]
    scores = among((80, 10), *usual)
    assert "excess_clicks" in scores.flags_of(0)
    assert scores.prior[1] == among(*usual).prior[0]


COUNT = st.sampled_from([0, 0, 1, 2, 30, 1000, 10**6, 10**12])


@given(st.lists(st.tuples(COUNT, COUNT, st.integers(0, 4)), min_size=1, max_size=40))
def test_any_counts_give_a_usable_prior(ads):
    clicks, misses, campaign = np.array(ads).T
    prior = learned_priors(clicks, clicks + misses, campaign)
    assert np.isfinite(prior.strength).all() and (prior.alpha > 0).all() and (prior.beta > 0).all()


def test_efron_morris(data):
    assert public_data.efron_morris_error(data) <= 0.030


def test_lahman(data):
    prior = public_data.lahman_prior(data)
    assert (prior.alpha, prior.beta) == pytest.approx((96.9, 275), rel=0.05)


def test_upworthy(data):
    scores, coverage = public_data.upworthy_held_out(data)
    assert max(scores, key=scores.get) == "default"
    assert 0.93 <= coverage <= 0.97
