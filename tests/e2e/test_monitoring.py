import json
import re
import subprocess
import time

from tests.servers.alertmanager import Alertmanager
from tests.servers.process import ROOT, program, until
from tests.servers.prometheus import RULES, Prometheus
from tests.traffic import SEGMENTS, rows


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


def test_from_events_to_a_message_for_each_cause(kafka, topic, start, launch):
    ads, began_ms = ["a", "b", "c", "d", "<!channel> & co"], time.time() * 1000
    kafka.send(topic, list(rows(ads, dead={"side": 40}, end_ms=began_ms)))
    rare = [
        {"ad_id": name, "campaign": name, "impressions": shown, "clicks": 0} for name, shown in (("x", 4), ("y", 9))
    ]
    kafka.send(topic, [*rare, *(each | {"ts": int(began_ms) - 86_400_000} for each in rare)])
    alertmanager, service = launch(Alertmanager), start(mapping=SEGMENTS)
    launch(lambda folder: Prometheus(folder, service, alertmanager=alertmanager))

    def pages():
        messages = (each["attachments"][0] for each in alertmanager.messages("/pager/slack"))
        return [each for each in messages if each["title"] == "A CTR has dropped."]

    (first,) = until(pages, 90)
    assert "segments ['device=mobile', 'placement=side']" in service.command("check").stdout
    pattern = r"placement=side: no clicks since (\d\d:\d\d) UTC, about ([\d,]+) lost\n"
    clock, lost = re.match(pattern, first["text"]).groups()
    assert clock in {time.strftime("%H:%M", time.gmtime(began_ms / 1000 - 60 * minutes)) for minutes in range(35, 46)}
    assert 1700 <= int(lost.replace(",", "")) <= 2300

    kafka.send(topic, [row | {"clicks": 0} for row in rows(ads[-1:], hours=2) if row["ts"] > began_ms - 600_000] * 20)
    second = until(lambda: pages()[1])
    assert second["text"].startswith("ad &lt;!channel&gt; &amp; co: ")
    assert second["title_link"] == "http://127.0.0.1:8000/#ad=%3C%21channel%3E+%26+co"
    hooks = alertmanager.messages
    (hooked,) = until(lambda: [each for each in hooks("/pager/webhook") if each["groupLabels"].get("name") == ads[-1]])
    assert hooked["commonAnnotations"]["page_url"] == second["title_link"]

    texts = (each["attachments"][0]["text"] for each in alertmanager.messages("/team/slack"))
    digest = next(text for text in texts if "spent the most" in text)
    assert digest.splitlines()[:3] == [
        "Campaigns with such ads: 2. These have spent the most on them:",
        '"y": 18 impressions',
        '"x": 8 impressions',
    ]


def test_the_demo_feeds_every_panel_and_matches_the_reference(start, launch):
    demo = start("demo")
    prometheus = launch(lambda folder: Prometheus(folder, demo))
    demo.ready()
    wanted = [("ctr_drop", "broken-link"), ("ctr_drop", "placement=side")]
    until(lambda: sorted((each["kind"], each["name"]) for each in demo.get("/v1/incidents")["incidents"]) == wanted, 60)
    assert (demo.ad("tired-teaser")["flags"][0], demo.ad("broken-link")["flags"][0]) == ("fatigue", "ctr_drop")
    # A survey stores its incidents before it has finished, and the report comes from the last that has.
    # The skyscraper runs on the broken placement.
    wanted = {("tired-teaser", "refresh"), ("broken-link", "pause"), ("skyscraper", "wait")}
    until(lambda: wanted <= {(row["name"], row["suggestion"]) for row in demo.get("/v1/report")["rows"]})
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
    names = [
        line.split("|")[1] for line in (ROOT / "docs/metrics.md").read_text().splitlines() if line.startswith("| `")
    ]
    assert set(re.findall(r"`betastream_(\w+)`", "".join(names))) == exported
    assert set(re.findall(r"betastream_(\w+)", "".join(path.read_text() for path in RULES.iterdir()))) <= exported
