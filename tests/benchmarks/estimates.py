"""How well and how fast the statistics do."""

import multiprocessing
import time
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from scipy import stats

from betastream.scoring.backtest import band_results, replay_file
from betastream.settings import Settings
from betastream.stats.beta import Beta
from betastream.stats.comparison import rank
from betastream.stats.learning import learn_priors
from betastream.stats.predictive import Predictive
from tests.servers.process import ROOT
from tests.simulations import public_data as public
from tests.simulations import troubles
from tests.simulations.campaigns import MISFITS, ROWS, bot_harm, simulate
from tests.simulations.contests import TRIALS, first_winner
from tests.simulations.drifting import every_day_of, redrawn, width_ratio
from tests.simulations.stores import every_store
from tests.simulations.watching import TROUBLES, false_alarms, minutes_to_notice, new_flags_on_busy_days


def coverage(campaigns=1000):
    print(
        f"{campaigns} campaigns a row. Coverage, error over the true prior's, harm of a bot: in one store | each alone"
    )
    for scenario in ROWS + MISFITS:
        cells = []
        for together in (True, False):
            result = simulate(scenario, campaigns, together)
            harm = f"{bot_harm(scenario, campaigns, together):5.2f}" if scenario in ROWS[1:] else "    -"
            cells.append(f"{result.coverage:6.1%} {result.error_ratio:5.2f} {harm}")
        label = f"{scenario.ads} ads, {scenario.median_impressions} impressions, {scenario.mean:.2%}"
        label += f", {scenario.shape}, x{scenario.fold}"
        print(f"{label:<52}{' | '.join(cells)}", flush=True)


def stores():
    for spread in (0, 0.4, 0.8):
        # Small stores vary most from draw to draw, and cost least.
        found = {
            store: store.coverage(draws=300 if store.impressions <= 1000 or store.ads <= 30 else 12)
            for store in every_store(spread)
        }
        print(f"spread {spread}: {len(found)} kinds of store, median coverage {np.median(list(found.values())):.1%}")
        for store in sorted(found, key=found.get)[:6]:
            print(f"  {found[store]:.1%} {store}", flush=True)


def public_data():
    data = ROOT.parent / "shared" / "data"
    prior = public.lahman_prior(data)
    scores, covered = public.upworthy_held_out(data)
    print(f"Efron-Morris squared error {public.efron_morris_error(data):.4f}")
    print(f"Lahman prior ({prior.alpha:.1f}, {prior.beta:.1f})")
    print("Upworthy", ", ".join(f"{name} {score:.3f}" for name, score in scores.items()), f"; coverage {covered:.1%}")


def backtests():
    data = ROOT.parent / "shared" / "data"
    keywords, asos = (every_day_of(data / name) for name in ("adwords-keywords-daily.csv.gz", "asos-daily.csv"))
    runs = [("keywords", keywords, 1), ("keywords", keywords, 7), ("ASOS", asos, 1), ("constant", redrawn(keywords), 1)]
    for name, counts, days in runs:
        predictions, _ = replay_file(counts, Settings(), days)
        print(
            f"{name}, {days} days ahead; intervals {width_ratio(predictions, slice(None, None, 50)):.3f} times as wide"
        )
        for band in band_results(predictions):
            figures = (f"{figure:9.3f}" for model in ("current", "steady") for figure in band[model].values())
            print(f"  {band['expected_clicks']:<12}{band['predictions']:>8,}", *figures, flush=True)


def winners(runs=200):
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, trial in TRIALS.items():
            named, days = zip(*pool.map(partial(first_winner, trial), range(runs)), strict=True)
            first, other = named.count(0) / runs, 1 - (named.count(0) + named.count(None)) / runs
            print(
                f"{name}: the first ad wins {first:.1%}, another {other:.1%}; median {np.median(days):.1f} days",
                flush=True,
            )


def milliseconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - began) * 1000


