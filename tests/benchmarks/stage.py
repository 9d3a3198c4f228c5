"""A real Kafka and Redis, topics of known content, and the timing of whatever drains them."""

import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from tests.servers.kafka import Kafka
from tests.servers.process import peak_mb, until
from tests.servers.redis_server import RedisServer

PARTITIONS = 4


def zipf(random, ads, size):
    """Ad number r is drawn with a probability proportional to 1 / r."""
    cumulative = np.cumsum(1 / np.arange(1, ads + 1))
    return np.searchsorted(cumulative, random.random(size) * cumulative[-1])


def plain_event(ad, click, time_ms):
    return b'{"type":"%s","ad_id":"ad-%d","campaign":"c-%d","ts":%d}' % (
        b"click" if click else b"impression",
        ad,
        ad // 100,
        time_ms,
    )


@dataclass
class Load:
    topics: list
    events: int
    tally: dict

    @classmethod
    def of(cls, topics, counts):
        """`counts` is by ad and type."""
        return cls(topics, counts.total(), {ad: (counts[ad, "impression"], counts[ad, "click"]) for ad, _ in counts})


@dataclass
class Run:
    per_second: float
    per_cpu_second: float
    peak_mb: float


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def with_children(server):
    process = psutil.Process(server.process.pid)
    return [process, *process.children(recursive=True)]


class Stage:
    def __init__(self, folder, kafka, redis):
        self.kafka, self.redis = kafka, redis
        self._folders = (folder / f"run-{number}" for number in count())

    def folder(self):
        return next(self._folders)

    def fill(self, events, ads, render=plain_event, keyed=True, **options):
        """A topic keyed by ad, with 2% clicks and a thousand events to each 10 ms of event time."""
        random, topic = np.random.default_rng(1), self.kafka.create_topic(PARTITIONS)
        ad, click = zipf(random, ads, events), random.random(events) < 0.02
        producer = self.kafka.producer(linger_ms=50, queue_buffering_max_messages=500_000)
        first_ms = int(time.time() * 1000) - events // 100
        for start in range(0, events, 100_000):
            rows = slice(start, start + 100_000)
            for number, (each, clicked) in enumerate(zip(ad[rows].tolist(), click[rows].tolist(), strict=True), start):
                producer.produce(
                    topic,
                    render(each, clicked, first_ms + number // 100),
                    b"ad-%d" % each if keyed else None,
                    **options,
                )
            while len(producer) > 300_000:
                producer.poll(0.01)
        assert producer.flush(120) == 0
        impressions, clicks = np.bincount(ad[~click], minlength=ads), np.bincount(ad[click], minlength=ads)
        return Load(
            [topic], events, {f"ad-{each}": (int(impressions[each]), int(clicks[each])) for each in np.unique(ad)}
        )

    def drain(self, server, counted, events, skip=0):
        """From the first counts in Redis (or those past `skip`) to the last, so that start-up is not timed."""
        with server:
            until(lambda: counted() > skip or server.process.poll() is not None, 300, 0.005)
            assert server.process.poll() is None, server.log
            own = with_children(server)
            both = [*own, *with_children(self.redis)]
            first, began, cpu = counted(), time.perf_counter(), cpu_seconds(both)
            while counted() < events:
                assert time.perf_counter() - began < 1200 and server.process.poll() is None, server.log
                time.sleep(0.02)
            seconds, cpu = time.perf_counter() - began, cpu_seconds(both) - cpu
            peak = sum(map(peak_mb, own))
        return Run((events - first) / seconds, (events - first) / cpu, peak)


@contextmanager
def stage():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Kafka(folder / "kafka", jvm=["-Xmx1g"]) as kafka, RedisServer(folder / "redis") as redis:
            yield Stage(folder, kafka, redis)
