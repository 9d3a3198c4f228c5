"""Random faults, one on the heels of another."""

import json
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import pytest
from confluent_kafka.admin import NewPartitions
from redis import RedisError

from betastream.store.reads import read_all_ads
from tests.faults.flow import JOIN, MAPPING, Flow
from tests.history_model import stored_cells, stored_history
from tests.servers.kafka import Kafka
from tests.servers.product import COMMAND, Betastream
from tests.servers.proxy import Proxy
from tests.support import by_ad, find_store, stored

pytestmark = pytest.mark.chaos

WITHOUT_THE_OFFSET_CHECK = """
from betastream.cli import main
from betastream.store.scripts import APPLY
assert "then return 'offset' end" in APPLY.source
vars(APPLY)["source"] = APPLY.source.replace("then return 'offset' end", "then end")
main()
"""


class Faults:
    def __init__(self, chance, kafka, topic, redis, proxy, workers):
        self.chance, self.kafka, self.topic, self.redis, self.proxy, self.workers = (
            chance,
            kafka,
            topic,
            redis,
            proxy,
            workers,
        )
        self.partitions = 4

    def kill_worker(self):
        (worker := self.chance.choice(self.workers)).kill()
        worker.start()

    def stop_worker(self):
        (worker := self.chance.choice(self.workers)).stop(10)
        worker.start()

    def freeze_worker(self):
        (worker := self.chance.choice(self.workers)).signal(signal.SIGSTOP)
        time.sleep(5)
        worker.signal(signal.SIGCONT)

    def lose_reply(self):
        self.proxy.faults.append("lost reply")

    def delay_script(self):
        self.proxy.faults.append(self.chance.choice(["late reply", "late request"]))

    def roll_redis_back(self):
        self.redis.client.save()
        time.sleep(self.chance.uniform(0.5, 2))
        self.redis.kill()
        self.redis.start()

    def fill_redis(self):
        self.redis.client.config_set("maxmemory", 1)
        time.sleep(1)
        self.redis.client.config_set("maxmemory", 0)

    def forget_scripts(self):
        self.redis.client.script_flush()

    def abort_transaction(self):
        producer = self.kafka.producer(transactional_id="aborter")
        producer.init_transactions(90)
        producer.begin_transaction()
        for number in range(500):
            producer.produce(self.topic, json.dumps({"ad_id": 0, "click": 1}).encode(), str(number))
        producer.flush()
        producer.abort_transaction()

    def add_partition(self):
        self.partitions += 1
        self.kafka.admin.create_partitions([NewPartitions(self.topic, self.partitions)])[self.topic].result()

    def restart_broker(self):
        self.kafka.kill()
        self.kafka.start()

    def flush_redis(self):
        self.redis.client.flushall()


COMMON = ["kill_worker", "stop_worker", "freeze_worker", "lose_reply", "delay_script", "roll_redis_back", "fill_redis"]
COMMON += ["forget_scripts", "abort_transaction"]
RARE = ["add_partition", "restart_broker", "add_partition", "restart_broker", "flush_redis"]


def run(launch, redis, plan, events, program=COMMAND):
    """Returns how many impressions and clicks were lost and doubled, and how many buckets and cells are wrong."""
    chance, kafka = random.Random(6), launch(lambda folder: Kafka(folder, jvm=["-Xmx1g"]))
    topic, plan = kafka.create_topic(4), chance.sample(plan, len(plan))
    with Proxy(redis.port) as proxy:
        settings = {
            "brokers": kafka.address,
            "topics": [topic],
            "redis": proxy.url,
            "store": {"shards": 3},
            "join": JOIN,
            "mapping": MAPPING,
        }
        settings["kafka"] = {"session_timeout_seconds": 3}
        workers = [launch(lambda folder: Betastream("ingest", folder, program, **settings)).ready() for _ in range(2)]
        faults = Faults(chance, kafka, topic, redis, proxy, workers)
        with Flow(kafka, topic, per_second=30_000, ads=5000, retracts=True) as flow:
            for name in plan:
                getattr(faults, name)()
                flow.more(events // len(plan) // 2)
                for worker in workers:
                    # One that starts during an outage says so and exits, for its supervisor to start it again.
                    if worker.process.poll() is not None:
                        worker.start()
            while flow.sent < events:
                flow.more()
            with suppress(AssertionError, RedisError):
                flow.verify(redis.url, 600 if program is COMMAND else 30)
    assert not any("Traceback" in worker.log for worker in workers)
    expected, found = (
        Counter({(ad, kind): count for ad, pair in tally.items() for kind, count in enumerate(pair)})
        for tally in (flow.finish(), stored(find_store(redis.url)))
    )
    lost, doubled = (expected - found).total(), (found - expected).total()
    history, found_history = flow.history(), stored_history(find_store(redis.url))
    buckets = [(name, key) for name in history for key in history[name] | found_history[name]]
    wrong = sum(history[name][key] != found_history[name][key] for name, key in buckets)
    print(f"\n{len(plan)} faults over {flow.sent:,} events: {lost:,} lost, {doubled:,} doubled")
    print(f"{wrong:,} of {len(buckets):,} counts in buckets are wrong")
    cells, found_cells = flow.cells(), by_ad(stored_cells(find_store(redis.url)))
    wrong_cells = sum(cells.get(cell, (0, 0)) != found_cells.get(cell) for cell in cells | found_cells)
    print(f"{wrong_cells:,} of {len(cells):,} cells are wrong")
    counts = read_all_ads(find_store(redis.url))
    wrong_ads = sum(
        flow.retracted[ad] != clicks for ad, clicks in zip(counts.ids, counts.retracted_clicks, strict=True)
    )
    print(f"{wrong_ads:,} ads are wrong in their part of {flow.retracted.total():,} retracted clicks")
    return lost, doubled, wrong + wrong_cells + wrong_ads


def test_nothing_is_lost_or_doubled(launch, redis):
    assert run(launch, redis, COMMON * 23 + RARE, 20_000_000) == (0, 0, 0)


def test_the_same_run_fails_without_the_offset_check(launch, redis):
    lost, doubled, wrong = run(launch, redis, COMMON * 3, 1_000_000, [sys.executable, "-c", WITHOUT_THE_OFFSET_CHECK])
    assert lost + doubled > 0 and wrong > 0
