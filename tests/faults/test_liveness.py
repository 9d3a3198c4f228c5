import sys
import time

import pytest

from tests.servers.process import until
from tests.servers.product import Betastream
from tests.support import await_tally, tally, traffic

# While the file `stuck` exists, the function that is named never returns.
WITH_A_FAULT = """
import pathlib, pkgutil, time
from betastream.runtime import watchdog
watchdog.STUCK_SECONDS = 3
owner, name = pkgutil.resolve_name({owner!r}), {name!r}
real = getattr(owner, name)
def stuck(*arguments, **options):
    while pathlib.Path("stuck").exists():
        time.sleep(0.1)
    return real(*arguments, **options)
setattr(owner, name, stuck)
if __name__ == "__main__":
    from betastream.cli import main
    main()
"""
FETCHING = {"owner": "betastream.ingest.kafka.fetcher:Fetcher", "name": "take"}
REFRESHING = {"owner": "betastream.serve.survey.process:SurveyProcess", "name": "refresh"}


@pytest.mark.parametrize(
    ("subcommand", "fault"),
    [("ingest", FETCHING), *(pytest.param("run", each, marks=pytest.mark.chaos) for each in (REFRESHING, FETCHING))],
)
def test_a_stuck_process_is_not_alive_unless_redis_is_full(kafka, topic, redis, launch, tmp_path, subcommand, fault):
    (tmp_path / "faulty.py").write_text(WITH_A_FAULT.format(**fault))
    settings = {"brokers": kafka.address, "topics": [topic], "redis": redis.url}
    settings["kafka"] = {"session_timeout_seconds": 1.5}
    program = [sys.executable, tmp_path / "faulty.py"]
    process = launch(lambda folder: Betastream(subcommand, folder, program, **settings)).ready()

    redis.client.config_set("maxmemory", 1)
    (process.folder / "stuck").touch()
    time.sleep(6)
    assert process.http.get("/healthz").status_code == 200
    redis.client.config_set("maxmemory", 0)
    until(lambda: "although its servers answer" in process.http.get("/healthz").text)
    assert process.http.get("/healthz").status_code == 503

    (process.folder / "stuck").unlink()
    kafka.send(topic, events := traffic(100))
    await_tally(redis.url, tally(events))
    until(lambda: process.http.get("/healthz").status_code == 200)
