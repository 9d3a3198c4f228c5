import time
from datetime import UTC, datetime

import pytest

from tests.servers.process import until
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer
from tests.support import Writer
from tests.traffic import SEGMENTS, rows

DAY = 86_400_000
NOW = int(time.time() * 1000)


def daily(ad, campaign, ctr, ages, shown=20_000, slot="top"):
    own = {"ad_id": ad, "campaign": campaign, "placement": slot, "impressions": shown, "clicks": round(shown * ctr)}
    return [own | {"ts": NOW - age * DAY} for age in ages]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    events = [
        # The footer ad is 25% better in both slots.
        *daily("footer", "slots", 0.04, range(9), 2000),
        *daily("footer", "slots", 0.01, range(9), slot="side"),
        *daily("top", "slots", 0.032, range(9)),
        *daily("top", "slots", 0.008, range(9), 2000, slot="side"),
        # The newcomer came when all CTRs had doubled, and the earlier wave had ended.
        *daily("veteran", "waves", 0.01, range(5, 20)),
        *daily("veteran", "waves", 0.02, range(5)),
        *daily("newcomer", "waves", 0.019, range(5)),
        *daily("first wave", "waves", 0.05, range(22, 30)),
        *daily("also first", "waves", 0.01, range(22, 30)),
        *daily("silent", "dead", 0, range(3)),
        *daily("clicked", "dead", 0.01, range(3)),
        *daily("elsewhere", "dead", 0.01, range(3), slot="side"),
        # The latecomer is far above the average of its one day, on which the giant had died.
        *daily("giant", "late", 0.02, range(1, 9), 200_000),
        *daily("giant", "late", 0, range(1), 200_000),
        *daily("steady", "late", 0.024, range(9)),
        *daily("latecomer", "late", 0.02, range(1)),
        *daily("fraud", "vetted", 0.03, range(9)),
        *daily("honest", "vetted", 0.02, range(9)),
        *({"type": "invalid", "ad_id": "fraud", "clicks": 400, "ts": NOW - age * DAY} for age in range(9)),
    ]
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        Writer(redis.url, mapping=SEGMENTS | {"retraction_types": "invalid"}).write(events, at_end=True, timestamp=NOW)
        settings = {"redis": redis.url, "campaigns": {"unborn": {"prior": "3,97"}}}
        with Betastream("serve", tmp_path_factory.mktemp("serve"), **settings) as service:
            yield service.ready()


def date_of(age):
    return datetime.fromtimestamp((NOW - age * DAY) / 1000, UTC).date().isoformat()


def test_an_ad_wins_from_the_footer(served):
    answer = served.get("/v1/compare", campaign="slots")
    lift = answer["lift"]
    assert (answer["winner"], answer["days_needed"], lift["over"]) == ("footer", 0, "top")
    assert 0 < lift["lower"] < lift["estimate"] == pytest.approx(0.25) and lift["upper"] > 0.25
    assert [ad["lift"] and round(ad["lift"]["estimate"], 3) for ad in answer["ads"]] == [None, -0.2]
    assert answer["period"]["from"] == f"{date_of(8)}T00:00:00+00:00"
    assert served.get("/v1/compare", campaign="slots", **{"from": date_of(0)})["winner"] is None


def test_only_the_days_on_which_both_ran_count(served):
    answer = served.get("/v1/compare", campaign="waves")
    assert (answer["winner"], answer["lift"]["ad_id"], answer["period"]["from"][:10]) == (None, "veteran", date_of(4))
    assert answer["lift"]["estimate"] == pytest.approx(1 / 19) and answer["days_needed"] > 5
    assert served.get("/v1/compare", campaign="late")["lift"]["ad_id"] == "steady"
    assert served.get("/v1/compare", id=["first wave", "also first"])["winner"] == "first wave"
    apart = served.get("/v1/compare", id=["first wave", "newcomer"])
    assert [apart[name] for name in ("winner", "lift", "period", "days_needed")] == [None] * 4


def test_an_ad_without_clicks_loses_and_one_that_runs_elsewhere_is_not_beaten(served):
    answer = served.get("/v1/compare", id=["silent", "clicked"])
    assert (answer["winner"], answer["lift"]["estimate"], answer["lift"]["upper"]) == ("clicked", None, None)
    answer = served.get("/v1/compare", campaign="dead")
    assert (answer["winner"], answer["days_needed"], answer["undecided"]) == (None, None, ["elsewhere"])


def test_retractions_that_name_no_segment_count_against_their_ad(served):
    answer = served.get("/v1/compare", campaign="vetted")
    assert (answer["winner"], answer["lift"]["estimate"]) == ("honest", pytest.approx(1))
    report = served.get("/v1/report", by="placement", campaign="vetted")
    assert "The rows still include 2,800 retracted clicks whose placement is not known." in report["notes"]


def test_the_feed_takes_a_segment_and_answers_for_a_campaign_without_events(served):
    def means(**query):
        feed = served.get("/v1/posteriors", campaign="slots", **query)
        return [alpha / (alpha + beta) for alpha, beta in zip(feed["alpha"], feed["beta"], strict=True)]

    assert means(segment="placement=top") == pytest.approx([0.04, 0.032], rel=0.1)
    assert means(segment="placement=side") == pytest.approx([0.01, 0.008], rel=0.1)
    assert means(segment="placement=new")[0] == pytest.approx(served.ad("footer")["at_usual_mix"]["mean"])
    assert "is in no dimension" in served.http.get("/v1/posteriors?segment=slot=top").json()["error"]
    unborn = served.get("/v1/posteriors", campaign="unborn")
    assert (unborn["ad_id"], unborn["prior"]) == ([], {"alpha": 3, "beta": 97})


def test_a_winner_that_has_just_died_is_left_at_once(redis, start):
    def traffic(ad, **options):
        return [
            row | {"clicks": row["clicks"] * (2 if ad == "best" else 1)} for row in rows([ad], hours=120, **options)
        ]

    Writer(redis.url).write(
        traffic("best", dead={"best": 30}) + traffic("other"), at_end=True, timestamp=time.time() * 1000
    )
    service = start("serve").ready()
    feed = until(lambda: service.get("/v1/posteriors"))
    assert feed["flags"][0][0] == "ctr_drop" and feed["alpha"][0] / feed["beta"][0] < 0.002
    assert service.ad("best", "/predictive", impressions=10_000)["mean"] < 20
    answer = service.get("/v1/compare", campaign="spring")
    assert (answer["lift"]["ad_id"], answer["winner"], answer["ads"][0]["ad_id"]) == ("best", None, "other")
    today = datetime.now(UTC).date()
    suggestions = {row["name"]: row["suggestion"] for row in service.get("/v1/report", to=today)["rows"]}
    assert suggestions == {"best": "pause", "other": "wait"}
