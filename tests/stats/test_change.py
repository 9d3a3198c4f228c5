import mpmath
import numpy as np
import pytest
from scipy import stats

from betastream.stats.change import against_past, log_odds_below


def test_recent_counts_against_the_past_and_no_data():
    clicks, shown = np.array([[90.0, 300, 5000], [0, 0, 0]]), np.array([[1000.0, 12_000, 250_000], [0, 0, 0]])
    ratio, log_odds = against_past(clicks, shown, clicks[:, 2] * 2, shown[:, 2] * 2)
    assert ratio[0, 0] == pytest.approx(0.09 / (4910 / 249_000)) and np.isnan(ratio[1]).all()
    assert log_odds[0, 0] == pytest.approx(np.diff(stats.binom.logpmf(90, 5000, [1 / 250, 90 / 5000])).item())


def test_the_odds_of_being_below_target_and_their_bound():
    exact = mpmath.quad(lambda p: (p / 0.02) ** 5 * ((1 - p) / 0.98) ** 995, [0, 0.005, 0.02]) / 0.02
    assert log_odds_below(*np.array([[5.0], [1000], [0.02]])).item() == pytest.approx(float(mpmath.log(exact)))
    clicks = np.random.default_rng(1).binomial(100, 0.02, (500, 1000)).cumsum(0).astype(float)
    odds = [log_odds_below(k, np.full(1000, 100.0 * look), np.full(1000, 0.02)) for look, k in enumerate(clicks, 1)]
    assert 0 < (np.max(odds, axis=0) > np.log(20)).mean() < 0.05
