import mpmath
import numpy as np
import pytest

from betastream.stats.change import change, log_odds_below
from tests.simulations.watching import TROUBLES, false_alarms, minutes_to_notice


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("rate", [0.01, 1, 100])
def test_steady_ads_stay_quiet(rate, trouble):
    assert false_alarms(300, rate, trouble, days=2) <= 0.01


@pytest.mark.parametrize(("rate", "minutes"), [(1, 120), (100, 12)])
def test_a_halving_is_noticed(rate, minutes):
    assert minutes_to_notice(1000, rate) <= minutes


def test_a_spike_and_no_data():
    clicks, shown = np.array([[90.0, 300, 5000], [0, 0, 0]]), np.array([[1000.0, 12_000, 250_000], [0, 0, 0]])
    found = change(clicks, shown, clicks[:, 2] * 2, shown[:, 2] * 2)
    assert (found.spike.tolist(), found.drop.tolist()) == ([True, False], [False, False])
    assert found.ratio[0, 0] == pytest.approx(0.09 / (4910 / 249_000)) and np.isnan(found.ratio[1]).all()


def test_the_odds_of_being_below_target_and_their_bound():
    exact = mpmath.quad(lambda p: (p / 0.02) ** 5 * ((1 - p) / 0.98) ** 995, [0, 0.005, 0.02]) / 0.02
    assert log_odds_below(*np.array([[5.0], [1000], [0.02]])).item() == pytest.approx(float(mpmath.log(exact)))
    clicks = np.random.default_rng(1).binomial(100, 0.02, (500, 1000)).cumsum(0).astype(float)
    odds = [log_odds_below(k, np.full(1000, 100.0 * look), np.full(1000, 0.02)) for look, k in enumerate(clicks, 1)]
    assert 0 < (np.max(odds, axis=0) > np.log(20)).mean() < 0.05
