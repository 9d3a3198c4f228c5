import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.store import writes
from betastream.store.erasing import erase
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from tests import join_model
from tests.support import NOW, Writer, stored

HOUR = 3_600_000
START = NOW - 1000 * HOUR
PLACEHOLDERS = ["", " ", "-", "0", 0, "null", "NULL", "None", "undefined", "NaN", float("nan"), "(not set)"]
PLACEHOLDERS += ["00000000-0000-0000-0000-000000000000", "${AUCTION_ID}", "[CACHEBUSTER]", "{{imp.id}}", "%%CLICK_ID%%"]
PLACEHOLDERS += [
    "{clickid}",
    "__IMP_ID__",
    "%24%7BAUCTION_ID%7D",
    "[object Object]",
    "$AUCTION_ID",
    "unknown",
    -1,
    "false",
]


def shown(impression_id, ad="a", hours=0):
    return {"type": "impression", "ad_id": ad, "impression_id": impression_id, "ts": START + int(hours * HOUR)}


def clicked(impression_id, ad="a", hours=0):
    return shown(impression_id, ad, hours) | {"type": "click"}


def tallies(writer):
    status = read_status(writer.store)
    return status.group("skipped") | status.group("counted")


def outlast(writer, hours=100):
    """Takes every partition's clock to that time, with events that have no id."""
    for partition in range(writer.partitions):
        writer.write([shown(None, "clock", hours)] * 200, partition=partition)
    erase(writer.store, writer.settings, "remove", ["clock"])
    return writer


def events(ads):
    shared = {"impression_id": st.sampled_from("xyz"), "ts": st.integers(0, 16).map(lambda at: START + at * HOUR // 4)}
    named = shared | {"ad_id": st.sampled_from(["a", "b", "한"])}
    return st.one_of(
        st.fixed_dictionaries(named | {"type": st.just("impression")}),
        st.fixed_dictionaries(named | {"click": st.integers(0, 1)}),
        st.fixed_dictionaries(shared | {"type": st.just("click"), "ad_id": st.sampled_from(ads)}),
    )


def logs(event, size):
    """Now and then an event comes so often that its id is, or nearly is, a placeholder."""
    repeated = st.lists(st.tuples(event, st.sampled_from([1] * 30 + [25, 48])), max_size=size)
    return repeated.map(lambda pairs: [each for each, times in pairs for _ in range(times)])


BATCH_SIZES = st.sampled_from([1, 2, 3, 5, 9, 30, 60])


@settings(max_examples=250)
@given(st.data(), st.sampled_from([1, 1, 3]), st.booleans())
def test_any_order_batches_copies_and_crashes_match_the_model(redis, data, shards, require_impression):
    redis.client.flushall()
    options = {
        "store": {"shards": shards},
        "join": {"lateness_seconds": 18_000, "require_impression": require_impression},
    }
    distinct = data.draw(st.lists(events(["a", "b", None] if shards == 1 else ["a", "b"]), min_size=1, max_size=14))
    # Each shard finds out for itself that an id is a placeholder, which the model does not follow.
    log = logs(st.sampled_from(distinct), 14) if shards == 1 else st.lists(st.sampled_from(distinct), max_size=14)
    partitions = [data.draw(log) for _ in range(2)]
    writer = Writer(redis.url, partitions=2, **options)
    while unread := [number for number, log in enumerate(partitions) if writer.position(number) < len(log)]:
        number = data.draw(st.sampled_from(unread))
        batch = partitions[number][writer.position(number) :]
        if data.draw(st.booleans()):
            writes.write_shards(writer.store, writer.writes(batch[: data.draw(BATCH_SIZES)], number)[:-1])
            writer = Writer(redis.url, partitions=2, **options)
        writer.write(batch[: data.draw(BATCH_SIZES)], partition=number)

    counted, expected_tallies = join_model.join(partitions[0] + partitions[1], HOUR, require_impression)
    assert (stored(writer.store), tallies(writer)) == (join_model.totals(counted), expected_tallies)
    if max(Counter(each["impression_id"] for log in partitions for each in log).values(), default=0) <= 50:
        assert_decayed_counts(read_all_ads(writer.store), counted)
    assert read_status(outlast(writer).store).open_impression_ids == 0
    assert tallies(writer) == expected_tallies


def assert_decayed_counts(counts, counted):
    for kind, decayed in zip(("click", "impression"), counts.recent(START + 4 * HOUR), strict=True):
        for ad, sums in zip(counts.ids, decayed, strict=True):
            ages = np.array([START + 4 * HOUR - at for *what, at in counted if what == [ad, kind]]) / 1000
            np.testing.assert_allclose(sums, [(0.5 ** (ages / life)).sum() for life in (300, 3600, 86_400)], atol=1e-9)


WRONG_TIMES = [None, 0, 1000, 86_400_000, "0001-01-01T00:00:00Z", "9999-12-31T00:00:00Z", NOW, NOW + 9000 * HOUR]
CARELESS_EVENT = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["impression", "click"]),
        "ad_id": st.sampled_from(["a", "a", "b", None]),
        "impression_id": st.sampled_from("uvwxyz") | st.sampled_from("uvwxyz") | st.sampled_from(PLACEHOLDERS),
        "ts": st.sampled_from(WRONG_TIMES) | st.integers(-12, 40).map(lambda at: START + at * HOUR // 4),
    }
)
JOIN_SETTINGS = st.fixed_dictionaries(
    {
        "window_seconds": st.sampled_from([1, 3600, 86_400]),
        "lateness_seconds": st.sampled_from([0, 3600, 86_400]),
        "max_ids": st.sampled_from([1, 3, 1000]),
    }
)
TURN = st.tuples(st.sampled_from(["first", "first", "added"]), JOIN_SETTINGS, logs(CARELESS_EVENT, 8), st.booleans())


