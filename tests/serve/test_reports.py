import io
import json
import random
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from scipy import stats

from tests.servers.product import Betastream, command
from tests.servers.redis_server import RedisServer
from tests.support import Writer

ZONE = ZoneInfo("Europe/Berlin")
HOUR, DAY = 3_600_000, 86_400_000
# The clocks went back on 25 October.
WEEK = {"from": "2026-10-22", "to": "2026-10-28"}
MAPPING = {"segments": {"placement": "slot"}, "retraction_types": ["invalid"]}
ODD_IDS = ["=1+1", '<img src=x onerror="alert(1)">', "봄, 세일;\n2"]
CTRS = {"good": 0.03, "usual": 0.02, "alike": 0.02, "bad": 0.014}


def october():
    """Totals for each hour. The good ad runs mostly at the side, where CTRs are a quarter of those at the top."""
    chance, start = random.Random(1), int(datetime(2026, 10, 10, tzinfo=UTC).timestamp() * 1000)
    for time_ms in range(start, start + 22 * DAY, HOUR):
        for ad, ctr in (CTRS | {"alone": 0.02}).items():
            for slot, effect in (("top", 1.6), ("side", 0.4), (None, 1)):
                shown = 20 if slot is None else 2000 if (slot == "side") == (ad == "good") else 200
                expected = shown * ctr * effect * (2 if ad == "alone" and time_ms >= start + 12 * DAY else 1)
                clicks = max(round(chance.gauss(expected, expected**0.5)), 0)
                own = {"ad_id": ad, "campaign": "solo" if ad == "alone" else "autumn", "slot": slot, "ts": time_ms}
                yield own | {"impressions": shown, "clicks": clicks}
                if clicks and chance.random() < 0.02:
                    yield own | {"type": "invalid", "clicks": 1}
    for ad in ODD_IDS:
        yield {"ad_id": ad, "campaign": "@odd", "ts": start + 15 * DAY, "impressions": 5, "clicks": 2}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        events = list(october())
        Writer(redis.url, mapping=MAPPING, history={"time_zone": ZONE.key}, store={"shards": 2}).write(
            events, at_end=True
        )
        with Betastream("serve", tmp_path_factory.mktemp("serve"), redis=redis.url) as service:
            service.events = events
            yield service.ready()


def tallied(events, key, first, last):
    """Impressions, clicks and retracted clicks by the value of `key`."""
    sums = Counter()
    for event in events:
        if first <= datetime.fromtimestamp(event["ts"] / 1000, ZONE).date().isoformat() <= last:
            taken = event["clicks"] * ("type" in event)
            for kind, count in enumerate([event.get("impressions", 0), event["clicks"] - 2 * taken, taken]):
                sums[event.get(key), kind] += count
    return {name: [sums[name, kind] for kind in range(3)] for name, _ in list(sums)}


@pytest.mark.parametrize(("by", "key"), [("ad", "ad_id"), ("campaign", "campaign"), ("placement", "slot")])
@pytest.mark.parametrize("campaign", [None, "autumn"])
def test_totals_equal_a_plain_tally_across_a_change_of_the_clocks(served, by, key, campaign):
    report = served.get("/v1/report", by=by, **WEEK, **{"campaign": campaign} if campaign else {})
    events = [each for each in served.events if campaign in (None, each["campaign"])]
    rows = {row["name"] and row["name"].removeprefix("placement="): row for row in report["rows"]}
    figures = {name: [row["impressions"], row["clicks"], row["retracted_clicks"]] for name, row in rows.items()}
    assert figures == tallied(events, key, *WEEK.values())
    earlier = {name: sums[:2] for name, sums in tallied(events, key, "2026-10-15", "2026-10-21").items()}
    before = {name: [row["previous_impressions"], row["previous_clicks"]] for name, row in rows.items()}
    assert {name: sums for name, sums in before.items() if sums[0]} == earlier
    assert report["total"]["clicks"] == sum(row["clicks"] for row in rows.values())
    assert (report["notes"], report["period"]) == ([], WEEK | {"days": 7, "partial": False})


