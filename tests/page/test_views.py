"""Each view against the API's figures."""

from itertools import combinations
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.page.conftest import LAPTOP, NAMES, PHONE, cells, settled, shown, visit
from tests.servers.process import until
from tests.servers.product import command

VIEWS = [
    "",
    "campaign=spring-sale",
    "ad=broken-link",
    "ad=lucky-2-of-5",
    "view=ads",
    "segment=placement%3Dside",
    "ad=nobody",
]


def report_behind(page, shop, link):
    """The answer of the API to the view's first request for a report."""
    with page.expect_request(lambda request: "v1/report?" in request.url and "limit=" in request.url) as asked:
        visit(page, shop, link)
    return shop.http.get(asked.value.url).json()


def test_the_overview_has_incidents_first_and_then_totals_campaigns_and_accuracy(page, shop):
    report, incidents = report_behind(page, shop, ""), shop.get("/v1/incidents")["incidents"]
    assert page.locator(".card").first.get_attribute("id") == "incidents"
    assert [each.partition(": ")[2] for each in page.locator("#incidents a").all_inner_texts()] == [
        each["summary"].partition(": ")[2] + "." for each in incidents
    ]
    ctr, change, *counts = page.locator(".tile b").all_inner_texts()
    total = report["total"]
    assert (total["mean"], total["change"]) == (shown(ctr), shown(change))
    assert counts == [f"{total['impressions']:,}", f"{total['clicks']:,}"]

    rows = cells(page, "campaigns")
    assert list(rows) == [row["name"] or "" for row in report["rows"]]
    for row in report["rows"][:3]:
        _, impressions, _, (mean, _), _, change = rows[row["name"]]
        assert ([f"{row['impressions']:,}"], row["mean"], row["change"]) == (impressions, shown(mean), shown(change[0]))
    expect(page.locator("#campaigns .trend path")).to_have_count(3)
    assert shop.get("/v1/drift")["accuracy"][0]["current"]["inside_95"] == shown(page.inner_text("#accuracy b"))

    page.locator("#ctr .chart").focus()
    page.keyboard.press("ArrowLeft")
    last = shop.get("/v1/history", by="hour")["buckets"][-1]
    expect(page.locator("#ctr .readout")).to_contain_text(
        f"{last['clicks']:,} clicks in {last['impressions']:,} impressions"
    )
    page.get_by_role("link", name="Placement side: no clicks since").click()
    expect(page.locator("h1")).to_have_text("placement: side")
    side = next(each for each in shop.get("/v1/segments")["segments"] if each["value"] == "side")
    expect(page.locator("#tiles")).to_contain_text(f"{side['clicks']:,}")


def test_a_campaign_has_its_winner_chances_suggestions_segments_and_report(page, shop):
    report, comparison = report_behind(page, shop, "campaign=search"), shop.get("/v1/compare", campaign="search")
    expect(page.locator("#winner .verdict")).to_have_text(f"{comparison['winner']} has won")
    expect(page.locator("#winner")).to_contain_text(f"was {comparison['lift']['estimate']:.0%} higher than")
    rows = cells(page, "ads")
    assert [(name, cell[-1][-1]) for name, cell in rows.items()] == [
        (row["name"], row["reason"]) for row in report["rows"]
    ]
    # The demo's counts, and so this chance, depend on the time of day.
    p_best = next(ad["p_best"] for ad in comparison["ads"] if ad["ad_id"] == "brand-name")
    assert rows["brand-name"][-2][0] == ("over 99%" if p_best > 0.995 else f"{p_best:.0%}")
    assert list(cells(page, "dimension-0")) == ["device=mobile", "device=desktop"]
    expect(page.locator("#days .line")).to_have_count(1)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    assert f"{report['total']['clicks']:,}" in download.value.path().read_text()

    visit(page, shop, "campaign=")
    days = shop.get("/v1/compare", campaign="")["days_needed"]
    expect(page.locator("#winner")).to_contain_text("There is no winner yet")
    expect(page.locator("#winner")).to_contain_text(f"about {days:,} more days" if days else "No end is in sight")


def test_an_ad_has_its_answer_its_onset_a_forecast_and_its_segments(page, shop):
    visit(page, shop, "ad=broken-link")
    ad = shop.ad("broken-link")
    expect(page.locator("#answer")).to_contain_text("it has had almost no clicks")
    for card in ("days", "hours"):
        expect(page.locator(f"#{card} :is(.band, .onset, .ahead)")).to_have_count(3)
    assert {name: row[1][0] for name, row in cells(page, "segments").items()}.keys() == {
        each["name"] for each in ad["segments"]
    }
    assert ad["segments"][0]["mean"] == shown(cells(page, "segments")[ad["segments"][0]["name"]][1][0])

    visit(page, shop, "ad=lucky-2-of-5")
    ad = shop.ad("lucky-2-of-5")
    usual = ad["prior"]["alpha"] / (ad["prior"]["alpha"] + ad["prior"]["beta"])
    expect(page.locator(".verdict")).to_have_text(
        f"Similar ads get {usual * 100:.2g}%, and 5 impressions are too few to say that this one differs."
    )
    now, lifetime, *_ = page.locator(".tile b").all_inner_texts()
    assert (ad["current"]["mean"], ad["posterior"]["mean"]) == (shown(now), shown(lifetime))
    before_the_method = page.inner_text("main").partition("Where its lifetime CTR lies")[0].lower()
    assert not any(word in before_the_method for word in ("prior", "posterior", "half-li"))
    # The learned prior moves with the time of day, and with it whether the axis reaches the raw CTR.
    lower, upper = ad["posterior"]["lower"], ad["posterior"]["upper"]
    is_beyond_the_axis = upper + 3 * (upper - lower) <= 0.4
    expect(page.locator("#density .raw")).to_have_text("raw 40% →" if is_beyond_the_axis else "raw 40%")
    expect(page.locator("#priors tbody tr")).to_have_count(5)
    expect(page.locator("#measures tbody tr")).to_have_count(3)


