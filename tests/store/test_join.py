import time

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.store import ledger
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from tests import join_model
from tests.support import NOW, Writer, stored

HOUR = 3_600_000
START = NOW - 1000 * HOUR


def shown(impression_id, ad="a", hours=0):
    return {"type": "impression", "ad_id": ad, "impression_id": impression_id, "ts": START + int(hours * HOUR)}


def clicked(impression_id, ad="a", hours=0):
    return shown(impression_id, ad, hours) | {"type": "click"}


def skipped(writer):
    return read_status(writer.store).group("skipped")


def events(ads):
    shared = {"impression_id": st.sampled_from("xyz"), "ts": st.integers(0, 16).map(lambda at: START + at * HOUR // 4)}
    named = shared | {"ad_id": st.sampled_from(["a", "b", "한"])}
    return st.one_of(
        st.fixed_dictionaries(named | {"type": st.just("impression")}),
        st.fixed_dictionaries(named | {"click": st.integers(0, 1)}),
        st.fixed_dictionaries(shared | {"type": st.just("click"), "ad_id": st.sampled_from(ads)}),
    )


@settings(max_examples=250)
@given(st.data(), st.sampled_from([1, 1, 3]), st.sampled_from([0, 1, 5]))
def test_any_order_batches_copies_and_crashes_match_the_model(redis, data, shards, lateness_hours):
    redis.client.flushall()
    options = {"store": {"shards": shards}, "join": {"lateness_seconds": lateness_hours * 3600}}
    distinct = data.draw(st.lists(events(["a", "b", None] if shards == 1 else ["a", "b"]), min_size=1, max_size=14))
    logs = [data.draw(st.lists(st.sampled_from(distinct), max_size=14)) for _ in range(2)]
    writer = Writer(redis.url, partitions=2, **options)
    while unread := [number for number, log in enumerate(logs) if writer.position(number) < len(log)]:
        number = data.draw(st.sampled_from(unread))
        batch = logs[number][writer.position(number) :]
        if data.draw(st.booleans()):
            ledger.commit(writer.store, writer.commits(batch[: data.draw(st.integers(1, 9))], number)[:-1])
            writer = Writer(redis.url, partitions=2, **options)
        writer.write(batch[: data.draw(st.integers(1, 9))], partition=number)

    on_time = [event for log in logs for event in join_model.on_time(log, lateness_hours * HOUR)]
    counted, left_out = join_model.join(on_time, HOUR)
    assert stored(writer.store) == join_model.totals(counted)
    counts = read_all_ads(writer.store)
    for kind, decayed in zip(("click", "impression"), counts.recent(START + 4 * HOUR), strict=True):
        for ad, sums in zip(counts.ids, decayed, strict=True):
            ages = np.array([START + 4 * HOUR - at for *what, at in counted if what == [ad, kind]]) / 1000
            np.testing.assert_allclose(sums, [(0.5 ** (ages / life)).sum() for life in (300, 3600, 86_400)], atol=1e-9)

    for number in range(2):
        writer.write([shown(f"end-{number}", "end", 100)], partition=number)
    left_out["late"] = sum(map(len, logs)) - len(on_time)
    assert skipped(writer) == +left_out
    assert read_status(writer.store).open_impression_ids == 2


def test_double_clicks_and_retried_pixels_count_once(redis):
    writer = Writer(redis.url).write([clicked("x", None), clicked("x", None)]).write([shown("x")] * 3)
    assert stored(writer.store) == {"a": (1, 1)}
    assert skipped(writer) == {"duplicate": 3}


def test_events_without_an_id_or_with_the_join_off_count_as_they_come(redis):
    writer = Writer(redis.url).write([shown(None), clicked(None), clicked("")])
    assert stored(writer.store) == {"a": (1, 2)}
    writer = Writer(redis.url, join={"enabled": False}).write([shown("x"), shown("x"), clicked("y")])
    assert stored(writer.store) == {"a": (3, 3)}


def test_a_click_without_an_ad_needs_one_shard(redis):
    writer = Writer(redis.url, store={"shards": 2}).write([shown("x"), clicked("x", None)])
    assert read_status(writer.store).group("rejected") == {"click_without_ad": 1}


def test_an_unread_partition_holds_the_state_and_an_idle_one_lets_go(redis):
    writer = Writer(redis.url, partitions=2, join={"idle_seconds": 0.01})
    writer.write([shown("x"), shown("y"), clicked("lost"), shown("z", hours=50)])
    writer.write([clicked("x", hours=0.5)], partition=1)
    assert (stored(writer.store), skipped(writer)) == ({"a": (3, 1)}, {})
    for _ in range(3):
        time.sleep(0.02)
        writer.write([], partition=1, at_end=True)
    assert read_status(writer.store).open_impression_ids == 1
    writer.write([shown("x", hours=0.6), clicked("y", hours=0.6)], partition=1)
    assert (stored(writer.store), skipped(writer)) == ({"a": (3, 1)}, {"orphan": 1, "late": 2})


def test_one_time_far_ahead_makes_nothing_late_and_all_of_them_still_expire(redis):
    writer = Writer(redis.url).write(
        [shown("x"), shown("future", hours=90_000), clicked("x")], timestamp=NOW - 99 * HOUR
    )
    assert stored(writer.store) == {"a": (2, 1)}
    for day in range(3):
        writer.write(
            [shown(f"{day}-{each}", hours=90_000) for each in range(200)], timestamp=NOW + (day - 2) * 24 * HOUR
        )
    assert read_status(writer.store).open_impression_ids == 200


def test_large_batches_leave_only_the_window_behind(redis):
    log = [make(number, f"ad-{number % 4000}", number / 1000) for number in range(12_000) for make in (shown, clicked)]
    writer = Writer(redis.url).write(log)
    for _ in range(5):
        writer.write([])
    assert set(stored(writer.store).values()) == {(3, 3)}
    assert 2000 <= read_status(writer.store).open_impression_ids < 2100


def test_limits_on_ads_and_on_one_id_are_counted_refusals(redis):
    writer = Writer(redis.url, store={"max_ads": 300})
    writer.write([shown("same", f"ad-{number}") for number in range(300)]).write(
        [shown("y", "new"), clicked("y", "new")]
    )
    status = read_status(writer.store)
    assert (status.totals["impressions"], status.totals["clicks"]) == (256, 0)
    assert status.group("rejected") == {"impression_id_overused": 44, "too_many_ads": 1}


def test_a_producer_whose_clock_also_fools_kafka_makes_nothing_late(redis):
    writer, now = Writer(redis.url), time.time() * 1000
    writer.write([shown("ahead") | {"ts": now + 24 * HOUR}], timestamp=now + 24 * HOUR)
    writer.write([shown("microseconds") | {"ts": None}], timestamp=now * 1000)
    writer.write([shown(number) | {"ts": now} for number in range(9)], timestamp=now)
    assert stored(writer.store) == {"a": (11, 0)} and read_status(writer.store).last_event_ms < now + HOUR


def test_a_batch_of_very_many_campaigns(redis):
    log = [shown(number, number) | {"campaign": number} for number in range(9000)]
    writer = Writer(redis.url).write([*log, {"type": "page_view", "campaign": "unused"}])
    assert len(stored(writer.store)) == redis.client.scard(writer.store.home.key("campaigns")) == 9000
