import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy import stats

from betastream.store.keys import shard_numbers
from tests.serve.conftest import ADS, ODD_IDS
from tests.servers.process import ROOT, until
from tests.support import Writer

TOTALS = [{"ad_id": ad, "campaign": name, "clicks": k, "impressions": n} for ad, (name, k, n) in ADS.items()]


def pages(service, path, **parameters):
    found = [service.get(path, **parameters)]
    while found[-1]["next"]:
        found.append(service.get(path, cursor=found[-1]["next"], **parameters))
    return found


def test_the_default_prior_is_learned_per_campaign(served):
    lucky, campaign = served.ad("lucky"), served.get("/v1/campaigns/spring")
    assert lucky["prior"]["source"] == campaign["prior"]["source"] == "learned"
    assert lucky["prior"]["alpha"] == campaign["prior"]["alpha"]
    assert lucky["posterior"]["mean"] == pytest.approx(0.01, abs=0.003)
    assert {"low_evidence", "prior_sensitive"} <= set(lucky["flags"])
    assert (campaign["ads"], campaign["impressions"], campaign["flagged_ads"]["low_evidence"]) == (13, 120_005, 1)
    assert served.get("/v1/campaigns/search")["prior"]["mean"] == pytest.approx(0.29, abs=0.02)
    assert served.ad("coin")["prior"]["source"] == "configured"


@pytest.mark.parametrize("ad_id", ODD_IDS)
def test_any_id_works_in_a_path(served, ad_id):
    assert served.ad(ad_id)["ad_id"] == ad_id
    assert served.ad(ad_id, "/predictive", impressions=0)["upper"] == 0


def test_many_ads_in_one_request(served):
    answer = served.get("/v1/lookup", id=["lucky", "nobody", *ODD_IDS])
    assert [ad["ad_id"] for ad in answer["ads"]] == ["lucky", *ODD_IDS]
    assert answer["missing"] == ["nobody"]


def test_lists_page_through_everything_in_order(served):
    ads = [ad for page in pages(served, "/v1/ads", sort="lower", limit=4) for ad in page["ads"]]
    assert sorted(ad["ad_id"] for ad in ads) == sorted(ADS)
    assert ads == sorted(ads, key=lambda ad: -ad["posterior"]["lower"])
    assert [ad["ad_id"] for ad in served.get("/v1/ads", campaign="spring", flag="low_evidence")["ads"]] == ["lucky"]
    assert served.get("/v1/ads", search="SEARCH")["total"] == 3
    campaigns = [each["campaign"] for page in pages(served, "/v1/campaigns", limit=2) for each in page["campaigns"]]
    assert campaigns == ["huge", "spring", '<b>"odd"</b>/봄', "search", None]


def test_the_bulk_export_and_the_documented_redis_call_agree_with_the_api(served):
    exported = pages(served, "/v1/posteriors", limit=10, model="steady")
    rows = [row for page in exported for row in zip(page["ad_id"], page["alpha"], page["beta"], strict=True)]
    assert [row[0] for row in rows] == sorted(ADS)
    for ad_id, *shapes in rows:
        posterior = served.ad(ad_id)["posterior"]
        assert shapes == pytest.approx([posterior["alpha"], posterior["beta"]])
        assert shapes == pytest.approx(posterior_from_redis(served.redis.client, ad_id, shards=2))


def test_a_prediction(served):
    answer = served.ad(
        "known",
        "/predictive",
        impressions=1000,
        at_least=30,
        at_most=29,
        quantile=[0.5],
        pmf_from=18,
        pmf_to=22,
        pmf_step=2,
        model="steady",
    )
    exact = stats.betabinom(1000, 21, 1029)
    assert (answer["mean"], answer["lower"], answer["upper"]) == (20, 9, 33)
    assert (answer["p_at_least"], answer["p_at_most"]) == pytest.approx((0.0719276, 0.9280724))
    assert answer["quantiles"] == [{"probability": 0.5, "clicks": exact.median()}]
    assert {each["clicks"]: each["probability"] for each in answer["pmf"]} == pytest.approx(
        {k: exact.pmf(k) for k in (18, 20, 22)}
    )
    assert answer["plug_in"] == {"lower": 12, "upper": 29}
    needed = served.ad("known", "/impressions-needed", clicks=30, model="steady")["impressions"]
    assert stats.betabinom.sf(29, needed - 1, 21, 1029) < 0.9 <= stats.betabinom.sf(29, needed, 21, 1029)


