import time

import numpy as np
import pytest
from playwright.sync_api import expect

from betastream.demo import traffic
from tests.serve.conftest import ODD_IDS
from tests.servers.process import until
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer
from tests.support import Writer

expect.set_options(timeout=20_000)
LAPTOP, PHONE = {"width": 1366, "height": 860}, {"width": 360, "height": 740}
NAMES = [*ODD_IDS, ".", "..", "@.", "x" * 250]


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The demo's three weeks with its two incidents, and odd and extreme ads. No test changes it."""
    now_ms = int(time.time() * 1000)
    events = list(traffic.history(np.random.default_rng(7), now_ms / 1000))
    week_ago = {"ts": now_ms - 7 * 86_400_000}
    events += [{"ad_id": name, "campaign": name, "impressions": 10_000, "clicks": 200} | week_ago for name in NAMES]
    events += [
        {"ad_id": f"filler-{number:02}", "impressions": 5000 - number, "clicks": 90} | week_ago for number in range(70)
    ]
    events += [{"ad_id": "one-click", "click": 1} | week_ago, {"ad_id": "unshown", "type": "click"} | week_ago]
    events += [{"ad_id": "unclicked", "campaign": "untracked", "impressions": 40_000, "clicks": 0} | week_ago]
    with RedisServer(tmp_path_factory.mktemp("redis")) as redis:
        writer = Writer(redis.url, **traffic.SETTINGS).write(events, at_end=True, timestamp=now_ms)
        # Without partitions the store is never behind, as one that was loaded from files.
        redis.client.delete(writer.store.home.key("partitions"))
        with Betastream(
            "serve", tmp_path_factory.mktemp("serve"), redis=redis.url, survey_seconds=60, **traffic.SETTINGS
        ) as service:
            until(lambda: service.ready().get("/v1/incidents")["incidents"])
            yield service


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport=LAPTOP)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: "http://127.0.0.1:" in request.url[:22] or errors.append(request.url))
    yield page
    assert not errors and "NaN" not in page.content() and "undefined" not in page.inner_text("body")
    context.close()


def visit(page, service, link=""):
    """Returns once the view has all its answers."""
    page.goto(f"{service.url}/#{link}")
    settled(page)


def settled(page):
    expect(page.locator("#status")).not_to_have_text("Connecting")
    expect(page.locator(".loading")).to_have_count(0)


def shown(text):
    """The rate in a text such as 2.04%, to within its rounding."""
    digits = text.strip().removesuffix("%").replace("\u2212", "-")
    return pytest.approx(float(digits) / 100, abs=0.0051 / 10 ** len(digits.partition(".")[2]))


def cells(page, card):
    """The lines of text in each cell of a card's table, by the row's name."""
    script = """rows => rows.map(row => [row.dataset.key, [...row.cells].map(cell => cell.innerText.split("\\n"))])"""
    return dict(page.locator(f"#{card} tbody tr").evaluate_all(script))
