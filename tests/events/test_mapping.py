import time

import pytest

from betastream.events.times import date_from_digits, iso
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


def times_of(values, **mapping):
    events = decode([{"ad_id": "a", "click": 0, "ts": value} for value in values], **mapping)
    return [iso(each) for each in events.time_ms]


@pytest.mark.parametrize("spell", [int, str, float])
@pytest.mark.parametrize(
    ("digits", "expected"),
    [
        (20261230, "2026-12-30T00:00:00.000Z"),
        (2026123007, "2026-12-30T07:00:00.000Z"),
        (202612300705, "2026-12-30T07:05:00.000Z"),
        (20261230070509, "2026-12-30T07:05:09.000Z"),
    ],
)
def test_dates_in_bare_digits_alone_and_among_other_times(digits, expected, spell):
    midnight = "2026-12-31T00:00:00.000Z"
    epochs = [1798675200 * per_second for per_second in (1, 10**3, 10**6, 10**9)]
    assert times_of([spell(digits)]) == [expected]
    assert times_of(map(spell, [digits, 1798675200000])) == [expected, midnight]
    assert times_of(map(spell, [digits, *epochs])) == [expected, *[midnight] * 4]
    assert times_of([spell(digits), midnight, "never"])[:2] == [expected, midnight]


def test_a_date_in_bare_digits_is_in_the_mappings_zone():
    assert times_of([2026123109], time_zone="Asia/Seoul") == ["2026-12-31T00:00:00.000Z"]


def test_a_stated_unit_is_never_taken_for_a_date():
    assert times_of([202612300705], time_format="ms") == ["1976-06-03T01:11:40.705Z"]


@pytest.mark.parametrize("digits", [20261331, 2099999999, "202612310760", "20260230070509"])
def test_an_event_whose_digits_spell_no_date_still_counts(digits):
    assert outcomes(decode([{"ad_id": "a", "click": 0, "ts": digits}])) == outcomes(
        decode([{"ad_id": "a", "click": 0}])
    )


def test_epoch_seconds_that_start_with_20_are_no_date_once_they_have_passed(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2026123108)
    assert date_from_digits("2026123107") is None


def test_a_time_far_ahead_of_kafkas_gives_way_to_it():
    assert decode([{"ad_id": "a", "click": 0, "ts": NOW + 10**10}]).time_ms.tolist() == [NOW]