def test_an_unseen_ad_is_predicted_from_its_campaigns_prior(served):
    answer = served.ad("unborn", "/predictive", impressions=1000, campaign="search")
    assert answer["mean"] == pytest.approx(1000 * served.get("/v1/campaigns/search")["prior"]["mean"])


def test_evidence(served):
    answer = served.ad("coin", "/evidence", ctr=0.5, prior="10,10", candidate=[0.5, 0.75], odds=[3, 1], model="steady")
    factors = {each["prior"]: each for each in answer["against"]["bayes_factors"]}
    assert (factors["current"]["value"], factors["10,10"]["value"]) == pytest.approx((3.2206, 2.5686), abs=5e-5)
    assert (factors["current"]["grade"], answer["against"]["verdict"]) == ("weak", "above")
    assert answer["against"]["p_value"] == pytest.approx(0.0414, abs=5e-5)
    ratio = 0.75**15 * 0.25**5 / (3 * 0.5**20)
    assert answer["candidates"][1]["probability"] == pytest.approx(ratio / (1 + ratio))
    assert tuple(answer["clopper_pearson"].values()) == pytest.approx(stats.binomtest(15, 20).proportion_ci())
    assert served.ad("spring-0", "/evidence")["against"]["ctr"] == 0.01
    assert served.ad("huge", "/evidence", ctr=0.5)["against"]["bayes_factors"][0]["value"] is None


def test_sensitivity(served):
    report = served.ad("lucky", "/sensitivity", prior="1,99")
    means = {each["name"]: each["mean"] for each in report["priors"]}
    assert report["prior_sensitive"] and report["prior_outweighs_data"]
    assert (means["uniform"], means["1,99"]) == pytest.approx((3 / 7, 3 / 105))
    assert means["stronger"] < means["current"] < means["weaker"]


def test_comparison(served):
    ads = served.get("/v1/compare", campaign="search")["ads"]
    assert [ad["ad_id"] for ad in ads] == ["search-2", "search-1", "search-0"]
    assert sum(ad["p_best"] for ad in ads) == pytest.approx(1)
    first, second = served.get("/v1/compare", id=["search-0", "search-2"])["ads"]
    assert second["p_beats_first"] == pytest.approx(second["p_best"], abs=1e-6)
    assert second["expected_loss"] - first["expected_loss"] == pytest.approx(first["mean"] - second["mean"])


def test_what_if(served):
    answer = served.get("/v1/what-if", clicks=2, impressions=5, prior="1,99", target=0.02, next_impressions=105)
    assert answer["ad"]["posterior"]["mean"] == pytest.approx(0.02857, abs=5e-6)
    assert answer["ad"]["flags"] == ["low_evidence", "prior_sensitive"]
    assert answer["predictive"]["mean"] == pytest.approx(3)
    assert answer["evidence"]["against"]["p_above"] == pytest.approx(stats.beta.sf(0.02, 3, 102))
    assert (
        served.get("/v1/what-if", clicks=2, impressions=5, campaign="spring")["ad"]["posterior"]
        == served.ad("lucky")["posterior"]
    )
    assert served.http.get("/v1/ads/what-if").status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "named"),
    [
        ("/v1/ads/nobody", 404, "nobody"),
        ("/v1/campaigns/nothing", 404, "nothing"),
        ("/v1/compare?id=lucky&id=nobody", 404, "nobody"),
        ("/v1/compare", 422, "id"),
        ("/v1/ads/lucky/predictive", 422, "impressions"),
        ("/v1/ads/lucky/predictive?impressions=-1", 422, "impressions"),
        ("/v1/ads/lucky/predictive?impressions=1000000000001", 422, "impressions"),
        ("/v1/ads/lucky/predictive?impressions=9&quantile=nan", 422, "quantile"),
        ("/v1/ads/lucky/predictive?impressions=9&pmf_to=99999", 422, "pmf_to"),
        ("/v1/ads/lucky/evidence?ctr=1", 422, "ctr"),
        ("/v1/ads/lucky/evidence?candidate=0.1&odds=1&odds=2", 422, "odds"),
        ("/v1/what-if?clicks=1&impressions=2&prior=0,1", 422, "prior"),
        ("/v1/ads?flag=odd", 422, "flag"),
        ("/v1/ads?cursor=x", 422, "cursor"),
        ("/v1/ads?flags=ctr_drop", 422, "flags: no such parameter; this route takes campaign, flag,"),
        ("/v1/ads?flag=ctr_drop&flag=ctr_spike", 422, "flag: may be given only once"),
        ("/v1/ads/lucky?from=2026-12-01", 422, "from: no such parameter"),
        ("/v1/ads/lucky/predictive?impressions=9&day=1", 422, "day: no such parameter"),
        ("/v1/summary?from=2026-12-01", 422, "from: no such parameter"),
    ],
)
def test_a_bad_request_names_its_cause(served, path, status, named):
    answer = served.http.get(path)
    assert answer.status_code == status
    assert named in answer.json()["error"]


