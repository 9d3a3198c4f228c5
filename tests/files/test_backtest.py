import json

import pytest

from tests.servers.product import command

HEADER = "date,ad,impressions,clicks\n"


def backtest(path, *flags):
    result = command("backtest", path, "--format", "json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["bands"]


def test_next_days_of_real_keywords(data):
    overall, *bands = backtest(data / "adwords-keywords-daily.csv.gz")
    assert 0.93 <= overall["current"]["inside_95"] <= 0.97
    assert overall["current"]["log_score"] >= -0.82
    assert overall["steady"]["log_score"] == pytest.approx(-0.888, abs=0.001)
    assert [band["current"]["inside_95"] >= 0.91 for band in bands if band["predictions"] > 1000] == [True] * 3


def test_next_weeks_of_real_keywords(data):
    assert backtest(data / "adwords-keywords-daily.csv.gz", "--days", 7)[0]["current"]["inside_95"] >= 0.92


def test_next_days_of_real_experiments(data):
    overall = backtest(data / "asos-daily.csv")[0]
    assert overall["current"]["inside_95"] >= 0.9 and overall["steady"]["inside_95"] < 0.1


def test_the_table_sets_both_models_side_by_side(save):
    path = save(HEADER + "".join(f"2026-12-0{day},a,1000,{20 + day}\n" for day in range(1, 6)))
    row = next(
        line.split() for line in command("backtest", path, "--drift", "none").stdout.splitlines() if "all " in line
    )
    assert row[:2] == ["all", "4"] and row[2:5] == row[5:]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ad,impressions,clicks\na,10,1\n", "has no times"),
        (HEADER + "2026-11-01,a,10,1\n2026-12-01,a,10,1\n", "periods longer than a day"),
        (HEADER + "2026-12-01,a,10,1\n", "span 2 days or more"),
        (HEADER + "2026-12-01,a,10,1\n2026-12-02,b,10,1\n", "no ad is shown on two"),
    ],
)
def test_a_file_with_nothing_to_predict_is_refused_with_the_cause(save, text, cause):
    result = command("backtest", save(text))
    assert result.returncode == 1 and cause in result.stderr


def test_analyze_ranks_by_the_current_ctr(save):
    rows = [
        f"2026-12-{day:02},dead,10000,{500 * (day < 18)}\n2026-12-{day:02},fine,10000,200\n" for day in range(1, 21)
    ]
    path = save(HEADER + "".join(rows))
    fine, dead = json.loads(command("analyze", path, "--format", "json").stdout)["ads"]
    assert (dead["ad_id"], dead["change"]) == ("dead", {"since": "2026-12-18T00:00:00+00:00", "ratio": 0})
    assert dead["current"]["upper"] < fine["current"]["lower"] < dead["posterior"]["lower"]
    first, _ = json.loads(command("analyze", path, "--format", "json", "--drift", "none").stdout)["ads"]
    assert first["ad_id"] == "dead" and first["current"].items() <= first["posterior"].items()


def analyzed(path):
    result = command("analyze", path, "--format", "json")
    return {ad["ad_id"]: ad for ad in json.loads(result.stdout)["ads"]}, result.stderr


@pytest.mark.parametrize("stray", ["2072-01-01,a,10,0", "2001-01-01,a,10,0", "2026-12-31,a,0,0"])
def test_one_stray_row_hardly_moves_the_current_ctrs(save, stray):
    rows = HEADER + "".join(f"2026-12-{day:02},a,10000,300\n2026-12-{day:02},b,10000,100\n" for day in range(1, 21))
    (clean, _), (ads, said) = analyzed(save(rows)), analyzed(save(f"{rows}{stray}\n"))
    for name, ad in ads.items():
        assert ad["current"]["lower"] == pytest.approx(clean[name]["current"]["lower"], rel=0.01)
    assert ("2072-01-01" in said) == stray.startswith("2072")


def test_a_monthly_report_gives_lifetime_ctrs_and_says_so(save):
    ads, said = analyzed(save(HEADER + "".join(f"2026-{month:02}-01,a,300000,9000\n" for month in range(1, 13))))
    assert ads["a"]["current"].items() <= ads["a"]["posterior"].items() and "no history" in said
