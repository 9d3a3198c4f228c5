"""Which buckets a file's rows fill."""

from datetime import UTC, date, datetime

import pytest

from tests.history_model import stored_history
from tests.servers.product import command
from tests.support import find_store, open_store, stored

DATES = "date,ad,impressions,clicks\n"
PERIODS = "Reporting starts,Reporting ends,ad,impressions,clicks\n"


def loaded(redis, tmp_path, text, *flags):
    """The ad's impressions by day of December 2026, and by (day, hour) in UTC."""
    (tmp_path / "file.csv").write_text(text)
    result = command("load", tmp_path / "file.csv", "--redis", redis.url, *flags)
    assert result.returncode == 0, result.stderr
    history = stored_history(find_store(redis.url))
    days = {day.day: n for (_, day, kind), n in history["day"].items() if kind == "impression"}
    starts = {
        datetime.fromtimestamp(at, UTC): n for (_, at, kind), n in history["hour"].items() if kind == "impression"
    }
    assert sum(n for (_, kind), n in history["store"].items() if kind == "impression") == sum(starts.values())
    return days, {(start.day, start.hour): n for start, n in starts.items()}


@pytest.mark.parametrize(
    ("text", "days", "hours"),
    [
        ("ts,ad,click\n2026-12-01T23:59:59Z,a,0\n2026-12-02T00:00:00Z,a,1\n", {1: 1, 2: 1}, {(1, 23): 1, (2, 0): 1}),
        (DATES + "2026-12-01 23:00,a,10,1\n2026-12-02 00:00,a,20,1\n", {1: 10, 2: 20}, {(1, 23): 10, (2, 0): 20}),
        (DATES + "2026-12-01,a,10,1\n2026-12-03,a,20,1\n", {1: 10, 3: 20}, {}),
        (DATES + "2026-12-01,a,10,1\n", {1: 10}, {}),
        (DATES + "2026-12-02T00:00:00+09:00,a,10,1\n2026-12-03T00:00:00+09:00,a,20,1\n", {2: 10, 3: 20}, {}),
        (DATES + "2026-12-07,a,10,1\n2026-12-14,a,20,1\n", {}, {}),
        (DATES + "2026-12-04,a,4,1\n2026-12-07,a,9,1\n2026-12-14,a,9,1\n2026-12-21,a,9,1\n", {}, {}),
        ("date,ad,click\n2026-12-07,a,0\n2026-12-14,a,1\n", {7: 1, 14: 1}, {}),
        (
            DATES + "2026-12-01,a,90,1\n2026-12-02 00:00,a,4,1\n2026-12-02 01:00,a,5,1\n",
            {1: 90, 2: 9},
            {(2, 0): 4, (2, 1): 5},
        ),
        (DATES + "2026-11-01,a,10,1\n2026-12-01,a,20,1\n", {}, {}),
        ("ad,impressions,clicks\na,10,1\n", {}, {}),
        (PERIODS + "2026-12-01,2026-12-01,a,10,1\n2026-12-08,2026-12-08,a,20,1\n", {1: 10, 8: 20}, {}),
        (PERIODS + "2026-12-01,2026-12-02,a,10,1\n2026-12-02,2026-12-03,a,20,1\n", {1: 10, 2: 20}, {}),
        (PERIODS + "2026-12-01,2026-12-02,a,10,1\n2026-12-03,2026-12-04,a,20,1\n", {}, {}),
        (PERIODS + "2026-11-01,2026-11-30,a,900,9\n2026-12-01,2026-12-01,a,20,1\n", {1: 20}, {}),
        (PERIODS + "2026-12-01 00:00,2026-12-01 05:59,a,10,1\n2026-12-01 06:00,2026-12-01 11:59,a,5,1\n", {1: 15}, {}),
    ],
    ids=[
        *("a log", "hours", "dates", "one date", "midnights elsewhere", "weeks"),
        *("a short first week", "events a week apart", "dates and then hours", "months", "no times"),
        *("one-day periods", "ends left out", "two-day periods", "a month and a day", "parts of a day"),
    ],
)
def test_a_row_fills_only_buckets_that_are_as_long_as_itself(redis, tmp_path, text, days, hours):
    assert loaded(redis, tmp_path, text) == (days, hours)


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kolkata", "Pacific/Auckland"])
def test_a_date_stays_that_date_and_a_time_follows_the_stores_zone(redis, tmp_path, zone):
    open_store(redis.url, history={"time_zone": zone})
    assert loaded(redis, tmp_path, DATES + "2026-12-01,a,10,1\n2026-12-02,a,20,1\n")[0] == {1: 10, 2: 20}
    local_day = {"America/Los_Angeles": 10, "Asia/Kolkata": 11, "Pacific/Auckland": 11}[zone]
    days, _ = loaded(redis, tmp_path, "ts,ad,click\n2026-12-10T20:01:00Z,a,0\n")
    assert days == {1: 10, 2: 20, local_day: 1}


def test_days_that_are_too_old_for_the_history_stay_in_the_totals(redis, tmp_path):
    loaded(redis, tmp_path, DATES + "2026-11-26,a,1,0\n2026-11-27,a,10,0\n2026-12-31,a,100,0\n")
    store = find_store(redis.url)
    assert stored(store) == {"a": (111, 0)}
    assert {day for _, day, _ in stored_history(store)["day"]} == {date(2026, 11, 27), date(2026, 12, 31)}


def test_a_load_without_the_settings_keeps_the_stores_longer_history(redis, tmp_path):
    open_store(redis.url, history={"days": 400})
    loaded(redis, tmp_path, DATES + "2026-03-01,a,10,0\n2026-03-02,a,10,0\n2026-12-30,a,10,0\n")
    days, _ = loaded(redis, tmp_path, DATES + "2026-12-31,a,5,0\n")
    assert days == {1: 10, 2: 10, 30: 10, 31: 5}


def test_a_load_that_states_the_days_changes_them(redis, tmp_path):
    open_store(redis.url, history={"days": 10})
    (tmp_path / "longer.yaml").write_text("history: {days: 100}")
    rows = DATES + "2026-11-01,a,10,0\n2026-11-02,a,10,0\n2026-12-31,a,5,0\n"
    days, _ = loaded(redis, tmp_path, rows, "--config", tmp_path / "longer.yaml")
    assert days == {1: 10, 2: 10, 31: 5} and find_store(redis.url).history_days == 100
