"""A store written by the release that fixed format 1. Neither file in format_1/ may ever be written anew."""

import json
import struct
import time
from pathlib import Path

import pytest
from msgspec import msgpack
from redis import ResponseError

from betastream.events.ids import digests
from betastream.settings import Settings
from betastream.store import journal, offsets, writes
from betastream.store.importing import import_store
from betastream.store.keys import ad_reference
from betastream.store.scripts import Script
from betastream.store.status import read_rejects, read_status
from tests.history_model import stored_history, tallied
from tests.servers.process import until
from tests.servers.product import command
from tests.support import NOW, Writer, stored

FOLDER = Path(__file__).parent / "format_1"
MEASURES = {
    "sales": {"kind": "count", "event": "sale", "field": "items"},
    "errors": {"kind": "count", "event": "visit", "field": "errors", "exposure": "hours"},
    "dwell": {"kind": "duration", "event": "click", "field": "dwell"},
    "cost": {"kind": "value", "event": "impression", "field": "cost"},
}
LOADED = "date,ad,campaign,impressions,clicks\n2026-01-01,loaded,winter,500,7\n"
COUNTS = {f"ad-{number}": (1000, 10 + number) for number in range(12)}
COUNTS |= {"봄": (2, 1), "reset": (0, 0), "loaded": (500, 7), "queued": (3, 1)}


def restore(client, folder=FOLDER):
    """keys.json holds each key's type and content, with bytes as Latin-1."""
    for key, (kind, content) in json.loads((folder / "keys.json").read_text()).items():
        name = {"hash": "HSET", "list": "RPUSH", "set": "SADD", "zset": "ZADD"}[kind]
        client.execute_command(name, key, *(part.encode("latin-1") for part in content))


@pytest.mark.parametrize("source", ["keys", "export"])
def test_it_opens_whole_and_counting_goes_on(redis, start, tmp_path, source):
    if source == "keys":
        restore(redis.client)
    else:
        import_store(redis.client, Settings(), FOLDER / "export.gz")
    writer = Writer(redis.url, measures=MEASURES)
    writes.apply_queued_steps(writer.store)
    assert (stored(writer.store), len(writer.store.shards), writer.position()) == (COUNTS, 2, 24)
    assert stored_history(writer.store) == tallied({})
    assert offsets.topic_entry(writer.store, "t") == offsets.TopicEntry("kafka-id", {})
    assert [entry.action for entry in journal.entries(writer.store).values()] == ["load", "reset", "remove"]
    assert [entry["sample"] for entry in read_rejects(writer.store, 9)] == ["junk"]
    (tmp_path / "winter.csv").write_text(LOADED)
    assert "already loaded" in command("load", tmp_path / "winter.csv", "--redis", redis.url).stdout

    service = start("serve", measures=MEASURES).ready()
    ad = until(lambda: service.ad("봄"))
    assert (ad["campaign"], ad["first_event"], ad["last_event"]) == (
        "세일",
        "2026-12-31T06:48:20.000Z",
        "2026-12-31T06:53:20.000Z",
    )
    totals = {name: (each["observations"], each["total"], each["exposure"]) for name, each in ad["measures"].items()}
    assert totals == {"sales": (1, 3, 1), "errors": (1, 5, 2), "dwell": (1, 4.5, None), "cost": (2, 3, None)}
    assert service.ad("ad-0")["prior"]["source"] == "learned"

    joined = {"ad_id": "봄", "ts": NOW}
    more = [("impression", "clicked"), ("click", "clicked"), ("click", "open"), ("impression", "waiting")]
    writer.write([joined | {"type": kind, "impression_id": name} for kind, name in more])
    assert stored(writer.store)["봄"] == (3, 3)
    assert stored_history(writer.store) == tallied({("봄", "impression", NOW): 1, ("봄", "click", NOW): 2})
    writer.write([{"ad_id": "later", "click": 0}] * 200, timestamp=NOW + 3 * 3_600_000)
    status = read_status(writer.store)
    assert (status.open_impression_ids, status.group("skipped")) == (0, {"duplicate": 3})


