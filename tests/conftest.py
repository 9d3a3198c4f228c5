from contextlib import ExitStack
from itertools import count

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from tests.servers.kafka import Kafka
from tests.servers.process import ROOT, program
from tests.servers.product import Betastream
from tests.servers.redis_server import RedisServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def shared_folder(name, content):
    folder = ROOT.parent / "shared" / name
    if not folder.is_dir():
        pytest.skip(f"{content} are not in ../shared/{name}")
    return folder


@pytest.fixture(scope="session")
def data():
    return shared_folder("data", "the public data sets")


@pytest.fixture(scope="session")
def cases():
    return shared_folder("cases", "the inputs that were misread")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def topic(kafka):
    return kafka.create_topic()


@pytest.fixture
def launch(tmp_path):
    """Starts a server in a folder of its own, and kills it after the test."""
    numbers = count()
    with ExitStack() as stack:
        yield lambda make: stack.enter_context(make(tmp_path / f"server-{next(numbers)}"))


@pytest.fixture
def redis(launch):
    return launch(RedisServer)


@pytest.fixture
def start(request, launch):
    """Starts betastream on the test's Redis and, where it reads Kafka, on the test's topic."""

    def start(subcommand="run", session_seconds=3, **given):
        settings = {"survey_seconds": 0.2} | given
        if "redis" not in settings:
            settings["redis"] = request.getfixturevalue("redis").url
        if subcommand in ("run", "ingest"):
            settings["kafka"] = {"session_timeout_seconds": session_seconds} | given.get("kafka", {})
            if "brokers" not in settings:
                settings["brokers"] = request.getfixturevalue("kafka").address
            if "topics" not in settings and "mappings" not in settings:
                settings["topics"] = [request.getfixturevalue("topic")]
        return launch(lambda folder: Betastream(subcommand, folder, **settings))

    return start


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))
