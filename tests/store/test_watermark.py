"""When the join forgets ids, and what becomes of events that come after that."""

import pytest

from betastream.store.status import read_status
from tests.store.test_join import HOUR, clicked, outlast, shown, tallies
from tests.support import NOW, Writer, stored


def hours_of_impressions(first, last, per_hour=1000, name="id"):
    return [shown(f"{name}-{number}", hours=number / per_hour) for number in range(first * per_hour, last * per_hour)]


def open_ids(writer):
    """After a few empty batches, since each forgets only a few thousand."""
    for _ in range(5):
        writer.write([])
    return read_status(writer.store).open_impression_ids


def idle(writer, *turns):
    """Two minutes in which each partition is at its end and gets its events every 40 seconds."""
    for _ in range(3):
        writer.pass_time(40)
        for partition, log in enumerate(turns):
            writer.write(log, partition=partition, at_end=True)
    return read_status(writer.store).open_impression_ids


def test_large_batches_leave_only_the_window_and_the_lateness_behind(redis):
    log = [make(f"id-{at}", f"ad-{at % 4000}", at / 1000) for at in range(12_000) for make in (shown, clicked)]
    writer = Writer(redis.url).write(log)
    assert 2000 <= open_ids(writer) < 2100
    assert set(stored(writer.store).values()) == {(3, 3)}


@pytest.mark.parametrize("wrong_time", [None, NOW + 9000 * HOUR, NOW, 1000])
@pytest.mark.parametrize("every", [1000, 3])
@pytest.mark.parametrize("batch", [11, 100, 3000])
def test_wrong_times_in_a_backfill_cost_nothing_whatever_the_batches(redis, wrong_time, every, batch):
    log = []
    for number, event in enumerate(hours_of_impressions(0, 5, 200)):
        log.append(event | {"ts": wrong_time} if number % every == 10 % every else event)
        if number % 10 == 9 and number > 100 and (number - 99) % every != 10 % every:
            log.append(clicked(f"id-{number - 99}", None, number / 200))
    writer = Writer(redis.url)
    for start in range(0, len(log), batch):
        writer.write(log[start : start + batch])
    assert stored(writer.store) == {"a": (1000, len(log) - 1000)}
    assert tallies(writer).keys() <= ({"unchecked"} if wrong_time == 1000 else set())


def test_where_every_time_is_wrong_kafkas_moves_the_watermark(redis):
    writer = Writer(redis.url)
    for day in range(3):
        log = [shown(f"{day}-{each}", hours=90_000) for each in range(200)]
        writer.write(log, timestamp=NOW + (day - 2) * 24 * HOUR)
    assert open_ids(writer) == 200


@pytest.mark.parametrize("ad", ["a", None])
def test_clicks_from_a_slow_clock_find_their_impressions(redis, ad):
    writer = Writer(redis.url, partitions=2)
    for hour in range(8):
        writer.write(hours_of_impressions(hour, hour + 1), at_end=True)
        slow = [clicked(f"id-{number}", ad, number / 1000 - 3) for number in range(hour * 1000, hour * 1000 + 1000, 50)]
        idle(writer.write(slow * 2, partition=1, at_end=True), [], [])
    assert (stored(writer.store), tallies(writer)) == ({"a": (8000, 160)}, {"duplicate": 160})
    assert read_status(writer.store).open_impression_ids < 2200


@pytest.mark.parametrize("hours_behind", [8, 50_000])
def test_a_slow_click_outlasts_a_jump_of_the_watermark(redis, hours_behind):
    writer = Writer(redis.url)
    writer.write([shown(None, "a")] * 200 + [clicked("x", None, hours=-hours_behind)]).write([])
    assert stored(writer.write([shown("x", "a")]).store) == {"a": (201, 1)}


def test_a_replay_in_which_every_click_is_in_the_wrong_time_zone(redis):
    writer = Writer(redis.url, partitions=2)
    for hour in range(20):
        writer.write([clicked(f"id-{hour}-{number}", None, hours=hour - 8) for number in range(200)], partition=1)
    for hour in range(20):
        writer.write([shown(f"id-{hour}-{number}", hours=hour) for number in range(200)], partition=0)
    assert stored(writer.store) == {"a": (4000, 4000)}
    # The clicks' partition is at hour 11, so with the window and the lateness the hours from 9 to 19 stay.
    assert open_ids(writer) == 11 * 200


def test_events_too_late_to_check_count_once_and_are_tallied(redis):
    writer = outlast(Writer(redis.url).write([shown("x"), shown("y")]))
    writer.write([shown("x"), clicked("y"), clicked("z", None)]).write([shown("x"), clicked("y")])
    assert stored(writer.store) == {"a": (3, 1)}
    assert tallies(writer) == {"unchecked": 2, "orphan": 1, "duplicate": 2}