def test_serve_reads_it_as_it_is(redis, start):
    restore(redis.client)
    service = start("serve", measures=MEASURES).ready()
    assert (service.ad("ad-0")["clicks"], service.ad("ad-0")["prior"]["source"]) == (10, "learned")
    assert redis.client.hget("betastream:{0}:meta", "format") == b"1"


@pytest.mark.parametrize("calls", range(1, 10))
def test_an_upgrade_that_is_killed_halfway_is_finished_by_the_next_writer(redis, monkeypatch, calls):
    restore(redis.client)
    run, allowed = Script.run, iter(range(calls))

    def run_until_killed(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return run(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Script, "run", run_until_killed)
        Writer(redis.url, measures=MEASURES)
    writer = Writer(redis.url, measures=MEASURES)
    writes.apply_queued_steps(writer.store)
    status = read_status(writer.store)
    assert (stored(writer.store), status.open_impression_ids) == (COUNTS, 3)
    assert stored_history(writer.store) == tallied({})
    assert status.group("skipped") == {"duplicate": 1, "orphan": 1}


def test_a_format_1_worker_is_stopped_and_earlier_damage_is_remembered(redis):
    restore(redis.client)
    redis.client.hset("betastream:{1}:meta", "failure", "ERR the store is damaged")
    writer = Writer(redis.url, measures=MEASURES)
    # The script of format 1 answers every write with this field.
    assert all(
        b"upgrade this worker" in redis.client.hget(shard.key("meta"), "failure") for shard in writer.store.shards
    )
    with pytest.raises(ResponseError, match="damaged"):
        writes.apply_queued_steps(writer.store)


def test_a_command_does_not_stop_running_format_1_workers(redis, tmp_path):
    restore(redis.client)
    redis.client.hset("betastream:{0}:workers", "old", json.dumps({"at_ms": time.time() * 1000}))
    refused = command("export", tmp_path / "store.gz", "--redis", redis.url)
    assert refused.returncode == 1 and "upgrade them first" in refused.stderr
    assert not redis.client.hexists("betastream:{0}:meta", "failure")


def test_an_upgrade_without_the_workers_window_counts_no_click_twice(redis):
    restore(redis.client)
    reference, hour = ad_reference("봄"), 3_600_000
    counted_in_a_long_window = [(NOW - 5 * hour) * 8, NOW * 8 + 1]
    entry = b"".join(head.to_bytes(6, "little") + reference for head in counted_in_a_long_window)
    redis.client.hset("betastream:{0}:join", digests(["slow"]).tobytes(), entry)
    Writer(redis.url, measures=MEASURES)
    writer = Writer(redis.url, measures=MEASURES, join={"window_seconds": 86_400})
    writer.write([{"type": "click", "ad_id": "봄", "impression_id": "slow", "ts": NOW}])
    assert stored(writer.store) == COUNTS


def test_a_queued_step_of_the_old_join_is_applied(redis):
    restore(redis.client)
    reference, at = ad_reference("봄"), float(NOW)

    def row(impression_id, is_click):
        return digests([impression_id]).tobytes() + (NOW * 8 + is_click).to_bytes(6, "little") + reference

    header = {"kind": "join", "work": 6, "ids": ["봄"], "campaigns": [""], "events": 4, "measures": [], "join": {}}
    header["limits"] = {"ads": 1000, "campaigns": 1000, "rejects": 1000, "sightings": 256}
    two_impressions = struct.pack("<13d", 2, 0, at, at, 0, 2, 2, 2, 0, 0, 0, 0, 2)
    rows = [row("new", 0), row("new", 1), row("open", 0), row("open", 1)]
    redis.client.rpush("betastream:{0}:pending", b"".join([msgpack.encode(header), two_impressions, reference, *rows]))
    writer = Writer(redis.url, measures=MEASURES)
    writes.apply_queued_steps(writer.store)
    assert stored(writer.store) == COUNTS | {"봄": (3, 3)}
