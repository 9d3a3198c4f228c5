"""The flags of single ads: ctr_drop, ctr_spike and fatigue."""

import numpy as np
import pytest
from scipy import stats

from betastream.stats.drift import STEADY, USUAL_DRIFT, Drift
from betastream.stats.windows import sure, unusual
from tests.simulations.drifting import DAY, counts_of, drawn, every_day_of
from tests.simulations.watching import (
    changes_after_a_stop,
    false_alarms,
    minutes_to_notice,
    new_flags_on_busy_days,
    scored_on,
)

TODAY = 20_800


def scored(ctr_factors, impressions=100_000, others=20):
    """The first ad's CTR is 2% times a factor for each day. The others stay at 2%."""
    ctr = np.full((len(ctr_factors), 1 + others), 0.02)
    ctr[:, 0] *= ctr_factors
    shown = np.full(ctr.shape, impressions)
    return scored_on(counts_of(np.random.default_rng(1).binomial(shown, ctr), shown, TODAY), TODAY)


def changes(scores):
    return [flag for flag in scores.flags_of(0) if flag in ("ctr_drop", "ctr_spike", "fatigue")]


@pytest.mark.parametrize(("observed", "expected", "variance"), [(0, 30, 0.02), (400, 900, 0.05), (90, 20, 0.3)])
def test_the_likelihood_ratios_are_those_of_scipys_distributions(observed, expected, variance):
    best = stats.poisson.logpmf(observed, observed)
    assert sure(np.array(observed), np.array(expected)) == pytest.approx(
        best - stats.poisson.logpmf(observed, expected)
    )
    at_own_mean, at_expected = (
        stats.nbinom.logpmf(observed, 1 / variance, 1 / (1 + mean * variance)) for mean in (observed, expected)
    )
    assert unusual(np.array(observed), np.array(expected), variance) == pytest.approx(at_own_mean - at_expected)


@pytest.mark.parametrize("trouble", ["none", "daily cycle", "surge"])
@pytest.mark.parametrize("rate", [0.01, 1, 100])
def test_steady_ads_stay_quiet(rate, trouble):
    assert false_alarms(300, rate, trouble, first_day=2, days=1, every=13) <= 0.01


@pytest.mark.parametrize("trouble", ["none", "mild cycle", "surge"])
@pytest.mark.parametrize("rate", [0.01, 1, 100])
def test_they_also_do_in_a_stores_first_two_days(rate, trouble):
    assert false_alarms(300, rate, trouble, first_day=0, days=2, every=7) <= 0.01


@pytest.mark.parametrize(("rate", "minutes", "every"), [(1, 120, 5), (100, 12, 1)])
def test_a_halving_is_noticed(rate, minutes, every):
    assert minutes_to_notice(200, rate, every) <= minutes


@pytest.mark.parametrize("minute", [59.7, 60.02, 60.25, 60.6, 61.4])
def test_clicks_that_stop_near_the_turn_of_an_hour_are_measured_as_almost_none(minute):
    found = changes_after_a_stop(ads=200, at_minute=24 * 60 + minute, minutes_later=10)
    assert max(change.ratio for change in found) < 0.01


@pytest.mark.parametrize("days", [1, 3, 20])
@pytest.mark.parametrize("ratio", [0, 0.5])
def test_a_drop_stays_up_and_is_measured_from_its_onset(days, ratio):
    scores = scored([1] * (35 - days) + [ratio] * days)
    assert changes(scores) == ["ctr_drop"]
    assert scores.changes[0] == ((TODAY + 1 - days) * DAY, pytest.approx(ratio, abs=0.03))


def test_an_ad_that_dies_during_a_day_is_at_nothing_and_one_that_drops_again_is_dated_anew():
    assert scored([1] * 30 + [0.4, 0, 0]).changes[0].ratio == 0
    assert scored([1] * 20 + [0.5] * 12 + [0.25] * 2).changes[0] == ((TODAY - 1) * DAY, pytest.approx(0.5, abs=0.05))


@pytest.mark.parametrize("episode", [[0], [0, 0], [20], [5, 5]])
@pytest.mark.parametrize("days_since", [1, 2, 5])
def test_the_end_of_an_outage_is_no_spike_and_that_of_a_spike_is_no_drop(episode, days_since):
    assert changes(scored([1] * 28 + episode)) == ["ctr_spike" if episode[0] else "ctr_drop"]
    assert changes(scored([1] * 28 + episode + [1] * days_since)) == []


def test_a_fall_that_all_ads_share_is_not_learned_as_drift():
    shown = np.full((14, 12), 100_000)
    clicks = np.random.default_rng(1).binomial(shown, 0.02 * np.array([1] * 11 + [0.4] * 3)[:, None])
    assert scored_on(counts_of(clicks, shown, TODAY), TODAY).flags["ctr_drop"].all()


def test_slow_decline_is_fatigue_unless_all_ads_share_it():
    decline = [1] * 21 + np.linspace(1, 0.6, 14).tolist()
    assert changes(scored(decline)) == changes(scored(decline, others=0)) == ["fatigue"]
    assert changes(scored([*decline, 0]))[0] == "ctr_drop"

    shown = np.full((35, 30), 100_000)
    clicks = np.random.default_rng(1).binomial(shown, 0.02 * np.array(decline)[:, None])
    assert not scored_on(counts_of(clicks, shown, TODAY), TODAY).flags["fatigue"].any()


@pytest.mark.parametrize("drift", [STEADY, Drift(0, USUAL_DRIFT.daily_noise, USUAL_DRIFT.clumping)])
def test_steady_ads_do_not_tire(drift):
    assert scored_on(counts_of(*drawn(drift, ads=2000), TODAY), TODAY).flags["fatigue"].mean() <= 0.003


def test_real_keywords_begin_few_drops_and_spikes(data):
    busy_days, begun, _ = new_flags_on_busy_days(every_day_of(data / "adwords-keywords-daily.csv.gz"), least_clicks=10)
    assert busy_days > 3000 and 0 < begun <= 0.02
