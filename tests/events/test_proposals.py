"""Mappings that are proposed from records with names that no preset knows."""

import json
import random
import uuid

import pytest
import yaml

from betastream.events.propose.proposal import as_yaml, propose
from betastream.settings import Settings
from tests.support import NOW, encode

RANDOM = random.Random(1)
SERVED = [
    {
        "ad": f"c{RANDOM.randrange(12)}",
        "id": str(uuid.UUID(int=RANDOM.getrandbits(128))),
        "user": RANDOM.randrange(10**9, 2 * 10**9),
        "at": NOW - 600_000 + 500 * number,
        "slot": RANDOM.choice(["top", "side"]),
        "clicked": number % 20 == 0,
    }
    for number in range(600)
]


def proposed(**topics):
    proposals = propose({name: list(map(encode, records)) for name, records in topics.items()}, Settings())
    mappings = yaml.safe_load(as_yaml(proposals))["mappings"]
    assert Settings(mappings=mappings).topics == tuple(topics)
    return mappings


def log(shape, shown, clicked):
    return [shape(each, kind) for each in SERVED for kind in (shown, clicked)[: 1 + each["clicked"]]]


def test_one_topic_of_nested_events_among_others():
    def shape(each, kind):
        body = {"creative": {"ref": each["ad"], "format": "banner"}, "flightName": "spring", "token": each["id"]}
        return {
            "meta": {"verb": kind, "occurred": each["at"]},
            "visitor": each["user"],
            "body": body,
            "zone": each["slot"],
        }

    others = [{"meta": {"verb": kind, "occurred": NOW}} for kind in ("page_view", "button_click") * 50]
    assert proposed(t=log(shape, "AD_SHOWN", "AD_TAPPED") + others)["t"] == {
        "type": "meta.verb",
        "impression_types": ["AD_SHOWN"],
        "click_types": ["AD_TAPPED"],
        "ad": "body.creative.ref",
        "campaign": "body.flightName",
        "time": "meta.occurred",
        "impression_id": "body.token",
        "segments": {"zone": "zone"},
    }


def test_a_topic_for_each_kind_where_clicks_name_no_ad():
    shown = [{"msg": json.dumps({"adId": each["ad"], "k": each["id"], "u": each["user"]})} for each in SERVED]
    clicks = [{"of": each["id"], "lang": each["slot"]} for each in SERVED if each["clicked"]]
    assert proposed(**{"ads.served": shown, "ads.taps": clicks}) == {
        "ads.served": {"every_record_is": "impression", "ad": "msg.adId", "impression_id": "msg.k"},
        "ads.taps": {"every_record_is": "click", "impression_id": "of"},
    }


def test_a_flag_and_a_guessed_ad():
    records = [{"x": each["ad"], "wasClicked": each["clicked"], "side": each["slot"]} for each in SERVED]
    assert proposed(t=records)["t"] == {"every_record_is": "impression", "click": "wasClicked", "ad": "x"}


def test_a_users_id_is_never_taken_for_the_impressions():
    def shape(each, kind):
        return {"kind": kind, "banner": each["ad"], "who": {"id": each["id"]}, "ts": each["at"]}

    assert "impression_id" not in proposed(t=log(shape, 1, 2))["t"]


def test_retries_ask_for_an_event_id():
    def shape(each, kind):
        return {"event": kind, "ad": each["ad"], "eventId": kind + each["id"], "ts": each["at"]}

    records = log(shape, "view", "click")
    assert proposed(t=records + records[:9])["t"]["event_id"] == "eventId"


@pytest.mark.parametrize(
    ("name", "preset"),
    [("segment.jsonl", "segment"), ("snowplow-enriched.tsv", "snowplow"), ("ga4-promotion-id-not-set.jsonl", "ga4")],
)
def test_a_vendors_records_get_its_preset(cases, name, preset):
    assert proposed(t=(cases / name).read_bytes().splitlines())["t"] == {"preset": preset}


@pytest.mark.parametrize("records", [[], [b"\0\1"], [{"a|b": "x\ny", "": 1, "[]": [{"": {}}]}] * 9])
def test_records_that_say_nothing_get_the_default(records):
    assert proposed(t=records) == {"t": {}}


def test_a_request_of_several_slots_is_no_impression_and_a_phones_adid_no_ad():
    def shape(each, kind, slot=0):
        return {"event": kind, "creative_name": each["ad"], "adid": each["id"], "request_id": each["id"], "n": slot}

    keys = proposed(t=log(shape, "impression", "click") + [shape(each, "impression", 1) for each in SERVED[:30]])["t"]
    assert keys["ad"] == "creative_name" and "impression_id" not in keys


def test_counts_arrays_and_a_view_beside_the_impression():
    records = [{"event": kind, "ad_ids": ["a", "b"], "count": 5} for kind in ("impression", "creativeView", "click")]
    keys = proposed(t=records * 9)["t"]
    assert (keys["impression_types"], keys["ad"], keys["impressions"]) == (["impression"], "ad_ids[]", "count")
    totals = [{"creative": each["ad"], "impression_count": 100, "click_count": 2} for each in SERVED]
    assert proposed(t=totals)["t"] == {"impressions": "impression_count", "clicks": "click_count", "ad": "creative"}
