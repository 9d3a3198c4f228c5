"""`check`'s warnings, and `init` from a wheel that is installed outside the checkout."""

import subprocess
import sys

from tests.servers.process import ROOT
from tests.servers.product import COMMAND, Betastream, command
from tests.support import NOW, await_tally


def test_init_and_run_from_a_wheel_count_unknown_events_rightly(kafka, redis, launch, tmp_path):
    site, folder = tmp_path / "site", tmp_path / "my ads"
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation", "--target", site, ROOT]
    subprocess.run(pip, check=True)
    env = {"PYTHONPATH": str(site)}
    origin = command("-c", "import betastream; print(betastream.__file__)", env=env, program=[sys.executable])
    assert origin.stdout.startswith(str(site))

    def event(number, action, **more):
        return {"hdr": {"action": action, "when": NOW - number * 1000}, "body": {"tok": f"t-{number:08}", **more}}

    shown = [event(n, "promo_rendered", art={"creativeRef": f"c{n % 3}"}, surface=f"s{n % 2}") for n in range(900)]
    clicks = [event(n, "promo_tapped") for n in range(0, 900, 10)]
    topics = kafka.create_topic(2), kafka.create_topic(1)
    kafka.send(topics[0], shown + shown[:20])
    kafka.send(topics[1], clicks + clicks[:5])
    init = (
        "init",
        folder,
        "--brokers",
        kafka.address,
        "--redis",
        redis.url,
        "--topic",
        topics[0],
        "--topic",
        topics[1],
    )
    done = command(*init, env=env, program=COMMAND)
    assert done.returncode == 0 and "Warning" not in done.stdout, done.stdout + done.stderr

    def unedited(own_folder):
        service = Betastream("run", own_folder, env=env)
        service.config.write_bytes((folder / "betastream.yaml").read_bytes())
        return service

    launch(unedited).ready()
    await_tally(redis.url, dict.fromkeys(["c0", "c1", "c2"], (300, 30)))
    subprocess.run(["promtool", "check", "config", folder / "prometheus.yaml"], check=True)
    subprocess.run(["amtool", "check-config", folder / "alertmanager.yaml"], check=True)
    assert len(list(folder.glob("dashboards/*.json"))) == 3 and len(list(folder.glob("rules/*.yaml"))) == 4
    assert "nothing is overwritten" in command(*init, env=env, program=COMMAND).stderr


def test_check_warns_of_times_placeholders_and_clicks_that_would_not_match(kafka, topic, redis):
    shown = [{"type": "impression", "ad_id": "${AD}", "impression_id": f"i{n}", "at": NOW - n} for n in range(50)]
    clicks = [{"type": "click", "impression_id": f"other{n}", "at": NOW} for n in range(5)]
    kafka.send(topic, shown + clicks, timestamp=NOW)
    said = command("check", "--brokers", kafka.address, "--topic", topic, "--redis", redis.url).stdout
    for warning in ("no event's time is read", "50 events have the placeholder '${AD}'", "they would not count"):
        assert warning in said
    assert "    time: at\n" in said
