import gzip
import json
from collections import Counter

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betastream.events.times import iso
from betastream.runtime.errors import UserError
from tests import join_model
from tests.store.test_join import HOUR, events, logs
from tests.support import by_ad

HEADER, ROWS = "ad_id,impressions,clicks\n", "a,1234,12\nb,1000,0\n007,56,7\n"
CLEAN = {"a": (1234, 12), "b": (1000, 0), "007": (56, 7)}


@pytest.mark.parametrize(
    "content",
    [
        HEADER + ROWS,
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace("\n", "\r"),
        "sep=;\n" + (HEADER + ROWS).replace(",", ";"),
        (HEADER + ROWS).replace(",", "\t"),
        (HEADER + ROWS).replace(",", " | "),
        (HEADER + ROWS).replace("\n", ",\n"),
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER.replace("\n", ",\n") + ROWS,
        'Clicks\n"December 1, 2026 - December 31, 2026"\nImpressions, clicks\n\nAd ID,Impr.,CLICKS\n' + ROWS,
        HEADER + "\n,,\n" + ROWS.replace("\nb", "\n  \n , , \n# checked\n" + HEADER + "b") + "\n\n",
        HEADER + ROWS + "Total,2290,19\n",
        HEADER + "Grand Total,2290,19\n" + ROWS,
        HEADER + ROWS + ",2290,19\n",
        HEADER + ROWS + ",2290,19,Grand total\n",
        HEADER + "a,1234,12\nb,1000,0\nGesamt,2234,12\n007,56,7\nGesamt,56,7\nGesamt,2290,19\n",
        "Device," + HEADER + "--,a,1234,12\npc,a,1000,10\ntv,a,234,2\npc,b,1000,0\npc,007,56,7\n",
        *((HEADER + ROWS).encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-32")),
        *(HEADER + ROWS + f"{label},2290,19\n" for label in ("Yhteensä", "الإجمالي", "รวม", "3件の広告の結果")),
        HEADER + "Σύνολο,2290,19\n" + ROWS,
        HEADER + ROWS + "Łącznie: reklamy,2290,19\nŁącznie: inne,10,0\nŁącznie: konto,2300,19\n",
        "Stav," + HEADER + "on,a,1234,12\non,b,1000,0\noff,007,56,7\nCelkem: účet,--,9999,99\n",
        HEADER + "a,1000,10\na,234,2\na Yhteensä,1234,12\nb,1000,0\nb Yhteensä,1000,0\n007,56,7\n",
        HEADER + ROWS + "Razem,2290,19\n\nAll rights reserved.\nMade on 1 May,,\n",
        HEADER + ROWS.replace("a,", "a\u00a0,"),
        "Text," + HEADER + '"One, two, three,\nfour, five",a,1234,12\nx,b,1000,0\nx,007,56,7\n',
        "Dimension.CREATIVE_ID,Column.AD_SERVER_IMPRESSIONS,Column.AD_SERVER_CLICKS\n" + ROWS,
        "Creative,Ad server impressions,Ad server clicks,Total impressions,Total clicks\n"
        + ROWS.replace("a,", "a,1,1,").replace("b,", "b,1,1,").replace("007,", "007,1,1,"),
        "Day,Ad,Impressions,Clicks (all),Clicks (destination)\nMon,a,1234,90,12\nMon,b,1000,9,0\nFri,007,56,9,7\n",
        HEADER + ROWS + "All,2290,19\nTotal\u00a0: compte,9999,99\n",
        HEADER + "a,1000,10\na,234,2\na Total,1234,12\nb,1000,0\nb Total,1000,0\n007,56,7\n",
        "Age," + HEADER + "All,a,1234,12\n18,a,1000,10\n25,a,234,2\nAll,b,1000,0\n18,b,1000,0\n18,007,56,7\n",
        "Device," + HEADER + "All,a,617,6\nAll,a,617,6\nAll,b,1000,0\nAll,007,56,7\n",
        HEADER + ROWS + "Total: Account,9999,99\n",
        "campaign," + HEADER + "x,a,1234,12\nx,b,1000,0\nx Total,,2234,12\ny,007,56,7\n",
        HEADER + 'a,"1,234",12\nb,"1,000", --\n="007",56,7\n',
        "ad;Impressions;Clicks\na;1.234;12,00\nb;1.000;\n007;56;7\n",
        HEADER + "a,1 234,12.0\nb,1'000,0\n007,56,7\n",
        HEADER + "a,1234.000,12.000\nb,1000.000,0.000\n007,56.000,7.000\n",
        "Type,Ad name,Impressions,Link clicks\nbanner,a,1200,12\nvideo,a,34,0\nvideo,b,1000,0\ntext,007,56,7\n",
    ],
)
def test_tables_as_people_save_them(read, content):
    assert by_ad(read(content).counts) == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "gave no impressions"),
        (
            "name,shown,hits\na,1,1\n",
            "--ad, and its counts with --impressions and --clicks; its columns are 'name'",
        ),
        ("ad,impressions\na,1\n", "--clicks"),
        ("ad,views,clicks\na,100,12\n", "such as 'views', name it with --impressions"),
        ("ad,served,clicks\na,420,1\nb,n/a,0\n", "such as 'served', name it with --impressions"),
        ("ad,event,hits\na,impression,500\na,click,7\n", "such as 'hits', name it .* --type 'event'"),
        ("ad,type,views,clicks\na,impression,420,1\na,impression,300,0\n", "such as 'views', name it"),
        ("ad,clicks\na,12\n", "line 2: .*--impressions"),
        ('day,ad,shown,clicks\n20261201,a,"4,200",1\n20261201,a,900,0\n', "such as 'shown', name it with --impr"),
        ("date,ad,impression,click\n2026-12-01,a,420,1\n2026-12-02,a,900,0\n", "such as 'impression', name it"),
        ("ad,impressions,clicks,clicks\na,5,1,2\n", "two columns called 'clicks'"),
        (HEADER + ROWS + "\nDevice,impressions,clicks\npc,9,1\n", "line 6: a second table"),
        ("Ad,Click type,Impr.,Clicks\na,Headline,90,2\na,Sitelink,90,1\n", "repeats its impressions"),
        (HEADER + "a,100,0\nb,250,0\nc,330,0\nYhteensä,680,0\n", "line 5 is the sum"),
        (HEADER + ROWS + "c,1,234,5\n", "line 5: it has 4 cells"),
        (HEADER + ROWS + "c,12.5,5\n", "line 5: a count is not a whole number"),
        (HEADER + ROWS + "c,1.2K,5\n", "line 5: a count is not a whole number"),
        (HEADER + "\n\nc,-4,0\n" + ROWS, "line 4: negative count"),
        (HEADER + ROWS + "c,,5\n", "line 5: .*impressions are blank"),
        ("campaign,device,impressions,clicks\nx,tv,5,1\ny,pc,5,1\n", "--ad"),
        (HEADER + ROWS + "Total - Care,5,1\n", "line 5: .*--no-totals"),
        (HEADER + "1.2021234567890123e+17,5,1\n", "rounded"),
        *(
            ("date," + HEADER + f"{period},a,5,1\n", "--time-format")
            for period in ("Nov 2026", "202611", "2026-12-01 - 2026-12-07")
        ),
        (HEADER + ROWS + "Total,5,1\n", "line 5: .*not the sum"),
        (HEADER + "a,1234,12\nb,1000,1\nYhteensä,2234,13\n", "line 4 is the sum of the other rows"),
        (HEADER + "1.2E+17,5,1\n", "line 2: .*a spreadsheet rounded"),
        (HEADER + "a,5.000,1\nb,12.000,2\n", "may be 5 or 5000"),
        (HEADER + '"a,5,1\n' + ROWS, "line 2: a quotation mark"),
        ("Ad name,Headline,Impr.,Clicks\na,x,40,1\n--,y,900,9\n--,z,500,2\n", "nothing under 'Ad name' .*--ad"),
        ("date," + HEADER + "01/02/2026,a,5,1\n03/02/2026,a,5,1\n", "day/month or month/day"),
        ("date," + HEADER + "13/02/2026,a,5,1\n02/14/2026,a,5,1\n", "line 3: '02/14/2026' is not a date"),
        ("date," + HEADER + "46387,a,5,1\n", "day number"),
        ("date," + HEADER + "Dec 31,a,5,1\n", "--time-format"),
        ("date," + HEADER + "2026-12-31 07:00 CST,a,5,1\n", "--time-format"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_the_remedies_that_messages_offer(read):
    assert by_ad(read((HEADER + ROWS).encode("utf-16"), encoding="utf-16").counts) == CLEAN
    assert by_ad(read(HEADER + ROWS + "Total,5,1\n", totals_rows=False).counts) == CLEAN | {"Total": (5, 1)}
    reading = read(HEADER + ROWS + "c,x,1\nd,1\n", skip_bad=True)
    assert (by_ad(reading.counts), reading.skipped, list(reading.faults)) == (CLEAN, {"bad": 2}, [5, 6])
    dated = read("date," + HEADER + "01/02/2026,a,5,1\n", settings={"mapping": {"time_format": "%d/%m/%Y"}})
    assert iso(dated.counts.last_ms[0]) == "2026-02-01T00:00:00.000Z"


@pytest.mark.parametrize(
    ("spelling", "clock"),
    [
        *((day, "00:00") for day in ["2026-12-31", "31/12/2026", "12/31/26", "31.12.2026", "2026/12/31", "20261231"]),
        *((day, "00:00") for day in ["Dec 31, 2026", "31-Dec-26", "2026. 12. 31.", "2026년 12월 31일", "31-12-2026"]),
        *(
            (at, "19:05")
            for at in ["12/31/2026 7:05 PM", "Thu, 31 Dec 2026 19:05:00 GMT", "1798743900", "202612311905"]
        ),
        *(
            (at, "19:05")
            for at in ["2027-01-01 04:05 GMT+9", "2026-12-31 오후 7:05", "1798743900000000", "2026-12-31 19:05:00 UTC"]
        ),
    ],
)
def test_dates_in_any_spelling(read, spelling, clock):
    assert iso(read(f'Day,{HEADER}"{spelling}",a,5,1\n').counts.last_ms[0]) == f"2026-12-31T{clock}:00.000Z"


@pytest.mark.parametrize(
    ("digits", "clock"),
    [(20261231, "00:00:00"), (2026123107, "07:00:00"), (202612310705, "07:05:00"), (20261231070509, "07:05:09")],
)
def test_tables_and_documents_read_dates_in_bare_digits_alike(read, digits, clock):
    readings = [read(f"date,{HEADER}{digits},a,5,1\n")]
    for date in (digits, str(digits)):
        readings.append(read(json.dumps({"date": date, "ad": "a", "impressions": 5, "clicks": 1}), "a.jsonl"))
    assert [iso(each.counts.last_ms[0]) for each in readings] == [f"2026-12-31T{clock}.000Z"] * 3


def test_a_table_refuses_an_impossible_date_in_bare_digits(read):
    with pytest.raises(UserError, match="--time-format"):
        read(f"date,{HEADER}2026123124,a,5,1\n")


def test_a_date_at_the_end_of_a_long_file_settles_the_order_of_day_and_month(read):
    counts = read("date," + HEADER + "01/02/2026,a,1,0\n" * 60_000 + "13/02/2026,a,1,0\n").counts
    assert (iso(counts.first_ms[0])[:10], by_ad(counts)) == ("2026-02-01", {"a": (60_001, 0)})


def test_rows_of_single_events(read):
    assert by_ad(read("AD,Clicked\na,TRUE\na,no\nb,\n").counts) == {"a": (2, 1), "b": (1, 0)}
    assert by_ad(read("ad,clicks\na,1\na,0\n").counts) == {"a": (2, 1)}
    reading = read("event,ad\nImpression,a\nCLICK,a\nhover,a\n")
    assert (by_ad(reading.counts), reading.skipped) == ({"a": (1, 1)}, {"other_type": 1})


def test_a_report_is_not_taken_for_a_log(read):
    table = "banner,placement,displays,clicks\nwide,abc,420,1\nsquare,abc,900,0\n"
    documents = '{"ad": "wide", "displays": 420, "clicks": 1}\n{"ad": "square", "displays": 900, "clicks": 0}'
    for file in ((table, "a.csv"), (documents, "a.jsonl")):
        with pytest.raises(UserError, match=r"'displays', name it with --impressions; .* --click 'clicks'"):
            read(*file)
        assert by_ad(read(*file, columns={"impressions": "displays"}).counts) == {"wide": (420, 1), "square": (900, 0)}
        assert by_ad(read(*file, columns={"click": "clicks"}).counts) == {"wide": (1, 1), "square": (1, 0)}
    assert by_ad(read("ts,ad,age,clicks\n2026-12-01 10:00:07,a,34,1\n").counts) == {"a": (1, 1)}
    assert by_ad(read("ad,user,label\na,17,1\na,18,0\n", columns={"clicks": "label"}).counts) == {"a": (2, 1)}


def test_counts_beside_an_event_name(read):
    one_column = "ad,event,count\na,impression,5000\na,click,40\na,click,0\n"
    assert by_ad(read(one_column, columns={"impressions": "count", "clicks": "count"}).counts) == {"a": (5000, 40)}
    with pytest.raises(UserError, match="with --clicks; it may be the same one"):
        read(one_column, columns={"impressions": "count"})
    assert by_ad(read("ad,impressions,click\na,500,7\n").counts) == {"a": (500, 7)}
    assert by_ad(read("ad,event,impressions,clicks\na,impression,9,\na,click,0,4\na,click,0,0\n").counts) == {
        "a": (9, 4)
    }
    assert by_ad(read("ad,event,clicks\na,impression,\na,impression,\na,click,2\n").counts) == {"a": (2, 2)}


@pytest.mark.parametrize("preset", ["ga4", "segment", "snowplow", "bid-impressions", "bid-clicks"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Day,Campaign name,Ad,Impressions,Clicks\n20261201,spring,a,2,1\n"),
        ("a.jsonl", '{"date": 20261201, "campaign": "spring", "Ad": "a", "impressions": 2, "clicks": 1}'),
    ],
)
def test_a_topics_mapping_does_not_hide_a_files_own_columns(read, preset, name, content):
    counts = read(content, name, {"mapping": preset}, ad=("Ad",)).counts
    assert (by_ad(counts), counts.campaigns[counts.campaign[0]]) == ({"a": (2, 1)}, "spring")
    assert iso(counts.last_ms[0]) == "2026-12-01T00:00:00.000Z"


def test_a_dump_of_a_topic_is_read_by_its_mapping(read):
    event = {"event": "Promotion Viewed", "type": "track", "date": 20200101, "timestamp": "2026-12-01T00:00:00Z"}
    dump = json.dumps(event | {"campaign": "other", "properties": {"promotion_id": "a", "name": "spring"}})
    counts = read(dump, "a.jsonl", {"mapping": "segment"}).counts
    assert (by_ad(counts), counts.campaigns[counts.campaign[0]]) == ({"a": (1, 0)}, "spring")
    assert iso(counts.last_ms[0]) == "2026-12-01T00:00:00.000Z"


@pytest.mark.parametrize("preset", ["segment", "bid-impressions"])
def test_a_files_own_type_column_beats_a_topics_mapping(read, preset):
    reading = read("type,ad\nimpression,a\nclick,a\n", settings={"mapping": preset}, ad=("ad",))
    assert by_ad(reading.counts) == {"a": (1, 1)}


def test_json_lines_gzip_and_parquet(read, tmp_path):
    lines = "\n\n".join(json.dumps({"Ad_ID": ad, "Impressions": n, "Clicks": k}) for ad, (n, k) in CLEAN.items())
    assert by_ad(read(lines, "a.jsonl").counts) == CLEAN
    assert by_ad(read(gzip.compress(lines.encode()), "a.NDJSON.gz").counts) == CLEAN
    assert by_ad(read(gzip.compress((HEADER + ROWS).encode()), "a.csv.gz").counts) == CLEAN
    nested = read('{"p": {"id": 0}, "clicks": 1}', "a.jsonl", ad=("p.id",), columns={"clicks": "clicks"})
    assert by_ad(nested.counts) == {"0": (1, 1)}
    with pytest.raises(UserError, match="line 6: it is not JSON"):
        read(lines + "\n{", "a.jsonl")
    with pytest.raises(UserError, match="cannot read"):
        read(gzip.compress(lines.encode())[:-9], "a.jsonl.gz")
    with pytest.raises(UserError, match="as Parquet"):
        read(lines, "a.parquet")
    query = (
        "SELECT 12345678901234567891::DECIMAL(20) ad, true click, TIMESTAMPTZ '2026-12-31 07:00+09' ts FROM range(3)"
    )
    duckdb.sql(query).write_parquet(str(tmp_path / "made"))
    counts = read((tmp_path / "made").read_bytes(), "it's a[1]*.parquet").counts
    assert (by_ad(counts), iso(counts.last_ms[0])) == ({"12345678901234567891": (3, 3)}, "2026-12-30T22:00:00.000Z")


@settings(max_examples=150)
@given(logs(events(["a", "b", None]), 25), st.booleans())
def test_a_file_joins_within_itself_as_the_model_does(read, log, require_impression):
    log = [*log, {"type": "impression", "ad_id": "a", "impression_id": "x", "ts": 1_795_100_000_000}]
    reading = read("\n".join(map(json.dumps, log)), "log.jsonl", {"join": {"require_impression": require_impression}})
    counted, tallies = join_model.join(log, HOUR, require_impression)
    assert by_ad(reading.counts) == join_model.totals(counted)
    assert reading.skipped + Counter(unmatched=reading.unmatched_clicks) == tallies
    for ad, last, clicks in zip(reading.counts.ids, reading.counts.last_ms, reading.counts.recent(0)[0], strict=True):
        hourly = sum(0.5 ** ((last - at) / HOUR) for *what, at in counted if what == [ad, "click"])
        np.testing.assert_allclose(clicks[1], hourly)


def test_a_file_weighs_copies_once_and_sees_through_an_id_on_every_row(read):
    weighted = "ad,type,impression_id,n\na,impression,x,100\na,impression,x,100\na,click,x,10\n"
    assert by_ad(read(weighted, columns={"impressions": "n", "clicks": "n"}).counts) == {"a": (100, 10)}
    constant = "ad,type,impression_id\n" + "".join(f"{number % 100},impression,test\n" for number in range(2000))
    assert set(by_ad(read(constant).counts).values()) == {(20, 0)}


def test_names_that_only_look_like_totals_and_ids_that_pandas_made_floats(read):
    assert by_ad(read(HEADER + "Colgate,5,1\nColgate Total,9,1\n").counts) == {
        "Colgate": (5, 1),
        "Colgate Total": (9, 1),
    }
    assert by_ad(read(HEADER + "101.0,5.0,1.0\n102.0,9.0,\n").counts) == {"101": (5, 1), "102": (9, 0)}
    assert read(HEADER + ROWS + "Total: all,1,1\n").totals_lines == [5]


def test_a_reports_rows_cover_their_period(read):
    report = "Reporting starts,Reporting ends," + HEADER + "2026-12-01,2026-12-20,a,5,1\n2026-12-01,2026-12-02,b,9,1\n"
    counts = read(report).counts
    assert (by_ad(counts), iso(counts.last_ms[0])[:10]) == ({"a": (5, 1), "b": (9, 1)}, "2026-12-20")
    assert by_ad(read(report, before_ms=counts.last_ms[0]).counts) == {"b": (9, 1)}


def test_documents_with_other_names(read):
    row = '{"ad": "a", "date": 20261201, "impressions": 100, "total_clicks": 3, "Sales": 2.5}'
    for columns, cause in (({}, "--clicks"), ({"clicks": "total_click"}, "has the field 'total_click'")):
        with pytest.raises(UserError, match=cause):
            read(row, "a.jsonl", columns=columns)
    settings = {"measures": {"sales": {"kind": "count", "event": "sale", "field": "sales"}}}
    counts = read(f"[{row}]", "a.json", settings, columns={"clicks": "total_clicks"}).counts
    assert (by_ad(counts), iso(counts.last_ms[0])[:10]) == ({"a": (100, 3)}, "2026-12-01")
    assert counts.samples["sales"].tolist() == [[3, 2.5, 1, 0]]
    table = read("ad,impressions,clicks,sales\na,1000,100,2.333\nb,50,5,1.0\n", settings=settings)
    assert table.counts.samples["sales"][:, 1].tolist() == [2.333, 1]
