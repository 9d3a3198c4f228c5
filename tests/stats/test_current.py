import numpy as np
import pytest
from scipy import stats

from betastream.scoring.backtest import band_results, replay_file
from betastream.scoring.daily import current_of
from betastream.scoring.fitting import fit_book
from betastream.scoring.priorbook import DriftEntry
from betastream.scoring.scores import Moment, Scores
from betastream.settings import Settings
from betastream.stats.beta import Beta
from betastream.stats.calibration import outcomes
from betastream.stats.current import DailyCounts, current_ctr
from betastream.stats.drift import STEADY, USUAL_DRIFT, Drift
from betastream.stats.predictive import Predictive
from betastream.views.standings import comparison
from tests.simulations.drifting import DAY, counts_of, drawn, every_day_of, redrawn, width_ratio

TODAY = 20_000


def worked_example():
    clicks, impressions = np.array([[200, 260, 180, 0, 150], [10_000, 12_000, 11_000, 0, 9000]], float)[..., None]
    older = np.array([4000.0]), np.array([160_000.0]), np.array([12.0])
    return DailyCounts(clicks, impressions, *older, first_row=np.array([0]), idle_days=np.array([0]))


@pytest.mark.parametrize(
    ("impressions", "days", "shapes", "interval"),
    [(10_000, 1, (30.7194, 1725.40), (114, 247)), (70_000, 7, (24.4452, 1373.01), (787, 1755))],
)
def test_the_worked_values(impressions, days, shapes, interval):
    current = current_ctr(Beta([2], [98]), worked_example(), USUAL_DRIFT)
    assert (current.level.alpha.item(), current.level.beta.item()) == pytest.approx((47.5904, 2672.99), rel=3e-6)
    assert current.restlessness.item() == 0
    rate = current.rate_for(impressions, days)
    assert (rate.alpha.item(), rate.beta.item()) == pytest.approx(shapes, rel=4e-6)
    assert Predictive(rate.alpha.item(), rate.beta.item(), impressions).interval() == interval


def test_without_drift_the_filter_gives_the_lifetime_posterior():
    level = current_ctr(Beta([2], [98]), worked_example(), STEADY).rate_for(10_000, days=7)
    assert (level.alpha.item(), level.beta.item()) == (4792, 197_308)
    assert Predictive(4792, 197_308, 10_000).interval() == (207, 268)


def test_a_restless_ad_gets_wider_predictions():
    clicks = np.array([[200, 200], [300, 200], [120, 200]] * 9, float)
    counts = counts_of(clicks, np.full(clicks.shape, 10_000), TODAY)
    current = current_of(counts, Beta([2, 2], [98, 98]), DriftEntry(USUAL_DRIFT, "usual"), TODAY)
    assert current.restlessness[0] > 1 and current.restlessness[1] == 0
    assert current.variance_ahead()[0] > 3 * current.variance_ahead()[1]


def scored(clicks, impressions, **settings):
    counts, settings = counts_of(clicks, impressions, TODAY), Settings(**settings)
    return Scores(counts, fit_book(counts, settings, TODAY), settings, Moment(TODAY * DAY))


@pytest.mark.parametrize("drift", [STEADY, Drift(0.001, 0.03, 0), USUAL_DRIFT, Drift(0.03, 0.03, 2)])
def test_the_drift_is_learned(drift):
    learned = scored(*drawn(drift)).book.drift
    assert learned.source == "learned"
    for found, true, slack in zip(learned.values, drift, (0.0001, 0.003, 0.1), strict=True):
        assert true / 2 - slack <= found <= true * 2 + slack


@pytest.mark.parametrize("drift", [STEADY, Drift(0.001, 0.03, 0.1), USUAL_DRIFT])
@pytest.mark.parametrize(("ads", "spread"), [(2, 0), (12, 0), (12, 0.4), (2500, 0)])
@pytest.mark.parametrize("daily_impressions", [1000, 120_000])
def test_an_ad_whose_clicks_stopped_three_days_ago_is_neither_best_nor_favoured(drift, ads, spread, daily_impressions):
    clicks, impressions = drawn(drift, ads, spread=spread)
    impressions[:, 0] = daily_impressions
    clicks[:, 0] = daily_impressions * 0.03
    clicks[-3:, 0] = 0
    scores = scored(clicks, impressions)
    level = scores.current.level
    assert level.mean[0] < 0.03 / 5
    assert level.quantile(0.999)[0] < level.mean[1:].max()
    assert scores.current.break_ratio[0] == 0
    assert next(ad["p_best"] for ad in comparison(scores[:12])["ads"] if ad["ad_id"] == "ad-0") < 0.01
    if drift == STEADY and ads > 2:
        assert scores.book.drift.values.drift <= 0.0003


@pytest.mark.parametrize("days_since", [27, 28, 31, 60, 400])
@pytest.mark.parametrize("trickle", [0, 2, 5])
def test_a_dead_ad_that_is_paused_or_starved_does_not_come_back_as_the_best(days_since, trickle):
    clicks, impressions = drawn(STEADY, 12, days=33 + days_since)
    impressions[:, 0] = [120_000] * 33 + [trickle] * days_since
    clicks[:, 0] = [12_000] * 30 + [0] * (3 + days_since)
    scores = scored(clicks, impressions)
    assert scores.current.level.mean[0] < 0.02
    assert max(comparison(scores)["ads"], key=lambda ad: ad["p_best"])["ad_id"] != "ad-0"


