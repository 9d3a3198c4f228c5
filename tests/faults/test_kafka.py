import json
import signal
import sys

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.faults.flow import JOIN, Flow
from tests.servers.kafka import Kafka
from tests.servers.process import until
from tests.servers.product import Betastream
from tests.store.test_join import clicked
from tests.store.test_watermark import hours_of_impressions
from tests.support import await_tally, find_store, stored, tally, traffic


def await_commits(redis, count):
    """Returns once a worker has committed that many more batches, empty ones included."""
    seen = set()
    until(lambda: seen.add(redis.client.hget("betastream:{0}:meta", "committed_at")) or len(seen) > count)


@pytest.mark.chaos
def test_a_broker_restart(launch, redis, start):
    kafka = launch(Kafka)
    with Flow(kafka, topic := kafka.create_topic()) as flow:
        worker = start("ingest", brokers=kafka.address, topics=[topic], join=JOIN).ready()
        kafka.kill()
        worker.unready("")
        kafka.start()
        flow.more(20_000)
        flow.verify(redis.url, 120)
    kafka.kill()
    assert worker.stop(10) == 0


def test_added_partitions(kafka, topic, flow, redis, start):
    start("ingest", join=JOIN).ready()
    kafka.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    flow.more(12_000)
    assert len(flow.verify(redis.url).lag) == 5


def test_aborted_and_open_transactions(kafka, topic, redis, start):
    start("ingest").ready()
    producers = [kafka.producer(transactional_id=f"{topic}-{number}") for number in range(2)]
    kept = []
    for producer in producers:
        producer.init_transactions(60)
    for turn in range(5):
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            for event in traffic(200, seed=turn * 2 + number):
                producer.produce(topic, json.dumps(event).encode(), event["ad_id"])
            producer.flush()
        producers[turn % 2].commit_transaction()
        kept += traffic(200, seed=turn * 2 + turn % 2)
        if turn < 4:
            producers[1 - turn % 2].abort_transaction()
    # The last committed records lie before the open transaction's, so they count while it is open.
    until(lambda: stored(find_store(redis.url)) == tally(kept))
    producers[1].abort_transaction()
    kafka.send(topic, after := traffic(200, seed=99))
    await_tally(redis.url, tally(kept + after))


def test_records_behind_an_open_transaction_are_lag_and_count_when_it_ends(kafka, redis, start):
    impressions, clicks = kafka.create_topic(1), kafka.create_topic(1)
    blocker = kafka.producer(transactional_id=clicks)
    blocker.init_transactions(60)
    blocker.begin_transaction()
    blocker.produce(clicks, b"{}")
    blocker.flush()
    kafka.send(impressions, hours_of_impressions(0, 10))
    kafka.send(clicks, [clicked(f"id-{number}", None, number / 1000) for number in range(0, 10_000, 100)])
    service = start(topics=[impressions, clicks], join={"idle_seconds": 0.1}).ready()
    service.reaches(impressions=10_000, clicks=0, lag_records=101, caught_up=False)
    await_commits(redis, 4)
    assert service.samples("betastream_open_impression_ids") == [({}, 10_000)]
    blocker.abort_transaction()
    service.reaches(impressions=10_000, clicks=100, lag_records=0, caught_up=True, skipped_by_reason={})


WITH_EMPTY_FETCHES = """
from pathlib import Path
from betastream.cli import main
from betastream.ingest.kafka import fetch_request
real = fetch_request.committed_batches
fetch_request.committed_batches = lambda *reply: real(*reply) if Path("fetched").exists() else []
main()
"""


def test_empty_fetches_do_not_hide_the_records_behind_them(kafka, topic, redis, launch, start):
    """As from tiered storage, which the test's broker does not have: its real replies are emptied."""
    kafka.send(topic, events := traffic(300))
    program = [sys.executable, "-c", WITH_EMPTY_FETCHES]
    settings = {"brokers": kafka.address, "topics": [topic], "redis": redis.url}
    worker = launch(lambda folder: Betastream("ingest", folder, program, **settings)).ready()
    service = start("serve").ready()
    await_commits(redis, 3)
    service.reaches(seconds=0, impressions=0, lag_records=300, caught_up=False)
    (worker.folder / "fetched").touch()
    await_tally(redis.url, tally(events))
    service.reaches(caught_up=True)


def test_gaps_left_by_compaction(kafka, redis, start):
    topic = kafka.create_topic(1, cleanup_policy="compact", segment_ms=100, min_cleanable_dirty_ratio=0)
    events = [{"type": "impression", "ad_id": f"ad-{number}"} for number in range(50)]

    def compacted():
        kafka.send(topic, [None], key=lambda _: "roll")
        return len([each for each in kafka.read(topic) if each]) == len(events)

    for _ in range(4):
        kafka.send(topic, events, key=lambda event: event["ad_id"])
    until(compacted, 90, 0.5)
    start("ingest", topics=[topic]).ready()
    await_tally(redis.url, tally(events))


def test_records_lost_to_retention_stop_their_partition_until_accepted(kafka, redis, start):
    topic, events = kafka.create_topic(1), traffic(300)
    kafka.send(topic, events[:100])
    settings = {"topics": [topic], "store": {"shards": 2}}
    worker = start("ingest", **settings)
    await_tally(redis.url, tally(events[:100]))
    worker.stop()
    kafka.send(topic, events[100:])
    next(iter(kafka.admin.delete_records([TopicPartition(topic, 0, 170)]).values())).result()
    service = start(**settings)
    assert "70 records from offset 100" in service.unready("betastream resume")
    assert service.samples("betastream_lost_records") == [({}, 70)]
    assert service.command("resume").returncode == 0
    assert await_tally(redis.url, tally(events[:100] + events[170:])).totals["lost"] == 70
    service.ready()

    redis.client.flushall()
    service.unready("170 records from offset 0")


def test_a_recreated_topic_is_never_read_at_the_old_offsets(kafka, topic, redis, start):
    old, new = traffic(300), traffic(900, seed=2)
    kafka.send(topic, old)
    worker = start("ingest")
    await_tally(redis.url, tally(old))
    kafka.admin.delete_topics([topic])[topic].result()
    kafka.send(kafka.create_topic(2, topic), new)
    worker.unready("recreated")
    assert worker.command("resume").returncode == 0
    await_tally(redis.url, tally(old + new))
    assert "resume" in worker.ready().command("history").stdout


def test_a_topic_that_is_recreated_while_its_worker_is_frozen_is_not_read_either(kafka, redis, start):
    kafka.send(topic := kafka.create_topic(1), old := traffic(300))
    worker = start("ingest", topics=[topic], session_seconds=30)
    await_tally(redis.url, tally(old))
    worker.signal(signal.SIGSTOP)
    kafka.admin.delete_topics([topic])[topic].result()
    kafka.send(kafka.create_topic(1, topic), traffic(900, seed=2))
    worker.signal(signal.SIGCONT)
    worker.unready("recreated")
    assert stored(find_store(redis.url)) == tally(old)