def test_raising_the_lateness_takes_effect_on_a_live_store(redis):
    assert open_ids(Writer(redis.url).write(hours_of_impressions(0, 5))) < 2200
    writer = Writer(redis.url, join={"lateness_seconds": 10 * 3600}).write(hours_of_impressions(5, 12))
    assert open_ids(writer) > 9000
    writer.write([shown("id-5000", hours=5), clicked("id-5001", None, 5.1)])
    assert (stored(writer.store), tallies(writer)) == ({"a": (12_000, 1)}, {"duplicate": 1})


def test_at_the_limit_the_oldest_ids_go_and_events_still_count(redis):
    writer = Writer(redis.url, join={"max_ids": 500})
    for hour in range(2):
        writer.write(hours_of_impressions(hour, hour + 1))
    assert 400 < open_ids(writer) <= 500
    writer.write([shown("id-1999", hours=1.999), clicked("id-1998", None, 2)])
    assert stored(writer.store) == {"a": (2000, 1)}
    # Half an hour of ids was forgotten early, so that much of the next hour may have had its copies among them.
    assert tallies(writer) == {"duplicate": 1, "unchecked": pytest.approx(500, abs=20)}


def test_a_partition_that_cannot_be_read_holds_the_watermark_but_not_for_ever(redis):
    writer = Writer(redis.url, partitions=2).write(hours_of_impressions(0, 10), at_end=True)
    writer.write([], partition=1).pass_time(1800)
    assert idle(writer, []) == 10_000
    writer.write([clicked("id-0", None)], partition=1)
    assert stored(writer.store) == {"a": (10_000, 1)}
    assert idle(writer.pass_time(7200), []) < 2200


def test_time_without_any_worker_does_not_count_against_a_partition(redis):
    writer = Writer(redis.url, partitions=2).write([], partition=1).pass_time(86_400)
    redis.client.hincrby(writer.store.home.key("meta"), "committed_at", -86_400_000)
    assert open_ids(writer.write(hours_of_impressions(0, 10))) == 10_000


def test_an_empty_partition_follows_the_others_after_a_while(redis):
    writer = Writer(redis.url, partitions=2).write([], partition=1, at_end=True)
    assert open_ids(writer.write(hours_of_impressions(0, 10))) == 10_000
    idle(writer, [], [])
    assert open_ids(writer) < 2200


def test_an_empty_partition_does_not_make_a_catch_up_hold_its_backlog(redis):
    writer = Writer(redis.url, partitions=2)
    for hour in range(10):
        writer.write([], partition=1, at_end=True).write(hours_of_impressions(hour, hour + 1), old_records=True)
        assert read_status(writer.store).open_impression_ids < 2200


@pytest.mark.parametrize(("time_ms", "events"), [(1000, 1), (1000, 1500), (NOW - 9000 * HOUR, 20)])
def test_a_partition_with_old_times_does_not_stop_expiry(redis, time_ms, events):
    writer = Writer(redis.url, partitions=2)
    for hour in range(8):
        writer.write(hours_of_impressions(hour, hour + 1), at_end=True)
        old = [shown(f"old-{hour}-{number}") | {"ts": time_ms + hour} for number in range(events)]
        held = idle(writer.write(old, partition=1, at_end=True), [], [])
    assert held < 2200 + 3 * events
    assert stored(writer.store) == {"a": (8000 + 8 * events, 0)}


@pytest.mark.parametrize("after_restart", [False, True])
def test_a_partition_with_todays_times_does_not_take_a_replay_along(redis, after_restart):
    writer = Writer(redis.url, partitions=2).write(hours_of_impressions(0, 1), at_end=True)
    live = [shown(f"live-{number}") | {"ts": NOW} for number in range(100)]
    if after_restart:
        writer.write(live, partition=1, old_records=True)
    else:
        idle(writer, [], live)
    assert stored(writer.write([shown("id-0"), clicked("id-1", None)]).store) == {"a": (1100, 1)}


def test_a_worker_with_other_topics_leaves_their_partitions_alone(redis):
    clicks = Writer(redis.url, topic="clicks").write([])
    impressions = Writer(redis.url, topic="impressions").write(hours_of_impressions(0, 10), at_end=True)
    assert idle(impressions, []) == 10_000
    clicks.write([clicked(f"id-{number}", None, number / 1000) for number in range(0, 9600, 10)])
    assert (stored(clicks.store), tallies(clicks)) == ({"a": (10_000, 960)}, {})
    idle(impressions.pass_time(7300), [])
    assert list(read_status(clicks.store).partitions) == ["impressions:0"]
