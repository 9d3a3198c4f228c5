import math

import numpy as np
import pytest

from betastream.stats.drift import STEADY
from betastream.stats.lift import Lift, Strata
from tests.simulations.contests import TRIALS, first_winner


def test_it_agrees_with_the_textbook():
    """Doll and Hill's British doctors: deaths and person-years of smokers and others, by age (Rothman et al.)."""
    deaths, years = [32, 104, 206, 186, 102], [52407, 43248, 28612, 12663, 5317]
    others = [2, 12, 28, 28, 31], [18790, 10673, 5710, 2585, 1462]
    strata = Strata(np.zeros(5, int), np.arange(5), *np.array([deaths, years, *others], float))
    lift = Lift.of(strata, 1, STEADY)._replace(dispersion=np.ones(1))
    assert lift.ratio == pytest.approx(1.42, abs=0.005)
    # The book's interval is Greenland and Robins's, which is close to Sato's.
    assert np.ravel(lift.interval(1.96**2)) == pytest.approx([1.15, 1.76], abs=0.01)


def test_the_sequence_is_the_normal_mixture_and_the_growth_needed_reaches_it():
    def lift(times):
        return Lift(*np.array([[550 * times], [500 * times], [525 * times], [1.3]]))

    variance = 1.3 * 525 / (550 * 500)
    half_width = math.sqrt(variance * (variance + 0.04) / 0.04 * (math.log(1 + 0.04 / variance) + 2 * math.log(20)))
    assert np.log(np.ravel(lift(1).sequence(0.05)) / 1.1) == pytest.approx([-half_width, half_width], rel=0.01)
    growth = lift(1).growth_needed(0.05).item()
    assert lift(0.7 * growth).sequence(0.05)[0] < 1 < lift(1.3 * growth).sequence(0.05)[0]


def outcomes(name, runs):
    """`make bench ARGS=winners` looks every hour, and has many more runs."""
    return [first_winner(TRIALS[name], seed, every_hours=12) for seed in range(runs)]


@pytest.mark.parametrize(
    "name", ["A/A, 2 ads", "A/A, 10 ads", "A/A, 10,000 clicks a day, one ad mostly at the best hours"]
)
def test_equal_ads_have_no_winner(name):
    assert sum(winner is not None for winner, _ in outcomes(name, 20)) <= 1


def test_a_better_ad_wins_within_a_week_and_also_from_the_footer():
    winners, days = zip(*outcomes("20% lift", 30), strict=True)
    assert set(winners) == {0} and np.median(days) <= 7
    winners = [winner for winner, _ in outcomes("25% lift, 90% in the footer", 20)]
    assert winners.count(0) >= 18 and 1 not in winners
