import csv
import io
import json

import numpy as np
import pytest

from betastream.files.loading import Load
from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from tests.servers.process import until
from tests.servers.product import command
from tests.support import NOW, Writer, open_store, stored

DAILY = "date,ad,impressions,clicks\n2026-12-01,a,100,1\n2026-12-02,a,100,2\n2026-12-02,b,50,5\n"


@pytest.mark.parametrize(
    ("name", "flags", "ads"),
    [
        ("open-bandit-bts-men.csv", "--ad item_id --clicks click --time timestamp", 34),
        ("rat-tumors.csv", "--clicks y --impressions K", 71),
        ("efron-morris-75-data.tsv", "--ad FirstName --ad LastName --clicks Hits --impressions At-Bats", 18),
        ("lahman-career-ebbr.csv", "--ad playerID --clicks H --impressions AB", None),
        ("upworthy-exploratory.csv", "--ad test_id --ad arm --campaign test_id", None),
    ],
)
def test_public_tables_analyze_as_they_are_and_agree_with_the_service(data, redis, start, name, flags, ads):
    analyzed = command("analyze", data / name, *flags.split(), "--format", "json")
    assert analyzed.returncode == 0, analyzed.stderr
    ranked = json.loads(analyzed.stdout)["ads"]
    assert len(ranked) == (ads or len((data / name).read_text().splitlines()) - 1)
    assert sorted(ranked, key=lambda ad: -ad["current"]["lower"]) == ranked
    assert command("load", data / name, *flags.split(), "--redis", redis.url).returncode == 0
    service = start("serve").ready()
    until(lambda: service.get("/v1/ads")["total"] == len(ranked))
    if "upworthy" in name:
        check_comparisons_without_times(service, ranked)
    for ad in ranked[:: len(ranked) // 15]:
        served = service.ad(ad["ad_id"])
        for field in ("campaign", "impressions", "clicks", "first_event", "last_event", "flags"):
            assert served[field] == ad[field]
        assert served["posterior"] == pytest.approx(ad["posterior"], rel=1e-5)


def check_comparisons_without_times(service, ads):
    """`p_best` is that of the lifetime posteriors, and a winner needs more than a high `p_best`."""
    posteriors = {ad["ad_id"]: (ad["posterior"]["alpha"], ad["posterior"]["beta"]) for ad in ads}
    answers = [service.get("/v1/compare", campaign=name) for name in sorted({ad["campaign"] for ad in ads})[:60]]
    for answer in answers:
        alpha, beta = np.transpose([posteriors[ad["ad_id"]] for ad in answer["ads"]])
        best = np.random.default_rng(1).beta(alpha, beta, (40_000, len(alpha))).argmax(axis=1)
        p_best = {ad["ad_id"]: ad["p_best"] for ad in answer["ads"]}
        assert list(p_best.values()) == pytest.approx(np.bincount(best, minlength=len(alpha)) / 40_000, abs=0.01)
        assert answer["period"] is None and p_best.get(answer["winner"], 1) > 0.99
    assert any(answer["winner"] for answer in answers)


def test_output_stays_text(save):
    path = save('ad,campaign,impressions,clicks\n=1+1,@SUM(A1),5,2\n"x;=2",-y,9,1\n[red]\x1b[2J,c,9,0\n')
    rows = list(csv.DictReader(io.StringIO(command("analyze", path, "--format", "csv").stdout)))
    assert [(row["ad_id"], row["campaign"]) for row in rows[:2]] == [("'=1+1", "'@SUM(A1)"), ("x;=2", "'-y")]
    table = command("analyze", path).stdout
    assert "[red]\\x1b[2J" in table and "low_evidence" in table and "40.0%" in table


@pytest.fixture
def load(redis, save):
    def load(content, add=False, advance=lambda done: None, zone="UTC", **request):
        settings = Settings(redis=redis.url, store={"shards": 2}, mapping={"time_zone": zone})
        request = FileRequest(save(content), **request)
        job = Load(open_store(redis.url, store={"shards": 2}), settings, request, read_file(request, settings))
        job.check(add)
        job.run(advance)
        return open_store(redis.url)

    return load


def test_a_load_that_is_interrupted_and_repeated_counts_once(load):
    content = "ad,impressions,clicks\n" + "".join(f"ad-{number},10,1\n" for number in range(8000))

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(content, advance=interrupt)
    load(content)
    store = load(content, add=True)
    assert stored(store) == {f"ad-{number}": (10, 1) for number in range(8000)}
    assert not read_all_ads(store).recent(NOW)[1].any()


def test_a_file_that_overlaps_an_earlier_load_is_refused(load):
    load(DAILY)
    later = "ts,ad,click\n2026-12-02T15:00Z,a,1\n2026-12-03T15:00Z,a,1\n"
    with pytest.raises(UserError, match=r"overlaps the load of report.csv .* --after 2026-12-02T23:59:59.999Z"):
        load(later)
    load("ts,ad,click\n2026-12-01T15:00Z,b,1\n2026-12-02T15:00Z,c,0\n")
    assert stored(load(later, after_ms=1_796_255_999_999)) == {"a": (201, 4), "b": (51, 6), "c": (1, 0)}
    with pytest.raises(UserError, match="without times"):
        load("ad,impressions,clicks\nc,9,0\n")
    assert stored(load("ad,impressions,clicks\nc,9,0\n", add=True))["c"] == (10, 0)
    with pytest.raises(UserError, match="in the future"):
        load("date,ad,impressions,clicks\n2999-01-01,z,1,0\n")


@pytest.mark.parametrize("days", [("2026-03-08", "2026-03-09"), ("2026-11-01", "2026-11-02")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_date_on_which_the_clocks_change_ends_at_its_midnight(load, days, order):
    for day in days[::order]:
        store = load(f"date,ad,impressions,clicks\n{day},a,100,1\n", zone="America/New_York")
    assert stored(store) == {"a": (200, 2)}


def test_the_25th_hour_of_a_loaded_date_is_not_loaded_again(load):
    load("date,ad,impressions,clicks\n2026-11-01,a,100,1\n", zone="America/New_York")
    with pytest.raises(UserError, match="overlaps"):
        load("ts,ad,click\n2026-11-01T23:30-05:00,a,1\n")


def test_load_beside_a_stream_by_its_own_advice(redis, save):
    writer = Writer(redis.url).write([{"ad_id": "a", "click": 1, "ts": "2026-12-02T00:00:00Z"}], at_end=True)
    arguments = ("load", save(DAILY), "--redis", redis.url)
    refused = command(*arguments)
    assert refused.returncode == 1 and "overlaps the stream" in refused.stderr
    before = refused.stderr.split("--before ")[1].split()[0]
    assert "Loaded 100 impressions" in command(*arguments, "--before", before).stdout
    assert "already loaded" in command(*arguments, "--before", before).stdout
    bad = command("load", save(DAILY + "2026-12-03,c,many,1\n"), "--redis", redis.url, "--add")
    assert bad.returncode == 1 and "line 5" in bad.stderr
    assert stored(writer.store) == {"a": (101, 2)}


def test_rejects_reset_remove_prune_and_history(redis):
    writer = Writer(redis.url, store={"shards": 2})
    now = writer.store.now_ms()
    ads = [{"ad_id": ad, "campaign": ad, "click": 1, "impression_id": ad, "ts": now} for ad in "abc"]
    writer.write([*ads, b"junk", {"ad_id": "old", "campaign": "gone", "click": 0, "ts": 10**12}], timestamp=now)

    def run(*arguments):
        return command(*arguments, "--redis", redis.url)

    assert json.loads(run("rejects").stdout)["offset"] == 3
    assert "no ad 'typo'" in run("remove", "c", "typo").stderr
    assert run("reset", "a").returncode == run("remove", "b").returncode == 0
    assert run("prune", "--idle", "90d", "--dry-run").stdout == "old\nWould remove 1 ads.\n"
    assert "old" in stored(writer.store)
    run("prune", "--idle", "90d")
    assert stored(writer.store) == {"a": (0, 0), "c": (1, 1)}
    assert read_status(writer.store).totals["impressions"] == 1
    assert redis.client.sunion([shard.key("campaigns") for shard in writer.store.shards]) == {b"a", b"c"}
    assert [line.split()[1] for line in run("history").stdout.splitlines()] == ["reset,", "remove,", "prune,"]


def test_a_measure_called_current_keeps_its_columns(save):
    path = save("ad,click,amps\na,1,700\nb,0,700\nc,0,700\n")
    config = save("measures: {current: {kind: value, event: impression, field: amps}}", "settings.yaml")
    row = next(csv.DictReader(command("analyze", path, "--config", config, "--format", "csv").stdout.splitlines()))
    assert float(row["current_mean"]) == pytest.approx(700, rel=0.3) and float(row["current_ctr_mean"]) < 1
