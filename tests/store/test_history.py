from collections import Counter
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import calendar_of
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import writes
from betastream.store.archive import export_store
from betastream.store.byte_formats import STORE_HOUR
from betastream.store.erasing import erase
from betastream.store.importing import import_store
from betastream.store.reads import read_all_ads, read_store_hours
from betastream.store.status import read_status
from tests import join_model
from tests.history_model import stored_history, tallied
from tests.support import NOW, Writer, open_store, stored

HOUR, DAY = 3_600_000, 86_400_000
# Berlin's clocks went back at this time, and New York's a week later.
CLOCK_CHANGE = int(datetime.fromisoformat("2026-10-25T01:00Z").timestamp() * 1000)
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kathmandu"]
TIMES = st.one_of(
    st.integers(-16, 16).map(lambda at: CLOCK_CHANGE + at * HOUR // 4),
    st.integers(-60, 60).map(lambda at: CLOCK_CHANGE + at * HOUR - 1),
    st.integers(-40, 12).map(lambda at: CLOCK_CHANGE + at * DAY + 3 * HOUR),
)
ADS = st.sampled_from(["a", "b", "한"])
TOTALS = st.fixed_dictionaries(
    {"ad_id": ADS, "ts": TIMES, "impressions": st.sampled_from([0, 1, 300, 10**12]), "clicks": st.integers(1, 3)}
)
JOINED = st.fixed_dictionaries(
    {
        "ad_id": ADS,
        "ts": TIMES,
        "type": st.sampled_from(["impression", "click"]),
        "impression_id": st.sampled_from("xy"),
    }
)


def counted_clicks(events):
    """The time of the earliest click that counts, for each impression id and ad."""
    earliest = {}
    for name in "xy":
        own = [each for each in events if each.get("impression_id") == name and each["type"] != "invalid"]
        clicks = [(time, ad) for ad, kind, time in join_model.join(own, 5 * HOUR)[0] if kind == "click"]
        earliest |= {(name, ad): time for time, ad in sorted(clicks, reverse=True)}
    return earliest


def retractions_of(log):
    """One with an impression id may state any time and come twice. One without states its click's time."""
    by_id = [
        st.lists(TIMES.map(lambda time, own={"ad_id": ad, "impression_id": name}: own | {"ts": time}), max_size=2)
        for name, ad in counted_clicks(log)
    ]
    of_totals = [
        st.integers(0, each["clicks"]).map(lambda clicks, own=each: [own | {"clicks": clicks}] if clicks else [])
        for each in log
        if "clicks" in each
    ]
    return st.tuples(*by_id, *of_totals).map(
        lambda lists: [each | {"type": "invalid"} for own in lists for each in own]
    )


def retracted_clicks(events):
    retractions = [each for each in events if each.get("type") == "invalid"]
    named = {(each.get("impression_id"), each["ad_id"]) for each in retractions}
    clicks = Counter((ad, "click", time) for (name, ad), time in counted_clicks(events).items() if (name, ad) in named)
    for each in retractions:
        clicks[each["ad_id"], "click", each["ts"]] += each.get("clicks", 0)
    return clicks


def plain_tally(events, **options):
    retracted, events = retracted_clicks(events), [each for each in events if each.get("type") != "invalid"]
    counted = Counter(join_model.join([each for each in events if "type" in each], 5 * HOUR)[0])
    last_ms = {}
    for each in events:
        last_ms[each["ad_id"]] = max(last_ms.get(each["ad_id"], 0), each["ts"])
        for kind in ("impression", "click"):
            counted[each["ad_id"], kind, each["ts"]] += each.get(f"{kind}s", 0)
    return tallied(counted - retracted, last_ms, **options)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(ZONES), st.sampled_from([2, 35]), st.sampled_from([1, 3]))
def test_buckets_match_a_plain_tally_in_any_order_with_copies_retractions_and_crashes(redis, data, zone, days, shards):
    redis.client.flushall()
    options = {
        "store": {"shards": shards},
        "history": {"days": days, "time_zone": zone},
        "join": {"window_seconds": 5 * 3600, "lateness_seconds": 100 * 86_400},
        "mapping": {"retraction_types": ["invalid"]},
    }
    distinct = data.draw(st.lists(TOTALS | JOINED, min_size=1, max_size=16))
    log = data.draw(st.lists(st.sampled_from(distinct), min_size=1, max_size=30))
    oldest_kept = max(each["ts"] for each in log) / 1000 - days * 86_400
    if data.draw(st.booleans()):
        log = data.draw(st.permutations(log + data.draw(retractions_of(log))))
    writer = Writer(redis.url, **options)
    sizes = st.sampled_from([1, 1, 2, 5, 30])
    while unread := log[writer.position() :]:
        if data.draw(st.booleans()):
            writes.write_shards(writer.store, writer.writes(unread[: data.draw(sizes)])[:-1])
            writer = Writer(redis.url, **options)
        writer.write(unread[: data.draw(sizes)])

    found, expected = stored_history(writer.store, days), plain_tally(log, zone=zone, days=days)
    assert (found["day"], found["hour"]) == (expected["day"], expected["hour"])
    # A copy that counts for nothing can move the store's newest hour on, and with it the oldest that is kept.
    assert found["store"] <= expected["store"]
    assert all(hour <= oldest_kept for hour, _ in expected["store"] - found["store"])
    counts, totals = read_all_ads(writer.store), read_status(writer.store).totals
    retracted = Counter(ad for ad, _, _ in retracted_clicks(log).elements())
    assert +Counter(dict(zip(counts.ids, counts.retracted_clicks, strict=True))) == retracted
    assert (totals["retracted"], totals["waiting"], totals["clicks"]) == (retracted.total(), 0, counts.clicks.sum())


