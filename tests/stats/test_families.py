import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy import integrate, stats

from betastream.scoring.measure_scores import MeasureScores
from betastream.settings import Measure, Settings
from betastream.stats.families import GammaExponential, GammaPoisson, Normal, NormalInverseGamma
from betastream.stats.samples import Sample, pooled

COUNTS, VALUES = [1, 2, 3, 4, 4], [1, 2, 3, 4, 5]


def test_worked_values():
    count, duration = (family(2, 1).update(Sample.of(COUNTS)) for family in (GammaPoisson, GammaExponential))
    assert [count.mean, *count.interval()] == pytest.approx([2.6667, 1.5242, 4.1234], abs=5e-5)
    assert (duration.shape, duration.rate, duration.predictive().mean()) == pytest.approx((7, 15, 2.5))
    assert 1 / np.array(duration.interval()) == pytest.approx([0.8706, 0.1876], abs=5e-5)
    known = Normal(0, 2, 1).update(Sample.of(VALUES))
    assert (known.mean, known.sd) == pytest.approx((2.857143, 0.436436), abs=5e-7)
    assert list(vars(NormalInverseGamma(0, 1, 2, 2).update(Sample.of(VALUES))).values()) == pytest.approx(
        [2.5, 6, 4.5, 10.75]
    )


@pytest.mark.parametrize(
    ("prior", "density", "model", "low"),
    [
        (GammaPoisson(2, 1), stats.gamma(2).pdf, lambda mean: (stats.poisson.pmf, stats.poisson.sf, (mean,)), 1e-9),
        (
            GammaExponential(2, 1),
            stats.invgamma(2).pdf,
            lambda mean: (stats.expon.pdf, stats.expon.sf, (0, mean)),
            1e-2,
        ),
        (Normal(0, 2, 1), stats.norm(0, 2).pdf, lambda mean: (stats.norm.pdf, stats.norm.sf, (mean, 1)), -10),
    ],
)
def test_posterior_and_predictive_against_integration(prior, density, model, low):
    def integral(weight, start=low):
        def integrand(mean):
            likelihood, tail, parameters = model(mean)
            return weight(mean, tail(3, *parameters)) * density(mean) * likelihood(COUNTS, *parameters).prod()

        return integrate.quad(integrand, start, 500, points=[2.6, 3, 5, 10, 50], epsabs=0, epsrel=1e-9)[0]

    posterior, whole = prior.update(Sample.of(COUNTS)), integral(lambda *_: 1)
    assert posterior.mean == pytest.approx(integral(lambda mean, _: mean) / whole)
    assert posterior.above(2.5) == pytest.approx(integral(lambda *_: 1, 2.5) / whole)
    assert integral(lambda *_: 1, posterior.quantile(0.025).item()) / whole == pytest.approx(0.975)
    assert posterior.predictive().sf(3) == pytest.approx(integral(lambda _, tail: tail) / whole)


def test_unknown_variance_against_integration():
    def integral(weight, start=-60):
        def integrand(log_v, mean):
            v = np.exp(log_v)
            squares = 4 + mean**2 + sum((value - mean) ** 2 for value in VALUES)
            return weight(mean, v) * v**-5 * np.exp(-squares / (2 * v))

        return integrate.dblquad(integrand, start, 60, -4, 9, epsabs=0, epsrel=1e-7)[0]

    posterior, whole = NormalInverseGamma(0, 1, 2, 2).update(Sample.of(VALUES)), integral(lambda *_: 1)
    assert integral(lambda *_: 1, posterior.quantile(0.9).item()) / whole == pytest.approx(0.1, rel=1e-5)
    tail = integral(lambda mean, v: math.erfc((9 - 2 * mean) / (2 * v**0.5)) / 2) / whole
    assert posterior.predictive(2).sf(9) == pytest.approx(tail, rel=1e-5)


@pytest.mark.parametrize(
    "prior", [GammaPoisson(2, 1), GammaExponential(2, 1), Normal(0, 2, 1), NormalInverseGamma(0, 1, 2, 2)]
)
def test_incremental_equals_batch(prior):
    stepwise = prior.update(Sample.of(VALUES[:2])).update(Sample.of(VALUES[2:]))
    np.testing.assert_allclose(astuple(stepwise), astuple(prior.update(Sample.of(VALUES))))


KINDS = {
    "count": {"kind": "count", "event": "click"},
    "count per hour": {"kind": "count", "event": "visit", "exposure": "hours"},
    "duration": {"kind": "duration", "event": "click"},
    "known sigma": {"kind": "value", "event": "click", "sigma": 1},
    "value": {"kind": "value", "event": "click"},
}


def simulate(kind, size, dispersion, alone, ads=1500, unit=1):
    """The ads' true means, and their scores: all in one store, or each in its own."""
    random = np.random.default_rng(7)
    truth, exposure = random.lognormal(0, 0.5, (ads, 1)), np.ones((ads, size))
    if kind == "count per hour":
        exposure = random.uniform(0.5, 3, (ads, size))
    if "count" in kind:
        expected, excess = truth * exposure, dispersion - 1
        values = random.poisson(random.gamma(expected / excess, excess) if excess else expected) / exposure
    elif kind == "duration":
        values = random.gamma(1 / dispersion, truth * dispersion, (ads, size))
    else:
        values = random.normal(truth, dispersion**0.5, (ads, size))
    parts = np.column_stack([exposure.ravel(), np.ones(values.size), unit * values.ravel(), np.zeros(values.size)])
    table = pooled(parts, np.repeat(np.arange(ads), size), ads, kind == "count per hour")
    measure, settings = Measure(field="x", **KINDS[kind]), Settings()
    return truth.ravel(), [
        MeasureScores(measure, each, None, settings) for each in np.split(table, ads if alone else 1)
    ]


@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize(("size", "dispersion", "most"), [(20, 1, 0.97), (300, 1, 0.97), (100, 3, 1)])
@pytest.mark.parametrize("kind", KINDS)
def test_default_intervals_cover(kind, size, dispersion, most, alone):
    truth, stores = simulate(kind, size, dispersion, alone)
    lower, upper = np.hstack([each.posterior.interval() for each in stores])
    covered, widened = (
        ((lower < truth) & (truth < upper)).mean(),
        np.hstack([each.flags["widened"] for each in stores]).mean(),
    )
    assert (0.93 if dispersion == 1 else 0.9) <= covered <= most
    assert widened > 0.95 if dispersion > 1 and kind != "value" else widened < 0.06


@pytest.mark.parametrize("kind", ["duration", "value"])
def test_cents_and_dollars_give_the_same_conclusions(kind):
    dollars, cents = (simulate(kind, 16, 2, False, 200, unit)[1][0] for unit in (1, 100))
    np.testing.assert_allclose(np.multiply(dollars.posterior.interval(), 100), cents.posterior.interval())
    assert all((dollars.flags[flag] == cents.flags[flag]).all() for flag in dollars.flags)


def test_one_wild_count_leaves_the_other_ads_alone():
    table = np.array([[100, 5, 1, 0]] * 300 + [[100, 6, 1e6 / 6, 1e12 * 5 / 6]])
    scores = MeasureScores(Measure(kind="count", event="sale"), table, None, Settings())
    assert scores.posterior.mean[0] == pytest.approx(0.05, rel=0.02)
    assert scores.flags["widened"].tolist() == [False] * 300 + [True]
