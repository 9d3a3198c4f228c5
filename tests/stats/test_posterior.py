import math

import pytest

from betastream.stats.beta import Beta
from tests.oracle import beta_below


@pytest.mark.parametrize(
    ("prior", "mean", "mode", "sd", "below_half", "pull"),
    [
        ((1, 1), 0.4837, 0.48365, 0.02068, 0.7845, 0.000056),
        ((5, 5), 0.4839, 0.48387, 0.02054, 0.7829, 0.000277),
        ((50, 50), 0.4860, 0.48601, 0.01914, 0.7669, 0.002401),
        ((2, 8), 0.4788, 0.47878, 0.02053, 0.8483, -0.004799),
        ((8, 2), 0.4890, 0.48896, 0.02054, 0.7037, 0.005353),
        ((100, 100), 0.4878, 0.48780, 0.01787, 0.7518, 0.004187),
    ],
)
def test_281_of_581(prior, mean, mode, sd, below_half, pull):
    posterior = Beta(*prior).update(281, 581)
    assert (posterior.mean, posterior.below(0.5)) == pytest.approx((mean, below_half), abs=5e-5)
    assert (posterior.mode, posterior.sd) == pytest.approx((mode, sd), abs=5e-6)
    assert Beta(*prior).pull(281, 581) == pytest.approx(pull, abs=5e-7)


def test_small_worked_values():
    assert Beta(1, 1).update(7, 10).mean == pytest.approx(0.6667, abs=5e-5)
    posterior = Beta([1, 10, 2], [1, 10, 5]).update(14, 20)
    assert posterior.mean == pytest.approx([0.6818, 0.6000, 0.5926], abs=5e-5)
    assert posterior.mode == pytest.approx([0.7000, 0.6053, 0.6000], abs=5e-5)
    assert Beta(6, 14).update(6, 10) == Beta(12, 18)
    assert Beta(1, 1).update(0, 5).interval() == pytest.approx((0.004, 0.459), abs=5e-4)
    assert Beta(1, 99).weight(5) == pytest.approx(0.952, abs=5e-4)


def test_the_mode_at_the_edges():
    assert Beta([0.5, 1, 3, 3], [3, 3, 1, 0.5]).mode.tolist() == [0, 0, 1, 1]
    assert all(map(math.isnan, Beta([1, 0.5], [1, 0.5]).mode))


def test_excess_clicks_count_as_every_impression_clicked():
    assert Beta(1, 1).update(8, 5) == Beta(6, 1)


def test_integers_do_not_overflow():
    assert Beta(30_000, 3_000_000).sd == pytest.approx(math.sqrt(9e10 / 3_030_000**2 / 3_030_001))


@pytest.mark.parametrize("impressions", [5, 1e3, 1e6, 1e9, 1e12])
@pytest.mark.parametrize("rate", [0, 2e-9, 2e-4, 0.3, 1])
def test_bounds_against_mpmath(impressions, rate):
    posterior = Beta(0.5, 40).update(round(rate * impressions), impressions)
    alpha, beta = posterior.alpha.item(), posterior.beta.item()
    for bound, probability in zip(posterior.interval(), (0.025, 0.975), strict=True):
        # A millionth of the bound, and no more than a thousandth of the spread.
        slack = max(min(1e-6 * bound.item(), 1e-3 * posterior.sd.item()), 4e-16 * bound.item())
        assert (
            beta_below(alpha, beta, bound.item() - slack) < probability < beta_below(alpha, beta, bound.item() + slack)
        )
