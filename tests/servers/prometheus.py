import httpx
import yaml

from tests.servers.process import ROOT, Process, free_port, program

RULES = ROOT / "deploy/prometheus/rules"


class Prometheus(Process):
    """With the shipped rules, evaluated every second and with each `for` cut to two seconds."""

    def __init__(self, folder, *services, alertmanager=None):
        port = free_port()
        flags = ["--config.file=prometheus.yaml", f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=data"]
        super().__init__([program("prometheus"), *flags], folder)
        groups = [group for path in RULES.iterdir() for group in yaml.safe_load(path.read_text())["groups"]]
        for group in groups:
            group["rules"] = [rule | {"for": "2s"} if "alert" in rule else rule for rule in group["rules"]]
        targets = [{"targets": [f"127.0.0.1:{service.port}" for service in services]}]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "betastream", "static_configs": targets}],
        }
        if alertmanager:
            config["alerting"] = {
                "alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{alertmanager.port}"]}]}]
            }
        (self.folder / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
        (self.folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False)

    def query(self, expression):
        return self._http.get("/query", params={"query": expression}).raise_for_status().json()["data"]["result"]

    def firing(self, name):
        alerts = self._http.get("/alerts").json()["data"]["alerts"]
        return [alert for alert in alerts if alert["labels"]["alertname"] == name and alert["state"] == "firing"]
