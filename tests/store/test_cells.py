import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.settings import Settings, limits
from betastream.store import writes
from betastream.store.archive import export_store
from betastream.store.erasing import erase, forget_empty_segments
from betastream.store.importing import import_store
from betastream.store.segment_places import placed_segments
from tests.history_model import cells_as_ads, stored_cells, stored_history, tallied
from tests.support import NOW, Writer, by_ad, stored

HOUR = 3_600_000
MAPPING = {"segments": {"placement": "slot.name", "device": "device"}}
PLACES = st.fixed_dictionaries(
    {}, optional={"slot": st.sampled_from([{"name": "top"}, {"name": "옆=1"}]), "device": st.sampled_from(["pc", 7])}
)


def counts_of(cells):
    return {cell: counts for cell, counts in by_ad(cells).items() if any(counts)}


def cell_of(event):
    segments = [f"device={event['device']}"] if "device" in event else []
    return (event["ad_id"], *segments, *([f"placement={event['slot']['name']}"] if "slot" in event else []))


@st.composite
def traffic(draw):
    """Events in any order, and what each cell must have by kind and time. A click with an id may tell any segment."""
    events, counted = [], Counter()
    for number in range(draw(st.integers(1, 12))):
        shown = {"ad_id": draw(st.sampled_from("ab")), "ts": NOW - draw(st.integers(0, 70)) * HOUR} | draw(PLACES)
        way = draw(st.sampled_from(["totals", "joined", "nameless", "unmatched", "unclicked"]))
        click = {"type": "click", "impression_id": f"i{number}", "ts": shown["ts"] + 60_000}
        impression = shown | {"type": "impression", "impression_id": f"i{number}"}
        own = {
            "totals": [shown | {"impressions": 1, "clicks": 1, "ts": click["ts"]}],
            "joined": [impression, click | {"ad_id": shown["ad_id"]} | draw(PLACES)],
            "nameless": [impression, click],
            "unmatched": [shown | click],
            "unclicked": [impression],
        }[way]
        events += own * (1 if way == "totals" else draw(st.integers(1, 2)))
        if len(cell_of(shown)) > 1:
            counted[cell_of(shown), "impression", own[0]["ts"]] += way != "unmatched"
            counted[cell_of(shown), "click", click["ts"]] += way != "unclicked"
    return draw(st.permutations(events)), +counted


def totals(counted):
    kinds = Counter()
    for (cell, kind, _), count in counted.items():
        kinds[cell, kind] += count
    return {cell: (kinds[cell, "impression"], kinds[cell, "click"]) for cell, _ in list(kinds)}


@settings(max_examples=150)
@given(traffic(), st.sampled_from([1, 3]), st.integers(1, 8))
def test_cells_match_a_plain_tally_in_any_order_with_copies_and_crashes(redis, made, shards, batch):
    redis.client.flushall()
    events, counted = made
    if shards > 1:
        ads = {each["impression_id"]: each["ad_id"] for each in events if each.get("type") == "impression"}
        events = [{"ad_id": ads.get(each.get("impression_id"))} | each for each in events]
    writer = Writer(redis.url, mapping=MAPPING, store={"shards": shards}, join={"lateness_seconds": 10**7})
    for start in range(0, len(events), batch):
        if shards > 1:
            writes.write_shards(writer.store, writer.writes(events[start : start + batch])[:1])
        writer.write(events[start : start + batch])

    cells = stored_cells(writer.store)
    assert counts_of(cells) == totals(counted)
    assert stored_history(writer.store, counts=cells)["day"] == tallied(counted)["day"]


