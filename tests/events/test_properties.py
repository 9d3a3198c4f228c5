import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.counts.fold import fold
from betastream.events.decode.formats import decoder_for
from betastream.events.interpret import RawEvents
from betastream.events.rules import matches
from betastream.settings import Settings
from tests.e2e.test_formats import framed
from tests.servers.registry import Registry
from tests.support import NOW, UTC_CALENDAR, decode, outcomes

SCALARS = st.one_of(
    st.sampled_from(["impression", "click", "Click", "a", "7", 7, 0, 1, 1.0, True, False, None, "", NOW, str(NOW)]),
    st.sampled_from(
        ["2026-12-31T00:00:00Z", "0001-01-01T00:00:00+09:00", "1e999", "\ud800", 10**400, -1, "봄", 'q"\\']
    ),
    st.integers(),
    st.floats(),
    st.text(max_size=8),
)
KEYS = st.sampled_from(
    ["type", "ad_id", "campaign", "ts", "impression_id", "click", "clicks", "impressions", "p", "payload"]
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6)
LIKELY = st.fixed_dictionaries(
    {"type": st.sampled_from(["impression", "click"]), "ad_id": st.sampled_from(["a", "bb", 7, "7", "봄"])},
    optional={"ts": st.sampled_from([NOW, NOW - 5]), "campaign": SCALARS, "impression_id": SCALARS},
)
DOCUMENTS = (
    st.one_of(LIKELY, LIKELY, st.dictionaries(KEYS, SCALARS), st.dictionaries(KEYS, VALUES), VALUES)
    .map(json.dumps)
    .map(str.encode)
)


@st.composite
def damaged(draw, records):
    record = draw(records)
    at = draw(st.integers(0, len(record)))
    return record[:at] + draw(st.binary(max_size=3)) + record[at + draw(st.integers(0, 3)) :]


RECORDS = st.lists(st.one_of(DOCUMENTS, DOCUMENTS, damaged(DOCUMENTS), st.none()), max_size=12)


def described(events):
    accepted = events[events.reason == 0]
    names = [accepted.campaigns[index] for index in accepted.campaign]
    return outcomes(events), names, accepted.time_ms.tolist(), accepted.impression_id[accepted.joinable].tolist()


@settings(max_examples=400)
@given(RECORDS, st.sampled_from([{}, {"ad": ["ad_id", "p.ad_id | campaign"], "drop": {"p.click": "1"}}]))
def test_every_record_is_accounted_for_and_can_be_folded(records, mapping):
    events = decode(records, **mapping)
    assert set(events.record) == set(range(len(records)))
    assert np.isfinite(fold(events[(events.reason == 0) & ~events.joinable], UTC_CALENDAR)[0].numbers).all()


@pytest.mark.parametrize("record_format", ["avro", "protobuf", "json-schema"])
def test_damaged_framed_records_are_each_accounted_for(record_format):
    with Registry() as registry:
        decoder = decoder_for(Settings(mapping={"format": record_format}, registry={"url": registry.url}), "t", 1)

        @given(st.lists(damaged(st.sampled_from(framed(registry, record_format))), max_size=5))
        def check(records):
            raw = RawEvents(decoder.rules)
            decoder.read(records, 0, raw)
            assert set(raw.interpret().record) == set(range(len(records)))

        check()


def fits(pattern, text):
    if not pattern:
        return not text
    if pattern[0] == "*":
        return any(fits(pattern[1:], text[at:]) for at in range(len(text) + 1))
    return bool(text) and pattern[0] in ("?", text[0]) and fits(pattern[1:], text[1:])


@given(
    st.lists(st.text("aB*?[].|", max_size=4) | st.text("aB?[.", max_size=2).map("*{}*".format), max_size=3),
    st.text("Ab*[].|", min_size=1, max_size=4),
)
def test_only_stars_and_question_marks_are_wildcards(patterns, value):
    assert matches(patterns, value) == any(fits(pattern.lower(), value.lower()) for pattern in patterns)