@settings(max_examples=300)
@given(st.lists(TURN, min_size=1, max_size=8), st.sampled_from([1, 1, 2]))
def test_nothing_that_names_its_ad_is_lost_and_every_event_is_accounted_for(redis, turns, shards):
    """Each turn is a worker with its own topic and settings."""
    redis.client.flushall()
    for topic, join, log, at_end in turns:
        writer = Writer(redis.url, topic=topic, join=join, store={"shards": shards})
        writer.write(log, at_end=at_end).pass_time(60)

    sent, counts, status = (
        [event for *_, log, _ in turns for event in log],
        stored(writer.store),
        read_status(writer.store),
    )
    named = [event for event in sent if event["ad_id"]]
    with_ids = {
        (each["ad_id"], each["type"], each["impression_id"]) for each in named if each["impression_id"] in set("uvwxyz")
    }
    at_least = Counter((ad, kind) for ad, kind, _ in with_ids)
    at_least += Counter((each["ad_id"], each["type"]) for each in named if each["impression_id"] not in set("uvwxyz"))
    for (ad, kind), distinct in at_least.items():
        assert counts[ad][kind == "click"] >= distinct
    for kind in ("impression", "click"):
        of_kind = sum(event["type"] == kind for event in sent)
        left_out = sum(status.group("skipped", kind).values()) + sum(status.group("rejected", kind).values())
        assert status.totals[f"read:{kind}"] == of_kind == status.totals[f"{kind}s"] + left_out
        assert status.totals[f"{kind}s"] == sum(each[kind == "click"] for each in counts.values())
    accepted = sum(status.group("accepted_from").values())
    assert accepted == status.totals["impressions"] + status.totals["clicks"] + sum(status.group("skipped").values())
    assert min(status.totals.values(), default=0) >= 0


def test_double_clicks_and_retried_pixels_count_once(redis):
    writer = Writer(redis.url).write([clicked("x", None), clicked("x", None)])
    assert (stored(writer.store), tallies(writer)) == ({}, {"duplicate": 1, "orphan": 1})
    writer.write([shown("x")] * 3)
    assert (stored(writer.store), tallies(writer)) == ({"a": (1, 1)}, {"duplicate": 3})


def test_events_without_an_id_or_with_the_join_off_count_as_they_come(redis):
    writer = Writer(redis.url).write([shown(None), clicked(None), clicked("")])
    assert stored(writer.store) == {"a": (1, 2)}
    writer = Writer(redis.url, join={"enabled": False}).write([shown("x"), shown("x"), clicked("y")])
    assert stored(writer.store) == {"a": (3, 3)}


def test_placeholders_are_no_ids_but_their_look_alikes_are(redis):
    writer = Writer(redis.url).write([make(each) for each in PLACEHOLDERS for make in (shown, shown, clicked)])
    assert stored(writer.store) == {"a": (2 * len(PLACEHOLDERS), len(PLACEHOLDERS))}
    assert read_status(writer.store).open_impression_ids == 0
    real = ["{3F2504E0-4F89-11D3-9A0C-0305E82C3301}", "[1234]", "007", "null7", "x\nnull\n", "x" * 5000, "\ud800", -12]
    assert stored(writer.write([shown(each, "b") for each in real * 2]).store)["b"] == (len(real), 0)


def test_an_unusable_id_costs_the_event_nothing(redis):
    writer = Writer(redis.url).write([shown({"$oid": "5f"}), shown(True)])
    assert stored(writer.store) == {"a": (2, 0)}
    assert read_status(writer.store).group("rejected") == {"bad_impression_id": 2}


