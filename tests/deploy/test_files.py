import json
import os
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from betastream.settings import load_settings
from tests.servers.process import ROOT, program

DEPLOY = ROOT / "deploy"
SECRETS = dict.fromkeys(["TOKEN", "REDIS_PASSWORD", "GRAFANA_PASSWORD"], "x" * 20)


def run(name, *arguments, env=None):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needs(name, *version_flags):
    """apt has no recent version of these programs. In CI they must be there."""
    is_there = shutil.which(name) and not run(name, "version", *version_flags).startswith("1.")
    return pytest.mark.skipif(not (is_there or os.environ.get("CI")), reason=f"no package manager here has {name}")


def test_every_alert_passes_its_unit_test_and_has_a_runbook():
    tests = sorted((DEPLOY / "prometheus/tests").iterdir())
    run("promtool", "test", "rules", *tests)
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yaml")
    run("amtool", "check-config", DEPLOY / "alertmanager.yaml")
    tested = {case["name"] for path in tests for case in yaml.safe_load(path.read_text())["tests"]}
    for path in (DEPLOY / "prometheus/rules").iterdir():
        for rule in (each for each in yaml.safe_load(path.read_text())["groups"][0]["rules"] if "alert" in each):
            assert rule["alert"] in tested
            assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"
            assert f"\n## {rule['alert']}\n" in (ROOT / "docs/runbook.md").read_text()


def test_an_e_mail_says_what_broke_and_keeps_an_id_as_text(tmp_path):
    annotations = {"description": "ad <b>: no clicks since 07:45 UTC", "page_url": "http://127.0.0.1:8000/#ad=%3Cb%3E"}
    alert = {"status": "firing", "labels": {"scope": "ad"}, "annotations": annotations}
    (tmp_path / "data.json").write_text(json.dumps({"status": "firing", "alerts": [alert]}))

    def rendered(name, kind):
        given = {"glob": DEPLOY / "alertmanager.tmpl", "data": tmp_path / "data.json", "type": kind}
        flags = [f"--template.{flag}={value}" for flag, value in given.items()]
        return run("amtool", "template", "render", *flags, f'--template.text={{{{ template "{name}" . }}}}')

    assert rendered("email.default.subject", "text") == "[betastream] ad <b>: no clicks since 07:45 UTC"
    html = rendered("email.default.html", "html")
    assert "ad &lt;b&gt;: no clicks" in html and f'href="{annotations["page_url"]}"' in html


def test_dashboards_fit_grafanas_schema(data):
    schema = json.loads((data / "grafana-dashboard.schema.json").read_text())
    # The schema takes only objects here, though Grafana's own overrides have a field's name or a number.
    schema["definitions"]["DynamicConfigValue"]["properties"]["value"] = {"type": ["object", "string", "number"]}
    schema["definitions"]["MatcherConfig"]["properties"]["options"] = {"type": ["object", "string"]}
    for path in (DEPLOY / "grafana/dashboards").iterdir():
        dashboard = json.loads(path.read_text())
        jsonschema.validate(dashboard, schema)
        for panel in dashboard["panels"]:
            assert panel["title"] and panel["description"]
            # A unit on a table would also round ids that look like numbers; its column titles name the units.
            assert ("unit" in panel["fieldConfig"]["defaults"]) == (panel["type"] != "table")
            assert "fillBelowTo" not in json.dumps(panel["fieldConfig"]["defaults"])
            assert all(
                "${__url_time_range}" in link["url"] for link in panel["fieldConfig"]["defaults"].get("links", [])
            )
            series = {target["legendFormat"] for target in panel["targets"]}
            assert {override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]} <= series


@needs("docker-compose", "--short")
def test_compose_is_pinned_checked_and_on_loopback():
    arguments = ["-f", DEPLOY / "compose.yaml", "--env-file", os.devnull, "--profile", "simulator", "config"]
    assert b"run make up" in subprocess.run([program("docker-compose"), *arguments], capture_output=True).stderr
    for name, service in yaml.safe_load(run("docker-compose", *arguments, env=SECRETS))["services"].items():
        assert "build" in service or service["image"][-1].isdigit()
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "healthcheck" in service or name == "topic"
        assert all(os.access(each["source"], os.R_OK) for each in service.get("volumes", []) if each["type"] == "bind")


@needs("kustomize")
def test_kubernetes_manifests_build_with_probes_and_limits():
    built = list(yaml.safe_load_all(run("kustomize", "build", DEPLOY / "kubernetes")))
    by_kind = {each["kind"]: each for each in built}
    assert sorted(by_kind) == ["ConfigMap", "Deployment", "PodMonitor", "PrometheusRule", "Service"]
    released = [each["kind"] for each in built if each["metadata"]["labels"].get("release") == "kube-prometheus-stack"]
    assert sorted(released) == ["PodMonitor", "PrometheusRule"]
    monitor = by_kind["PodMonitor"]["spec"]
    pods = [each["spec"]["template"]["metadata"]["labels"] for each in built if each["kind"] == "Deployment"]
    (scraped,) = (labels for labels in pods if monitor["selector"]["matchLabels"].items() <= labels.items())
    assert (scraped["app.kubernetes.io/component"], scraped[monitor["jobLabel"]]) == ("serve", "betastream")
    for deployment in (each for each in built if each["kind"] == "Deployment"):
        (container,) = deployment["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["limits"] and container["readinessProbe"]["httpGet"]["path"] == "/readyz"


def test_the_prometheus_rule_has_the_same_rules():
    files = sorted((DEPLOY / "prometheus/rules").iterdir())
    groups = [group for path in files for group in yaml.safe_load(path.read_text())["groups"]]
    shipped = yaml.safe_load((DEPLOY / "kubernetes/scraping/rules.yaml").read_text())
    assert shipped["spec"]["groups"] == groups, "run make rules"


def test_the_deployments_settings_load_and_use_the_token(tmp_path):
    for name in ("token", "redis", "redis_password"):
        (tmp_path / name).write_text("s" * 20)
    for path in (DEPLOY / "settings/betastream.yaml", DEPLOY / "kubernetes/betastream.yaml"):
        text = (
            path.read_text().replace("/run/secrets/betastream", "/run/secrets").replace("/run/secrets", str(tmp_path))
        )
        (tmp_path / "settings.yaml").write_text(text)
        assert load_settings(tmp_path / "settings.yaml").token.get_secret_value() == "s" * 20
