"""History and the current CTR, through the API, the metrics and the documented script."""

import re
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy import stats

from betastream.stats.drift import Drift
from betastream.store.keys import shard_numbers
from tests.servers.process import ROOT, until
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer
from tests.simulations.drifting import DAY, drawn
from tests.support import Writer

# It is about noon there, so that no day ends while a test runs.
ZONE = f"Etc/GMT{time.gmtime().tm_hour - 12:+d}"
DRIFT = Drift(0.005, 0.03, 0.1)


def forty_days(now):
    def daily(ad, campaign, counts, last_age=0):
        days = enumerate(reversed(list(counts)), last_age)
        event = {"ad_id": ad, "campaign": campaign}
        return [event | {"clicks": int(k), "impressions": int(n), "ts": now - age * DAY} for age, (k, n) in days if n]

    clicks, impressions = drawn(DRIFT, ads=80, days=40, impressions=2000)
    impressions[:, :20] *= np.random.default_rng(1).random((40, 20)) < 0.3
    events = []
    for ad in range(80):
        events += daily(f"ad-{ad}", "usual", zip(clicks[:, ad], impressions[:, ad], strict=True))
    events += daily("dead", "pair", [(6000, 120_000)] * 30 + [(0, 120_000)] * 3)
    events += daily("rival", "pair", [(2400, 120_000)] * 33)
    events += daily("mended", "odd", [(300, 10_000)] * 20 + [(0, 10_000)] * 8 + [(300, 10_000)] * 2)
    events += daily("ended", "odd", [(30, 1000)] * 50, last_age=20) + daily("long gone", "odd", [(30, 1000)] * 5, 90)
    events += daily("starved", "odd", [(500, 10_000)] * 9 + [(0, 10_000)] * 3 + [(0, 0)] * 50 + [(0, 1)])
    events += daily("late clicks", "odd", [(2400, 120_000)] * 9 + [(15, 100)])
    return events + daily("new", "odd", [(2, 5)]) + daily("excess", "odd", [(9, 3), (1, 20)])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    now = int(time.time() * 1000)
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        events = forty_days(now)
        writer = Writer(redis.url, store={"shards": 2}, history={"time_zone": ZONE})
        writer.write(events[::2], timestamp=now).write(events[1::2], at_end=True, timestamp=now)
        with Betastream("serve", tmp_path_factory.mktemp("serve"), redis=redis.url, target=0.03) as service:
            service.ready().redis = redis
            service.events = events
            yield service


def current_from_redis(client, ad_id, shards):
    script = re.findall(r"```lua\n(.*?)```", (ROOT / "docs/storage.md").read_text(), re.DOTALL)[1]
    keys = [f"betastream:{{{shard_numbers([ad_id], shards)[0]}}}:{name}" for name in ("ads", "priors", "buckets")]
    return list(map(float, client.eval_ro(script, 3, *keys, ad_id)))


def test_an_ads_history_has_its_last_days_in_the_stores_zone(served):
    history = served.ad("ended", "/history")
    midnight = datetime.now(ZoneInfo(ZONE)).replace(hour=0, minute=0, second=0, microsecond=0)
    assert history["time_zone"] == ZONE
    assert [each["start"] for each in history["buckets"]] == [
        (midnight - timedelta(days=age)).isoformat() for age in range(54, 19, -1)
    ]
    bucket = history["buckets"][0]
    assert (bucket["clicks"], bucket["impressions"]) == (30, 1000)
    assert (bucket["lower"], bucket["upper"]) == pytest.approx(stats.beta.interval(0.95, 30.5, 970.5), rel=0.03)
    assert served.ad("dead", "/history")["buckets"][-1]["upper"] < 0.0001
    assert served.ad("new")["prior"]["alpha"] < 1
    assert served.ad("new", "/history")["buckets"][0]["mean"] == served.ad("new")["posterior"]["mean"] < 2 / 5
    assert [each["clicks"] for each in served.ad("excess", "/history", by="hour")["buckets"]] == [9, 1]


def test_a_campaigns_history_and_the_stores_add_up_their_ads(served):
    def counts(path, **parameters):
        return [(each["clicks"], each["impressions"]) for each in served.get(path, **parameters)["buckets"]]

    assert counts("/v1/campaigns/pair/history") == [(8400, 240_000)] * 30 + [(2400, 240_000)] * 3
    assert counts("/v1/campaigns/pair/history", by="hour") == [(2400, 240_000)] * 2
    times = sorted({event["ts"] for event in served.events})[-35:]
    days = [[event for event in served.events if event["ts"] == at] for at in times]
    expected = [(sum(each["clicks"] for each in day), sum(each["impressions"] for each in day)) for day in days]
    assert counts("/v1/history") == counts("/v1/history", by="hour") == expected
    for path in ("/v1/campaigns/nobody/history", "/v1/ads/nobody/history"):
        assert served.http.get(path).status_code == 404
    assert "by:" in served.http.get("/v1/history?by=week").json()["error"]


