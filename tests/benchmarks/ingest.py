"""How fast one worker drains a topic."""

import secrets
from dataclasses import astuple
from functools import partial

import numpy as np

from tests.benchmarks.ad_server import MAPPING, SEGMENTS, AdServer
from tests.benchmarks.stage import stage
from tests.servers.process import ROOT, Process, program
from tests.servers.product import Betastream
from tests.support import find_store, stored

BUILT = ROOT / ".cache/contenders"


def drain_betastream(bench, load, skip=0, **settings):
    client = bench.redis.client
    client.flushall()
    worker = Betastream(
        "ingest", bench.folder(), brokers=bench.kafka.address, topics=load.topics, redis=bench.redis.url, **settings
    )

    shards = range(settings.get("store", {}).get("shards", 1))

    def counted():
        totals = (client.hmget(f"betastream:{{{shard}}}:totals", "impressions", "clicks") for shard in shards)
        return sum(float(total or 0) for of_shard in totals for total in of_shard)

    run = bench.drain(worker, counted, load.events, skip)
    assert stored(find_store(bench.redis.url)) == load.tally
    return run


def drain_java(bench, load, name, skip, **env):
    """A contender writes to the hashes `impression` and `click`, and adds to the key `counted`."""
    client = bench.redis.client
    client.flushall()
    command = [program("java"), "-Xmx4g", "-XX:+UseParallelGC", "-cp", f"{BUILT}/classes:{BUILT}/jars/*", name]
    env |= {"BROKER": bench.kafka.address, "TOPICS": ",".join(load.topics), "GROUP": secrets.token_hex(4)}
    contender = Process(command, bench.folder(), env | {"REDIS": bench.redis.url})
    run = bench.drain(contender, lambda: int(client.get("counted") or 0), load.events, skip)
    impressions, clicks = client.hgetall("impression"), client.hgetall("click")
    found = {ad.decode(): (int(impressions.get(ad, 0)), int(clicks.get(ad, 0))) for ad in impressions | clicks}
    assert found == load.tally
    return run


def print_medians(title, drains, rounds):
    runs = [{name: astuple(drain()) for name, drain in drains.items()} for _ in range(rounds)]
    print(f"{title}; medians of {rounds} interleaved runs, all totals verified")
    print(f"{'':<36}{'events/s':>12}{'a CPU-second':>14}{'peak MB':>9}")
    for name in drains:
        rate, per_cpu, peak = np.median([run[name] for run in runs], axis=0)
        print(f"{name:<36}{rate:>12,.0f}{per_cpu:>14,.0f}{peak:>9,.0f}", flush=True)


def against_flink(impressions=4_500_000, rounds=2):
    """Six hours of events. The first third warms the JVM and fills the join, whose ids expire from then on."""
    with stage() as bench:
        plain, joined = AdServer().fill(bench.kafka, impressions, hours=6)
        ours = partial(drain_betastream, bench, skip=impressions // 3)
        flink = partial(drain_java, bench, name="WithFlink", skip=impressions // 3)
        drains = {"plain: betastream": partial(ours, plain, mapping=MAPPING, join={"enabled": False})}
        drains |= {f"plain: Flink, {slots} slots": partial(flink, plain, PARALLELISM=slots) for slots in "12"}
        drains["joined: betastream"] = partial(ours, joined, mapping=MAPPING)
        drains |= {f"joined: Flink, {n} slots": partial(flink, joined, PARALLELISM=n, JOIN="yes") for n in "12"}
        segmented = MAPPING | {"segments": SEGMENTS}
        drains["two dimensions: betastream"] = partial(ours, plain, mapping=segmented, join={"enabled": False})
        print_medians(f"{plain.events:,} realistic events", drains, rounds)


def against_kafka_streams(events=10_000_000, rounds=2):
    """The first fifth warms the JVM."""
    for ads in (10_000, 1_000_000):
        with stage() as bench:
            load = bench.fill(events, ads)
            drains = {"betastream": partial(drain_betastream, bench, load, events // 5)}
            drains["Kafka Streams"] = partial(drain_java, bench, load, "WithKafkaStreams", events // 5)
            print_medians(f"{events:,} events of 70 bytes, {ads:,} ads", drains, rounds)


def comparison():
    against_flink()
    against_kafka_streams()
