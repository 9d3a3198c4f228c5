"""How fresh and how quick the answers are under load, what a survey costs, and whether memory stays flat."""

import asyncio
import gc
import multiprocessing
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import psutil

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import DAY_MS, HOUR_MS
from betastream.counts.combinations import reference_of
from betastream.counts.fold import Fold
from betastream.counts.merge import merged
from betastream.counts.record import COLUMN, HALF_LIVES_MS, RECENT_CLICKS, RECENT_IMPRESSIONS, AdCounts, Cells
from betastream.stats.arrays import objects
from betastream.store.encoding import StepEncoder
from betastream.store.writes import ShardWrite, write_shards
from tests.benchmarks.stage import plain_event, stage, with_children, zipf
from tests.faults.flow import JOIN, Flow
from tests.servers.kafka import producer_for
from tests.servers.process import peak_mb
from tests.servers.product import COMMAND, Betastream, command
from tests.support import UTC_CALENDAR, Writer


def produce(address, topic, per_second, seconds):
    producer, ads = producer_for(address, linger_ms=10), zipf(np.random.default_rng(1), 10_000, 100_000).tolist()
    events = [(plain_event(ad, at % 50 == 0, 0).replace(b',"ts":0', b""), b"ad-%d" % ad) for at, ad in enumerate(ads)]
    began = time.monotonic()
    for sent in range(0, per_second * seconds, 250):
        time.sleep(max(0, began + sent / per_second - time.monotonic()))
        for value, key in events[sent % 100_000 : sent % 100_000 + 250]:
            producer.produce(topic, value, key)
        producer.poll(0)
    assert producer.flush(10) == 0 and time.monotonic() - began < seconds + 1


async def ask(pool, path):
    reader, writer = connection = await pool.get()
    writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
    pool.put_nowait(connection)
    assert head.startswith(b"HTTP/1.1 200"), body
    return body


async def connections(port, count):
    pool = asyncio.Queue()
    for _ in range(count):
        pool.put_nowait(await asyncio.open_connection("127.0.0.1", port))
    return pool


async def requests(port, per_second, seconds):
    """Milliseconds from when each was due, so that a stall counts against every request it delays."""
    pool, began, tasks = await connections(port, 32), time.perf_counter(), []

    async def timed(number, due):
        await ask(pool, f"/v1/ads/ad-{number % 500}" + ("/predictive?impressions=50000" if number % 2 else ""))
        return (time.perf_counter() - due) * 1000

    # This client's own collector would stall it for up to 200 ms, and that would count against the service.
    gc.disable()
    for number in range(per_second * seconds):
        await asyncio.sleep((due := began + number / per_second) - time.perf_counter())
        tasks.append(asyncio.create_task(timed(number, due)))
    milliseconds = await asyncio.gather(*tasks)
    gc.enable()
    return np.array(milliseconds)


async def freshness(port, producer, topic, seconds):
    """Milliseconds from producing an event to seeing it in the API."""
    pool, delays, end = await connections(port, 1), [], time.monotonic() + seconds
    while time.monotonic() < end:
        await asyncio.sleep(len(delays) % 7 / 150)
        began = time.perf_counter()
        producer.produce(topic, b'{"ad_id":"probe","click":0}')
        while b'"impressions":%d,' % (len(delays) + 2) not in (await ask(pool, "/v1/ads/probe"))[:90]:
            await asyncio.sleep(0.005)
        delays.append((time.perf_counter() - began) * 1000)
    return np.array(delays)


def report(what, milliseconds):
    median, worst = np.quantile(milliseconds, [0.5, 0.99])
    print(f"{what}: median {median:.1f} ms, p99 {worst:.1f} ms, of {len(milliseconds):,}", flush=True)


def latency(seconds=30):
    with stage() as bench:
        topic, redis = bench.kafka.create_topic(4), bench.redis.url
        bench.kafka.send(topic, [{"ad_id": "probe", "click": 0}])
        with Betastream("run", bench.folder(), brokers=bench.kafka.address, topics=[topic], redis=redis) as service:
            service.ready()
            load = multiprocessing.get_context("spawn").Process(
                target=produce, args=(bench.kafka.address, topic, 50_000, 2 * seconds + 25)
            )
            load.start()
            time.sleep(20)
            report(
                "produce to visible, at 50,000 events/s",
                asyncio.run(freshness(service.port, bench.kafka.producer(), topic, seconds)),
            )
            times = asyncio.run(requests(service.port, 500, seconds))
            report("one ad, of 500 requests/s during that", times[::2])
            report("one prediction", times[1::2])
            load.join()
            assert load.exitcode == 0


