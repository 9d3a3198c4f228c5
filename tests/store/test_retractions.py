import json
from collections import Counter
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.counts.retractions import without_retracted
from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.settings import Settings, limits
from betastream.store.archive import export_store
from betastream.store.erasing import erase
from betastream.store.importing import import_store
from betastream.store.marks import STORED_MARK_BYTES
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from betastream.store.waiting import forget_stray_retractions
from tests.history_model import cells_as_ads, stored_cells, stored_history, tallied
from tests.servers.product import command
from tests.support import NOW, Writer, by_ad, stored

HOUR, DAY = 3_600_000, 86_400_000
MAPPING = {"retraction_types": ["invalid*"], "click_types": ["*click"], "segments": {"placement": "slot"}}
SALES = {"sales": {"kind": "count", "event": "sale"}}
SHOWN = {"type": "impression", "ad_id": "a", "impression_id": "x", "slot": "top", "ts": NOW - DAY}
CLICK = {"type": "click", "ad_id": "a", "impression_id": "x", "ts": NOW - DAY + 1000}
REPORTED = {"type": "invalid_click", "ad_id": "a", "impression_id": "x", "ts": NOW}
TODAY = {"ad_id": "a", "slot": "side", "impressions": 100, "clicks": 5, "ts": NOW}


def waiting(writer):
    return read_status(writer.store).totals["waiting"]


def retracted(counts):
    return +Counter(dict(zip(counts.ids, counts.retracted_clicks, strict=True)))


@st.composite
def traffic(draw):
    """Events in any order, what each cell must have by kind and time, and its retracted clicks."""
    events, counted, taken = [], Counter(), Counter()
    for number in range(draw(st.integers(1, 8))):
        place = {"ad_id": draw(st.sampled_from("ab")), "slot": draw(st.sampled_from(["top", "side"]))}
        place["ts"] = NOW - draw(st.integers(0, 70)) * HOUR
        cell, named = (place["ad_id"], f"placement={place['slot']}"), {"impression_id": f"i{number}"}
        way = draw(st.sampled_from(["valid", "by time", "by id", "by id alone"]))
        if way == "by time":
            events += [place | {"click": 1}, place | {"type": "invalid"}]
        else:
            events += [place | named | {"type": "impression"}, place | named | {"type": "click", "slot": "wrong"}]
        if way.startswith("by id"):
            told = {"ad_id": place["ad_id"], "slot": "side"} if way == "by id" else {}
            events += [named | told | {"type": "invalid", "ts": NOW}] * draw(st.integers(1, 2))
        counted[cell, "impression", place["ts"]] += 1
        counted[cell, "click", place["ts"]] += way == "valid"
        taken[cell] += way != "valid"
    return draw(st.permutations(events)), +counted, +taken


@settings(max_examples=100)
@given(traffic(), st.integers(1, 6))
def test_streams_and_files_take_each_click_from_its_cell_day_and_hour_in_any_order(redis, tmp_path, made, batch):
    redis.client.flushall()
    events, counted, taken = made
    writer = Writer(redis.url, mapping=MAPPING, join={"lateness_seconds": 100 * 86_400})
    for start in range(0, len(events), batch):
        writer.write(events[start : start + batch])
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    reading = read_file(FileRequest(path), writer.settings)
    of_file = without_retracted(reading.counts, reading.retractions, {})

    expected, of_store = tallied(counted, days=35), read_all_ads(writer.store)
    latest_hours = {key: count for key, count in expected["hour"].items() if key[1] > NOW / 1000 - 47 * 3600}
    for cells in (stored_cells(writer.store), cells_as_ads(of_file)):
        found = stored_history(writer.store, counts=cells)
        assert (found["day"], retracted(cells)) == (expected["day"], taken)
        assert {key: count for key, count in found["hour"].items() if key[1] > NOW / 1000 - 47 * 3600} == latest_hours
    assert (by_ad(of_store), retracted(of_store), waiting(writer)) == (by_ad(of_file), retracted(of_file), 0)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_an_id_finds_its_click_after_the_join_has_forgotten_it(redis, order):
    writer = Writer(redis.url, mapping=MAPPING, measures=SALES).write([TODAY])
    for position in order:
        writer.write([[SHOWN, CLICK, REPORTED][position]])
    redis.client.delete(writer.store.home.key("open_ids"))
    writer.write([REPORTED])
    counts = read_all_ads(writer.store, SALES)
    assert (by_ad(counts), retracted(counts), counts.samples["sales"][0, 0]) == ({"a": (101, 5)}, {"a": 1}, 5)
    expected = {("a", "impression", SHOWN["ts"]): 1, ("a", "impression", NOW): 100, ("a", "click", NOW): 5}
    assert stored_history(writer.store) == tallied(expected)
    assert counts.recent(NOW)[0][0] == pytest.approx([5, 5, 5])
    assert read_status(writer.store).group("skipped") == {"duplicate": 1}