def test_idle_days_fade_as_empty_days_do():
    def level(empty_days, idle_days):
        counts = worked_example()
        clicks, impressions = (np.pad(table, [(0, empty_days), (0, 0)]) for table in counts[:2])
        counts = counts._replace(clicks=clicks, impressions=impressions, idle_days=np.array([idle_days]))
        return current_ctr(Beta([2], [98]), counts, USUAL_DRIFT).level

    for days in (1, 20, 500):
        assert level(0, days).strength.item() == pytest.approx(level(days, 0).strength.item(), rel=0.002)


@pytest.mark.parametrize(("late_clicks", "shown"), [(15, 100), (10, 20), (30, 20)])
def test_clicks_that_come_after_midnight_are_no_break(late_clicks, shown):
    clicks, impressions = np.array([[2400]] * 30 + [[late_clicks]]), np.array([[120_000]] * 30 + [[shown]])
    current = scored(clicks, impressions).current
    assert np.isnan(current.break_ratio[0]) and current.level.mean[0] == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("days_ago", [20, 29, 60])
def test_an_old_break_leaves_the_new_level(days_ago):
    clicks = np.array([[5000]] * 90 + [[1000]] * days_ago)
    current = scored(clicks, np.full(clicks.shape, 100_000)).current
    assert current.level.mean[0] == pytest.approx(0.01, rel=0.05)


def test_a_year_of_counts_from_before_the_history_still_tells_ads_apart():
    counts = counts_of(np.array([[0, 0]]), np.array([[5, 5]]), TODAY)
    counts.numbers[:, :3] = [[3_650_000, 36_500, (TODAY - 365) * DAY], [3_650_000, 102_200, (TODAY - 365) * DAY]]
    settings = Settings(prior="2,98")
    best, _ = comparison(Scores(counts, fit_book(counts, settings, TODAY), settings, Moment(TODAY * DAY)))["ads"]
    assert best["ad_id"] == "ad-1" and best["p_best"] > 0.99 and best["mean"] == pytest.approx(0.028, rel=0.05)


def test_an_ad_that_works_again_is_soon_trusted_again():
    clicks, impressions = drawn(STEADY, 12)
    impressions[:, 0], clicks[:, 0] = 50_000, 1500
    clicks[-10:-1, 0] = 0
    current = scored(clicks, impressions).current
    assert current.level.mean[0] == pytest.approx(0.03, rel=0.1)


def test_ads_that_are_alike_still_follow_a_decline_that_they_share():
    impressions = np.full((35, 20), 100_000)
    clicks = np.random.default_rng(1).binomial(impressions, np.geomspace(0.03, 0.015, 35)[:, None])
    np.testing.assert_allclose(scored(clicks, impressions).current.level.mean, 0.015, rtol=0.12)


def test_a_target_is_judged_on_the_ctr_as_it_is_now():
    clicks = np.array([[300, 50, 50]] * 30 + [[0, 300, 50]] * 5)
    scores = scored(clicks, np.full(clicks.shape, 10_000), target=0.02)
    assert scores.flags["below_target"].tolist() == [True, False, True]
    assert scores.under("steady").flags["below_target"].tolist() == [False, True, True]


def test_outcomes_agree_with_scipy():
    alpha, beta = np.array([0.05, 2, 30, 30, 900]), np.array([9, 98, 1700, 1700, 100])
    impressions, clicks = np.array([3, 50, 10_000, 10_000, 40]), np.array([1, 0, 114, 900, 40])
    found, exact = (
        outcomes(Beta(alpha, beta), clicks * 1.0, impressions * 1.0),
        stats.betabinom(impressions, alpha, beta),
    )
    np.testing.assert_allclose(found.p_fewer, exact.cdf(clicks - 1), atol=1e-5)
    np.testing.assert_allclose(found.log_probability, exact.logpmf(clicks))
    every_count = outcomes(Beta(np.full(51, 2), 98), np.arange(51.0), np.full(51, 50.0))
    assert np.exp(every_count.log_probability) @ every_count.inside(0.95) == pytest.approx(0.95, abs=1e-5)


def test_a_backtest_never_sees_the_day_that_it_predicts():
    clicks, impressions = drawn(USUAL_DRIFT, ads=30, days=12)
    before, _ = replay_file(counts_of(clicks, impressions, TODAY), Settings(), days=1)
    clicks[-1] = 0
    after, _ = replay_file(counts_of(clicks, impressions, TODAY), Settings(), days=1)
    assert len(after.clicks) == 30 * 11
    assert (after.current.alpha == before.current.alpha).all() and (after.steady.beta == before.steady.beta).all()


def test_real_traffic_at_constant_ctrs_is_covered_by_intervals_that_are_hardly_wider(data):
    predictions, _ = replay_file(redrawn(every_day_of(data / "adwords-keywords-daily.csv.gz")), Settings(), days=1)
    assert 0.94 <= band_results(predictions)[0]["current"]["inside_95"] <= 0.96
    busy = np.flatnonzero(predictions.impressions * predictions.steady.mean > 10)
    assert width_ratio(predictions, slice(None, None, 200)) <= 1.05
    assert width_ratio(predictions, busy) <= 1.05
