"""Ordinary mistakes, through Kafka."""

import json

from tests.store.test_join import clicked, shown
from tests.store.test_watermark import hours_of_impressions
from tests.support import NOW, await_tally, expected_cases


def test_placeholder_ids_missing_ids_and_wrong_clocks(kafka, topic, redis, start):
    log = [shown(name, name) for name in ("${AUCTION_ID}", "undefined", "constant") for _ in range(10_000)]
    log += [make for number in range(1, 101) for make in (shown(None, "clicks only"), clicked(number, "clicks only"))]
    for number in range(100):
        log += [shown(f"slow-{number}", "slow"), clicked(f"slow-{number}", "slow", hours=-2)]
        log += [shown(f"local-{number}", "local"), clicked(f"local-{number}", None, hours=-8)]
    kafka.send(topic, log)
    service = start()
    expected = dict.fromkeys(["${AUCTION_ID}", "undefined", "constant"], (10_000, 0))
    await_tally(redis.url, expected | dict.fromkeys(["clicks only", "slow", "local"], (100, 100)))
    service.reaches(skipped_by_reason={}, counted_by_reason={"unmatched": 100})
    assert ({"kind": "click", "reason": "unmatched"}, 100) in service.samples("betastream_tallied_events")
    assert ({"kind": "click"}, 300) in service.samples("betastream_read_events_total")


def test_a_backfill_with_missing_and_future_times(kafka, topic, redis, start):
    log = hours_of_impressions(0, 10, per_hour=100)
    log[10]["ts"] = None
    for event in log[200::50]:
        event["ts"] = NOW * 2
    start("ingest").ready()
    for part in range(10):
        kafka.send(topic, log[100 * part : 100 * (part + 1)])
        status = await_tally(redis.url, {"a": (100 * (part + 1), 0)})
    assert (status.group("skipped"), status.group("counted")) == ({}, {})


def test_a_click_topic_that_is_added_later(kafka, redis, start):
    impressions, clicks = kafka.create_topic(1), kafka.create_topic(1)
    kafka.send(impressions, hours_of_impressions(0, 48, per_hour=200))
    kafka.send(clicks, [clicked(f"id-{number}", hours=number / 200) for number in range(0, 9600, 10)])
    old = start("ingest", topics=[impressions])
    await_tally(redis.url, {"a": (9600, 0)})
    service = start(topics=[impressions, clicks])
    status = await_tally(redis.url, {"a": (9600, 960)})
    assert status.group("counted").keys() == {"unchecked"}
    assert list(service.ready().get("/v1/summary")["disagreeing_settings"]) == ["topics"]

    service.stop()
    service = start("serve").ready()
    assert [labels["topic"] for labels, _ in service.samples("betastream_lag_records")] == [impressions]
    assert old.stop() == 0


def test_the_inputs_that_were_misread(kafka, redis, start, cases):
    streams = [case for case in expected_cases(cases) if ".json" in case.name or "snowplow" in case.name]
    assert len(streams) == 18
    for case in streams:
        content, config = (cases / case.name).read_bytes(), cases / f"{case.name}.yaml"
        is_one_record = case.name.endswith(".json") or "whole" in case.note
        topic, store = kafka.create_topic(1), {"prefix": case.name.replace(".", "-")}
        kafka.send(topic, [content] if is_one_record else content.splitlines())
        worker = start("ingest", topics=[topic], store=store, **json.loads(config.read_text()) if case.flags else {})
        await_tally(redis.url, case.counts, store=store)
        worker.kill()