def test_a_click_from_before_a_reset_takes_none_of_the_new_ones(redis):
    writer = Writer(redis.url, mapping=MAPPING).write([SHOWN, CLICK, TODAY, TODAY | {"type": "invalid", "clicks": 2}])
    erase(writer.store, writer.settings, "reset", ["a"])
    assert read_status(writer.store).totals["retracted"] == 0
    writer.write([TODAY, REPORTED, TODAY | {"type": "invalid", "clicks": 1, "ts": NOW - HOUR}])
    assert (stored(writer.store), waiting(writer)) == ({"a": (100, 5)}, 2)
    erase(writer.store, writer.settings, "remove", ["a"])
    assert waiting(writer) == 0
    forget_stray_retractions(writer.store)
    assert (waiting(writer), redis.client.exists(*map(writer.store.home.key, ["waiting", "retracted"]))) == (0, 0)


def test_an_export_keeps_what_waits_and_what_is_remembered(redis, tmp_path):
    early = TODAY | {"ad_id": "b", "type": "invalid", "clicks": 2}
    writer = Writer(redis.url, mapping=MAPPING).write([SHOWN, CLICK, TODAY, REPORTED, early])
    export_store(writer.store, tmp_path / "store.gz")
    import_store(redis.client, Settings(store={"prefix": "copy", "shards": 3}), tmp_path / "store.gz")
    copy = Writer(redis.url, mapping=MAPPING, store={"prefix": "copy"}).write([REPORTED, TODAY | {"ad_id": "b"}])
    assert stored(copy.store) == {"a": (101, 5), "b": (100, 3)}
    assert retracted(stored_cells(copy.store)) == {("a", "placement=top"): 1, ("b", "placement=side"): 2}


def test_clicks_are_remembered_only_where_retractions_are_read_and_only_for_a_time(redis):
    plain = Writer(redis.url, store={"prefix": "plain"}).write([SHOWN, CLICK])
    assert not redis.client.exists(plain.store.home.key("clicked_ids"))
    writer = Writer(redis.url, mapping=MAPPING).write([SHOWN, CLICK, CLICK | {"impression_id": "y"}, REPORTED])
    key = writer.store.home.key("clicked_ids")
    for days, left in ((limits.CLICK_MEMORY_DAYS - 1, 2), (2, 1), (limits.RETRACTION_MEMORY_DAYS, 0)):
        for digest, entry in redis.client.hgetall(key).items():
            marks = [entry[at : at + STORED_MARK_BYTES] for at in range(0, len(entry), STORED_MARK_BYTES)]
            older = [mark[:-2] + (int.from_bytes(mark[-2:], "little") - days).to_bytes(2, "little") for mark in marks]
            redis.client.hset(key, digest, b"".join(older))
        writer.write([])
        assert redis.client.hlen(key) == left


def test_a_vendors_files_take_each_click_once(redis, tmp_path):
    writer = Writer(redis.url, mapping=MAPPING, history={"time_zone": "America/New_York"})
    writer.write([SHOWN, CLICK, TODAY, TODAY | {"ts": NOW - 2 * DAY}])

    def load(text, *flags):
        (path := tmp_path / f"{len(text)}.csv").write_text(text)
        done = command("load", path, "--retractions", "--redis", redis.url, *flags)
        return done.stdout or done.stderr

    assert load("Impression ID,Type\nx,bot\nx,bot\n") == "Clicks taken back: 1\n"
    assert "Already retracted: 1" in load("Ad;Click ID;Date\na;x;31/12/2026\n")
    totals = (
        "Date,Ad,Slot,Placement,Clicks,Invalid clicks\n2026-12-29,a,,side,5,3\n2026-12-28,A,,,5,1\n2026-12-31,a,,,5,0\n"
    )
    assert load(totals).splitlines() == [
        "Clicks taken back: 3",
        "Waiting, since their ad has no such click on that day: 1",
        "The store does not have ads such as 'A'.",
    ]
    assert "already loaded" in load(totals)
    for text, cause in {
        totals + "\n": "keep only its rows --after 2026-12-29, or",
        "Time,Ad\n2026-12-28 20:00,A\n": "'A' has already had retractions on 2026-12-28",
        "Date,Ad,Clicks,SIVT\n2026-12-31,a,5,2\n": "with --clicks",
        "When,Ad\n2026-12-31,a\n": "--time names its column",
        "Reporting starts,Reporting ends,Ad\n2026-12-25,2026-12-31,a\n": "rows for several days",
    }.items():
        assert cause in load(text)
    days = {(day.day, kind): n for (_, day, kind), n in stored_history(writer.store)["day"].items() if kind == "click"}
    assert (days, stored(writer.store)) == ({(29, "click"): 2, (31, "click"): 5}, {"a": (201, 7)})
    assert by_ad(stored_cells(writer.store))["a", "placement=side"] == (200, 7)
    assert command("prune", "--idle", "900d", "--redis", redis.url).returncode == 0
    assert waiting(writer) == 0


def test_no_valid_click_is_taken_for_one_that_never_counted_or_whose_day_is_unknown(redis):
    writer = Writer(redis.url, mapping=MAPPING, join={"require_impression": True}).write([TODAY])
    writer.write([CLICK | {"ts": NOW}]).write([REPORTED])
    assert stored(writer.store) == {"a": (100, 5)}
    writer.write([{"type": "invalid", "ad_id": "a", "impression_id": "y"}])
    assert stored(writer.store) == {"a": (100, 4)}
    assert stored_history(writer.store) == tallied({("a", "impression", NOW): 100, ("a", "click", NOW): 5})
