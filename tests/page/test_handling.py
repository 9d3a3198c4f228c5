"""Signing in, outages, refreshes, the keyboard and a phone."""

import re
import signal

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.page.conftest import PHONE, cells, settled, visit
from tests.support import Writer


def test_any_wrong_token_is_refused_in_words_and_one_can_sign_out(page, redis, start):
    Writer(redis.url).write([{"ad_id": "a", "click": 1}], at_end=True)
    token = "비밀" + "t" * 16
    page.goto(start("serve", token=token).ready().url + "/#ad=a")
    for wrong in ("한글", "\u2018quoted\u2019", "\u200b", "t" * 16):
        page.fill("#token", wrong)
        with page.expect_response("**/v1/summary"):
            page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text("not accepted")
    assert Axe().run(page).violations_count == 0
    page.fill("#token", f"\u200b{token} ")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("a")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert (page.evaluate("sessionStorage.length"), page.inner_text("#refusal"), page.inner_text("footer")) == (
        0,
        "",
        "",
    )


def test_an_empty_store_a_stalled_one_and_outages_are_told_in_words(page, redis, start):
    service = start("serve").ready()
    visit(page, service)
    expect(page.locator("#nothing")).to_contain_text("No events have been counted yet")

    events = [{"ad_id": f"ad-{number}", "impressions": 10**12, "clicks": 2 * 10**10} for number in range(40)]
    Writer(redis.url).write(events).pass_time(60)
    visit(page, service, "view=ads&flag=ctr_drop")
    expect(page.locator("#ads")).to_contain_text("is withheld while counting is behind")
    visit(page, service, "view=ads")
    expect(page.locator("#ads tbody tr")).to_have_count(40)
    assert cells(page, "ads")["ad-0"][-2] == ["2.00000%", "1.99997% to 2.00003%"]

    page.mouse.wheel(0, 1500)
    service.signal(signal.SIGSTOP)
    expect(page.locator("#notice")).to_contain_text(
        "The service is not answering. The figures here are from before that."
    )
    expect(page.locator("#notice")).to_be_in_viewport()
    service.signal(signal.SIGCONT)
    page.route("**/v1/summary", lambda route: route.fulfill(status=502, body="<html>Bad gateway</html>"))
    expect(page.locator("#notice")).to_contain_text("The service says: status 502.")
    page.unroute("**/v1/summary")
    page.route("**/v1/ads?*", lambda route: route.fulfill(status=503, json={"error": "the survey failed"}))
    expect(page.locator("#notice")).to_contain_text("The service says: the survey failed.")
    page.unroute("**/v1/ads?*")
    redis.kill()
    expect(page.locator("#notice")).to_contain_text("Redis is unavailable")
    expect(page.locator("#status")).to_have_text("Not current")


def test_no_view_shows_what_belongs_to_the_one_before(page, shop):
    visit(page, shop, "ad=busy-banner")
    page.fill("#search", "no such ad")
    expect(page.locator("main")).to_have_text(re.compile(r"No ad matches\. $"))
    page.route("**/picnic-set/predictive*", lambda route: None)
    page.goto(f"{shop.url}/#ad=picnic-set")
    expect(page.locator("#tiles")).to_be_visible()
    assert (page.inner_text("#prediction"), page.locator(".ahead").count()) == ("", 0)
    for kind in ("ad", "campaign", "segment"):
        visit(page, shop, f"{kind}=nobody")
        expect(page.locator("#missing")).to_contain_text(f"No event has been counted for this {kind}")


def test_small_and_large_figures_are_told_truly(page, shop):
    visit(page, shop, "ad=one-click")
    assert [row[1] for row in cells(page, "recent").values()] == [["no impressions"]] * 3
    assert "1 impression is too few" in page.inner_text("#answer") and not re.search(
        r"\b1 \w+s\b", page.inner_text("main")
    )
    visit(page, shop, "ad=filler-00")
    assert "were clicked" in page.inner_text(".verdict") and "CTR now" not in page.inner_text("main")
    visit(page, shop, "ad=unclicked")
    expect(page.locator(".verdict")).to_contain_text("It has had no clicks in 40,000 impressions")
    visit(page, shop, "campaign=untracked")
    expect(page.locator("#ads")).to_contain_text("It has had no clicks at all")
    visit(page, shop, "ad=unshown")
    expect(page.locator(".verdict")).to_contain_text("has not been shown yet")
    visit(page, shop, "ad=busy-banner&impressions=500,000,000")
    answer = shop.ad("busy-banner", "/predictive", impressions=500_000_000)
    expect(page.locator("#prediction p")).to_contain_text(
        f"Expect {answer['mean']:,.0f} clicks; 95% sure: {answer['lower']:,} to"
    )


def test_a_refresh_keeps_rows_a_selection_and_a_click(page, redis, start):
    writer = Writer(redis.url).write([{"ad_id": ad, "impressions": 100, "clicks": 1} for ad in "abc"], at_end=True)
    visit(page, start("serve").ready(), "view=ads")
    page.locator("tr[data-key=b] .name").select_text()
    writer.write(
        [{"ad_id": ad, "impressions": shown, "clicks": 0} for ad, shown in (("b", 50), ("c", 900))], at_end=True
    )
    expect(page.locator("#ads .name")).to_have_text(["c", "b", "a"])
    assert page.evaluate("getSelection().toString()") == "b"

    page.locator("tr[data-key=a] td").nth(1).hover()
    page.mouse.down()
    writer.write([{"ad_id": "a", "impressions": 9000, "clicks": 0}], at_end=True)
    page.wait_for_event("response", lambda answer: "v1/ads?" in answer.url and answer.json()["ads"][0]["ad_id"] == "a")
    page.mouse.up()
    expect(page.locator("h1")).to_have_text("a")


def test_a_phone_opens_an_ad_at_its_answer_and_returns_to_its_place(page, shop):
    page.set_viewport_size(PHONE)
    visit(page, shop, "view=ads")
    row = page.locator("tr[data-key=filler-20]")
    expect(row.get_by_text("90 of 4,980 clicked")).to_be_visible()
    row.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    row.click()
    expect(page.locator("#answer")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Back").click()
    expect(row.locator("a")).to_be_focused()
    assert page.evaluate("scrollY") == place > 1000


def test_everything_is_within_a_few_keys(page, shop):
    visit(page, shop)
    for key in ("/", "f", "i", "l"):
        page.keyboard.press(key)
    expect(page.locator("#ads .name").first).to_have_text("filler-00")
    stops = []
    for _ in range(4):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.id || document.activeElement.innerText"))
    assert stops == ["flag", "sort", "filler-00", "Next page"]
    for key in ("Shift+Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_be_focused()
    settled(page)
    assert page.title() == "(2) filler-02 · betastream"