def zipf_ads(random, ranks, ads, daily_impressions, days, now_ms):
    """Those of `ads` ads, with their days and hours. Ad number r gets a share of the traffic proportional to 1 / r."""
    per_hour = daily_impressions / 24 / (np.log(ads) + 0.58) / (ranks + 1)
    now = int(UTC_CALENDAR.hour(now_ms))
    # The last two days are drawn by the hour, and each day before them as one hour with all its traffic.
    ages = np.array([age for age in range(24 * days) if age < 48 or age % 24 == 0])
    shown = random.poisson(per_hour[:, None] * np.where(ages < 48, 1, 24))
    shown[:, 0] += ~shown.any(axis=1)
    ctr = 0.01 * np.exp(0.7 * np.sin(ranks // 100) + random.normal(0, 0.4, len(ranks)))
    walk = random.normal(0, 0.07, (len(ranks), days)).cumsum(axis=1)[:, ages // 24]
    clicks = random.binomial(shown, np.minimum(ctr[:, None] * np.exp(walk), 1))
    ad, column = np.nonzero(shown)
    hours = Buckets.summed(ad, now - ages[column], shown[ad, column] * 1.0, clicks[ad, column] * 1.0)
    counts = AdCounts.of([f"ad-{r}" for r in ranks], [f"c-{r // 100}" for r in ranks], shown.sum(1), clicks.sum(1))
    counts.numbers[:, COLUMN["first_ms"]] = now_ms - days * DAY_MS
    counts.numbers[:, COLUMN["last_ms"]] = now_ms - ages[(shown > 0).argmax(axis=1)] * HOUR_MS
    for half_life_ms, *columns in zip(HALF_LIVES_MS, RECENT_IMPRESSIONS, RECENT_CLICKS, strict=True):
        weights = 0.5 ** (ages * HOUR_MS / half_life_ms) * min(half_life_ms / HOUR_MS / np.log(2), 1)
        counts.numbers[:, columns] = np.column_stack([shown @ weights, clicks @ weights])
    return counts.with_buckets(hours.by_day(UTC_CALENDAR), hours)


def with_24_cells(random, ranks, ads, daily_impressions, days, now_ms):
    """The same ads, each spread evenly over 12 placements and 2 devices."""
    names = sorted(f'["device={device}","placement=p{number}"]' for device in "ab" for number in range(12))
    cells = zipf_ads(random, ranks.repeat(24), ads, daily_impressions / 24, days, now_ms)
    ad, combination = np.divmod(np.arange(len(cells)), 24)
    counts = merged([cells], {}, UTC_CALENDAR)
    ids = objects(list(map(reference_of, names)))[combination] + cells.ids
    return replace(counts, cells=Cells(ad, replace(cells, ids=ids, campaign=combination, campaigns=names)))


def fill_store(redis, ads, daily_impressions, days, make=zipf_ads):
    """Returns the bytes of Redis that each ad takes."""
    redis.client.flushall()
    empty = redis.client.info("memory")["used_memory"]
    random, writer, now_ms = np.random.default_rng(1), Writer(redis.url), time.time() * 1000
    encoder = StepEncoder(writer.settings, 1)
    for ranks in np.array_split(np.arange(ads), max(ads // 2500, 1)):
        counts = make(random, ranks, ads, daily_impressions, days, now_ms)
        steps = list(encoder.ads(Fold(counts, np.ones(len(counts), int))))
        write_shards(writer.store, [ShardWrite(writer.store.home, steps=steps)])
    return (redis.client.info("memory")["used_memory"] - empty) / ads


def history_memory(ads=50_000):
    with stage() as bench:
        for days in (1, 35):
            for what, daily_impressions in (("10 a day", 10 * ads), ("in every hour", 10**9), ("very busy", 10**11)):
                each = fill_store(bench.redis, ads, daily_impressions, days)
                print(f"{ads:,} Zipf ads, {what}, after {days} days: {each:.0f} bytes of Redis an ad", flush=True)


def cells(ads=100_000, seconds=75):
    """300 impressions a second over 35 days. No event comes meanwhile, so the store is judged as of its last."""
    with stage() as bench:
        alone = fill_store(bench.redis, ads, daily_impressions=26e6, days=35)
        each = fill_store(bench.redis, ads, daily_impressions=26e6, days=35, make=with_24_cells)
        print(f"{ads:,} ads with 24 cells each: {(each - alone) / 24:.0f} bytes of Redis a cell", flush=True)
        with Betastream("serve", bench.folder(), redis=bench.redis.url) as service:
            service.ready(120)
            judged, end = set(), time.monotonic() + seconds
            while time.monotonic() < end:
                judged.add(datetime.fromisoformat(service.get("/v1/incidents")["as_of"]).timestamp())
                time.sleep(0.5)
            gaps = np.diff(sorted(judged))
            print(f"incidents judged every {np.median(gaps):.1f} s, and at the longest after {gaps.max():.1f} s")
            report("queries meanwhile", asyncio.run(requests(service.port, 100, 15)))
            print(f"memory {max(map(peak_mb, with_children(service))):.0f} MB")


async def probes_during(port, request):
    """Milliseconds for each probe while `request` runs, and its seconds."""
    pool, delays, began = await connections(port, 1), [], time.perf_counter()
    running = asyncio.create_task(asyncio.to_thread(request))
    while not running.done():
        sent = time.perf_counter()
        await ask(pool, "/readyz" if len(delays) % 2 else "/healthz")
        delays.append((time.perf_counter() - sent) * 1000)
        await asyncio.wait([running], timeout=0.02)
    assert running.result().status_code == 200
    return delays, time.perf_counter() - began


def reports(ads=100_000):
    """28 days, while the service surveys as usual. Every ad of the busier store has counts on every day."""
    first = datetime.now(UTC).date() - timedelta(days=28)
    with stage() as bench:
        for each in (26, 10_000):
            fill_store(bench.redis, ads, each * ads, days=35)
            with Betastream("serve", bench.folder(), redis=bench.redis.url) as service:
                service.ready(120)
                for query in ("format=json", "format=csv", "format=html", "by=campaign"):
                    request = partial(service.http.get, f"/v1/report?from={first}&{query}")
                    delays, seconds = zip(
                        *(asyncio.run(probes_during(service.port, request)) for _ in range(7)), strict=True
                    )
                    took = f"median {np.median(seconds):.2f} s, longest {max(seconds):.2f} s"
                    probes = f"slowest probe {max(map(max, delays)):.0f} ms"
                    print(f"{ads:,} ads with {each:,} impressions a day, {query}: {took}; {probes}", flush=True)
                began = time.perf_counter()
                ran = command("report", "--from", first, "--format", "csv", "--config", service.config, program=COMMAND)
                assert ran.returncode == 0
                print(f"  the command, which reads the store itself: {time.perf_counter() - began:.1f} s", flush=True)


def survey():
    """With a target, so that every ad's current CTR is worked out."""
    with stage() as bench:
        for ads in (100_000, 1_000_000):
            each = fill_store(bench.redis, ads, daily_impressions=26 * ads, days=35)
            with Betastream("serve", bench.folder(), redis=bench.redis.url, target=0.005) as service:
                service.ready(120)
                ((_, first),) = service.samples("betastream_survey_duration_seconds")
                report(
                    f"{ads:,} ads: queries during surveys", asyncio.run(requests(service.port, 100, 15 + ads // 15_000))
                )
                began = time.perf_counter()
                series = sum(not line.startswith("#") for line in service.http.get("/metrics").text.splitlines())
                scrape = (time.perf_counter() - began) * 1000
                ((_, seconds),) = service.samples("betastream_survey_duration_seconds")
                exported, peak = len(service.by_ad("betastream_ad_ctr_mean")), max(map(peak_mb, with_children(service)))
            print(f"  first survey {first:.1f} s, later {seconds:.1f} s, {peak:.0f} MB; Redis {each:.0f} bytes an ad")
            print(f"  scrape {scrape:.0f} ms, {series:,} series of {exported:,} ads")


def soak(minutes=20):
    with stage() as bench:
        topic = bench.kafka.create_topic(4)
        worker = Betastream(
            "ingest", bench.folder(), brokers=bench.kafka.address, topics=[topic], redis=bench.redis.url, join=JOIN
        )
        with worker, Flow(bench.kafka, topic, per_second=20_000, ads=50_000) as flow:
            process, sizes = psutil.Process(worker.ready().process.pid), []
            for _ in range(minutes):
                time.sleep(60)
                sizes.append(process.memory_info().rss / 1e6)
            flow.verify(bench.redis.url)
    print(f"{flow.sent:,} events, counts exact. Worker MB by minute:", *(f"{size:.0f}" for size in sizes))
