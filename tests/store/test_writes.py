from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from redis import ResponseError

from betastream.runtime.errors import UserError
from betastream.store import journal, offsets, writes
from betastream.store.encoding import STEP_WORK
from betastream.store.erasing import erase
from betastream.store.keys import shard_numbers
from betastream.store.reads import read_all_ads
from betastream.store.status import read_rejects, read_status
from tests.support import NOW, Writer, open_store, stored, tally, traffic


def test_a_commit_sent_twice_counts_once(redis):
    writer, events = Writer(redis.url), traffic(500)
    commits = writer.writes([*events, b"junk"])
    writes.write_shards(writer.store, commits)
    with pytest.raises(writes.Conflict):
        writes.write_shards(writer.store, commits)
    assert stored(writer.store) == tally(events)
    assert read_status(writer.store).group("rejected") == {"not_json": 1}
    assert read_rejects(writer.store, 5) == [
        {"reason": "not_json", "topic": "t", "partition": 0, "offset": 500, "shape": "4 bytes that are not JSON"}
    ]


def test_a_commit_for_a_vanished_store_writes_nothing(redis):
    writer = Writer(redis.url)
    commits = writer.writes(traffic(10))
    redis.client.flushall()
    with pytest.raises(writes.Conflict):
        writes.write_shards(writer.store, commits)
    assert redis.client.dbsize() == 0


def test_after_a_crash_between_shards_each_gets_only_what_it_has_not_seen(redis):
    writer, events = Writer(redis.url, store={"shards": 4}), traffic(900)
    records = [b"junk", *events]
    writes.write_shards(writer.store, writer.writes(records[:600])[:2])
    assert writer.position() == 0
    writer.write(records[:250]).write(records[250:])
    assert stored(writer.store) == tally(events)
    assert read_status(writer.store).group("rejected") == {"not_json": 1}
    assert offsets.read_offsets(writer.store) == [{"t:0": 901}] * 4


def test_steps_queued_by_a_writer_that_died_are_applied_once(redis):
    writer = Writer(redis.url)
    events = [{"type": "impression", "ad_id": str(number)} for number in range(3 * STEP_WORK)]
    assert writes.send(writer.store, writer.writes(events)[0]) > 0
    assert writer.position() == len(events)
    writes.apply_queued_steps(writer.store)
    writes.apply_queued_steps(writer.store)
    assert stored(writer.store) == tally(events)


def test_large_round_counts_stay_exact(redis):
    writer = Writer(redis.url)
    for count in (10**8, 10**12, 1, *[10**12] * 150):
        writer.write([{"ad_id": "a", "impressions": count, "clicks": 10**8}])
    assert stored(writer.store) == {"a": (151 * 10**12 + 10**8 + 1, 153 * 10**8)}
    assert read_status(writer.store).totals["impressions"] == 151 * 10**12 + 10**8 + 1


EVENT = st.fixed_dictionaries(
    {
        "ad_id": st.sampled_from(["a", "b", "한글"]),
        "campaign": st.sampled_from([None, "x", "Y", "é", "xx"]),
        "ts": st.sampled_from([NOW - age for age in (0, 1, 60_000, 3_600_000, 10**9)]),
        "impressions": st.integers(0, 100),
        "clicks": st.integers(0, 5),
    }
)


@settings(max_examples=60)
@given(st.lists(st.lists(EVENT, min_size=1, max_size=6), min_size=1, max_size=5), st.integers(1, 3))
def test_state_does_not_depend_on_order_or_batches(redis, batches, shards):
    redis.client.flushall()
    writer = Writer(redis.url, store={"shards": shards})
    for batch in batches:
        writer.write(batch)
    counts = read_all_ads(writer.store)
    clicks, impressions = counts.recent(NOW)
    for row, ad in enumerate(counts.ids):
        own = [event for batch in batches for event in batch if event["ad_id"] == ad]
        named = [(event["ts"], event["campaign"]) for event in own if event["campaign"]]
        assert counts.campaigns[counts.campaign[row]] == max(named, default=(0, ""))[1]
        assert (counts.first_ms[row], counts.last_ms[row]) == (min(e["ts"] for e in own), max(e["ts"] for e in own))
        for field, decayed in (("clicks", clicks), ("impressions", impressions)):
            direct = [
                sum(e[field] * 0.5 ** ((NOW - e["ts"]) / 1000 / life) for e in own) for life in (300, 3600, 86_400)
            ]
            np.testing.assert_allclose(decayed[row], direct, rtol=1e-9, atol=1e-300)


