"""betastream as its users run it."""

import os
import subprocess
import sys
from urllib.parse import quote

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.forking import run_forked
from tests.servers.process import Process, free_port, until

COMMAND = [sys.executable, "-m", "betastream"]


def command(*arguments, env=None, program=None):
    """Runs a command that ends by itself. With `program`, such as COMMAND, it starts from nothing."""
    arguments, env = list(map(str, arguments)), os.environ | (env or {})
    if program is None:
        return run_forked(arguments, env)
    return subprocess.run([*program, *arguments], capture_output=True, text=True, timeout=120, env=env, check=False)


class Betastream(Process):
    def __init__(self, subcommand, folder, program=COMMAND, env=None, **settings):
        self.port = free_port()
        super().__init__([*program, subcommand, "--config", "settings.yaml", "--port", self.port], folder, env)
        self.config = self.folder / "settings.yaml"
        self.config.write_text(yaml.safe_dump(settings))
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=20)

    def command(self, *arguments):
        """Runs another command with the same settings."""
        return command(*arguments, "--config", self.config)

    def ready(self, seconds=60):
        until(lambda: self.process.poll() is not None or self.http.get("/readyz").status_code == 200, seconds)
        assert self.process.poll() is None, self.log
        return self

    def unready(self, cause, seconds=40):
        def check():
            answer = self.http.get("/readyz")
            assert answer.status_code == 503 and cause in answer.text, answer.text
            return answer.json()["error"]

        return until(check, seconds)

    def get(self, path, **parameters):
        answer = self.http.get(path, params=parameters)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def ad(self, ad_id, suffix="", **parameters):
        return self.get(f"/v1/ads/{quote(ad_id, safe='')}{suffix}", **parameters)

    def reaches(self, seconds=60, **totals):
        """Waits until the summary has these totals."""

        def check():
            summary = self.get("/v1/summary")
            assert {name: summary[name] for name in totals} == totals, f"{summary}\n{self.log}"
            return summary

        return until(check, seconds)

    def samples(self, name):
        """A metric's samples, as pairs of labels and value."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [(each.labels, each.value) for family in families for each in family.samples if each.name == name]

    def by_ad(self, name):
        return {labels["ad_id"]: value for labels, value in self.samples(name)}
