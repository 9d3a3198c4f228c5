import signal
import time

import pytest

from betastream.store.status import read_status
from tests.faults.flow import JOIN
from tests.servers.process import until
from tests.support import find_store


def test_workers_join_leave_die_and_freeze(flow, redis, start):
    def worker():
        return start("ingest", store={"shards": 3}, join=JOIN, log={"format": "json"}).ready()

    first, second = worker(), worker()
    flow.more()
    first.signal(signal.SIGSTOP)
    time.sleep(5)
    until(lambda: sum(read_status(find_store(redis.url)).lag.values()) < 2000)
    first.signal(signal.SIGCONT)
    flow.more()
    second.kill()
    third = worker()
    flow.more()
    assert first.stop(10) == 0
    flow.more()
    assert flow.verify(redis.url).group("skipped").keys() == {"duplicate"}
    assert all(line.startswith('{"time"') for line in third.ready().log.splitlines())


@pytest.mark.chaos
def test_a_worker_whose_redis_is_frozen_is_not_ready_and_still_stops(redis, start):
    worker = start("ingest").ready()
    assert worker.http.get("/readyz").status_code == 200
    redis.signal(signal.SIGSTOP)
    worker.unready("Redis")
    assert worker.stop(10) == 0
