"""A large file is read by compiled code, which must give what the plain readers give."""

import random
from pathlib import Path

import duckdb
import pytest

from betastream.events.decode import decoder
from betastream.events.times import iso
from betastream.files import json_rows, sheet
from betastream.files.cells import Times
from betastream.files.plain_rows import PlainRows
from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from tests.servers.product import command
from tests.support import by_ad, find_store, stored

CELLS = {
    "ts": ["2026-12-01 10:15:{second:02}.25", "2026-12-02T00:00:{second:02}+09:00", "1796000000{second:03}"],
    "ad_id": ["a", " b ", '"c,d"', '="007"', "봄", "1.2E+17"],
    "click": ["0", "0", "0", "1", '"1"', "", "yes"],
    "note": ["x", "", '"say ""hi"", twice"', 'a"b'],
}
ODD_LINES = ["", "\r", ",,,", "a,b", "ts,ad_id,click,note", '1796000000,a,1,"two\nlines"', "Made by us", ",Total,5,"]
ODD_LINES += ['2026-12-01 25:61:07,"a""b",0,x', '1796000000,"a"b,0,x', "1796000000,a,0,x,"]


def outcome(path):
    try:
        found = read_file(FileRequest(path, skip_bad=True), Settings())
    except UserError as error:
        return str(error)
    times = sorted(zip(found.counts.ids, found.counts.numbers[:, :4].tolist(), strict=True))
    return times, found.rows, found.faults, +found.skipped, found.totals_lines


@pytest.mark.parametrize("seed", range(12))
def test_a_table_gives_the_same_counts_and_faults_either_way(tmp_path, monkeypatch, seed):
    chance, lines = random.Random(seed), [",".join(CELLS)]
    for _ in range(400):
        lines.append(",".join(chance.choice(each).format(second=chance.randrange(60)) for each in CELLS.values()))
        lines += chance.sample(ODD_LINES, chance.random() < 0.03)
    (path := tmp_path / "log.csv").write_bytes(chance.choice(["\n", "\r\n"]).join(lines).encode())
    expected, split, real_split = outcome(path), [], PlainRows.split
    monkeypatch.setattr(sheet, "_BLOCK_CHARACTERS", 500)
    monkeypatch.setattr(sheet, "_FEWEST_COMPILED_CHARACTERS", 0)
    monkeypatch.setattr(PlainRows, "split", lambda *given: split.append(real_split(*given)) or split[-1])
    assert outcome(path) == expected
    assert sum(map(bool, split)) > len(split) / 2 and not isinstance(expected, str)


def test_json_lines_keep_their_numbers_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(decoder, "_RECORDS_BEFORE_COMPILING", 0)
    good = '{"ad_id":"a","click":1}\r\n  \n {"ad_id":"b","click":0}\n' * 100
    (path := tmp_path / "log.jsonl").write_bytes(f"{good}{{broken\n{good}".strip().encode())
    found = read_file(FileRequest(path, skip_bad=True), Settings())
    assert (by_ad(found.counts), list(found.faults), found.rows) == ({"a": (200, 200), "b": (200, 0)}, [301], 401)


def test_spelled_out_times_keep_their_minutes_and_seconds():
    spell = Times(lambda: ["12/31/2026"])
    cells = ["12/06/2026 01:02:03 PM", "12/06/2026 01:59:04.25 PM", "6 Dec 2026 12:00:01 AM GMT+09:30"]
    expected = ["2026-12-06T13:02:03", "2026-12-06T13:59:04.250000", "2026-12-06T00:00:01+09:30"]
    assert list(map(spell, cells)) == expected


def test_exports_that_were_put_together_are_one(tmp_path):
    (path := tmp_path / "log.csv").write_bytes("\ufeffts,ad_id,click\r\n2026-12-01 10:00:01,a,1\r\n".encode() * 2)
    assert by_ad(read_file(FileRequest(path), Settings()).counts) == {"a": (2, 2)}


def test_an_open_quotation_mark_and_a_huge_document_are_named(tmp_path):
    (table := tmp_path / "log.csv").write_text("ad_id,click\n" + "a,0\n" * 3000 + '"a,0\n' + "a,0\n" * 40_000)
    assert "line 3002: a quotation mark is opened" in outcome(table)
    (wrapped := tmp_path / "log.json").write_text('{"data": [\n' + '{"ad_id": 1, "click": 0},\n' * 50_000 + "{}]}")
    assert "or a bare array of events" in outcome(wrapped)


