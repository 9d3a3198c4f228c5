import csv
import json
import subprocess

import mpmath
import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.oracle import beta_quantile, predictive_pmf
from tests.servers.process import program, until
from tests.servers.redis_server import RedisServer
from tests.support import await_tally, find_store, stored, tally, traffic


@pytest.fixture(scope="module")
def bandit(data):
    with (data / "open-bandit-bts-men.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [
        {"type": kind, "ad_id": row["item_id"], "ts": row["timestamp"]}
        for row in rows
        for kind in ["impression", "click"][: 1 + int(row["click"])]
    ]


def test_open_bandit_by_api_and_metrics(kafka, topic, start, bandit):
    kafka.send(topic, bandit, key=lambda event: event["ad_id"])
    service = start(prior="1,99").ready()
    service.reaches(ads=34, impressions=10_000, clicks=69, rejected=0)
    expected = tally(bandit)
    until(lambda: service.by_ad("betastream_ad_impressions") == {ad: n for ad, (n, _) in expected.items()})
    gauges = {name: service.by_ad(f"betastream_ad_ctr_{name}") for name in ("mean", "lower", "upper")}
    for ad_id, (n, k) in expected.items():
        ad, alpha, beta = service.ad(ad_id), 1 + k, 99 + n - k
        assert (ad["impressions"], ad["clicks"]) == (n, k)
        exact = {
            "mean": alpha / (alpha + beta),
            "lower": beta_quantile(alpha, beta, 0.025),
            "upper": beta_quantile(alpha, beta, 0.975),
        }
        for name, value in exact.items():
            assert ad["posterior"][name] == pytest.approx(float(value), rel=1e-9)
            assert gauges[name][ad_id] == pytest.approx(float(value), rel=1e-9)

    n, k = expected["0"]
    pmf = predictive_pmf(1 + k, 99 + n - k, 1000)
    cumulative = [mpmath.fsum(pmf[: clicks + 1]) for clicks in range(100)]
    mean = mpmath.fsum(clicks * p for clicks, p in enumerate(pmf))
    answer = service.ad("0", "/predictive", impressions=1000, at_least=12, model="steady")
    assert answer["mean"] == pytest.approx(float(mean))
    assert answer["variance"] == pytest.approx(
        float(mpmath.fsum((clicks - mean) ** 2 * p for clicks, p in enumerate(pmf)))
    )
    assert [answer["lower"], answer["upper"]] == [sum(p < level for p in cumulative) for level in (0.025, 0.975)]
    assert answer["p_at_least"] == pytest.approx(float(1 - cumulative[11]))

    scrape = service.http.get("/metrics").content
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=scrape, capture_output=True, check=False)
    assert checked.returncode == 0, checked.stderr + checked.stdout


def test_two_stores_each_get_unkeyed_events_with_clicks_first(kafka, topic, start, launch, redis, bandit):
    other = launch(RedisServer)
    start("ingest").ready()
    start("ingest", redis=other.url, store={"shards": 3}).ready()
    kafka.send(topic, sorted(bandit, key=lambda event: event["type"]))
    for url in (redis.url, other.url):
        await_tally(url, tally(bandit))


def test_kill_9_in_mid_stream(kafka, topic, start, redis, bandit):
    kafka.send(topic, bandit[:3000])
    worker = start("ingest", store={"shards": 2}).ready()
    for part in (bandit[3000:6000], bandit[6000:]):
        before, producer = stored(find_store(redis.url)), kafka.producer()
        for event in part:
            producer.produce(topic, json.dumps(event).encode())
        until(lambda: stored(find_store(redis.url)) != before, interval=0)  # noqa: B023
        worker.kill()
        assert producer.flush(30) == 0
        worker.start().ready()
    await_tally(redis.url, tally(bandit))


def test_every_codec_two_topics_and_bad_records(kafka, start, redis):
    topics, sent = [kafka.create_topic(), kafka.create_topic(1)], []
    for seed, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        sent += (events := traffic(2000, seed=seed))
        kafka.send(topics[0], events, compression_type=codec)
    bad = [b"{", {"type": "click"}, {"ad_id": "a", "clicks": -1}, b" " * 2_000_000, {"ad_id": "\ud800", "click": 1}]
    kafka.send(topics[1], [*bad, None, *traffic(10)])
    service = start(topics=topics).ready()
    await_tally(redis.url, tally(sent + traffic(10)))
    reasons = ["not_json", "no_ad_id", "negative_count", "oversized", "unencodable_id"]
    service.reaches(rejected=5, rejected_by_reason=dict.fromkeys(reasons, 1), skipped_by_reason={"tombstone": 1})


def test_only_committed_transactions_count(kafka, topic, start, redis):
    producers = [kafka.producer(transactional_id=f"{topic}-{number}") for number in range(2)]
    committed = []
    for producer in producers:
        producer.init_transactions(30)
    start("ingest").ready()
    for turn in range(4):
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            events = traffic(300, seed=2 * turn + number)
            for event in events:
                producer.produce(topic, json.dumps(event).encode(), event["ad_id"])
            producer.flush()
            committed += events if number == turn % 2 else []
        producers[turn % 2].commit_transaction()
        producers[1 - turn % 2].abort_transaction()
    await_tally(redis.url, tally(committed))


def test_offsets_reach_kafka_for_lag_tools(kafka, start, redis):
    topic = kafka.create_topic(1)
    kafka.send(topic, traffic(25))
    start("ingest", topics=[topic]).ready()
    reader = Consumer({"bootstrap.servers": kafka.address, "group.id": f"betastream-{find_store(redis.url).id}"})
    until(lambda: reader.committed([TopicPartition(topic, 0)], 5)[0].offset == 25)
    reader.close()


def test_a_wrong_mapping_fails_readiness_until_an_event_is_accepted(kafka, topic, start):
    kafka.send(topic, [{"type": "click", "banner": "b7"}] * 1000)
    service = start()
    assert "{type: text, banner: text}" in service.unready("mapping")
    kafka.send(topic, traffic(1))
    service.ready().reaches(rejected=1000, ads=1)
