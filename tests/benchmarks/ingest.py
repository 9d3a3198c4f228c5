"""How fast one worker drains a topic."""

import secrets
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np

from tests.benchmarks.stage import stage
from tests.servers.process import ROOT, Process, program
from tests.servers.product import Betastream
from tests.support import find_store, stored

CONTENDERS = Path(__file__).parent / "contenders"
BUILT = ROOT / ".cache/contenders"


def drain_betastream(bench, load, **settings):
    client = bench.redis.client
    client.flushall()
    worker = Betastream(
        "ingest", bench.folder(), brokers=bench.kafka.address, topics=[load.topic], redis=bench.redis.url, **settings
    )

    def counted():
        return sum(float(total or 0) for total in client.hmget("betastream:{0}:totals", "impressions", "clicks"))

    run = bench.drain(worker, counted, load.events)
    assert stored(find_store(bench.redis.url)) == load.tally
    return run


def drain_contender(bench, load, command, skip=0):
    """A contender adds to the hashes `impression` and `click`, and to the key `counted`."""
    client = bench.redis.client
    client.flushall()
    env = {"BROKER": bench.kafka.address, "TOPIC": load.topic, "GROUP": secrets.token_hex(4), "REDIS": bench.redis.url}
    run = bench.drain(Process(command, bench.folder(), env), lambda: int(client.get("counted") or 0), load.events, skip)
    impressions, clicks = client.hgetall("impression"), client.hgetall("click")
    assert {
        ad.decode(): (int(impressions.get(ad, 0)), int(clicks.get(ad, 0))) for ad in impressions | clicks
    } == load.tally
    return run


def drain_faust(bench, load):
    return drain_contender(bench, load, [sys.executable, CONTENDERS / "plain_faust.py", "worker"])


def against_faust():
    with stage() as bench:
        ours = drain_betastream(bench, bench.fill(2_000_000, 10_000))
        plain = drain_faust(bench, bench.fill(50_000, 10_000))
    print(f"betastream {ours.per_second:,.0f} events/s, plain Faust {plain.per_second:,.0f}; counts exact")
    print(f"ratio {ours.per_second / plain.per_second:,.0f}")


def contenders(bench, events, ads):
    """The two slowest get fewer events of the same kind, or a run would take hours."""
    load, fifth, few = (bench.fill(size, ads) for size in (events, events // 5, 50_000))
    python = BUILT / "venv/bin/python"
    java = [
        program("java"),
        "-Xmx2g",
        "-XX:+UseParallelGC",
        "-cp",
        f"{BUILT}/classes:{BUILT}/jars/*",
        "WithKafkaStreams",
    ]
    return {
        "betastream": lambda: drain_betastream(bench, load),
        # The first fifth warms the JVM.
        "Kafka Streams": lambda: drain_contender(bench, load, java, skip=events // 5),
        "Bytewax": lambda: drain_contender(bench, load, [python, CONTENDERS / "with_bytewax.py"]),
        "Quix Streams": lambda: drain_contender(bench, fifth, [python, CONTENDERS / "with_quix.py"]),
        "plain Faust": lambda: drain_faust(bench, few),
    }


def comparison(events=20_000_000, rounds=3, sizes=(10_000, 1_000_000)):
    for ads in sizes:
        with stage() as bench:
            drains = contenders(bench, events, ads)
            runs = [{name: astuple(drain()) for name, drain in drains.items()} for _ in range(rounds)]
        print(f"{events:,} events, {ads:,} ads; medians of {rounds} interleaved runs, all totals verified")
        print(f"{'':<15}{'events/s':>12}{'a CPU-second':>14}{'peak MB':>9}")
        for name in drains:
            rate, per_cpu, peak = np.median([run[name] for run in runs], axis=0)
            print(f"{name:<15}{rate:>12,.0f}{per_cpu:>14,.0f}{peak:>9,.0f}", flush=True)
