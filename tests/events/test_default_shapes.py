import numpy as np
import pytest

from betastream.counts.fold import fold
from betastream.settings import limits
from tests.support import NOW, UTC_CALENDAR, decode, outcomes


def test_the_four_shapes():
    events = decode(
        [
            {"type": "impression", "ad_id": "a1", "campaign": "spring", "ts": NOW - 5},
            {"type": "click", "ad_id": "a1", "ts": "2026-12-31T06:00:02Z"},
            {"ad_id": "a1", "click": 0},
            {"ad_id": "a1", "click": True},
            {"ad_id": "a1", "impressions": 500, "clicks": 7},
        ]
    )
    assert outcomes(events) == [("a1", 1, 0), ("a1", 0, 1), ("a1", 1, 0), ("a1", 1, 1), ("a1", 500, 7)]
    assert events.time_ms.tolist() == [NOW - 5, 1_798_696_802_000, NOW, NOW, NOW]


@pytest.mark.parametrize(
    ("fields", "counted"),
    [
        ({"type": "impression", "impressions": 500}, (500, 0)),
        ({"type": "impression", "impressions": 500, "clicks": 7}, (500, 7)),
        ({"type": "impression", "clicks": 1}, (1, 1)),
        ({"type": "impression", "impressions": [{"slot": 1}]}, (1, 0)),
        ({"type": "click", "clicks": 7}, (0, 7)),
        ({"type": "click", "clicks": 0}, (0, 0)),
        ({"type": "click", "impressions": 0, "clicks": 0}, (0, 1)),
        ({"type": "impression", "impressions": 0, "clicks": 0}, (1, 0)),
        ({"type": "click", "impressions": 100}, (0, 1)),
        ({"click": True, "impressions": 0, "clicks": 0}, (1, 1)),
        ({"click": False, "impressions": 0, "clicks": 0}, (1, 0)),
        ({"click": True, "impressions": 10}, (10, 1)),
        ({"click": "https://shop.example", "impressions": 0, "clicks": 0}, (0, 0)),
    ],
    ids=str,
)
def test_counts_beside_a_type_or_a_flag(fields, counted):
    assert outcomes(decode([{"ad_id": "a"} | fields])) == [("a", *counted)]


def test_ids_are_text():
    ids = [7, "7", 7.0, 0, "007", 12345678901234567890123]
    events = decode([{"type": "Impression", "ad_id": each} for each in ids])
    counts, _ = fold(events, UTC_CALENDAR)
    assert dict(zip(counts.ids, counts.impressions, strict=True)) == {
        "7": 3,
        "0": 1,
        "007": 1,
        "12345678901234567890123": 1,
    }


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"not json", "not_json"),
        (b"", "not_json"),
        (b'{"ad_id": "a", "click": 1} {', "not_json"),
        (b'{"ad_id": "a", "click": 1} 7', "not_json"),
        (None, "tombstone"),
        (7, "not_an_object"),
        ({"type": "click"}, "no_ad_id"),
        ({"type": "click", "ad_id": ""}, "no_ad_id"),
        ({"type": "click", "ad_id": True}, "bad_id"),
        ({"type": "click", "ad_id": [1]}, "bad_id"),
        ({"type": "click", "ad_id": 1e25}, "bad_id"),
        ({"type": "click", "ad_id": "\ud800"}, "unencodable_id"),
        (b'{"type": "click", "ad_id": "\xff"}', "unencodable_id"),
        ({"type": "click", "ad_id": "a", "campaign": "\udfff"}, "unencodable_id"),
        ({"type": "click", "ad_id": "x" * (limits.ID_CHARACTERS + 1)}, "id_too_long"),
        ({"ad_id": "a"}, "no_type"),
        ({"type": "purchase"}, "other_type"),
        ({"ad_id": "a", "impressions": -1}, "negative_count"),
        ({"ad_id": "a", "type": "click", "clicks": -1}, "negative_count"),
        ({"ad_id": "a", "type": "impression", "impressions": 2.5}, "bad_count"),
        ({"ad_id": "a", "impressions": 500, "click": 7}, "bad_count"),
        ({"ad_id": "a", "impressions": 1.5}, "bad_count"),
        ({"ad_id": "a", "impressions": "many"}, "bad_count"),
        ({"ad_id": "a", "impressions": float("nan")}, "bad_count"),
        ({"ad_id": "a", "click": 2}, "bad_count"),
        ({"ad_id": "a", "impressions": limits.COUNT_PER_EVENT + 1}, "count_too_large"),
        ({"ad_id": "a", "click": 1, "ts": "yesterday"}, "bad_time"),
        ({"ad_id": "a", "click": 1, "ts": -5}, "bad_time"),
        ({"ad_id": "a", "click": 1, "pad": "x" * limits.RECORD_BYTES}, "oversized"),
        (b'{"ad_id":"a","click":1,"x":' + b"[" * 256 + b"]" * 256 + b"}", "too_deep"),
        (b"[" * 100_000, "too_deep"),
        ([{"ad_id": "a", "click": 1}] * (limits.EVENTS_PER_RECORD + 1), "too_many_items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_has_a_reason_and_spares_its_neighbours(record, reason):
    good = {"type": "click", "ad_id": "a"}
    assert outcomes(decode([good, record, good])) == [("a", 0, 1), reason, ("a", 0, 1)]


@pytest.mark.parametrize(
    "record",
    [
        b'{"ad_id":"a","click":1,"agent":"\\ud83d"}',
        b'{"ad_id":"a","click":1,"agent":"\xe9"}',
        b'{"ad_id":"a","click":1,"price":NaN}',
        b'\xef\xbb\xbf{"ad_id":"a","click":1}',
        b'{"ad_id":"a","click":1,"ts":5,"ts":null}',
        b'{"ad_id":"a","click":1,"payload":{"x":1}}',
        b'{"ad_id":"a","click":1,"x":' + b"[" * 255 + b"]" * 255 + b"}",
    ],
)
def test_oddities_in_other_fields_do_not_cost_the_event(record):
    assert outcomes(decode([record])) == [("a", 1, 1)]


def test_fold_decays_each_event_to_the_ads_last():
    events = [{"ad_id": "a", "click": 1, "ts": NOW - 600_000}, {"ad_id": "a", "click": 0, "ts": NOW - 300_000}]
    counts, _ = fold(decode(events), UTC_CALENDAR)
    clicks, impressions = counts.recent(NOW)
    np.testing.assert_allclose(clicks[0], [0.25, 2 ** (-1 / 6), 2 ** (-1 / 144)])
    assert impressions[0, 0] == pytest.approx(0.75)
    assert (counts.first_ms[0], counts.last_ms[0]) == (NOW - 600_000, NOW - 300_000)
