import json
import time
from datetime import datetime

import numpy as np
import pytest

from betastream.scoring import watch_list
from betastream.serve.survey import segment_totals, watcher
from betastream.serve.survey.loop import SurveyLoop
from betastream.store.stored_incidents import read_judgement
from tests.servers.process import until
from tests.servers.product import command
from tests.support import Writer
from tests.traffic import SEGMENTS, rows

ADS = [f"ad-{number}" for number in range(6)]


def test_replicas_list_the_same_causes_and_a_backlog_freezes_them(redis, start):
    now_ms = time.time() * 1000
    writer = Writer(redis.url, partitions=2, mapping=SEGMENTS, store={"shards": 2})
    writer.write(list(rows(ADS, dead={"side": 40, "ad-3": 90}, end_ms=now_ms)), at_end=True, timestamp=now_ms)
    first, second = start("serve").ready(), start("serve").ready()
    assert first.get("/v1/incidents").items() >= {"incidents": [], "caught_up": False}.items()

    writer.write([], partition=1, at_end=True)
    side, ad = until(lambda: first.get("/v1/incidents")["incidents"])
    assert second.get("/v1/incidents")["incidents"] == [side, ad]
    assert [(each["kind"], each["scope"], each["name"], each["ratio"]) for each in (side, ad)] == [
        ("ctr_drop", "segment", "placement=side", 0),
        ("ctr_drop", "ad", "ad-3", 0),
    ]
    for incident, minutes in ((side, 40), (ad, 90)):
        assert datetime.fromisoformat(incident["since"]).timestamp() == pytest.approx(
            now_ms / 1000 - 60 * minutes, abs=300
        )
    assert side["clicks_lost"] + ad["clicks_lost"] == pytest.approx(40 * 10 * 5 + 90 * 40, rel=0.15)
    assert until(lambda: second.ad("ad-3")["change"])["ratio"] == 0

    writer.pass_time(60)
    until(lambda: not second.get("/v1/incidents")["caught_up"])
    first.kill()
    assert second.get("/v1/incidents")["incidents"] == [side, ad]
    assert len(second.samples("betastream_incident_info")) == 2


def footer_case():
    """The good ad is 25% better in each slot, but runs mostly in the footer."""
    random = np.random.default_rng(1)
    for ad, rate, top_share in [("good", 0.025, 0.1), ("rival", 0.02, 0.9)]:
        for slot, share, effect in [("top", top_share, 1.6), ("footer", 1 - top_share, 0.4)]:
            shown = round(400_000 * share)
            yield {
                "ad_id": ad,
                "placement": slot,
                "impressions": shown,
                "clicks": int(random.binomial(shown, rate * effect)),
            }


def test_segments_their_effects_and_a_comparison_that_allows_for_them(redis, start):
    events = list(footer_case())
    Writer(redis.url, mapping=SEGMENTS).write(events, at_end=True, timestamp=time.time() * 1000)
    service = start("serve", drift="none").ready()
    segments = {each["value"]: each for each in service.get("/v1/segments")["segments"]}
    for value, effect in {"top": 1.6, "footer": 0.4}.items():
        clicks = sum(each["clicks"] for each in events if each["placement"] == value)
        assert (segments[value]["impressions"], segments[value]["clicks"]) == (400_000, clicks)
        assert segments[value]["effect"] == pytest.approx(effect, rel=0.05)
    assert service.get("/v1/segments/placement=footer/history")["buckets"][0]["clicks"] == clicks
    assert service.http.get("/v1/segments/placement=none/history").status_code == 404

    good, rival = service.get("/v1/compare", id=["rival", "good"])["ads"]
    assert good["ad_id"] == "good" and good["p_best"] > 0.99 and good["mean"] < rival["mean"] / 2
    assert good["at_usual_mix"]["lower"] < 0.025 < good["at_usual_mix"]["upper"]
    assert [(each["name"], each["impressions"], round(each["mean"], 2)) for each in service.ad("good")["segments"]] == [
        ("placement=footer", 360_000, 0.01),
        ("placement=top", 40_000, 0.04),
    ]


def test_a_file_is_analyzed_and_loaded_by_segment(redis, start, tmp_path):
    lines = [f"{each['ad_id']};{each['placement']};{each['impressions']};{each['clicks']}" for each in footer_case()]
    (path := tmp_path / "report.csv").write_text("\n".join(["Ad;Ad slot;Impressions;Clicks", *lines, "rival;--;10;0"]))
    report = json.loads(command("analyze", path, "--segment", "placement=ad slot", "--format", "json").stdout)
    assert [ad["ad_id"] for ad in report["ads"]] == ["good", "rival"]
    assert "Ad slot=footer" in command("analyze", path, "--segment", "Ad slot").stdout
    (totalled := tmp_path / "totalled.csv").write_text(
        "ad,slot,impressions,clicks\na,top,90,3\na,side,10,1\na,Total,100,4"
    )
    assert '"impressions": 100,' in command("analyze", totalled, "--segment", "slot", "--format", "json").stdout
    assert "has no column 'site'" in command("analyze", path, "--segment", "site").stderr

    assert command("load", path, "--segment", "placement=Ad slot", "--redis", redis.url).returncode == 0
    assert start("serve").ready().get("/v1/segments")["segments"] == report["segments"]


def test_a_store_too_large_to_read_whole_still_names_a_small_ad_and_adds_up_its_segments(redis, monkeypatch):
    for module in (watch_list, watcher, segment_totals):
        monkeypatch.setattr(module, "MOST_WATCHED_CELLS", 20)
    ads = [f"ad-{number}" for number in range(30)]
    events = list(rows(ads, dead={"side": 30, "ad-29": 90}, hours=6))
    writer = Writer(redis.url, mapping=SEGMENTS).write(events, at_end=True, timestamp=time.time() * 1000)
    loop = SurveyLoop(writer.settings, "replica")
    loop.survey()
    side, ad = read_judgement(writer.store).incidents
    assert (side.name, ad.name, loop.snapshot.segment_counts) == ("placement=side", "ad-29", None)
    assert side.clicks_lost == pytest.approx(30 * 10 * 29, rel=0.25)

    loop.survey()
    loop.survey()
    mobile = loop.snapshot.segment_list()["segments"][0]
    assert (mobile["name"], mobile["clicks"]) == ("device=mobile", sum(each["clicks"] for each in events))
