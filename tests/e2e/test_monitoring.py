import json
import re
import subprocess
import time

from tests.servers.process import ROOT, program, until
from tests.servers.prometheus import RULES, Prometheus


def test_from_events_to_one_alert_that_resolves(kafka, topic, start, launch):
    ad = {"ad_id": 'lucky "봄"', "campaign": 'say "hi"'}
    yesterday = {"ts": int(time.time() * 1000) - 86_400_000}
    new = {"ad_id": "new", "campaign": "other", "click": 0}
    kafka.send(topic, [ad | {"impressions": 4, "clicks": 2} | yesterday, ad | {"click": 0}, new])
    replicas = [start(), start("serve")]
    prometheus = launch(lambda folder: Prometheus(folder, *replicas))
    (alert,) = until(lambda: prometheus.firing("BetastreamLowEvidence"), 90)
    assert alert["labels"]["campaign"] == ad["campaign"]
    assert alert["annotations"]["description"].endswith(r'exported: "lucky \"봄\""')
    kafka.send(topic, [ad | {"impressions": 20_000, "clicks": 300}])
    until(lambda: not prometheus.firing("BetastreamLowEvidence"))


def test_the_demo_feeds_every_panel_and_matches_the_reference(start, launch):
    demo = start("demo")
    prometheus = launch(lambda folder: Prometheus(folder, demo))
    demo.ready()
    until(lambda: all("ctr_drop" in demo.ad(ad)["flags"] for ad in ("tired-teaser", "broken-link")), 60)
    until(lambda: prometheus.firing("BetastreamCtrDrop") and prometheus.firing("BetastreamLowEvidence"))

    variables = {"job": "betastream", "campaign": ".*", "ad": "busy-banner", "half_life": "1h", "measure": "cost"}
    for path in (ROOT / "deploy/grafana/dashboards").iterdir():
        dashboard = json.loads(path.read_text())
        for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
            query = re.sub(r"\$(\w+)", lambda name: variables.get(name[1], "1m"), target["expr"])
            assert prometheus.query(query), query
        for variable in (each for each in dashboard["templating"]["list"] if each["type"] == "query"):
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert prometheus.query(series.replace("$job", "betastream"))[0]["metric"][label]

    scrape = demo.http.get("/metrics").text
    subprocess.run([program("promtool"), "check", "metrics"], input=scrape, text=True, check=True)
    exported = set(re.findall(r"^# TYPE betastream_(\w+)", scrape, re.MULTILINE))
    rows = [
        line.split("|")[1] for line in (ROOT / "docs/metrics.md").read_text().splitlines() if line.startswith("| `")
    ]
    assert set(re.findall(r"`betastream_(\w+)`", "".join(rows))) == exported
    assert set(re.findall(r"betastream_(\w+)", "".join(path.read_text() for path in RULES.iterdir()))) <= exported
