"""Events inside strings, under keys with dots, several to a record, and in vendors' own formats."""

import json

import pytest

from betastream.events.times import iso
from tests.support import decode, outcomes

CLICK = {"type": "click", "ad_id": "a"}


@pytest.mark.parametrize(
    "record",
    [
        {"log": {"ad": {"id": "a"}}},
        {"log.ad.id": "a"},
        {"log.ad": {"id": "a"}},
        {"log": {"ad.id": "a", "ad": {}}},
        {"log": json.dumps({"ad": json.dumps({"id": "a"})})},
        json.dumps({"log": {"ad": {"id": "a"}}}),
        {"schema": {"type": "string"}, "payload": json.dumps({"log.ad.id": "a"})},
    ],
)
def test_a_path_leads_through_dots_and_strings(record):
    plain = {"log": {"ad": {"id": "b"}}}
    found = decode([plain, record, {"log": "{not json"}], ad="log.ad.id", every_record_is="click")
    assert outcomes(found) == [("b", 0, 1), ("a", 0, 1), "no_ad_id"]


@pytest.mark.parametrize("between", ["", " ", "\n", "\r\n"])
def test_several_documents_in_a_record(between):
    assert outcomes(decode([between.join([json.dumps(CLICK)] * 3).encode()])) == [("a", 0, 1)] * 3


def test_a_type_that_names_the_format_leaves_the_outcome_to_the_flag():
    records = [{"type": "Banner", "click": 1}, {"type": "video", "impressions": 9, "clicks": 2}, {"type": "video"}]
    records = [{"ad_id": "a"} | record for record in [*records, {"type": "conversion", "click": 0}]]
    assert outcomes(decode(records)) == [("a", 1, 1), ("a", 9, 2), "other_type", "other_type"]
    assert outcomes(decode(records[:1], impression_types="seen")) == ["other_type"]


@pytest.mark.parametrize("digits", [20130606000104408, "20130606000159999"])
def test_times_of_17_digits(digits):
    written = str(digits)
    assert iso(decode([CLICK | {"ts": digits}]).time_ms[0]) == f"2013-06-06T00:01:{written[12:14]}.{written[14:]}Z"


def test_ga4_takes_the_promotion_from_the_item_or_else_the_event():
    def view(*items, **parameters):
        listed = [{"key": key, "value": {"string_value": text, "int_value": None}} for key, text in parameters.items()]
        return {"event_name": "view_promotion", "event_params": listed, "items": list(items)}

    unset = {"promotion_id": "(not set)", "promotion_name": "(not set)"}
    records = [
        view(promotion_id="event"),
        view(unset | {"item_id": 1}, unset | {"item_id": 2}, {"promotion_id": "own"}, promotion_id="event"),
        view(unset, unset | {"promotion_name": "named"}),
        view({"promotion_id": "twice", "creative_slot": "top"}, {"promotion_id": "twice", "creative_slot": "foot"}),
        view(unset),
    ]
    ads = ["event", "event", "own", "named", "twice", "twice"]
    assert outcomes(decode(records, preset="ga4")) == [*((ad, 1, 0) for ad in ads), "no_ad_id"]


def test_snowplows_tsv_skips_other_events_and_names_its_columns():
    def line(event, data=None):
        cells = [""] * 131
        cells[5], cells[18], cells[124], cells[126] = event, "DE", "2026-12-20 10:00:00.123", event
        if data:
            inner = {"schema": f"iglu:com.snowplowanalytics.snowplow/{event}/jsonschema/1-0-0", "data": data}
            cells[58] = json.dumps({"schema": "iglu:unstruct_event", "data": inner})
        return "\t".join(cells).encode()

    records = [line("ad_click", {"bannerId": "b"}), line("page_view"), line("page_view") + b"\tmore"]
    events = decode(records, preset="snowplow", segments={"country": "geo_country"})
    assert outcomes(events) == [("b", 0, 1), "other_type", "undecodable"]
    assert (events.segments[events.segment[0, 0]], iso(events.time_ms[0])) == ("country=DE", "2026-12-20T10:00:00.123Z")
