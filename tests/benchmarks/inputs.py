"""What the join, a nested mapping and large files cost."""

import os
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np

from betastream.store import offsets
from betastream.store.status import read_status
from tests.benchmarks.ingest import drain_betastream
from tests.benchmarks.stage import cpu_seconds, peak_mb, plain_event, stage, with_children, zipf
from tests.servers.process import until
from tests.servers.product import COMMAND, Betastream
from tests.servers.redis_server import RedisServer
from tests.support import NOW, Writer, find_store
from tests.traffic import SEGMENTS


def nested_event(ad, click, time_ms):
    name = b"Clicked" if click else b"Viewed"
    return b'{"event":"Promotion %s","timestamp":%d,"properties":{"promotion_id":"ad-%d","name":"c-%d"}}' % (
        name,
        time_ms,
        ad,
        ad // 100,
    )


def shapes():
    numbers = count()

    def joined_event(ad, click, time_ms):
        """Every event is an impression, so that the tally is known; 2% say that they were clicked."""
        event = plain_event(ad, False, time_ms)[:-1] + b',"impression_id":"%032x"}' % (1 + next(numbers))
        return event.replace(b'"type":"impression"', b'"click":1') if click else event

    with stage() as bench:
        plain = drain_betastream(bench, bench.fill(6_000_000, 10_000))
        nested = drain_betastream(bench, bench.fill(6_000_000, 10_000, nested_event), mapping="segment")
        print(
            f"default shape {plain.per_second:,.0f} events/s; nested {nested.per_second / plain.per_second:.2f} of that"
        )
        with_headers = drain_betastream(bench, bench.fill(3_000_000, 10_000, headers=[("trace", b"1")]))
        unkeyed = drain_betastream(bench, bench.fill(6_000_000, 1_000_000, keyed=False))
        print(f"with Kafka headers {with_headers.per_second:,.0f}; a million ads, unkeyed {unkeyed.per_second:,.0f}")
        load = bench.fill(2_000_000, 10_000, joined_event)
        load.events += sum(clicks for _, clicks in load.tally.values())
        load.tally = {ad: (shown + clicks, clicks) for ad, (shown, clicks) in load.tally.items()}
        joined, client = drain_betastream(bench, load), bench.redis.client
        used, ids = client.info("memory")["used_memory"], client.hlen("betastream:{0}:open_ids")
        client.delete(*(f"betastream:{{0}}:{name}" for name in ("open_ids", "open_ids_due", "join_ads")))
        each = (used - client.info("memory")["used_memory"]) / ids
        print(f"joined {joined.per_second:,.0f} events/s, {joined.peak_mb:.0f} MB; {each:.0f} bytes an open impression")


def segments():
    """The same topic, counted without segments and with 24 cells an ad."""
    numbers = count()

    def placed_event(ad, click, time_ms):
        cell = next(numbers) * 2_654_435_761 % 2**32 % 24
        return plain_event(ad, click, time_ms)[:-1] + b',"placement":"p%d","device":"d%d"}' % divmod(cell, 2)

    with stage() as bench:
        load = bench.fill(4_000_000, 10_000, placed_event)
        for _ in range(3):
            plain, placed = drain_betastream(bench, load), drain_betastream(bench, load, mapping=SEGMENTS)
            share = placed.per_second / plain.per_second
            print(f"{plain.per_second:,.0f} events/s; with segments {share:.2f} of that, in {placed.peak_mb:.0f} MB")


def join_in_redis(impressions=1_600_000, hours=8, batch=100_000):
    """Redis's CPU time for each joined event once ids expire, with 2% clicks and 0.5% copies."""
    random, log = np.random.default_rng(1), []
    ads, draws = zipf(random, 10_000, impressions).tolist(), random.random(impressions).tolist()

    def event(number, click, at):
        time_ms = NOW - hours * 3_600_000 * (impressions - at) // impressions
        return plain_event(ads[number], click, time_ms)[:-1] + b',"impression_id":"%032x"}' % (number + 1)

    for at, draw in enumerate(draws):
        log.append(event(at, False, at))
        if at > 2000 and draw < 0.025:
            log.append(event(at - 2000, draw < 0.02, at))
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as redis:
        writer, server, half = Writer(redis.url), with_children(redis), len(log) // 2 // batch * batch
        for start in range(0, len(log), batch):
            if start == half:
                began = cpu_seconds(server)
            writer.write(log[start : start + batch])
        microseconds = (cpu_seconds(server) - began) / (len(log) - half) * 1e6
        assert read_status(writer.store).totals["impressions"] == impressions
    print(f"Redis spends {microseconds:.1f} µs on each joined event")


def analyze():
    for with_ids in (False, True):
        for rows in (1_000_000, 10_000_000):
            random = np.random.default_rng(1)
            with tempfile.TemporaryDirectory() as scratch, (path := Path(scratch) / "log.csv").open("w") as file:
                file.write(f"ts,ad_id,click,{'impression_id' if with_ids else 'row'}\n")
                for start in range(0, rows, 100_000):
                    drawn = zip(
                        count(start), zipf(random, 100_000, 100_000).tolist(), (random.random(100_000) < 0.02).tolist()
                    )
                    file.writelines(f"{1_798_000_000_000 + at},ad-{ad},{click:d},{at:x}\n" for at, ad, click in drawn)
                file.flush()
                began = time.perf_counter()
                _, status, usage = os.wait4(
                    subprocess.Popen([*COMMAND, "analyze", path], stdout=subprocess.DEVNULL).pid, 0
                )
                assert status == 0
                kind = "joined" if with_ids else "plain"
                print(f"{rows:>10,} {kind} rows: {time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1000:.0f} MB")


def memory():
    """Backlogs that are as unlike the usual one as can be."""
    shapes = {
        "tiny records, each of a new ad": (1_900_000, lambda at: b'{"ad_id":%d,"click":0}' % at),
        "the longest ids": (
            400_000,
            lambda at: b'{"ad_id":"%0255d","campaign":"%0255d","click":0}' % (at, at % 50_000),
        ),
        "records of 900 kB": (1500, lambda at: b'{"ad_id":1,"click":0,"x":"%s"}' % (b"x" * 900_000)),
        "arrays of 1,000 events": (3000, lambda at: b"[%s]" % b",".join([b'{"ad_id":%d,"click":0}' % at] * 1000)),
    }
    with stage() as bench:
        for name, (records, render) in shapes.items():
            for codec in ("none", "zstd"):
                topic = bench.kafka.create_topic(32)
                bench.kafka.send(
                    topic,
                    map(render, range(records)),
                    compression_type=codec,
                    linger_ms=200,
                    queue_buffering_max_kbytes=2_000_000,
                )
                bench.redis.client.flushall()
                with Betastream(
                    "ingest", bench.folder(), brokers=bench.kafka.address, topics=[topic], redis=bench.redis.url
                ) as worker:
                    until(
                        lambda records=records: (
                            sum(offsets.read_offsets(find_store(bench.redis.url))[0].values()) == records
                        ),
                        120,
                    )
                    print(f"{name}, compression {codec}: {peak_mb(worker.process):.0f} MB", flush=True)
