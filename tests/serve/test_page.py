import time

import pytest
from playwright.sync_api import expect

from tests.serve.conftest import ADS, ODD_IDS
from tests.support import Writer
from tests.traffic import rows

expect.set_options(timeout=20_000)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1366, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
    yield page
    assert not errors and "NaN" not in page.content()
    page.close()


def test_search_charts_and_calculator(page, served):
    page.goto(served.url)
    expect(page.locator("#ads tr")).to_have_count(len(ADS))
    page.fill("#search", "LUCK")
    expect(page.locator("#ads tr")).to_have_count(1)
    page.click("#ads tr")
    expect(page.locator("h2")).to_have_text("lucky")
    expect(page.locator("#headline")).to_contain_text("low evidence")
    expect(page.locator("#density .raw")).to_have_text("raw 40% →")
    expect(page.locator("#density :is(.prior, .posterior, .beyond, .target)")).to_have_count(4)
    expect(page.locator("#priors tbody tr")).to_have_count(5)
    page.goto(f"{served.url}/#ad=known")
    page.fill("#impressions", "1,000")
    page.fill("#at-least", "30")
    answer = served.ad("known", "/predictive", impressions=1000, at_least=30)
    interval, chance = f"{answer['lower']} to {answer['upper']}", f"{answer['p_at_least']:.1%}"
    expect(page.locator("#prediction p")).to_have_text(
        f"Expect 20 clicks; 95% sure: {interval}. The chance of 30 or more is {chance}."
    )
    expect(page.locator("#prediction .reached").first).to_be_visible()
    expect(page.locator("#measures")).to_contain_text("count per click, 2 in 20")


def test_odd_ids_stay_text_and_fit_a_phone(page, served):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(served.url)
    for ad_id in [*ODD_IDS, "huge"]:
        page.get_by_role("link", name=ad_id, exact=True).click()
        expect(page.locator("h2")).to_have_js_property("textContent", ad_id)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.click("#back")
    assert page.locator("main img").count() == 0


def test_the_token_is_asked_for_and_an_outage_shows(page, redis, start):
    Writer(redis.url).write([{"ad_id": "a", "click": 1}], at_end=True)
    page.goto(start("serve", token="t" * 16).ready().url)
    page.fill("#token", "t" * 16)
    page.click("#login button")
    expect(page.locator("h2")).to_have_text("a")
    redis.kill()
    expect(page.locator("#status")).to_contain_text("Not current")


def test_an_incident_leads_to_its_ad_and_says_how_far_it_fell(page, redis, start):
    events = list(rows(["<i>odd</i>", "b", "c"], dead={"<i>odd</i>": 60}))
    Writer(redis.url).write(events, at_end=True, timestamp=time.time() * 1000)
    page.goto(start("serve").ready().url)
    page.get_by_role("link", name="ad <i>odd</i>: no clicks since").click()
    expect(page.locator("#headline")).to_contain_text("its CTR has been 0% of what it was")
