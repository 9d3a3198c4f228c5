import json
import statistics

import numpy as np
import pytest
import yaml

from betastream.runtime.errors import UserError
from betastream.store.erasing import erase
from betastream.store.reads import read_all_ads
from betastream.store.status import read_status
from tests.servers.process import until
from tests.servers.product import command
from tests.support import NOW, Writer, find_store, stored

MEASURES = {
    "conversions": {"kind": "count", "event": "purchase", "field": "items", "prior": {"shape": 2, "rate": 1}},
    "errors": {"kind": "count", "event": "session", "field": "errors", "exposure": "hours"},
    "dwell": {"kind": "duration", "event": "click", "field": "dwell", "threshold": 3},
    "cost": {"kind": "value", "event": "impression", "field": "cost"},
}


def events(size):
    random = np.random.default_rng(3)
    for number in range(size):
        base = {"ad_id": f"ad-{number % 3}", "ts": NOW, "impression_id": number if number % 2 else None}
        copies = 2 if number % 10 == 1 else 1
        yield from [base | {"type": "impression", "cost": 1e9 + random.normal()}] * copies
        if number % 5 < 2:
            yield from [base | {"type": "click", "dwell": random.exponential(3)}] * copies
        if number % 7 == 0:
            yield base | {"type": "purchase"}
            yield base | {"type": "session", "errors": int(random.poisson(4)), "hours": 2}


def expected_samples(log, ad):
    own = [
        json.loads(each)
        for each in dict.fromkeys(json.dumps(e | {"at": e["impression_id"] or at}) for at, e in enumerate(log))
        if f'"{ad}"' in each
    ]

    def sample(kind, value, exposure=0, weight=1):
        values = [value(each) for each in own if each["type"] == kind]
        return [exposure, len(values), statistics.fmean(values), statistics.pvariance(values) * len(values) * weight]

    def count(kind):
        return sum(each["type"] == kind for each in own)

    return {
        "conversions": sample("purchase", lambda each: 1, count("click")),
        "errors": sample("session", lambda each: each["errors"] / 2, 2 * count("session"), 2),
        "dwell": sample("click", lambda each: each["dwell"]),
        "cost": sample("impression", lambda each: each["cost"]),
    }


def test_every_kind_stays_exact_through_a_kill_and_reaches_api_and_metrics(kafka, topic, redis, start):
    log = list(events(60_000))
    settings = {"measures": MEASURES, "store": {"shards": 2}}
    service = start(**settings).ready()
    kafka.send(topic, log[:50_000])
    until(lambda: stored(find_store(redis.url)), interval=0.005)
    service.kill()
    kafka.send(topic, log[50_000:])
    service = start(**settings).ready()
    until(lambda: sum(read_status(find_store(redis.url)).group("accepted_from").values()) == len(log))
    counts = read_all_ads(find_store(redis.url), MEASURES)
    for row, ad in enumerate(counts.ids):
        for name, sample in expected_samples(log, ad).items():
            assert counts.samples[name][row, :3] == pytest.approx(sample[:3], rel=1e-12)
            assert counts.samples[name][row, 3] == pytest.approx(sample[3], rel=1e-6)

    clicks, purchases, *_ = expected_samples(log, "ad-0")["conversions"]
    measures = service.ad("ad-0")["measures"]
    assert measures["conversions"]["posterior"]["parameters"] == {"shape": 2 + purchases, "rate": 1 + clicks}
    assert 0 < measures["dwell"]["threshold"]["p_above"] < 1 and measures["dwell"]["flags"] == []
    assert service.ad("ad-0", "/measures/cost", above=2e9)["threshold"]["p_above"] == 0
    for name, mean in {"conversions": 5 / 14, "errors": 2, "dwell": 3, "cost": 1e9}.items():
        answer = service.ad("ad-0", f"/measures/{name}/predictive", next=100, at_least=0)
        assert answer["lower"] < answer["mean"] == pytest.approx(100 * mean, rel=0.05) and answer["p_at_least"] == 1

        def exported(name=name):
            return next(
                value
                for labels, value in service.samples("betastream_ad_measure_mean")
                if labels["measure"] == name and labels["ad_id"] == "ad-0"
            )

        until(lambda answer=answer, exported=exported: exported() == pytest.approx(answer["mean"] / 100, rel=1e-3))


def test_a_measure_added_later_bad_values_and_a_change_of_kind(redis):
    Writer(redis.url).write([{"ad_id": "a", "impressions": 9000, "clicks": 900}])
    writer, click = Writer(redis.url, measures=MEASURES), {"ad_id": "a", "type": "click"}
    writer.write([click | {"dwell": value} for value in (-1, float("inf"), "soon", "2.5", None)])
    writer.write(
        [{"ad_id": "a", "type": "purchase", "items": 3}, {"ad_id": "a", "impressions": 50, "clicks": 5, "items": 2}]
    )
    samples = read_all_ads(writer.store, MEASURES).samples
    assert samples["dwell"].tolist() == [[0, 1, 2.5, 0]] and samples["conversions"][0, :3] == pytest.approx(
        [10, 3, 5 / 3]
    )
    assert stored(writer.store) == {"a": (9050, 910)}
    assert read_status(writer.store).group("rejected") == {"bad_measure": 2, "negative_measure": 1}
    with pytest.raises(UserError, match="measure dwell is stored as a duration and cannot become a value"):
        Writer(redis.url, measures={"dwell": MEASURES["cost"]})
    erase(writer.store, Writer(redis.url).settings, "reset", ["a"])
    assert not redis.client.exists(writer.store.home.key("measures"))


def test_files(redis, tmp_path):
    config, log, table = tmp_path / "settings.yaml", tmp_path / "log.jsonl", tmp_path / "table.csv"
    config.write_text(yaml.safe_dump({"measures": MEASURES, "redis": redis.url}))
    log.write_text("\n".join(map(json.dumps, events(900))))
    assert command("load", log, "--config", config).returncode == 0
    counts = read_all_ads(find_store(redis.url), MEASURES)
    for name, sample in expected_samples(list(events(900)), counts.ids[0]).items():
        assert counts.samples[name][0] == pytest.approx(sample)

    table.write_text("Ad;Click;Cost\na;0;1.234,50 €\na;1;0,5\n")
    (ad,) = json.loads(command("analyze", table, "--config", config, "--format", "json").stdout)["ads"]
    assert (list(ad["measures"]), ad["measures"]["cost"]["total"]) == (["cost"], 1235)
    assert "low_evidence" in ad["measures"]["cost"]["flags"]
    assert "cost_lower" in command("analyze", table, "--config", config, "--format", "csv").stdout
    table.write_text("Ad;Click;Cost\na;0;1.234\n")
    assert "decimals or thousands" in command("analyze", table, "--config", config).stderr