def test_each_ad_gets_a_suggestion_that_allows_for_its_slots(served):
    rows = {row["name"]: row for row in served.get("/v1/report", **WEEK)["rows"]}
    assert {ad: rows[ad]["suggestion"] for ad in (*CTRS, "=1+1")} == {
        **{"good": "more", "bad": "pause"},
        **dict.fromkeys(["usual", "alike", "=1+1"], "wait"),
    }
    assert rows["good"]["ctr"] < rows["usual"]["ctr"] and "higher than" in rows["good"]["reason"]
    lucky = rows["=1+1"]
    assert (lucky["ctr"], lucky["flags"][0]) == (0.4, "low_evidence") and lucky["mean"] < 0.4
    assert f"about {lucky['impressions_needed']:,} more" in lucky["reason"]

    assert [ad for ad, row in rows.items() if row["significant"]] == ["alone"]
    assert rows["alone"]["change_lower"] < 1 < rows["alone"]["change_upper"]
    usual = rows["usual"]
    exact = stats.beta.interval(0.95, usual["clicks"], usual["impressions"] - usual["clicks"])
    assert (usual["lower"], usual["upper"]) == pytest.approx(exact, rel=1e-3)


def test_a_period_that_is_not_covered_is_refused_or_marked(served, redis, start):
    report = served.get("/v1/report", **{"from": "2026-10-01", "to": "2026-10-12"})
    assert report["period"]["partial"] and all(row["partial"] for row in report["rows"])
    assert report["notes"][0] == "The period is partial, as the counts begin during 2026-10-10."
    for query, cause in {
        "to=2026-10-01": "to: the counts begin on 2026-10-10",
        "from=2999-01-01": "from: the counts end on",
        "from=2026-10-20&to=2026-10-19": "from: it is after to",
        "from=20/10/2026": "from: it must be a date such as",
        "by=device": "choose from ad, campaign, placement",
        "campaign=none": "no ad has been seen",
    }.items():
        assert cause in served.http.get(f"/v1/report?{query}").json()["error"]

    now_ms, today = time.time() * 1000, datetime.now(UTC).date()
    days = [
        {"ad_id": ad, "impressions": 100, "clicks": 1, "ts": int(now_ms) - age * DAY}
        for ad, ages in {"old": range(30), "young": range(3)}.items()
        for age in ages
    ]
    Writer(redis.url, history={"days": 5}).write(days, at_end=True, timestamp=now_ms)
    short = start("serve").ready()
    report = short.get("/v1/report")
    assert {row["name"]: (row["impressions"], row["partial"]) for row in report["rows"]} == {
        "old": (400, True),
        "young": (200, False),
    }
    assert "not over yet" in short.get("/v1/report", **{"from": today})["notes"][0]
    assert "history.days" in short.http.get(f"/v1/report?to={today - timedelta(days=9)}").json()["error"]


def test_csv_is_read_as_it_is_and_ids_stay_text(served):
    answer, rows = (
        served.http.get("/v1/report", params=WEEK | {"format": "csv"}),
        served.get("/v1/report", **WEEK)["rows"],
    )
    table = pd.read_csv(io.BytesIO(answer.content))
    assert list(table["name"]) == [("'" if row["name"] == "=1+1" else "") + row["name"] for row in rows]
    assert list(table["clicks"]) == [row["clicks"] for row in rows] and set(table["from"]) == {WEEK["from"]}
    assert [str(table[name].dtype) for name in ("change", "significant")] == ["float64", "bool"]
    assert table["campaign"].iloc[-1] == "'@odd"


