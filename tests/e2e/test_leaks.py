"""Records' content and passwords stay out of logs, probes, metrics, errors and the store."""

import json
import stat

import pytest

from tests.servers.process import free_port, until
from tests.servers.product import command
from tests.support import Writer

PERSONAL = ("ann@example.org", "192.0.2.7")
RECORD = {"user": {"email": PERSONAL[0], "ip": PERSONAL[1]}, "seen": {PERSONAL[0]: 1}, "tags": [PERSONAL[1]]}


def test_a_wrong_mapping_shows_only_the_shape_of_its_records(kafka, topic, start, tmp_path):
    kafka.send(topic, [RECORD] * 1099 + [" ".join(PERSONAL).encode(), RECORD], partition=0)
    service = start()
    service.unready("{user: {email: text, ip: text}, seen: {*: number}, tags: [text]}")
    until(lambda: "mapping" in service.log and service.get("/v1/summary")["rejected"] == 1101)
    assert service.command("export", tmp_path / "all").returncode == 0
    said = [service.http.get(path).text for path in ("/readyz", "/healthz", "/metrics", "/v1/summary")]
    said += [service.log, service.command("rejects", "--limit", 1000).stdout]
    assert [text for text in said if any(each in text for each in PERSONAL)] == []
    assert stat.S_IMODE((tmp_path / "all").stat().st_mode) == 0o600

    fetched = [json.loads(line)["sample"] for line in service.command("rejects", "--fetch").stdout.splitlines()]
    assert fetched == [json.dumps(RECORD), " ".join(PERSONAL), *[json.dumps(RECORD)] * 18]


@pytest.mark.parametrize(
    "url",
    ["redis://{}/0?password=hunter2", "redis://{}?password=a@hunter2", "redis://me:hunter2@{}/0", "{}?db=hunter2"],
)
def test_an_error_names_no_password(url):
    where = f"127.0.0.1:{free_port()}"
    failed = command("history", "--redis", url.format(where))
    assert failed.returncode == 1 and "hunter2" not in failed.stderr
    assert where in failed.stderr or "bad setting redis" in failed.stderr


def test_an_ad_that_found_no_room_has_no_record_to_fetch(kafka, redis):
    Writer(redis.url, store={"max_ads": 1}).write([{"ad_id": ad, "click": 0} for ad in "ab"])
    listed = command("rejects", "--fetch", "--brokers", kafka.address, "--redis", redis.url)
    assert json.loads(listed.stdout) == {"reason": "too_many_ads", "sample": "b"}