def test_everything_that_looks_ahead_leaves_a_dead_ad(served):
    def answers(**model):
        feed = served.get("/v1/posteriors", campaign="pair", **model)
        return {
            "best": max(served.get("/v1/compare", campaign="pair", **model)["ads"], key=lambda ad: ad["p_best"])[
                "ad_id"
            ],
            "fed": feed["ad_id"][np.argmax(np.divide(feed["alpha"], feed["beta"]))],
            "under a fifth": served.ad("dead", "/predictive", impressions=10_000, **model)["mean"] < 100,
            "needs many": served.ad("dead", "/impressions-needed", clicks=50, **model)["impressions"] > 10_000,
            "verdict": served.ad("dead", "/evidence", **model)["against"]["verdict"],
            "above": round(served.ad("dead", **model)["target"]["p_above"]),
        }

    assert list(answers().values()) == ["rival", "rival", True, True, "below", 0]
    assert list(answers(model="steady").values()) == ["dead", "dead", False, False, "above", 1]
    prediction = served.ad("dead", "/predictive", impressions=10_000)
    assert "ctr_drop" in prediction["flags"] and prediction["change"]["ratio"] == 0


def test_a_straggling_impression_does_not_bring_back_an_ads_old_ctr(served):
    ad = served.ad("starved")
    assert ad["current"]["alpha"] <= ad["prior"]["alpha"]


def test_lists_and_campaigns_take_the_steady_model_too(served):
    below = served.get("/v1/ads", flag="below_target", model="steady")["ads"]
    assert "dead" not in [ad["ad_id"] for ad in below] and all("below_target" in ad["flags"] for ad in below)
    campaign = served.get("/v1/campaigns/pair", model="steady")
    assert campaign["current"]["mean"] == pytest.approx(campaign["clicks"] / campaign["impressions"], rel=1e-3)


def test_a_prediction_allows_for_drift_over_its_days(served):
    drift, current = served.get("/v1/drift"), served.ad("rival")["current"]
    q, r, c, mean = drift["drift"], drift["daily_noise"], drift["clumping"], current["mean"]
    variance = q * 6 * 13 / 42 + r / 7 + c / (70_000 * mean * (1 - mean))
    divisor = 1 + variance * current["alpha"] * (1 - mean)
    exact = stats.betabinom(70_000, current["alpha"] / divisor, current["beta"] / divisor)
    answer = served.ad("rival", "/predictive", impressions=70_000, days=7, at_least=1500)
    assert (answer["lower"], answer["upper"]) == exact.interval(0.95)
    assert answer["p_at_least"] == pytest.approx(exact.sf(1499))

    needed = served.ad("rival", "/impressions-needed", clicks=30, days=7)["impressions"]
    chances = [served.ad("rival", "/predictive", impressions=n, days=7, at_least=30) for n in (needed - 1, needed)]
    assert chances[0]["p_at_least"] < 0.9 <= chances[1]["p_at_least"]


def test_the_feed_and_the_documented_script_give_the_current_ctr(served):
    feed = served.get("/v1/posteriors")
    assert len(feed["ad_id"]) == 89
    for ad_id, *shapes in zip(feed["ad_id"], feed["alpha"], feed["beta"], strict=True):
        current = served.ad(ad_id)["current"]
        assert shapes == pytest.approx([current["alpha"], current["beta"]])
        assert shapes == pytest.approx(current_from_redis(served.redis.client, ad_id, shards=2)), ad_id


def test_the_metrics_have_the_current_ctrs_and_say_how_well_predictions_held(served):
    assert served.by_ad("betastream_ad_current_ctr_upper")["rival"] == pytest.approx(
        served.ad("rival")["current"]["upper"]
    )
    means = {labels["campaign"]: mean for labels, mean in served.samples("betastream_campaign_current_ctr_mean")}
    assert means["pair"] == pytest.approx(served.get("/v1/campaigns/pair")["current"]["mean"])
    assert means["pair"] == pytest.approx(0.01, rel=0.1)
    coverage = {tuple(labels.values()): share for labels, share in served.samples("betastream_interval_coverage_ratio")}
    assert 0.92 < coverage["all", "0.95"] < 0.98 and 0.43 < coverage["all", "0.5"] < 0.6


def test_replicas_share_the_drift_and_one_without_it_gives_the_steady_answers(served, start):
    drift = served.get("/v1/drift")
    assert drift["source"] == "learned" and DRIFT.daily_noise / 3 <= drift["daily_noise"] <= DRIFT.daily_noise * 3
    second = start("serve", redis=served.redis.url, target=0.03).ready()
    assert second.get("/v1/drift") | {"as_of": None} == drift | {"as_of": None}
    assert second.ad("ad-30")["current"] == served.ad("ad-30")["current"]

    steady = start("serve", redis=served.redis.url, target=0.03, drift="none").ready()
    for ad_id in ("dead", "ad-30", "new", "excess"):
        ad = steady.ad(ad_id)
        assert ad["current"].items() <= ad["posterior"].items() and bool(ad["change"]) == (ad_id == "dead")
        prediction = steady.ad(ad_id, "/predictive", impressions=5000, days=7)
        assert prediction == served.ad(ad_id, "/predictive", impressions=5000, days=7, model="steady")
        exact = stats.betabinom(5000, ad["posterior"]["alpha"], ad["posterior"]["beta"])
        assert (prediction["lower"], prediction["upper"]) == exact.interval(0.95)
    coverage = steady.get("/v1/drift")["accuracy"][0]
    assert coverage["current"] == coverage["steady"] and coverage["steady"]["inside_95"] < 0.8


def test_the_drift_is_learned_anew_when_past_days_arrive(redis, start):
    now, writer = int(time.time() * 1000), Writer(redis.url)
    service = start("serve").ready()
    assert (service.get("/v1/drift")["source"], service.get("/v1/history")["buckets"]) == ("usual", [])
    writer.write(forty_days(now), at_end=True, timestamp=now)
    until(lambda: service.get("/v1/drift")["source"] == "learned" and service.get("/v1/drift")["accuracy"])
