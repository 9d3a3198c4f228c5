"""Where a topic begins, and that it never begins inside a loaded period."""

import time

import pytest

from tests.servers.product import command
from tests.support import await_tally, tally, traffic

REPORT = "date,ad,impressions,clicks\n2026-12-01,a,100,1\n2026-12-02,a,100,2\n"
DECEMBER_1_NOON = 1_796_126_400_000
DAY = 86_400_000


def day(number, ad="a"):
    return {"ad_id": ad, "impressions": 100, "clicks": number, "ts": DECEMBER_1_NOON + (number - 1) * DAY}


@pytest.fixture
def load(redis, tmp_path):
    def load(content):
        (tmp_path / "report.csv").write_text(content)
        assert command("load", tmp_path / "report.csv", "--redis", redis.url).returncode == 0

    return load


@pytest.fixture
def refusal(kafka, topic, redis):
    def refusal(subcommand, *flags):
        done = command(subcommand, "--brokers", kafka.address, "--topic", topic, "--redis", redis.url, *flags)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        return done.stderr

    return refusal


@pytest.mark.parametrize("backfilled", [False, True])
def test_a_topic_that_holds_loaded_days_begins_only_after_them(kafka, topic, redis, start, load, refusal, backfilled):
    for event in map(day, range(1, 5)):
        kafka.send(topic, [event], timestamp=0 if backfilled else event["ts"])
    load(REPORT)
    for arguments in (["ingest"], ["check"], ["ingest", "--start", "2026-12-02"]):
        assert "begin after it with --start 2026-12-03T00:00:00.000Z" in refusal(*arguments)
    start("ingest", start="2026-12-03T00:00:00.000Z")
    status = await_tally(redis.url, {"a": (400, 10)})
    assert status.group("skipped") == ({"before_start": 2} if backfilled else {})


@pytest.mark.parametrize(("events", "expected"), [([day(3)], {"a": (300, 6)}), ([day(1, "b")], {"b": (100, 1)})])
def test_other_days_or_other_ads_need_no_start(kafka, topic, redis, start, load, events, expected):
    kafka.send(topic, events)
    load(REPORT)
    start("ingest")
    await_tally(redis.url, {"a": (200, 3)} | expected)


def test_a_load_without_times_needs_a_start_that_is_stated(kafka, topic, redis, start, load, refusal):
    kafka.send(topic, [day(1)])
    load("ad,impressions,clicks\na,100,1\n")
    assert "or with --start earliest if they are other events" in refusal("ingest")
    start("ingest", start="earliest")
    await_tally(redis.url, {"a": (200, 2)})


def test_latest_holds_across_a_restart_and_a_store_that_redis_lost(kafka, topic, redis, start):
    kafka.send(topic, traffic(100, seed=1))
    start("ingest", start="latest").ready().stop()
    kafka.send(topic, later := traffic(100, seed=2))
    start("ingest", start="latest").ready()
    await_tally(redis.url, tally(later))
    redis.client.flushall()
    await_tally(redis.url, tally(later))


def test_a_start_after_every_record(kafka, topic, redis, start):
    kafka.send(topic, [day(1)], timestamp=DECEMBER_1_NOON)
    start("ingest", start="2026-12-02").ready()
    kafka.send(topic, [day(1), day(2) | {"ts": 1000}, day(5) | {"ts": int(time.time() * 1000)}], partition=0)
    assert await_tally(redis.url, {"a": (200, 7)}).group("skipped") == {"before_start": 1}


def test_a_start_in_the_future_is_refused(refusal):
    assert "in the future" in refusal("ingest", "--start", "2999-01-01")
