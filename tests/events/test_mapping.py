import pytest

from betastream.events.times import iso
from tests.support import NOW, decode, outcomes


def test_nested_paths_a_key_of_several_fields_and_drop_rules():
    def event(name, ad="a", slot="top", **context):
        return {"name": name, "p": {"ad": ad, "slot": slot}, "context": context}

    records = [event("Seen"), event("tap", "a|b", 0), event("page"), event("tap", bot=True), event("seen", slot=None)]
    mapping = {"type": "name", "impression_types": "seen", "click_types": ["tap"], "ad": ["p.ad", "p.slot"]}
    assert outcomes(
        decode(
            [*records, event("seen", bot=False, env="QA-2")],
            drop={"context.bot": "true", "context.env": "qa-*"},
            **mapping,
        )
    ) == [
        ("a|top", 1, 0),
        ("a\\|b|0", 0, 1),
        "other_type",
        "dropped",
        "no_ad_id",
        "dropped",
    ]


def test_a_sample_weight():
    records = [{"type": "impression", "w": 100}, {"type": "click", "w": 10}, {"click": 1, "w": 3}, {"type": "click"}]
    records = [{"ad_id": "a"} | record for record in [*records, {"w": 5}, {"type": "click", "w": -1}]]
    assert outcomes(decode(records, impressions="w", clicks="w")) == [
        *[("a", 100, 0), ("a", 0, 10), ("a", 3, 3), ("a", 0, 1)],
        *["no_type", "negative_count"],
    ]
    assert outcomes(decode(records[:2], impressions="w")) == [("a", 100, 0), ("a", 0, 1)]
    assert outcomes(decode([{"ad_id": "a", "w": 50}], every_record_is="impression", impressions="w")) == [("a", 50, 0)]


def test_empty_text_gives_way_to_the_next_path():
    records = [{"a": "", "b": "x", "click": 0}, {"a": 0, "b": "x", "click": 0}, {"a": "", "b": "", "click": 0}]
    assert outcomes(decode(records, ad="a | b")) == [("x", 1, 0), ("0", 1, 0), "no_ad_id"]


def test_arrays_items_envelopes_and_long_ids():
    click = {"type": "click", "ad_id": 12345678901234567891}
    envelope = {"schema": {"type": "struct"}, "payload": click}
    assert outcomes(decode([[click, click], envelope])) == [("12345678901234567891", 0, 1)] * 3
    items = decode([{"items": [{"id": 0}, {"id": "b"}, {}]}], ad="items[].id", every_record_is="impression")
    assert outcomes(items) == [("0", 1, 0), ("b", 1, 0), "no_ad_id"]


@pytest.mark.parametrize(
    ("value", "mapping"),
    [
        *((value, {}) for value in (1798675200, "1798675200000", 1798675200000000, 1798675200.0)),
        *((value, {}) for value in ("2026-12-31T00:00:00", "2026-12-31T09:00:00+09:00")),
        ("2026-12-31 09:00", {"time_zone": "Asia/Seoul"}),
        ("31/12/2026 00h", {"time_format": "%d/%m/%Y %Hh"}),
        ("1798675200000000", {"time_format": "us"}),
    ],
)
def test_times(value, mapping):
    assert iso(decode([{"ad_id": "a", "click": 0, "ts": value}], **mapping).time_ms[0]) == "2026-12-31T00:00:00.000Z"


def test_a_time_far_ahead_of_kafkas_gives_way_to_it():
    assert decode([{"ad_id": "a", "click": 0, "ts": NOW + 10**10}]).time_ms.tolist() == [NOW]