def test_the_page_loads_nothing_and_keeps_ids_as_text(served, browser, tmp_path):
    (path := tmp_path / "report.html").write_bytes(
        served.http.get("/v1/report", params=WEEK | {"format": "html"}).content
    )
    page, requests = browser.new_page(viewport={"width": 700, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert set(ODD_IDS) <= set(page.locator("tbody bdi").all_text_contents())
    assert (requests, page.locator("img, script").count(), page.locator("svg.chart").count()) == ([path.as_uri()], 0, 2)
    assert f"{served.get('/v1/report', **WEEK)['total']['clicks']:,}" in page.inner_text(".tiles")
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_the_command_and_analyze_make_the_same_report(served, tmp_path):
    flags = ["--from", WEEK["from"], "--to", WEEK["to"]]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, served.events)))
    (config := tmp_path / "settings.yaml").write_text(
        json.dumps({"mapping": MAPPING, "history": {"time_zone": ZONE.key}})
    )

    def figures(report):
        names = ("name", "impressions", "clicks", "retracted_clicks", "previous_clicks", "significant", "suggestion")
        return [[row[name] for name in names] for row in report["rows"] if row["name"] != "alone"]

    for by in ("ad", "placement"):
        expected = served.get("/v1/report", by=by, **WEEK)
        assert (
            json.loads(served.command("report", "--by", by, *flags, "--format", "json").stdout)["rows"]
            == expected["rows"]
        )
        analyzed = command("analyze", path, "--config", config, "--by", by, *flags, "--format", "json")
        assert figures(json.loads(analyzed.stdout)) == figures(expected)
    table = served.command("report", "--campaign", "autumn").stdout
    assert table.startswith("Clicks by ad in autumn, 26 Oct to 1 Nov 2026") and "Give it more. Its CTR is" in table


def test_a_file_without_times_gives_a_report_on_all_its_counts(tmp_path):
    (path := tmp_path / "ads.csv").write_text("ad,impressions,clicks\na,20000,600\nb,20000,300\n")
    report = json.loads(command("analyze", path, "--by", "ad", "--format", "json").stdout)
    assert (report["period"], [row["suggestion"] for row in report["rows"]]) == (None, ["more", "pause"])
    assert "Give it more" in command("analyze", path, "--format", "html").stdout
    assert "the counts are in no day" in command("analyze", path, "--from", date.today()).stderr


def test_a_file_that_ends_during_a_day_or_lacks_some_days_says_so(tmp_path):
    hours = [datetime(2026, 11, 1) + timedelta(hours=hour) for hour in range(24 * 15 + 5) if hour // 24 not in (9, 10)]
    (path := tmp_path / "hours.csv").write_text(
        "time,ad,site,impressions,clicks\n" + "".join(f"{at},a,x,100,2\n" for at in hours)
    )
    report = json.loads(command("analyze", path, "--by", "site", "--format", "json").stdout)
    assert (report["period"]["to"], report["notes"]) == (
        "2026-11-15",
        ["The period has no impressions on 2 of its days."],
    )
    assert "partial, as the counts end during 2026-11-16" in command("analyze", path, "--to", "2026-11-16").stdout


def test_a_morning_is_no_change_from_the_whole_day_before(tmp_path):
    hours = [datetime(2026, 11, 1) + timedelta(hours=hour) for hour in range(24 * 9 + 8)]
    lines = [f"{at},a,100000,{1600 if at.hour < 8 else 2200}" for at in hours]
    (path := tmp_path / "hours.csv").write_text("\n".join(["time,ad,impressions,clicks", *lines]))
    total = json.loads(command("analyze", path, "--from", "2026-11-10", "--format", "json").stdout)["total"]
    assert (total["change"], total["significant"]) == (pytest.approx(-0.2), False)


def test_ads_that_surely_differ_by_a_little_need_no_more_impressions(tmp_path):
    (tmp_path / "a.csv").write_text("ad,impressions,clicks\na,1000000,21600\nb,1000000,20000\n")
    made = command("analyze", tmp_path / "a.csv", "--by", "ad", "--drift", "none", "--format", "json")
    rows = json.loads(made.stdout)["rows"]
    assert [(row["suggestion"], "too little to" in row["reason"], row["impressions_needed"]) for row in rows] == [
        ("wait", True, None)
    ] * 2
