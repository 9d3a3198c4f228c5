"""The compiled reader against the plain one, on records that are built, respelled and damaged at random."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.events.decode.compiled_reader import CompiledReader
from betastream.events.decode.documents import DocumentReader
from betastream.events.decode.packed import Packed
from betastream.events.interpret import RawEvents
from betastream.events.rules import Rules
from betastream.settings import Mapping, limits
from tests.events.test_properties import DOCUMENTS, damaged, described
from tests.support import NOW

MAPPINGS = [
    {},
    {"ad": "p.ad_id | ad_id", "campaign": "ad_id", "drop": {"p.click": "1"}},
    {"ad": ["ad_id", "p.q.ad_id | campaign"], "campaign": "p", "segments": {"slot": "봄/x | p.type"}},
    {"ad": "p[].ad_id | ad_id", "campaign": "p[]"},
    {"ad": "p.q[].p.ad_id", "type": "p.q[].type | type"},
    {"ad": "payload.ad_id", "type": "payload.type"},
]


def read_both_ways(slices, mapping):
    """Fails if they differ. Returns how many records the compiled reader left to the plain one."""
    plain = DocumentReader(rules := Rules(Mapping(**mapping)))
    compiled, mixed, alone, records, left = CompiledReader(plain), RawEvents(rules), RawEvents(rules), [], 0
    for part in slices:
        unread = compiled.read(Packed.of(part), len(records) + np.arange(len(part)), mixed).tolist()
        plain.read([(len(records) + position, part[position]) for position in unread], mixed)
        records += part
        left += len(unread)
    plain.read(enumerate(records), alone)
    found, expected = (raw.interpret(np.full(len(records), float(NOW))) for raw in (mixed, alone))
    assert (found.record.tolist(), described(found)) == (expected.record.tolist(), described(expected))
    names = [np.array(events.segments, object)[events.segment].tolist() for events in (found, expected)]
    assert names[0] == names[1] and mixed.roles == alone.roles
    return left


@settings(max_examples=300)
@given(
    st.lists(st.lists(DOCUMENTS | damaged(DOCUMENTS) | st.none(), min_size=1), max_size=2), st.sampled_from(MAPPINGS)
)
def test_they_agree_on_any_document(slices, mapping):
    read_both_ways(slices, mapping)


KEYS = ["type", "ad_id", "ad_id", "campaign", "ts", "impression_id", "click", "clicks", "p", "p", "q", "other"]
KEYS += ["p.q", "p.ad_id", "q.ad_id", "schema", "payload", "봄/x", r"\ubd04\/x", r"ad\u005fid", ""]
SCALARS = r"""
    "click" "impression" "a" "12345678" "123456789" "" 7 "7" 0 1 -0 1.0 1e2 1E-2 -1.5e+3 true false null NaN Infinity
    "\u0061" "\ud800" "봄" "q\"\\" "\/" "2026-12-31T00:00:00Z" 1798700000000 "{\"ad_id\":1}" "[{\"ad_id\":2}]" "[x"
""".split()  # noqa: SIM905
DAMAGE = [bytes([byte]) for byte in b'"\\,:{}[] \n\0\x1f\x7f\xffu0-.eE+n'] + [b"", b"\xef\xbb\xbf"]


def written_value(chance, depth):
    """Unlike json.dumps, this repeats keys and spells one value in several ways."""
    kind = chance.random()
    if depth > 3 or (depth and kind < 0.6):
        return chance.choice(SCALARS)
    space = chance.choice(["", "", "", " ", "\r\n\t"])
    if kind > 0.9:
        return (
            f"[{space}"
            + f"{space},{space}".join(written_value(chance, depth + 1) for _ in range(chance.randrange(4)))
            + "]"
        )
    keys = ["schema", "payload"] if kind > 0.85 else chance.choices(KEYS, k=chance.randrange(5))
    pairs = [f'{space}"{key}"{space}:{space}{written_value(chance, depth + 1)}{space}' for key in keys]
    if "type" not in keys and kind < 0.8:
        pairs.append('"type":"click"')
    return "{" + ",".join(pairs) + "}"


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_they_agree_on_fuzzed_text(mapping):
    chance, records = random.Random(str(mapping)), []
    for _ in range(20_000):
        record = written_value(chance, 0).encode()
        if chance.random() < 0.3:
            at = chance.randrange(len(record) + 1)
            record = record[:at] + chance.choice(DAMAGE) + record[at + chance.randrange(2) :]
        records.append(record)
    assert read_both_ways([records[:7], records[7:]], mapping) < 0.6 * len(records)


EVENT = {"type": "click", "ad_id": "봄/1", "other": [1.5, None, {"url": 'a"\\b'}], "é": float("nan")}


@pytest.mark.parametrize(
    "record",
    [
        json.dumps(EVENT),
        json.dumps(EVENT, ensure_ascii=False, separators=",:") + "\r\n",
        json.dumps(EVENT, indent=2, sort_keys=True).replace("/", "\\/"),
        json.dumps([EVENT] * 30),
        json.dumps({"schema": {"type": "struct"}, "payload": EVENT}),
        json.dumps({"type": "click", "p": [EVENT, EVENT]}),
    ],
)
@pytest.mark.parametrize("mapping", MAPPINGS[:2] + MAPPINGS[3:4])
def test_no_usual_spelling_is_left_to_the_plain_reader(record, mapping):
    assert read_both_ways([[record.encode()] * 3], mapping) == 0


def test_they_agree_at_each_limit():
    event = b'{"type":"click","ad_id":1,"x":%s}'
    records = [event % (b"[" * depth + b"]" * depth) for depth in (limits.NESTING - 1, limits.NESTING)]
    records += [event % (b'"%s"' % (b"x" * (limits.RECORD_BYTES - len(event) + more))) for more in (0, 1)]
    records += [b"[%s]" % b",".join([event % b"1"] * (limits.EVENTS_PER_RECORD + more)) for more in (0, 1)]
    assert read_both_ways([[*records, event % (b"1" * 5000)]], {}) == 4


def test_they_agree_on_fuzzed_times():
    chance, records = random.Random(1), []
    for _ in range(5000):
        fraction = chance.choice(["", ".", ",5", f".{chance.randrange(10**9)}"[: chance.randrange(2, 11)], ".999999"])
        zone = chance.choice(["Z", "", "+09:00", "-0330", " UTC"])
        time = f"2026-10-25{chance.choice('T ')}02:{chance.randrange(62):02}:{chance.randrange(62):02}{fraction}{zone}"
        at = chance.randrange(3 * len(time))
        time = time[:at] + chance.choice(["", "9", ":", ",", "-"]) + time[at + 1 :] if at < len(time) else time
        records.append(json.dumps({"type": "click", "ad_id": 1, "ts": time}).encode())
    assert read_both_ways([records], {"time_zone": "Europe/Berlin"}) == 0


def test_small_records_may_follow_large_arrays():
    event = b'{"type":"click","ad_id":1}'
    assert read_both_ways([[b"[%s]" % b",".join([event] * 5000)] * 4, [event] * 50_000], {}) == 0