def test_the_shard_of_an_ad_never_changes():
    # The CRC-32 of "123456789" is the standard check value, 0xCBF43926.
    assert shard_numbers(["123456789"], 251).tolist() == [0xCBF43926 % 251]


def test_a_newer_format_and_another_shard_count_are_refused_by_name(redis):
    store = open_store(redis.url, store={"shards": 2})
    with pytest.raises(UserError, match=r"store\.shards is 3 but the store has 2"):
        open_store(redis.url, store={"shards": 3})
    redis.client.hset(store.home.key("meta"), "format", 99)
    with pytest.raises(UserError, match="format 99"):
        open_store(redis.url)


def test_the_list_of_rejects_is_capped_but_not_their_count(redis):
    writer = Writer(redis.url).write([b"x"] * 1500).write([b"y"] * 10)
    assert read_status(writer.store).group("rejected") == {"not_json": 1510}
    assert [entry["offset"] for entry in read_rejects(writer.store, 5000)] == list(range(1509, 509, -1))


def test_past_the_limits_new_ads_are_refused_and_new_campaigns_left_off(redis):
    writer = Writer(redis.url, store={"max_ads": 2, "max_campaigns": 1})
    for ad, campaign in (("a", "x"), ("b", "y"), ("c", "x"), ("a", "x")):
        writer.write([{"ad_id": ad, "campaign": campaign, "click": 1}] * 2)
    assert stored(writer.store) == {"a": (4, 4), "b": (2, 2)}
    assert sorted(read_all_ads(writer.store).campaigns) == ["", "x"]
    assert read_status(writer.store).group("rejected") == {"too_many_ads": 2, "too_many_campaigns": 2}


def test_a_script_that_fails_halfway_stops_the_shard_for_good(redis):
    writer = Writer(redis.url)
    redis.client.execute_command("ACL SETUSER default -smismember")
    for _ in range(2):
        with pytest.raises(ResponseError, match="damaged and must be rebuilt"):
            writer.write(traffic(5))
        redis.client.execute_command("ACL SETUSER default +smismember")


def test_a_step_of_an_unknown_kind_is_refused_before_anything_is_written(redis):
    writer, unknown = Writer(redis.url), msgspec.msgpack.encode("from the future") + msgspec.msgpack.encode({"work": 1})
    (commit,) = writer.writes(traffic(10))
    with pytest.raises(UserError, match="a kind that this release does not know"):
        writes.write_shards(writer.store, [replace(commit, steps=[*commit.steps, unknown])])
    assert (writer.position(), stored(writer.store)) == (0, {})

    pending = writer.store.home.key("pending")
    redis.client.rpush(pending, commit.steps[0], unknown)
    for _ in range(2):
        with pytest.raises(UserError, match="a kind that this release does not know"):
            writes.apply_queued_steps(writer.store)
    with pytest.raises(UserError, match="a kind that this release does not know"):
        writer.write(traffic(10))
    assert (writer.position(), stored(writer.store)) == (0, tally(traffic(10)))
    assert redis.client.lrange(pending, 0, -1) == [unknown]


def test_ads_can_be_removed_from_a_full_redis(redis):
    writer = Writer(redis.url).write([{"ad_id": number, "click": 0} for number in range(30_000)])
    redis.client.config_set("maxmemory", redis.client.info("memory")["used_memory"] - 1_000_000)
    erase(writer.store, writer.settings, "remove", ["1"])
    assert [entry.subject for entry in journal.entries(writer.store).values()] == ["1"]
    erase(writer.store, writer.settings, "prune", [str(number) for number in range(2, 30_000)])
    assert stored(writer.store) == {"0": (1, 0)}