def speed():
    random, tails, quantiles = np.random.default_rng(1), [], []
    for _ in range(1000):
        mean, strength = 10 ** random.uniform(-4, -0.3), 10 ** random.uniform(0, 12)
        clicks = Predictive(mean * strength + 0.5, (1 - mean) * strength + 0.5, int(10 ** random.uniform(1, 12)))
        tails.append(milliseconds(clicks.at_least, int(clicks.mean * random.uniform(0.5, 2))))
        quantiles.append(milliseconds(clicks.quantile, random.choice([0.025, 0.975])))
    print(
        f"predictive tail: worst {max(tails):.2f} ms; quantile: 95th percentile {np.quantile(quantiles, 0.95):.2f} ms"
    )
    ours = milliseconds(Predictive(21, 1029, 10**7).quantile, 0.975)
    theirs = milliseconds(stats.betabinom.ppf, 0.975, 10**7, 21.0, 1029.0)
    print(f"quantile at M = 1e7: {ours:.2f} ms, scipy.stats.betabinom.ppf {theirs:.0f} ms, ratio {theirs / ours:.0f}")

    campaign = np.repeat(np.arange(10_000), 100)
    impressions = np.ceil(random.lognormal(np.log(2000), 1.5, len(campaign)))
    mean = (0.01 * random.lognormal(0, 0.7, 10_000))[campaign]
    clicks = random.binomial(impressions.astype(int), random.beta(mean * 400, (1 - mean) * 400))
    print(f"P(best) among 100 ads: {milliseconds(rank, Beta(1, 99).update(clicks[:100], impressions[:100])):.1f} ms")
    seconds = milliseconds(learn_priors, clicks, impressions, campaign) / 1000
    print(f"priors for a million ads in 10,000 campaigns: {seconds:.1f} s")


def watching(ads=2000):
    print(f"{ads} steady ads, checked every 7 minutes: ever flagged at 0.01, 1 and 100 impressions/s")
    for first_day, days in ((0, 2), (2, 5)):
        for trouble in TROUBLES:
            shares = (f"{false_alarms(ads, rate, trouble, first_day, days, every=7):7.2%}" for rate in (0.01, 1, 100))
            print(f"days {first_day + 1} to {first_day + days}, {trouble:<12}", *shares, flush=True)
    for rate, every in ((1, 5), (100, 1)):
        print(f"a halving at {rate}/s is flagged after a median of {minutes_to_notice(ads, rate, every):.0f} minutes")
    keywords = every_day_of(ROOT.parent / "shared/data/adwords-keywords-daily.csv.gz")
    for least_clicks in (3, 10, 30):
        busy, begun, standing = new_flags_on_busy_days(keywords, least_clicks)
        print(f"keywords, {busy:,} days with {least_clicks}+ clicks: {begun:.1%} begin, {standing:.1%} stand")


def incidents(runs=20):
    """Each trouble with the minutes between two looks, and the most minutes that it is given."""
    plan = {
        troubles.dead_placement: (1, 60),
        troubles.mobile_halves: (1, 60),
        troubles.store_halves: (1, 60),
        troubles.dead_top_ad: (1, 60),
        troubles.undelivered_top_ad: (1, 60),
        troubles.small_campaign_halves: (15, 720),
        troubles.two_at_once: (2, 60),
    }
    outcomes, raised = defaultdict(list), defaultdict(int)
    for seed, network in enumerate(troubles.networks(runs)):
        network.judge()
        for trouble, (every, most) in plan.items():
            outcomes[trouble].append(troubles.outcome(network.fork(seed), trouble, most, every))
        for trouble in (troubles.moved_ad, troubles.surge):
            trouble(fork := network.fork(seed))
            found = troubles.opened(fork, 10, every=2) + troubles.opened(fork, 240, every=40)
            raised[trouble] += len(troubles.touched(fork, found))
    for trouble, found in outcomes.items():
        minutes, is_right, onset_error = np.array(found).T
        print(
            f"{trouble.__name__:<24}median {np.median(minutes):4.0f} minutes, blamed rightly {is_right.mean():4.0%}, "
            f"onset out by a median of {np.median(onset_error):.0f} minutes"
        )
    for trouble, count in raised.items():
        print(f"{trouble.__name__:<24}{count} incidents in {runs} runs of 4 hours")


def quiet_weeks(weeks=2):
    for week, network in enumerate(troubles.networks(weeks)):
        network.judge()
        found = Counter((each.severity, each.kind) for each in troubles.opened(network, 7 * 1440, every=10))
        print(f"week {week + 1} with nothing wrong, judged every 10 minutes:", dict(found), flush=True)
