import signal
from itertools import permutations

import pytest

from betastream.store.status import read_status
from tests.faults.flow import JOIN
from tests.servers.process import free_port, until
from tests.servers.product import command
from tests.servers.proxy import Proxy
from tests.servers.redis_server import RedisServer
from tests.support import await_tally, find_store

SETTINGS = {"store": {"shards": 2}, "join": JOIN}


def test_a_restart_from_aof_and_what_the_service_says_meanwhile(flow, launch, start):
    redis = launch(lambda folder: RedisServer(folder, "--appendonly", "yes"))
    service = start(redis=redis.url, **SETTINGS).ready()
    until(lambda: service.by_ad("betastream_ad_clicks"))
    redis.kill()
    for path in ("/v1/ads/0", "/v1/ads", "/v1/summary", "/v1/campaigns", "/readyz"):
        assert service.http.get(path).status_code == 503
    assert (service.samples("betastream_redis_up"), service.by_ad("betastream_ad_clicks")) == ([({}, 0)], {})
    redis.start()
    flow.more()
    flow.verify(redis.url)
    service.ready()


def test_a_failover_behind_one_endpoint(flow, launch, redis, start):
    replica = launch(lambda folder: RedisServer(folder, "--replicaof", "127.0.0.1", redis.port))
    redis.client.config_set("repl-diskless-sync-delay", 0)
    with Proxy(redis.port) as endpoint:
        service = start(redis=endpoint.url, **SETTINGS).ready()
        until(lambda: read_status(find_store(replica.url)).totals["clicks"])
        replica.client.replicaof("NO", "ONE")
        endpoint.target_port = replica.port
        # The old primary follows nobody that answers, so whoever stays with it sees stale figures.
        redis.client.replicaof("127.0.0.1", free_port())
        flow.more()
        before = read_status(find_store(replica.url)).totals["impressions"]
        until(lambda: read_status(find_store(replica.url)).totals["impressions"] > before, 10)
        flow.verify(replica.url)
        totals = read_status(find_store(replica.url)).totals
        service.reaches(impressions=totals["impressions"], clicks=totals["clicks"])
        until(lambda: sum(ad["clicks"] for ad in service.get("/v1/ads", limit=1000)["ads"]) == totals["clicks"])


def test_an_old_snapshot_a_flush_and_a_restart_with_nothing(flow, redis, start):
    worker = start("ingest", **SETTINGS).ready()
    redis.client.save()
    flow.more()
    redis.kill()
    redis.start()
    until(lambda: "went back to an earlier state" in worker.log and "betastream history" in worker.log)
    redis.client.flushall()
    until(lambda: "has vanished" in worker.log)
    expected = flow.finish()
    await_tally(redis.url, expected)
    redis.kill()
    (redis.folder / "dump.rdb").unlink(missing_ok=True)
    redis.start()
    status = await_tally(redis.url, expected)
    assert (status.totals["rollbacks"], status.totals["lost"]) == (1, 0)


def test_out_of_memory(flow, redis, start):
    worker = start("ingest", **SETTINGS).ready()
    redis.client.config_set("maxmemory", 1)
    worker.unready("maxmemory")
    redis.client.config_set("maxmemory", 0)
    flow.more()
    flow.verify(redis.url)


@pytest.mark.parametrize(
    "fault", ["lost reply", *(pytest.param(each, marks=pytest.mark.chaos) for each in ("late reply", "late request"))]
)
def test_a_script_that_runs_unbeknown_to_its_worker(flow, redis, start, fault):
    with Proxy(redis.port) as proxy:
        start("ingest", redis=proxy.url, **SETTINGS).ready()
        proxy.faults += [fault] * 3
        until(lambda: not proxy.faults, 60)
        flow.more(30_000 if "late" in fault else 4000)
        status = flow.verify(redis.url)
    assert sum(worker.redis_errors for worker in status.workers.values()) >= 3


