import signal
import sys

import psutil
import pytest

from tests.servers.process import free_port, until
from tests.servers.product import command


def assert_one_line(result, cause):
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("subcommand", ["run", "ingest", "serve"])
def test_unreachable_redis(subcommand):
    result = command(subcommand, "--redis", f"redis://:hunter2@127.0.0.1:{free_port()}", "--port", free_port())
    assert_one_line(result, "cannot use Redis at 127.0.0.1")
    assert "hunter2" not in result.stderr


def test_unreachable_kafka(redis):
    broker = f"127.0.0.1:{free_port()}"
    assert_one_line(
        command("run", "--redis", redis.url, "--brokers", broker, "--port", free_port()), f"Kafka at {broker}"
    )
    assert redis.client.dbsize() == 0


def test_a_missing_topic_is_named_and_not_created(kafka, redis):
    result = command("run", "--redis", redis.url, "--brokers", kafka.address, "--topic", "tpyo", "--port", free_port())
    assert_one_line(result, "no topic tpyo")
    assert "tpyo" not in kafka.admin.list_topics(timeout=5).topics


def test_a_bad_setting():
    assert_one_line(command("run", "--prior", "1,-1"), "bad setting prior")


def test_a_port_in_use(redis):
    assert_one_line(command("run", "--port", redis.port), "cannot listen")


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_run_fails_when_its_worker_dies(start):
    service = start().ready()
    children = family(service)
    next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
    assert service.process.wait(15) == 1
    assert "died" in service.log
    until(lambda: not alive(children))
    assert sorted(path.name for path in service.folder.iterdir()) == ["log", "settings.yaml"]


@pytest.mark.parametrize("ending", ["ctrl-c", "kill -9"])
def test_the_demo_shows_its_ads_and_leaves_nothing_behind(start, ending):
    demo = start("demo").ready()
    lucky = until(lambda: demo.ad("lucky-2-of-5"))
    assert (lucky["clicks"], lucky["impressions"]) == (2, 5)
    # The prior is learned once the other ads are counted.
    until(lambda: demo.ad("lucky-2-of-5")["posterior"]["mean"] < 0.1)
    assert {"low_evidence", "prior_sensitive"} <= set(lucky["flags"])
    until(lambda: demo.ad("busy-banner")["flags"] == [] and "busy-banner" in demo.log and demo.url in demo.log)
    children = family(demo)
    assert len(children) >= 3
    if ending == "ctrl-c":
        demo.signal(signal.SIGINT)
        assert demo.process.wait(10) == 0
        assert "Traceback" not in demo.log
    else:
        demo.process.kill()
    until(lambda: not alive(children), 15)


@pytest.mark.parametrize(("prefix", "stops"), [([], "True"), (["nohup"], "False")])
def test_a_hangup_stops_a_process_unless_it_runs_under_nohup(prefix, stops):
    inherited = "" if prefix else "signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    script = f"""import signal; from betastream.runtime.processes import stop_on_signal; {inherited}
stop = stop_on_signal(); signal.raise_signal(signal.SIGHUP); print(stop.is_set())"""
    assert command("-c", script, program=[*prefix, sys.executable]).stdout.strip() == stops
