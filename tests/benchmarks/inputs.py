"""What other spellings, formats and backlogs cost."""

import tempfile
import time
from dataclasses import fields, replace

import numpy as np

from betastream.store import offsets
from betastream.store.status import read_status
from tests.benchmarks import wrappings
from tests.benchmarks.ad_server import MAPPING, AdServer, Spelling
from tests.benchmarks.ingest import drain_betastream
from tests.benchmarks.schemas import avro_encoder, protobuf_encoder
from tests.benchmarks.stage import cpu_seconds, plain_event, stage, with_children, zipf
from tests.servers.process import peak_mb, until
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer
from tests.servers.registry import Registry
from tests.support import NOW, Writer, await_tally, find_store

PLAIN = {"mapping": MAPPING, "join": {"enabled": False}}


def _shares(bench, loads, rounds):
    """Prints each load's rate as a share of the first's in the same round. `loads` also has the settings of each."""
    rates = [
        [drain_betastream(bench, load, load.events // 5, **settings).per_second for load, settings in loads.values()]
        for _ in range(rounds)
    ]
    shares = np.array(rates) / np.array(rates)[:, :1]
    for name, own_rates, own in zip(loads, np.transpose(rates), shares.T, strict=True):
        spread = f"{np.median(own):.2f} ({own.min():.2f} to {own.max():.2f})"
        print(f"{name:<22}{np.median(own_rates):>10,.0f} events/s, {spread}", flush=True)


def spellings(impressions=1_000_000, rounds=3):
    """Each change in turn, from records that are all spelled alike."""
    alike = Spelling(headers=False, escapes=False, optional_fields=False)
    changed = {"alike": alike} | {field.name: replace(alike, **{field.name: True}) for field in fields(Spelling)}
    with stage() as bench:
        loads = {name: (AdServer(each).fill(bench.kafka, impressions)[0], PLAIN) for name, each in changed.items()}
        _shares(bench, loads, rounds)


def formats(impressions=1_000_000, rounds=3):
    with stage() as bench, Registry() as registry:
        loads = {"json": (AdServer().fill(bench.kafka, impressions)[0], PLAIN)}
        for name, encoder in {"avro": avro_encoder, "protobuf": protobuf_encoder}.items():
            settings = PLAIN | {"mapping": MAPPING | {"format": name}, "registry": {"url": registry.url}}
            loads[name] = AdServer().fill(bench.kafka, impressions, encode=encoder(registry))[0], settings
        _shares(bench, loads, rounds)


def features(impressions=1_000_000, rounds=2):
    """Each setting in turn. The join removes the copies where it is on, and so do event ids."""
    price = {"kind": "value", "event": "impression", "field": "auction.price"}
    bots = [f"*{kind}{number}*" for kind in ("bot", "crawler", "fetcher", "monitor", "spider") for number in range(10)]
    with stage() as bench:
        plain, joined = AdServer().fill(bench.kafka, impressions)
        keyed = replace(plain, tally={f"{ad}|EUR": counts for ad, counts in plain.tally.items()})
        loads = {
            "plain": (plain, PLAIN),
            "a measure": (plain, PLAIN | {"measures": {"price": price}}),
            "a list of 50 bots": (plain, PLAIN | {"mapping": MAPPING | {"drop": {"device.user_agent": bots}}}),
            "a key of two fields": (keyed, PLAIN | {"mapping": MAPPING | {"ad": ["ad.id", "auction.currency"]}}),
            "eight shards": (plain, PLAIN | {"store": {"shards": 8}}),
            "joined": (joined, {"mapping": MAPPING}),
            "joined, retractions": (joined, {"mapping": MAPPING | {"retraction_types": ["invalid"]}}),
            "joined, event ids": (joined, {"mapping": MAPPING | {"event_id": "event_id"}}),
        }
        _shares(bench, loads, rounds)


def wrapped(impressions=500_000, rounds=2):
    """Other codecs, and the same events as other tools pass them on."""
    in_body = {role: f"body.{path}" for role, path in (MAPPING | {"type": "type"}).items()}
    inputs = {
        "lz4": ({}, MAPPING),
        **{codec: ({"codec": codec}, MAPPING) for codec in ("none", "gzip", "snappy", "zstd")},
        "Connect's envelope": ({"encode": wrappings.in_envelope}, MAPPING),
        "JSON in a string": ({"encode": wrappings.in_string}, in_body),
        "Snowplow's TSV": ({"encode": wrappings.as_snowplow}, {"preset": "snowplow"}),
        "GA4": ({"encode": wrappings.as_ga4}, {"preset": "ga4"}),
    }
    with stage() as bench:
        loads = {
            name: (AdServer().fill(bench.kafka, impressions, **options)[0], PLAIN | {"mapping": mapping})
            for name, (options, mapping) in inputs.items()
        }
        _shares(bench, loads, rounds)


def first_count():
    """From starting the process, on a backlog. The first run has no compiled code on disk yet."""
    with stage() as bench:
        _, load = AdServer().fill(bench.kafka, 300_000)
        env, client = {"NUMBA_CACHE_DIR": str(bench.folder())}, bench.redis.client
        settings = {"brokers": bench.kafka.address, "topics": load.topics, "redis": bench.redis.url, "mapping": MAPPING}
        for run in ("first", "second", "third"):
            client.flushall()
            began = time.perf_counter()
            with Betastream("ingest", bench.folder(), env=env, **settings):
                until(lambda: int(client.hget("betastream:{0}:totals", "impressions") or 0), interval=0.01)
                print(f"the {run} run counts after {time.perf_counter() - began:.1f} s", flush=True)
                await_tally(bench.redis.url, load.tally)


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
