"""`analyze` and `load` on logs, beside DuckDB's GROUP BY on the same file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

from tests.benchmarks.stage import cpu_seconds, with_children
from tests.servers.product import COMMAND
from tests.servers.redis_server import RedisServer
from tests.support import find_store, stored

# A month of events for 10,000 ads, whose traffic follows Zipf's law.
LOG = """
    SELECT epoch_ms(1796000000000 + row * (2592000000 // {rows})) AS ts,
        'ad-' || floor(pow(10000, random()))::INT AS ad_id, (random() < 0.02)::INT AS click,
        ['mobile', 'desktop'][1 + row % 2] AS device, 'https://www.example.com/' || md5(row::VARCHAR)[:12] AS url,
        round(5 * random(), 4) AS price {more}
    FROM range({rows}) AS rows(row)
"""
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
GROUP_BY = "SELECT ad_id, count(*), sum(click) FROM '{}' GROUP BY ad_id"


def usage(*command):
    """The CPU seconds and the peak MB of a command. A child inherits its parent's peak, so a small one starts it."""
    measured = subprocess.run([sys.executable, "-c", MEASURE, *command], check=True, capture_output=True)
    seconds, kilobytes = map(float, measured.stdout.split())
    return seconds, kilobytes / 1000


def compare(redis, path, rows, more=""):
    subprocess.run(duckdb_command(f"COPY ({LOG.format(rows=rows, more=more)}) TO '{path}'"), check=True)
    theirs, _ = usage(*duckdb_command(GROUP_BY.format(path)))
    analyzing, analyzing_mb = usage(*COMMAND, "analyze", path)
    redis.client.flushall()
    redis_before = cpu_seconds(with_children(redis))
    loading, loading_mb = usage(*COMMAND, "load", path, "--redis", redis.url)
    loading += cpu_seconds(with_children(redis)) - redis_before
    expected = {ad: (shown, clicks) for ad, shown, clicks in duckdb.sql(GROUP_BY.format(path)).fetchall()}
    assert stored(find_store(redis.url)) == expected
    path.unlink()
    ours = f"analyze {analyzing:.1f} s ({analyzing / theirs:.1f}x), load {loading:.1f} s ({loading / theirs:.1f}x)"
    print(
        f"{path.name}, {rows:,} rows: DuckDB {theirs:.1f} s, {ours}, {max(analyzing_mb, loading_mb):.0f} MB", flush=True
    )


def duckdb_command(query):
    program = "import duckdb, sys; duckdb.execute('SET enable_progress_bar = false').execute(sys.argv[1]).fetchall()"
    return [sys.executable, "-c", program, query]


def against_duckdb(sizes=(100_000, 10_000_000, 100_000_000)):
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch) as redis:
        for rows in sizes:
            for extension in ("csv", "jsonl", "parquet"):
                compare(redis, Path(scratch) / f"log.{extension}", rows)
        compare(redis, Path(scratch) / "with-ids.csv", 3_000_000, more=", uuid() AS impression_id")