def test_replicas_agree_and_a_stated_prior_needs_no_replay(redis, start):
    Writer(redis.url).write(TOTALS)
    one, other = start("serve").ready(), start("serve").ready()
    until(lambda: other.get("/v1/campaigns/spring")["prior"]["source"] == "learned")
    assert one.ad("lucky")["posterior"] == other.ad("lucky")["posterior"]
    assert one.get("/v1/campaigns")["campaigns"] == other.get("/v1/campaigns")["campaigns"]
    posterior = start("serve", campaigns={"spring": {"prior": "1,99"}}).ready().ad("lucky")["posterior"]
    assert (posterior["alpha"], posterior["beta"]) == (3, 102)


def posterior_from_redis(client, ad_id, shards=1):
    script = re.search(r"```lua\n(.*?)```", (ROOT / "docs" / "storage.md").read_text(), re.DOTALL)[1]
    keys = [f"betastream:{{{shard_numbers([ad_id], shards)[0]}}}:{name}" for name in ("ads", "priors")]
    return list(map(float, client.eval_ro(script, 2, *keys, ad_id)))


def test_no_replica_takes_anothers_stated_priors(redis, start):
    Writer(redis.url).write(TOTALS)
    stated = start("serve", prior="uniform", ads={"known": {"prior": "1,49"}}).ready()
    assert posterior_from_redis(redis.client, "lucky") == [3, 4]
    learned = start("serve").ready()
    assert stated.ad("lucky")["posterior"]["mean"] == pytest.approx(3 / 7)
    assert learned.ad("lucky")["posterior"]["mean"] == pytest.approx(0.01, abs=0.003)
    assert {ad["prior"]["source"] for ad in learned.get("/v1/ads")["ads"]}.isdisjoint({"configured"})
    assert learned.get("/v1/what-if", impressions=5, clicks=2)["ad"]["prior"]["source"] != "configured"

    until(lambda: list(learned.get("/v1/summary")["disagreeing_settings"]) == ["ads", "prior"])
    assert ({"setting": "prior"}, 1) in stated.samples("betastream_settings_disagree")
    until(lambda: "different settings; ads: " in stated.log)
    posterior = learned.ad("lucky")["posterior"]
    until(lambda: posterior_from_redis(redis.client, "lucky") == pytest.approx([posterior["alpha"], posterior["beta"]]))
    stated.stop()
    assert learned.get("/v1/summary")["disagreeing_settings"] == {}


@pytest.mark.parametrize("refusal", ["CONFIG SET maxmemory 1", "ACL SETUSER default -@write"])
def test_reading_needs_no_write(redis, start, refusal):
    Writer(redis.url).write(TOTALS)
    redis.client.execute_command(refusal)
    service = start("serve").ready()
    assert service.by_ad("betastream_ad_clicks").keys() == ADS.keys()
    (listed,) = service.get("/v1/ads", search="lucky")["ads"]
    assert listed["prior"] == service.ad("lucky")["prior"] and listed["prior"]["source"] == "learned"


def test_shared_reads_answer_as_single_ones_do_in_a_crowd(served):
    def both(ad_id):
        quick, routed = served.ad(ad_id), served.get("/v1/lookup", id=ad_id)["ads"][0]
        assert quick["ad_id"] == ad_id and quick.keys() == routed.keys()
        assert quick | {"recent": None} == routed | {"recent": None}
        asked = {"impressions": 5000, "at_least": 3}
        assert served.ad(ad_id, "/predictive", **asked) == served.ad(ad_id, "/predictive", **asked, level=0.95)

    with ThreadPoolExecutor(8) as crowd:
        list(crowd.map(both, ADS))