@settings(max_examples=100)
@given(traffic())
def test_a_file_gives_the_same_cells(tmp_path, made):
    events, counted = made
    events = [*events, {"ad_id": "c", "type": "impression", "ts": NOW}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    reading = read_file(FileRequest(tmp_path / "log.jsonl"), Settings(mapping=MAPPING))
    assert counts_of(cells_as_ads(reading.counts)) == totals(counted)


def shown(ad, device, impressions=1, **more):
    return {"ad_id": ad, "device": device, "impressions": impressions, "clicks": 0, **more}


def test_values_past_the_limit_are_other_in_every_shard_and_the_frequent_ones_come_first(redis):
    writer = Writer(redis.url, mapping=MAPPING, store={"shards": 3, "max_segment_values": 2})
    writer.write([shown("a", "rare"), *[shown("a", "pc"), shown("b", " tv ")] * 2])
    writer.write([shown("d", "late"), shown("d", "pc"), shown("d", "x" * 300), shown("d", ["a list"])])
    assert counts_of(stored_cells(writer.store)) == {
        ("a", "device=__other__"): (1, 0),
        ("a", "device=pc"): (2, 0),
        ("b", "device=tv"): (2, 0),
        ("d", "device=__other__"): (2, 0),
        ("d", "device=pc"): (1, 0),
    }
    assert stored(writer.store)["d"] == (4, 0)

    erase(writer.store, writer.settings, "remove", ["b"])
    forget_empty_segments(writer.store)
    assert placed_segments(writer.store) == {"device=pc"}


@pytest.mark.parametrize("joined", [False, True])
def test_past_the_limits_on_cells_the_ad_still_counts(redis, monkeypatch, joined):
    monkeypatch.setattr(limits, "CELLS_PER_AD", 3)
    writer = Writer(redis.url, mapping=MAPPING, store={"max_cells": 5, "max_ads": 2})
    for ad in "acb":
        writer.write([shown(ad, number, impression_id=f"{ad}{number}" * joined) for number in range(4)])
    assert stored(writer.store) == {"a": (4, 0), "c": (4, 0)}
    assert Counter(cell[0] for cell in stored_cells(writer.store).ids) == {"a": 3, "c": 2}


def test_cells_are_exported_imported_and_erased_with_their_ads(redis, tmp_path):
    writer = Writer(redis.url, mapping=MAPPING)
    times = (NOW - 30 * HOUR, NOW)
    writer.write([shown(ad, device, 5, ts=time) for ad in "abcdef" for device in ("pc", "tv") for time in times])
    before = stored_history(writer.store, counts=stored_cells(writer.store))
    export_store(writer.store, tmp_path / "all.gz")

    other = Settings(redis=redis.url, store={"prefix": "other", "shards": 3})
    imported = import_store(redis.client, other, tmp_path / "all.gz")
    assert stored_history(imported, counts=stored_cells(imported)) == before
    assert placed_segments(imported) == {"device=pc", "device=tv"}
    erase(imported, other, "reset", list("abc"))
    erase(imported, other, "remove", list("de"))
    assert counts_of(stored_cells(imported)) == {("f", "device=pc"): (10, 0), ("f", "device=tv"): (10, 0)}
    for name, fields in {"cells": 2, "cell_buckets": 2, "ad_cells": 1}.items():
        assert sum(redis.client.hlen(shard.key(name)) for shard in imported.shards) == fields

    moved = Settings(redis=redis.url, store={"prefix": "moved"}, history={"time_zone": "Asia/Tokyo"})
    cells = stored_cells(import_store(redis.client, moved, tmp_path / "all.gz"))
    assert (cells.impressions.sum(), cells.days.impressions.sum()) == (120, 0)


def test_segments_can_be_added_to_a_running_store_and_cost_nothing_before(redis):
    Writer(redis.url).write([shown("a", "pc", 10), shown("a", "pc", impression_id="x")])
    assert not [
        key for key in redis.client.scan_iter() if b"cell" in key or key.endswith((b"segments", b"combinations"))
    ]
    writer = Writer(redis.url, mapping=MAPPING)
    writer.write([shown("a", "pc", 3), {"type": "click", "impression_id": "x", "device": "pc"}])
    assert stored(writer.store) == {"a": (14, 1)}
    assert counts_of(stored_cells(writer.store)) == {("a", "device=pc"): (3, 0)}