@pytest.mark.parametrize("idle", [pytest.param(False, marks=pytest.mark.chaos), True])
def test_sentinel_fails_over_to_a_replica_that_is_behind(flow, launch, start, idle):
    primary = launch(lambda folder: RedisServer(folder, "--repl-diskless-sync-delay", "0"))
    replica = launch(lambda folder: RedisServer(folder, "--replicaof", "127.0.0.1", primary.port))
    until(lambda: replica.client.info("replication")["master_link_status"] == "up")

    def sentinel(folder):
        folder.mkdir()
        lines = [f"monitor ads 127.0.0.1 {primary.port} 1", "down-after-milliseconds ads 2000"]
        (folder / "sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in lines))
        return RedisServer(folder, first=["sentinel.conf", "--sentinel"])

    watcher = launch(sentinel)
    url = f"redis+sentinel://127.0.0.1:{watcher.port}/ads/0"
    until(lambda: watcher.client.sentinel_slaves("ads"))
    start("ingest", redis=url, **SETTINGS).ready()
    flow.more()
    replica.client.config_set("masteruser", "nobody", "masterauth", "cut off")
    primary.client.client_kill_filter(_type="replica")
    flow.more()
    if idle:
        await_tally(primary.url, flow.finish())
    primary.signal(signal.SIGKILL)
    until(lambda: replica.client.info("replication")["role"] == "master")
    flow.verify(url)
    assert read_status(find_store(url)).totals["rollbacks"] == 1


def form_cluster(nodes):
    for node, slots in zip(nodes, [(0, 5460), (5461, 10_922), (10_923, 16_383)], strict=True):
        node.client.execute_command("CLUSTER ADDSLOTSRANGE", *slots)
        node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, nodes[0].bus_port)
    until(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
    return nodes


@pytest.mark.parametrize("endpoint_follows", [True, pytest.param(False, marks=pytest.mark.chaos)])
def test_a_cluster_whose_nodes_come_back_at_new_addresses(flow, launch, start, endpoint_follows):
    """If the endpoint is left pointing at nothing, the last node keeps its address."""
    nodes = form_cluster([launch(lambda folder: RedisServer(folder, cluster=True)) for _ in range(3)])
    with Proxy(nodes[0].port) as endpoint:
        service = start(redis=endpoint.url, store={"shards": 4}, join=JOIN).ready()
        moving = nodes if endpoint_follows else nodes[:2]
        for node in moving:
            node.client.shutdown(save=True)
        for number, node in enumerate(moving):
            nodes[number] = launch(lambda _, folder=node.folder: RedisServer(folder, cluster=True))
        for one, other in permutations(nodes, 2):
            one.client.execute_command("CLUSTER MEET", "127.0.0.1", other.port, other.bus_port)
        ports = {node.port for node in nodes}
        until(lambda: all({each[2][1] for each in node.client.cluster("SLOTS")} == ports for node in nodes))
        until(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        if endpoint_follows:
            endpoint.target_port = nodes[0].port

        before = read_status(find_store(nodes[0].url)).totals.get("impressions", 0)
        until(lambda: read_status(find_store(nodes[0].url)).totals["impressions"] > before, 10)
        service.reaches(impressions=flow.verify(nodes[0].url).totals["impressions"])
        service.ready()


def test_a_cluster_with_slots_migrating_under_load(flow, launch, start):
    nodes = form_cluster([launch(lambda folder: RedisServer(folder, cluster=True)) for _ in range(3)])
    service = start(redis=nodes[0].url, store={"shards": 4}, join=JOIN).ready()
    assert all(node.client.dbsize() for node in nodes)

    for shard in range(2):
        slot = nodes[0].client.cluster("KEYSLOT", f"{{{shard}}}")
        old = next(node for node in nodes if node.client.cluster("COUNTKEYSINSLOT", slot))
        new = nodes[nodes.index(old) - 1]
        new.client.cluster("SETSLOT", slot, "IMPORTING", old.client.cluster("MYID"))
        old.client.cluster("SETSLOT", slot, "MIGRATING", new_id := new.client.cluster("MYID"))
        while keys := old.client.cluster("GETKEYSINSLOT", slot, 3):
            old.client.migrate("127.0.0.1", new.port, keys, 0, 5000)
            flow.more(1000)
        for node in sorted(nodes, key=lambda each: each is not new):
            node.client.cluster("SETSLOT", slot, "NODE", new_id)
        flow.more()
    status = flow.verify(nodes[0].url)
    assert service.ready().get("/v1/summary")["impressions"] == status.totals["impressions"]
    assert service.ad("0")["impressions"] == flow.finish()["0"][0]


def test_a_policy_that_can_evict_counts_is_refused(kafka, topic, redis):
    redis.client.config_set("maxmemory-policy", "allkeys-lru")
    refused = command("ingest", "--brokers", kafka.address, "--topic", topic, "--redis", redis.url)
    assert refused.returncode == 1 and "allkeys-lru" in refused.stderr
