import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from betastream.stats import flags, frequentist, hypotheses
from betastream.stats.beta import Beta
from betastream.stats.comparison import probability_greater, rank
from tests.oracle import log_beta, predictive_pmf


def test_bayes_factors_of_15_in_20():
    factors = np.exp(hypotheses.log_bayes_factor(Beta([1, 10], [1, 10]), 15, 20, 0.5))
    assert factors == pytest.approx([3.2206, 2.5686], abs=5e-5)
    assert frequentist.p_value(15, 20, 0.5) == pytest.approx(0.0414, abs=5e-5)
    grades = [hypotheses.grade(math.log(factor)) for factor in (2.57, 3.22, 1 / 20, 31)]
    assert grades == ["negligible", "weak", "substantial", "strong"]


def test_a_bayes_factor_of_a_trillion_impressions():
    k, n, rate = 20_000_300_000, 10**12, mpmath.mpf(0.02)
    exact = log_beta(1 + k, 99 + n - k) - log_beta(1, 99) - k * mpmath.log(rate) - (n - k) * mpmath.log(1 - rate)
    assert hypotheses.log_bayes_factor(Beta(1, 99), k, n, 0.02) == pytest.approx(float(exact), rel=1e-8)


def test_monty_hall():
    assert hypotheses.posterior_probabilities([1, 1, 1], [math.log(0.5), 0, -math.inf]) == pytest.approx(
        [1 / 3, 2 / 3, 0]
    )
    with pytest.raises(ValueError, match="probability 0"):
        hypotheses.posterior_probabilities([1, 0], [-math.inf, 0])


@given(st.integers(1, 5000), st.floats(0, 1), st.floats(1e-4, 0.99))
def test_frequentist_answers_against_scipy(impressions, share, rate):
    clicks = round(share * impressions)
    test = stats.binomtest(clicks, impressions, rate)
    assert frequentist.p_value(clicks, impressions, rate) == pytest.approx(test.pvalue, rel=1e-6, abs=1e-200)
    assert frequentist.wilson(clicks, impressions) == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-9)
    assert frequentist.clopper_pearson(clicks, impressions) == pytest.approx(test.proportion_ci(), abs=1e-9)


def test_clopper_pearson_of_0_in_5():
    assert frequentist.clopper_pearson(0, 5) == pytest.approx((0, 0.522), abs=5e-4)


def exactly_greater(one, other):
    """The finite sum that holds for a whole first alpha."""
    (a, b), (c, d) = one, other
    terms = (log_beta(c + i, b + d) - mpmath.log(b + i) - log_beta(1 + i, b) - log_beta(c, d) for i in range(a))
    return float(mpmath.fsum(map(mpmath.exp, terms)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((3, 102), (21, 1029)),
        ((1, 1), (0.5, 0.5)),
        ((200, 1e6), (0.5, 4000)),
        ((40, 2000), (2e8, 1e10)),
        ((2, 0.5), (9, 1)),
    ],
)
def test_two_ads_against_the_exact_sum(one, other):
    exact = exactly_greater(one, other)
    assert probability_greater(Beta([one[0]], [one[1]]), Beta([other[0]], [other[1]])) == pytest.approx(exact, abs=1e-6)
    assert rank(Beta(*zip(one, other, strict=True))).p_best == pytest.approx([exact, 1 - exact], abs=1e-6)


def test_many_ads_against_sampling():
    random = np.random.default_rng(1)
    shown = np.round(random.lognormal(7, 2, 30))
    rates = Beta(0.5, 30).update(random.binomial(shown.astype(int), 0.02), shown)
    draws = random.beta(rates.alpha, rates.beta, (200_000, 30))
    ranking = rank(rates)
    assert ranking.p_best == pytest.approx(np.bincount(draws.argmax(1), minlength=30) / len(draws), abs=0.004)
    assert ranking.expected_loss == pytest.approx((draws.max(1, keepdims=True) - draws).mean(0), rel=0.01)


@pytest.mark.parametrize("prior", [(1, 99), (0.5, 0.5), (200, 9800), (0.1, 30)])
def test_conflict_against_the_prior_predictive(prior):
    pmf, clicks = predictive_pmf(*prior, 400), np.arange(0.0, 401, 3)
    tails = [(mpmath.fsum(pmf[: int(k) + 1]), mpmath.fsum(pmf[int(k) :])) for k in clicks]
    exact = np.array([float(2 * min(pair)) for pair in tails])
    priors, shown = Beta(np.full(len(clicks), prior[0]), prior[1]), np.full(len(clicks), 400.0)
    rare = (exact < 0.2) & (exact > 1e-9)
    assert flags.conflict_probability(priors, clicks, shown)[rare] == pytest.approx(exact[rare], rel=1e-3)
    assert (flags.conflicts(priors, clicks, shown, flags.Thresholds()) == (exact < 1e-3)).all()


def test_the_screen_for_conflicts_hides_none():
    random, size = np.random.default_rng(1), 20_000
    prior = Beta(0.3 * 10 ** (4 * random.random(size) ** 2), 0.3 * 10 ** (7 * random.random(size)))
    shown = np.ceil(10 ** (8 * random.random(size)))
    ctr = prior.quantile(random.random(size)) * random.lognormal(0, 1, size)
    clicks = np.round(shown * np.minimum(ctr, 1))
    probability = flags.conflict_probability(prior, clicks, shown)
    for limit in (1e-2, 1e-3, 1e-6):
        flagged = flags.conflicts(prior, clicks, shown, flags.Thresholds(conflict_probability=limit))
        assert flagged.sum() > 500 and (flagged == (probability < limit)).all()


def test_two_priors_come_to_agree():
    def gap(shown):
        return abs(np.diff(Beta([1, 50], [1, 50]).update(0.6 * shown, shown).mean).item())

    assert gap(100) == pytest.approx(0.048, abs=5e-4)
    assert gap(1858) < 0.005 < gap(1857)
    assert flags.impressions_to_agree(Beta(1, 1), Beta(1, 1), 0.6, 0.005) == 0
