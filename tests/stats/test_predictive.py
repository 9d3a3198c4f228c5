from functools import partial
from itertools import accumulate

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from betastream.stats.predictive import Predictive, impressions_needed
from tests.oracle import predictive_pmf, predictive_term

SHAPE = st.floats(-1, 12).map(lambda power: 10**power)


def test_worked_values():
    clicks = Predictive(21, 1029, 1000)
    assert (clicks.mean, clicks.variance) == pytest.approx((20, 38.2303), abs=5e-5)
    assert clicks.interval() == (9, 33)
    assert clicks.at_least(30) == pytest.approx(0.0719276, abs=5e-8)
    assert clicks.at_least(401) == pytest.approx(3.4829138e-118, rel=1e-7, abs=0)
    assert Predictive(1e7, 1e9, 1000).at_least(31) == pytest.approx(5.1739351e-8, rel=1e-7, abs=0)
    assert clicks.plug_in_interval() == stats.binom.interval(0.95, 1000, 0.02)


@settings(max_examples=40)
@given(SHAPE, SHAPE, st.integers(0, 3000))
def test_everything_against_the_summed_pmf(alpha, beta, impressions):
    clicks, pmf = Predictive(alpha, beta, impressions), predictive_pmf(alpha, beta, impressions)
    below, above = list(accumulate(pmf)), list(accumulate(reversed(pmf)))[::-1]
    for count in range(0, impressions + 1, 1 + impressions // 25):
        for ours, exact in ((clicks.pmf(count), pmf), (clicks.at_most(count), below), (clicks.at_least(count), above)):
            assert ours == pytest.approx(float(exact[count]), rel=1e-6, abs=1e-200)
    for probability in (1e-9, 0.025, 0.4, 0.975, 1 - 1e-6):
        assert clicks.quantile(probability) == sum(each < probability * (1 - 1e-12) for each in below)


def integrated_tail(alpha, beta, impressions, start, side):
    """By Euler-Maclaurin's midpoint rule, where the pmf spreads over millions of counts."""
    clicks = Predictive(alpha, beta, impressions)
    sd, first = mpmath.sqrt(clicks.variance), predictive_term(alpha, beta, impressions, start)
    edges = sorted(
        {min(max(start - side / 2 + side * sd * step, 0), impressions) for step in (0, 0.1, 0.3, 1, 3, 10, 40, 200)}
    )
    return first * mpmath.quad(
        lambda count: predictive_term(alpha, beta, impressions, count) / first, edges, maxdegree=5
    )


@pytest.mark.parametrize(
    ("alpha", "beta", "impressions"),
    [(21, 1029, 10**12), (2e10, 98e10, 10**12), (3e11, 7e11, 10**10), (5e3, 2e7, 10**12)],
)
def test_tails_of_huge_counts(alpha, beta, impressions):
    clicks, smallest = Predictive(alpha, beta, impressions), 1
    for deviations in (-4, -1, 2, 22, 65):
        count = int(clicks.mean + deviations * clicks.variance**0.5)
        ours = clicks.at_least(count) if deviations > 0 else clicks.at_most(count)
        exact = float(integrated_tail(alpha, beta, impressions, count, 1 if deviations > 0 else -1))
        assert ours == pytest.approx(exact, rel=1e-6, abs=1e-280)
        smallest = min(smallest, exact or 1)
    assert smallest < 1e-80


@given(SHAPE, SHAPE, st.integers(0, 10**12), st.sampled_from([1e-12, 0.025, 0.5, 0.975]))
def test_a_quantile_is_the_first_count_that_reaches_it(alpha, beta, impressions, probability):
    clicks = Predictive(alpha, beta, impressions)
    count = clicks.quantile(probability)
    assert clicks.at_most(count - 1) < probability * (1 + 1e-9)
    assert clicks.at_most(count) >= probability * (1 - 1e-9)


@pytest.mark.parametrize(
    ("alpha", "beta", "clicks", "probability"), [(21, 1029, 30, 0.9), (3, 102, 1, 0.5), (9, 1, 5, 0.99)]
)
def test_impressions_needed(alpha, beta, clicks, probability):
    needed = impressions_needed(partial(Predictive, alpha, beta), clicks, probability)
    enough, one_less = (mpmath.fsum(predictive_pmf(alpha, beta, shown)[clicks:]) for shown in (needed, needed - 1))
    assert one_less < probability <= enough


def test_an_unreachable_goal_is_none():
    assert impressions_needed(partial(Predictive, 0.5, 1e12), 1000, 0.9) is None


@settings(max_examples=300)
@given(st.floats(-0.6, 6), st.floats(0, 9), st.floats(0, 7), st.sampled_from([0.5, 0.95, 0.9999]))
def test_intervals_by_direct_summing_are_the_quantiles(log_alpha, log_beta, log_impressions, level):
    clicks = Predictive(10**log_alpha, 10**log_beta, int(10**log_impressions) - 1)
    assert clicks.interval(level) == (clicks.quantile((1 - level) / 2), clicks.quantile((1 + level) / 2))