def test_events_too_late_for_the_join_still_reach_their_buckets(redis):
    writer = Writer(redis.url)
    events = [
        {"type": "impression", "ad_id": "a", "impression_id": f"i{at}", "ts": NOW - at * HOUR} for at in range(99)
    ]
    writer.write(events[50:]).write([{"ad_id": "clock", "click": 0, "ts": NOW}] * 200)
    erase(writer.store, writer.settings, "remove", ["clock"])
    for event in events[:50]:
        writer.write([event])
    assert stored_history(writer.store)["day"] == plain_tally(events)["day"]


def test_many_ads_with_full_histories_are_cut_into_steps(redis):
    events = [
        {"ad_id": f"ad-{ad}", "ts": NOW - hours * HOUR, "impressions": ad + hours, "clicks": 1}
        for ad in range(400)
        for hours in range(0, 900, 7)
    ]
    writer = Writer(redis.url)
    assert len(writer.writes(events)[0].steps) > 3
    assert stored_history(writer.write(events).store) == plain_tally(events)


@pytest.mark.parametrize("zone", [*ZONES, "Australia/Lord_Howe", "America/Sao_Paulo", "America/Havana"])
def test_the_calendar_agrees_with_zoneinfo(zone):
    calendar = calendar_of(ZoneInfo(zone))
    times_ms = np.arange(1_514_764_800_000, 1_546_300_800_000, HOUR // 2)
    moments = [datetime.fromtimestamp(each / 1000, ZoneInfo(zone)) for each in times_ms]
    starts = [calendar.start_of_day(day) for day in calendar.day(times_ms).tolist()]
    assert [start.date() for start in starts] == [moment.date() for moment in moments]
    starts_ms = np.array([start.timestamp() * 1000 for start in starts])
    assert (calendar.day(starts_ms) == calendar.day(times_ms)).all()
    assert (calendar.day(starts_ms - 1) == calendar.day(times_ms) - 1).all()


WEEK = [{"ad_id": ad, "ts": NOW - hours * HOUR, "impressions": 9, "clicks": 1} for ad in "abc" for hours in range(170)]


@pytest.mark.parametrize("action", ["reset", "remove", "prune"])
def test_erasing_an_ad_takes_its_history(redis, action):
    writer = Writer(redis.url).write(WEEK)
    erase(writer.store, writer.settings, action, ["a"])
    assert redis.client.hexists(writer.store.home.key("buckets"), "a") is False
    again = [{"ad_id": "a", "ts": NOW - DAY, "impressions": 5, "clicks": 2}]
    found, expected = stored_history(writer.write(again).store), plain_tally(WEEK[170:] + again)
    assert (found["day"], found["hour"]) == (expected["day"], expected["hour"])


def test_an_export_keeps_the_history_and_its_zone_with_any_number_of_shards(redis, tmp_path):
    writer = Writer(redis.url, store={"shards": 3}, history={"time_zone": "Asia/Seoul"})
    writer.write(WEEK[1:]).write(WEEK[:1])
    export_store(writer.store, tmp_path / "store.gz")
    copy = import_store(redis.client, Settings(store={"prefix": "copy", "shards": 2}), tmp_path / "store.gz")
    assert stored_history(copy) == plain_tally(WEEK, zone="Asia/Seoul")


def test_the_time_zone_is_fixed_until_an_import_begins_the_history_anew(redis, tmp_path):
    writer = Writer(redis.url, history={"time_zone": "Asia/Seoul"}).write(WEEK)
    assert open_store(redis.url).time_zone == "Asia/Seoul"
    with pytest.raises(UserError, match="time_zone is UTC but the store's days are in Asia/Seoul"):
        open_store(redis.url, history={"time_zone": "UTC"})

    export_store(writer.store, tmp_path / "store.gz")
    moved = {"store": {"prefix": "moved"}, "history": {"time_zone": "UTC"}}
    import_store(redis.client, Settings(**moved), tmp_path / "store.gz")
    writer = Writer(redis.url, **moved).write(WEEK[:1])
    assert stored(writer.store)["a"] == (171 * 9, 171)
    assert stored_history(writer.store)["day"] == {
        ("a", date(2026, 12, 31), "impression"): 9,
        ("a", date(2026, 12, 31), "click"): 1,
    }


def test_one_shard_may_take_back_the_clicks_that_an_import_gave_to_another(redis):
    store = Writer(redis.url, store={"shards": 2}).store
    for shard, counts in zip(store.shards, [(100, 10), (0, -4)], strict=True):
        redis.client.hset(shard.key("store_hours"), 500_000, STORE_HOUR.pack(*counts))
    hours = read_store_hours(store)
    assert (hours.impressions.tolist(), hours.clicks.tolist()) == ([100], [6])


def test_many_buckets_merge_to_the_sums_of_a_plain_table():
    random, table = np.random.default_rng(1), np.zeros((900, 700))
    parts, new_rows = [], []
    for _ in range(3):
        shown, rows = random.integers(0, 3, table.shape).astype(float), random.permutation(len(table))
        ad, hour = np.nonzero(shown)
        parts.append(Buckets(ad, hour, shown[ad, hour], np.zeros(len(ad))))
        new_rows.append(rows)
        table[rows] += shown
    merged = Buckets.merged(parts, new_rows)
    expected = [*np.nonzero(table), table[table > 0]]
    np.testing.assert_array_equal([merged.ad, merged.number, merged.impressions], expected)
