"""Workbooks, encodings, JSON that is not in lines, and what the commands say about a file."""

import datetime
import io
import json

import openpyxl
import pytest

from betastream.events.times import iso
from betastream.runtime.errors import UserError
from tests.servers.product import command
from tests.support import by_ad, find_store, stored

HEADER = "Ad name,Impressions,Clicks\n"
ROWS = [{"ad_id": "Zoë", "impressions": 1200, "clicks": 30}, {"ad_id": 7002, "impressions": 800, "clicks": 10}]
COUNTS = {"Zoë": (1200, 30), "7002": (800, 10)}


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbooks_one_report_is_found_and_several_need_a_choice(read):
    day = datetime.date(2026, 12, 1)
    report = [["Weekly"], [], ["Day", "Ad", "Impr.", "Clicks"], *([day, *row.values()] for row in ROWS)]
    counts = read(workbook(Notes=[["Read me"]], Empty=[], Ads=report), "a.XLSX").counts
    assert (by_ad(counts), iso(counts.last_ms[0])[:10]) == (COUNTS, "2026-12-01")
    two = workbook(May=report, June=report[:-1])
    with pytest.raises(UserError, match=r"--sheet.*'May', 'June'"):
        read(two, "a.xlsx")
    assert by_ad(read(two, "a.xlsx", sheet="june").counts) == {"Zoë": (1200, 30)}
    with pytest.raises(UserError, match="as a workbook"):
        read(HEADER, "a.xlsx")
    with pytest.raises(UserError, match="rounded"):
        read(workbook(Ads=[["ad", "impressions", "clicks"], [120212345678901234.0, 5, 1]]), "a.xlsx")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", ["★☆★", "™®"]),
        ("cp1252", ["Café crème", "Größe M"]),
        ("cp949", ["파란 우산", "접는 우산"]),
        ("cp932", ["夏のセール", "新商品"]),
        ("cp1251", ["Летняя распродажа", "Зонт"]),
    ],
)
def test_names_survive_their_encoding(read, encoding, names):
    content = HEADER + "".join(f"{name},100,1\n" for name in names)
    assert by_ad(read(content.encode(encoding)).counts) == dict.fromkeys(names, (100, 1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS, indent=2, ensure_ascii=False),
        "".join(json.dumps(row, indent=2) for row in ROWS),
        "[" + ",\r\n".join(map(json.dumps, ROWS)) + "]\r\n",
        "".join(map(json.dumps, ROWS)),
        "\n".join(json.dumps([row]) for row in ROWS),
    ],
)
def test_json_in_any_layout(read, text, encoding):
    assert by_ad(read(text.encode(encoding), "a.json").counts) == COUNTS


def test_a_long_array_and_a_broken_one(read):
    assert by_ad(read(json.dumps(ROWS[1:] * 30_000), "a.json").counts) == {"7002": (800 * 30_000, 10 * 30_000)}
    with pytest.raises(UserError, match="cut off"):
        read(json.dumps(ROWS, indent=1)[:-1], "a.json")
    with pytest.raises(UserError, match=r"not JSON: .*line 4"):
        read(json.dumps(ROWS, indent=1).replace("1200", "1 200"), "a.json")


def test_a_total_after_many_chunks_and_ads_that_only_look_like_one(read):
    rows = "".join(f"ad{number},10,1\n" for number in range(70_000))
    reading = read(HEADER + "Razem,700000,70000\n" + rows)
    assert (reading.counts.impressions.sum(), reading.totals_lines, reading.rows) == (700_000, [2], 70_000)
    for ads in ("a,100,1\nb,100,1\n", "a,100,1\nb,200,2\nc,300,3\n", "a,10,1\nb,20,1\nSale: boots,900,9\n"):
        assert read(HEADER + ads).totals_lines == []


def test_a_key_may_lack_a_part_but_a_subtotal_is_no_ad(read):
    table = "Campaign," + HEADER + "x,a,100,1\nx,b,50,2\nx,,150,3\ny,,70,1\ny,c,20,1\n"
    counts = read(table, ad=("Campaign", "Ad name")).counts
    assert by_ad(counts) == {"x|a": (100, 1), "x|b": (50, 2), "y|": (70, 1), "y|c": (20, 1)}


