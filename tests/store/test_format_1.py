"""A store written by the release that fixed format 1. Neither file in format_1/ may ever be written anew."""

import json
from pathlib import Path

import pytest

from betastream.settings import Settings
from betastream.store import history, ledger
from betastream.store.importing import import_store
from betastream.store.status import read_rejects, read_status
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


def restore(client):
    """keys.json holds each key's type and content, with bytes as Latin-1."""
    for key, (kind, content) in json.loads((FOLDER / "keys.json").read_text()).items():
        name = {"hash": "HSET", "list": "RPUSH", "set": "SADD", "zset": "ZADD"}[kind]
        client.execute_command(name, key, *(part.encode("latin-1") for part in content))


@pytest.mark.parametrize("source", ["keys", "export"])
def test_it_opens_whole_and_counting_goes_on(redis, start, tmp_path, source):
    if source == "keys":
        restore(redis.client)
    else:
        import_store(redis.client, Settings(), FOLDER / "export.gz")
    writer = Writer(redis.url, measures=MEASURES)
    ledger.settle(writer.store)
    assert (stored(writer.store), len(writer.store.shards), writer.position()) == (COUNTS, 2, 24)
    assert ledger.topic_entry(writer.store, "t") == ledger.TopicEntry("kafka-id", {})
    assert [entry.action for entry in history.entries(writer.store).values()] == ["load", "reset", "remove"]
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
    writer.write([{"ad_id": "later", "click": 0, "impression_id": "z"}], timestamp=NOW + 3 * 3_600_000)
    status = read_status(writer.store)
    assert (status.open_impression_ids, status.group("skipped")) == (1, {"duplicate": 3})