def test_the_calculator_the_search_and_the_period_are_in_the_link(page, shop):
    visit(page, shop, "ad=picnic-set")
    for name, text in {"impressions": "7 000", "over": "7", "goal": "170"}.items():
        page.fill(f"#{name}", text)
    answer = shop.ad("picnic-set", "/predictive", impressions=7000, days=7, at_least=170)
    sentence = (
        f"Expect {answer['mean']:.0f} clicks; 95% sure: {answer['lower']} to {answer['upper']}. The chance of 170"
    )
    expect(page.locator("#prediction p")).to_contain_text(sentence)
    page.reload()
    expect(page.locator("#prediction p")).to_contain_text(sentence)
    expect(page.locator("#impressions")).to_have_value("7 000")

    page.locator("#search").press_sequentially("SPRING ")
    page.select_option("#sort", "-upper")
    page.select_option("#flag", "below_target")
    expected = [ad["ad_id"] for ad in shop.get("/v1/ads", search="spring", sort="-upper", flag="below_target")["ads"]]
    for step in (page.reload, lambda: (page.click("#ads tbody tr"), page.go_back())):
        step()
        expect(page.locator("#ads .name")).to_have_text(expected)
        assert [page.input_value(f"#{name}") for name in ("search", "sort", "flag")] == [
            "SPRING ",
            "-upper",
            "below_target",
        ]
    page.go_back()
    expect(page.locator("#flag")).to_have_value("")

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="28 days").click()
    page.get_by_role("link", name="display", exact=True).click()
    page.reload()
    expect(page.locator(".heading")).to_contain_text("against the 28 days before")


def test_odd_names_stay_text_open_and_fit_a_phone(page, shop):
    page.set_viewport_size(PHONE)
    for name in NAMES:
        for kind in ("ad", "campaign"):
            visit(page, shop, urlencode({kind: name}))
            expect(page.locator("h1")).to_have_js_property("textContent", name)
            expect(page.locator("#tiles")).to_contain_text("10,000") if kind == "ad" else expect(
                page.locator("#ads .name")
            ).to_have_count(1)
            assert page.title().endswith(f"{name.split()[-1]} · betastream")
            assert (page.evaluate("document.documentElement.scrollWidth"), page.locator("main img").count()) == (360, 0)


@pytest.mark.parametrize(("size", "theme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_every_view_is_accessible_fits_and_has_no_overlapping_labels(page, shop, size, theme):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=theme)
    boxes = "all => all.map(chart => [...chart.querySelectorAll('text')].map(text => text.getBoundingClientRect()))"
    for link in [*VIEWS, "ad=busy-banner&impressions=1000000000000"]:
        visit(page, shop, link)
        assert [(each["id"], each["nodes"][0]["html"]) for each in Axe().run(page).response["violations"]] == []
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"], link
        for labels in page.locator("svg:has(text)").evaluate_all(boxes):
            for one, other in combinations([each for each in labels if each["width"]], 2):
                gaps = [
                    first[start] - second[end]
                    for first, second in ((one, other), (other, one))
                    for start, end in (("left", "right"), ("top", "bottom"))
                ]
                assert max(gaps) >= 0, link


def test_a_store_of_22_666_ads_without_times(page, data, redis, start):
    flags = ["--ad", "test_id", "--ad", "arm", "--campaign", "test_id", "--redis", redis.url]
    assert command("load", data / "upworthy-exploratory.csv", *flags).returncode == 0
    service = start("serve", survey_seconds=60).ready()
    until(lambda: service.get("/v1/ads")["total"] == 22_666)
    visit(page, service, "rows=1000")
    expect(page.locator("#campaigns .note")).to_have_text(
        "These are the busiest 1,000 of 4,873 campaigns. The search finds the others."
    )
    page.click("#campaigns tbody tr")
    settled(page)
    comparison = service.get("/v1/compare", campaign=page.inner_text("h1"))
    chances = {name: row[-2][0] for name, row in cells(page, "ads").items()}
    assert all(ad["p_best"] == shown(chances[ad["ad_id"]]) for ad in comparison["ads"] if 0.01 < ad["p_best"] < 0.99)

    cursor = service.get("/v1/ads", limit=1000)["next"]
    visit(page, service, urlencode({"view": "ads", "cursor": cursor, "skipped": 1000}))
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".pages")).to_contain_text("Ads 1,051 to 1,100 of 22,666")
    assert list(cells(page, "ads")) == [ad["ad_id"] for ad in service.get("/v1/ads", cursor=cursor)["ads"][50:]]