def test_bad_rows_are_not_skipped_where_they_are_most(read):
    with pytest.raises(UserError, match=r"most rows .* columns ad 'Ad name'") as refusal:
        read(HEADER + "a,100,1\nb,1.2K,1\nc,3.4K,2\n", skip_bad=True)
    assert "--skip-bad" not in str(refusal.value)


def test_a_dry_run_writes_nothing_and_a_shared_name_needs_a_choice(save, redis):
    path = save("Campaign name," + HEADER + "x,Video,500,1\ny,Video,100,6\nResults from 2 ads,,600,7\n")
    refused = command("load", path, "--redis", redis.url)
    assert refused.returncode == 1 and "--ad 'Campaign name' --ad 'Ad name'" in refused.stderr
    load = ("load", path, "--redis", redis.url, "--ad", "Campaign name", "--ad", "Ad name")
    load += ("--campaign", "Campaign name")
    tried = command(*load, "--dry-run")
    assert tried.stdout == "Would load 600 impressions and 7 clicks of 2 ads.\n" and redis.client.dbsize() == 0
    assert "Rows read: 2. Columns: ad 'Campaign name', ad 'Ad name', campaign" in tried.stderr
    assert command(*load).returncode == 0
    assert "already loaded" in command(*load, "--dry-run").stdout
    assert stored(find_store(redis.url)) == {"x|Video": (500, 1), "y|Video": (100, 6)}


@pytest.mark.parametrize(
    ("rows", "flags", "impressions"),
    [
        ("x,a,100,5 x,a,250,7 x,a_Total,350,12 y,a,200,9 y,a,900,7 y,a_Total,1100,16", "", 1450),
        ("x,a,100,5 x,b,250,7 y,a,200,9 y,d,900,7 y,Total,1450,28", "", 1450),
        ("x,a,100,5 x,b,250,7 y,a,200,9 y,d,900,7 y,Total,1450,28", "Campaign,Ad name", 1450),
        ("All,a,100,5 x,b,250,7", "Campaign,Ad name", 350),
        ("x,a,100,5 x,b,250,7 x,Total,350,12", "", 350),
        ("x,Shoes,100,5 x,Shoes,200,7 x,Shoes_Video,300,12 x,Boots,900,31 x,Boots_Video,500,77 x,Hats,10,1", "", 2010),
        ("x,Spring,1000,10 x,Top_1_pick,1000,10", "", 2000),
        ("Brand:_US,a,9000,300 Brand:_US,b,800,30 ,c,100,5 ,d,200,7", "", 10_100),
    ],
)
def test_totals_are_left_out_and_ads_are_not(read, rows, flags, impressions):
    table = "Campaign," + HEADER + rows.replace(" ", "\n").replace("_", " ")
    assert read(table, ad=tuple(filter(None, flags.split(",")))).counts.impressions.sum() == impressions


def test_subtotals_at_two_levels_and_across_chunks(read):
    rows = []
    for campaign in range(3):
        for group in range(4000):
            rows += [
                f"{campaign},{group},a,100,5",
                f"{campaign},{group},b,{group},0",
                f"{campaign},{group},,{100 + group},5",
            ]
        rows.append(f"{campaign},,,{400_000 + sum(range(4000))},20000")
    counts = read("C,G," + HEADER + "\n".join(rows), ad=("C", "G", "Ad name")).counts
    assert (len(counts), counts.clicks.sum()) == (24_000, 60_000)


def test_a_log_keeps_its_clicks_that_state_no_campaign(read):
    log = "campaign,ad,type\nx,a,impression\ny,a,impression\n,a,click\n"
    assert by_ad(read(log).counts) == {"a": (2, 1)}


def test_a_first_line_that_was_cut_off_is_one_bad_row(read):
    lines = '{"ad_id": "a",\n' + "\n".join(map(json.dumps, ROWS))
    assert by_ad(read(lines, "a.jsonl", skip_bad=True).counts) == COUNTS
