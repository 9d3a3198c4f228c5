"""The largest batches that a broker accepts by default."""

import json
from pathlib import Path

import pytest

from tests.servers.process import peak_mb
from tests.support import NOW, await_tally

MOST_BATCH_BYTES = 1_048_588
MOST_MEMORY_MB = 400
EVENT = json.dumps({"type": "impression", "ad_id": "a", "padding": "x" * 2000}).encode()


# A few percent more of these events would not fit into one batch.
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="only Linux tells a process's peak memory")
@pytest.mark.parametrize(
    ("codec", "events"),
    [("snappy", 9900), ("lz4", 65_000), ("zstd", 360_000), pytest.param("gzip", 145_000, marks=pytest.mark.chaos)],
)
def test_a_batch_that_is_far_larger_unpacked_is_counted_in_bounded_memory(kafka, redis, start, codec, events):
    topic = kafka.create_topic(1, max_message_bytes=MOST_BATCH_BYTES)
    sizes = {"batch_size": 10**9, "message_max_bytes": 10**9, "batch_num_messages": 10**6}
    producer = kafka.producer(compression_type=codec, linger_ms=50_000, queue_buffering_max_messages=10**6, **sizes)
    for _ in range(events):
        producer.produce(topic, EVENT, timestamp=NOW)
    assert producer.flush(60) == 0
    (segment,) = (kafka.folder / "data" / f"{topic}-0").glob("*.log")
    assert 0.9 * MOST_BATCH_BYTES < segment.stat().st_size <= MOST_BATCH_BYTES

    worker = start("ingest", topics=[topic])
    await_tally(redis.url, {"a": (events, 0)})
    assert peak_mb(worker.process) < MOST_MEMORY_MB