@pytest.mark.parametrize("batch", [7, 10_000])
@pytest.mark.parametrize("ads", [1, 400])
def test_a_constant_id_proves_itself_a_placeholder(redis, batch, ads):
    log = [clicked("abc", number % ads) for number in range(400)] + [
        shown("abc", number % ads) for number in range(2000)
    ]
    writer = Writer(redis.url)
    for start in range(0, len(log), batch):
        writer.write(log[start : start + batch])
    assert (set(stored(writer.store).values()), tallies(writer)) == ({(2000 // ads, 400 // ads)}, {})


def test_many_clicks_on_one_impression_are_one_and_take_little_room(redis):
    writer = Writer(redis.url).write([shown("x")])
    for minute in range(100):
        writer.write([clicked("x", hours=minute / 60)] * 50)
    assert (stored(writer.store), tallies(writer)) == ({"a": (1, 1)}, {"duplicate": 4999})
    assert sum(map(len, redis.client.hvals(writer.store.home.key("open_ids")))) < 2000


@pytest.mark.parametrize("ads", [1, 1200])
def test_an_id_that_is_reused_every_20_minutes(redis, ads):
    writer = Writer(redis.url)
    for start in range(0, 1200, 3):
        writer.write([shown("again", use % ads, use / 3) for use in range(start, start + 3)])
    assert (set(stored(writer.store).values()), tallies(writer)) == ({(1200 // ads, 0)}, {})
    writer.write([shown("again", 1199 % ads, 1199 / 3)])
    assert read_status(writer.store).totals["impressions"] == (1201 if ads == 1 else 1200)


def test_a_weighted_event_counts_once_with_its_weight(redis):
    writer = Writer(redis.url, mapping={"impressions": "w", "clicks": "w"})
    writer.write([shown("x") | {"w": 100}]).write([shown("x") | {"w": 100}, clicked("x", None) | {"w": 10}])
    assert (stored(writer.store), tallies(writer)) == ({"a": (100, 10)}, {"duplicate": 1})


def test_totals_of_one_impression_are_joined_and_larger_ones_are_not(redis):
    one, many = ({"ad_id": "a", "impressions": size, "clicks": 1, "impression_id": size} for size in (1, 100))
    assert stored(Writer(redis.url).write([one, one, many, many]).store) == {"a": (201, 3)}


def test_a_click_without_its_impression(redis):
    writer = Writer(redis.url).write([shown(None), clicked("x"), clicked("x"), clicked("y", "b") | {"campaign": "c"}])
    assert (stored(writer.store), tallies(writer)) == ({"a": (1, 1), "b": (0, 1)}, {"duplicate": 1, "unmatched": 2})
    assert "c" in read_all_ads(writer.store).campaigns
    writer = Writer(redis.url, join={"require_impression": True}).write([clicked("z"), clicked("z", "ghost")])
    assert (stored(writer.store), tallies(writer)["orphan"]) == ({"a": (1, 1), "b": (0, 1)}, 2)


def test_a_guess_about_a_wrong_clock_takes_no_real_click_for_a_copy(redis):
    writer = Writer(redis.url).write([clicked("x"), shown("x", hours=1.5), clicked("x", hours=1.51)])
    assert (stored(writer.store), tallies(writer)) == ({"a": (1, 2)}, {"unmatched": 1})


def test_an_old_time_does_not_get_a_click_past_the_fraud_filter(redis):
    writer = outlast(Writer(redis.url, join={"require_impression": True}).write([shown("x")]))
    assert (stored(writer.write([clicked("invented")]).store), tallies(writer)) == ({"a": (1, 0)}, {"orphan": 1})


def test_an_ads_campaign_comes_from_its_impressions(redis):
    writer = Writer(redis.url).write(
        [shown("x") | {"campaign": "spring"}, clicked("x", hours=0.1) | {"campaign": "utm"}]
    )
    counts = read_all_ads(writer.write([clicked("y", hours=0.2) | {"campaign": "utm"}]).store)
    assert counts.campaigns[counts.campaign[0]] == "spring"


def test_a_click_without_an_ad_needs_one_shard(redis):
    writer = Writer(redis.url, store={"shards": 2}).write([shown("x"), clicked("x", None)])
    assert read_status(writer.store).group("rejected") == {"click_without_ad": 1}


@pytest.mark.parametrize(("before", "after"), [(3600, 60), (60, 3600)])
def test_changing_the_window_overturns_no_verdict(redis, before, after):
    first = [shown("x"), shown("x", hours=0.5), clicked("x", None, 0.75)]
    writer = Writer(redis.url, join={"window_seconds": before}).write(first)
    counts = stored(writer.store)
    assert counts == {"a": (1, 1) if before == 3600 else (2, 0)}
    writer = Writer(redis.url, join={"window_seconds": after}).write([shown("x", "b", -0.5)])
    assert stored(writer.store) == counts | {"b": (1, 0)}


def test_ads_past_their_limit_are_refused_with_their_clicks(redis):
    writer = Writer(redis.url, store={"max_ads": 300})
    writer.write([shown("same", f"ad-{number}") for number in range(300)])
    status = read_status(writer.write([shown("y", "new"), clicked("y", "new"), shown("z", "ad-0")]).store)
    assert (status.totals["impressions"], status.totals["clicks"]) == (301, 0)
    assert (status.group("rejected"), tallies(writer)) == ({"too_many_ads": 2}, {})


def test_a_waiting_click_on_a_refused_ad_is_an_orphan(redis):
    writer = Writer(redis.url, store={"max_ads": 1}, join={"require_impression": True}).write([shown("x")])
    status = read_status(writer.write([shown("y", "new"), clicked("y", "new")]).store)
    assert (status.group("rejected"), tallies(writer)) == ({"too_many_ads": 1}, {"orphan": 1})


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
