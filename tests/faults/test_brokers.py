"""Clusters in which one broker fails."""

import signal
import threading
import time

import pytest
from confluent_kafka.admin import NewTopic

from betastream.ingest.kafka.admin import KafkaAdmin
from betastream.ingest.kafka.faust_app import run_in_group
from betastream.ingest.kafka.records import Partition
from betastream.settings import Settings
from betastream.store.offsets import read_offsets
from tests.faults.flow import JOIN, Flow
from tests.servers.kafka import Kafka, KafkaCluster
from tests.servers.process import until
from tests.support import await_tally, find_store, stored, tally, traffic


def test_a_partition_without_a_leader_is_no_gap_and_stops_no_other(launch, redis, start):
    kafka = launch(Kafka)
    # The group's coordinator then lies on the broker that stays.
    start("ingest", brokers=kafka.address, topics=[kafka.create_topic(1)], store={"prefix": "other"}).ready().kill()
    second = launch(kafka.further_broker)
    until(lambda: len(kafka.admin.list_topics(timeout=5).brokers) == 2)
    kafka.admin.create_topics([NewTopic("ads", 2, replica_assignment=[[1], [2]])])["ads"].result()
    kafka.send("ads", events := traffic(300))
    worker = start("ingest", brokers=kafka.address, topics=["ads"])
    await_tally(redis.url, tally(events))
    admin = KafkaAdmin(Settings(brokers=kafka.address, topics=["ads"]))

    def counts_the_first_partition(times):
        kafka.send("ads", events, partition=0)
        until(lambda: stored(find_store(redis.url)) == tally(events * times), 20)

    second.kill()
    counts_the_first_partition(times=2)
    # Asked again and again, since librdkafka's answer depends on the stage of the failover.
    until(lambda: not_for_the_second(admin) and kafka.partitions("ads")[1].leader < 0)
    worker.unready("topic ads, partition 1 cannot be read")
    refused = worker.command("resume")
    assert refused.returncode == 1 and "partition 1 cannot be read" in refused.stderr
    worker.stop()
    worker.start()
    counts_the_first_partition(times=3)

    second.start()
    kafka.send("ads", events)
    await_tally(redis.url, tally(events * 4), 90)
    assert "lost" not in worker.ready().log


def not_for_the_second(admin):
    if Partition("ads", 1) in admin.within_reach([Partition("ads", 0), Partition("ads", 1)]):
        pytest.fail("a partition without a leader was given offsets")
    return True


def seconds_until_each_moves(store, since):
    """For each partition, how long after `since` its offset next moved."""
    before, found = read_offsets(store)[0], {}

    def all_moved():
        for source, offset in read_offsets(store)[0].items():
            if offset > before[source]:
                found.setdefault(int(source.partition(":")[2]), time.monotonic() - since)
        return len(found) == len(before)

    until(all_moved, 60)
    return found


@pytest.mark.chaos
def test_counting_goes_on_once_kafka_gives_up_on_a_frozen_broker(launch, redis, start):
    """Until then Kafka itself holds back the records of every partition that the broker has a replica of."""
    kafka = launch(KafkaCluster)
    topic = kafka.create_topic(3)
    with Flow(kafka, topic, per_second=1000) as flow:
        worker = start("ingest", brokers=kafka.address, topics=[topic], join=JOIN, session_seconds=10).ready()
        for number in kafka.brokers:
            kafka.await_replicas(topic)
            flow.more(1000)
            kafka.brokers[number].signal(signal.SIGSTOP)
            since = time.monotonic()
            time.sleep(2)
            seconds = seconds_until_each_moves(find_store(redis.url), since)
            print(f"\nWith broker {number} frozen, the partitions went on after {max(seconds.values()):.0f} s")
            assert max(seconds.values()) < 20, worker.log
            kafka.brokers[number].signal(signal.SIGCONT)
        flow.verify(redis.url, 120)
    worker.ready()


@pytest.mark.chaos
def test_leaving_the_group_ends_quietly_after_the_worker_gave_up_waiting(launch, monkeypatch):
    kafka = launch(Kafka)
    settings = Settings(brokers=kafka.address, topics=[kafka.create_topic(1)])
    failures, threads = [], set(threading.enumerate())
    monkeypatch.setattr(threading, "excepthook", failures.append)

    def freeze_once_joined(member):
        until(lambda: member.assigned)
        kafka.signal(signal.SIGSTOP)

    run_in_group(settings, "slow-to-leave", freeze_once_joined)
    still_leaving = set(threading.enumerate()) - threads
    kafka.signal(signal.SIGCONT)
    until(lambda: not any(thread.is_alive() for thread in still_leaving))
    assert still_leaving and not failures
