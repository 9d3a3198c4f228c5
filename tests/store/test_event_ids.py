"""Copies of events that have an event id."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from betastream.store.writes import send
from tests.servers.product import command
from tests.support import Writer, stored, tally

MAPPING = {"event_id": "id"}


def event(number, ad="a", kind="impression", **more):
    return {"id": number, "ad_id": ad, "type": kind, **more}


def test_each_event_counts_once_through_crashes_on_any_partition(redis):
    events = st.builds(event, st.integers(1, 6), st.sampled_from("abc"), st.sampled_from(["impression", "click"]))
    # Each batch has its partition, and the number of shards that take it before a crash.
    batches = st.tuples(st.lists(events, min_size=1, max_size=6), st.integers(0, 1), st.integers(0, 2))

    @settings(max_examples=40)
    @given(st.lists(batches, min_size=1, max_size=5))
    def check(log):
        redis.client.flushall()
        writer = Writer(redis.url, partitions=2, mapping=MAPPING, store={"shards": 3})
        for batch, partition, before_crash in log:
            for write in writer.writes(batch, partition)[:before_crash]:
                send(writer.store, write)
            writer.write(batch, partition=partition)
        sent = [each for batch, *_ in log for each in batch]
        distinct = list({tuple(each.values()): each for each in sent}.values())
        assert stored(writer.store) == tally(distinct)
        assert read_status(writer.store).group("skipped").get("duplicate", 0) == len(sent) - len(distinct)

    check()


def test_conversions_count_once_and_placeholders_and_items_always(redis):
    measures = {"sales": {"kind": "value", "event": "sale", "field": "items[].price"}}
    writer = Writer(redis.url, mapping=MAPPING | {"ad": "items[].ad | ad_id"}, measures=measures)
    sale = event("s1", kind="sale", items=[{"price": 5}, {"price": 5}])
    writer.write([event("undefined"), event("undefined"), sale, sale])
    writer.write([[event("null", kind="page"), sale]])
    counts = read_all_ads(writer.store, ["sales"])
    assert stored(writer.store) == {"a": (2, 0)}
    assert counts.samples["sales"][0, 1:3].tolist() == [2, 5]


@pytest.mark.parametrize(("later_ids", "impressions"), [(12, 13), (40, 42)])
def test_ids_are_forgotten_a_generation_at_a_time(redis, later_ids, impressions):
    writer = Writer(redis.url, mapping=MAPPING, join={"max_ids": 20})
    for number in [1, *range(2, 2 + later_ids), 1]:
        writer.write([event(number)])
    assert stored(writer.store) == {"a": (impressions, 0)}


def test_an_export_keeps_the_ids(redis, tmp_path):
    Writer(redis.url, mapping=MAPPING).write([event(1)])
    assert command("export", tmp_path / "all", "--redis", redis.url).returncode == 0
    redis.client.flushall()
    assert command("import", tmp_path / "all", "--redis", redis.url).returncode == 0
    writer = Writer(redis.url, mapping=MAPPING)
    writer.write([event(1), event(2)])
    assert stored(writer.store) == {"a": (2, 0)}