def test_parquet_means_what_the_same_rows_do_in_json(read, tmp_path):
    rows = duckdb.sql("""
        SELECT {'it''s "id"': 'ad' || row % 7, 'other': [row], 'slot': {'name': ['top', NULL][1 + row % 2]}} AS "Ad",
            CASE WHEN row % 3 <> 1 THEN {'won': row % 2 = 0} END AS outcome,
            epoch_ms(1796000000000 + 999 * row) AS "event.time", repeat('x', 150) || row AS impression_id
        FROM range(140000) AS rows(row)
    """)
    paths = {"click": "outcome.won", "time": "event.time", "impression_id": "impression_id"}
    options = {"ad": ("""Ad.it's "id\"""",), "columns": paths}
    expected = rows.aggregate("Ad['it''s \"id\"'], count(*), sum(outcome.won::INT)").fetchall()
    for name in ("log.parquet", "log.jsonl"):
        duckdb.sql(f"COPY rows TO '{tmp_path / name}'")
        counts = read((tmp_path / name).read_bytes(), name, **options).counts
        assert by_ad(counts) == {ad: (shown, clicks) for ad, shown, clicks in expected}
        assert counts.last_ms.max() == 1796000000000 + 999 * 139_999


def test_a_parquet_file_that_is_damaged_in_the_middle(read, tmp_path):
    rows = duckdb.sql("SELECT md5(row::VARCHAR) ad, 0 click FROM range(400000) rows(row)")
    rows.write_parquet(str(tmp_path / "made"))
    content = bytearray((tmp_path / "made").read_bytes())
    content[len(content) // 2 : -5000] = bytes(len(content) - len(content) // 2 - 5000)
    with pytest.raises(UserError, match="as Parquet"):
        read(bytes(content), "a.parquet")


@pytest.mark.parametrize("padding", [0, 300])
def test_parquet_with_decimal_ids_null_structs_and_long_rows(read, tmp_path, padding):
    rows = duckdb.sql(f"""
        SELECT {{'id': (row % 2)::DECIMAL(38, 9)}} AS ad, CASE WHEN row % 2 = 0 THEN {{'id': 'c'}} END AS campaign,
            1 AS click, repeat('x', {padding}) || 'a' || row AS impression_id
        FROM range(5000) AS rows(row)
    """)
    rows.write_parquet(str(tmp_path / "made"))
    mapping = {"ad": "ad.id", "campaign": "campaign.id | campaign"}
    reading = read((tmp_path / "made").read_bytes(), "a.parquet", settings={"mapping": mapping})
    assert by_ad(reading.counts) == {"0": (2500, 2500), "1": (2500, 2500)}


def test_parquet_as_spark_and_athena_write_it(read, tmp_path, redis):
    rows = """
        SELECT [{'id': encode('café')}, {'id': encode('it''s')}] AS items, []::DECIMAL(38, 9)[] AS unused,
            encode('{"won": true}') AS outcome, DATE '2026-11-01' + row::INT AS date
        FROM range(2) AS rows(row)
    """
    folder, expected = tmp_path / "events", {"café": (2, 2), "it's": (2, 2)}
    duckdb.sql(f"COPY ({rows}) TO '{folder}' (FORMAT parquet, PARTITION_BY date)")
    (folder / "_SUCCESS").touch()
    arguments = ("load", folder, "--ad", "items[].id", "--click", "outcome.won", "--redis", redis.url)
    assert "time 'date'" in command(*arguments).stderr
    assert "already loaded" in command(*arguments).stdout
    assert stored(find_store(redis.url)) == expected

    duckdb.sql(rows).write_parquet(str(tmp_path / "made"))
    reading = read((tmp_path / "made").read_bytes(), "0001_ab12", ad=("items[].id",), columns={"click": "outcome.won"})
    assert by_ad(reading.counts) == expected


def test_sparks_int96_times_are_utc_in_any_zone(read):
    """DuckDB cannot write that type, so PyArrow wrote the file. Its one row is at 22:00 on 30 December 2026."""
    content = Path(__file__).with_name("int96.parquet").read_bytes()
    counts = read(content, "a.parquet", settings={"mapping": {"time_zone": "Asia/Tokyo"}}).counts
    assert iso(counts.last_ms[0]) == "2026-12-30T22:00:00.000Z"


@pytest.mark.parametrize("rows", [3, 30_000])
def test_a_stated_flag_may_be_left_out_and_a_key_may_end_in_a_dot(read, rows):
    log = '{"ad": "a", "won": true}\n{"ad": "a", "won": null}\n{"ad": "a"}\n' * (rows // 3)
    assert by_ad(read(log, "a.jsonl", columns={"click": "won"}).counts) == {"a": (rows, rows // 3)}
    report = '{"Ad name": "a", "Impr.": 5, "Clicks": 1}\n' * rows
    assert by_ad(read(report, "a.jsonl").counts) == {"a": (5 * rows, rows)}


@pytest.mark.parametrize("rows", [3, 200_000])
def test_a_header_in_another_order_is_refused_and_a_copyright_may_hold_a_comma(read, rows):
    table = "ad,slot,click\n" + "a,top,0\n" * rows
    with pytest.raises(UserError, match=f"line {rows + 2}: a second table"):
        read(table + "slot,ad,click\ntop,a,1\n", skip_bad=True)
    assert by_ad(read(table + "© 2026 Acme, Inc.\n").counts) == {"a": (rows, 0)}
