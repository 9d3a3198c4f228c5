"""How fast one worker drains a topic."""

import secrets
import sys
from pathlib import Path

from tests.benchmarks.stage import stage
from tests.servers.process import Process
from tests.servers.product import Betastream
from tests.support import find_store, stored

CONTENDERS = Path(__file__).parent / "contenders"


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
    print(f"betastream, 2,000,000 events   {ours.per_second:>10,.0f} events/s, counts exact")
    print(f"plain Faust, 50,000 events     {plain.per_second:>10,.0f} events/s, counts exact")
    print(f"ratio                          {ours.per_second / plain.per_second:>10,.0f}")
