"""Three brokers, two Redis servers behind one endpoint and two workers, with everything that can happen to them."""

import json
import signal
import subprocess
import time
from contextlib import suppress

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import NewPartitions

from tests.faults.flow import JOIN, MAPPING
from tests.servers.kafka import KafkaCluster
from tests.servers.process import ROOT, Process, free_port, until
from tests.servers.product import COMMAND, Betastream
from tests.servers.proxy import Proxy
from tests.servers.redis_server import RedisServer

FIRST_RELEASE = "fbc2397"


def first_release(folder):
    """The environment in which `python -m betastream` is release 0.1.0."""
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, check=True, capture_output=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "service")}


class Infrastructure:
    def __init__(self, chance, launch):
        self._chance, self._launch = chance, launch
        self.kafka = launch(KafkaCluster)
        self.topic = self.kafka.create_topic(4)
        self.redis, self._standby = (
            launch(lambda folder: RedisServer(folder, "--repl-diskless-sync-delay", "0")) for _ in range(2)
        )
        self._endpoint = launch(lambda _: Proxy(self.redis.port))
        self._settings = {"brokers": self.kafka.address, "topics": [self.topic], "redis": self._endpoint.url}
        self._settings |= {"store": {"shards": 3}, "join": JOIN, "kafka": {"session_timeout_seconds": 3}}
        self.workers, self.resumes, self._hung = [], [], None

    def add_worker(self, program=COMMAND, env=None):
        settings = self._settings | ({} if env else {"mapping": MAPPING})
        self.workers.append(self._launch(lambda folder: Betastream("ingest", folder, program, env, **settings)))
        return self.workers[-1]

    def restart_exited_workers(self):
        """One that starts during an outage says so and exits, for its supervisor to start it again."""
        for worker in self.workers:
            if worker.process.poll() is not None:
                worker.start()

    def kill_worker(self):
        (worker := self._chance.choice(self.workers)).kill()
        worker.start()

    def stop_worker(self):
        (worker := self._chance.choice(self.workers)).stop(30)
        worker.start()

    def freeze_worker(self):
        (worker := self._chance.choice(self.workers)).signal(signal.SIGSTOP)
        time.sleep(self._chance.uniform(1, 5))
        worker.signal(signal.SIGCONT)

    def resume(self):
        """No record is ever lost here, so this must find nothing to accept. It runs during the faults that follow."""
        command = [*COMMAND, "resume", "--config", self.workers[0].config]
        self.resumes.append(self._launch(lambda folder: Process(command, folder)))

    def lose_reply(self):
        self._endpoint.faults.append("lost reply")

    def delay_script(self):
        self._endpoint.faults.append(self._chance.choice(["late reply", "late request"]))

    def roll_redis_back(self):
        self.redis.client.save()
        time.sleep(self._chance.uniform(0.5, 2))
        self.redis.kill()
        self.redis.start()

    def fail_redis_over(self):
        """The new primary may be behind. The old one stays up as a replica of nobody, and keeps its connections."""
        self._standby.client.replicaof("127.0.0.1", self.redis.port)
        until(lambda: self._standby.client.info("replication")["master_link_status"] == "up")
        self._standby.client.replicaof("127.0.0.1", free_port())
        time.sleep(self._chance.uniform(0, 1))
        self.redis.client.replicaof("127.0.0.1", free_port())
        self._standby.client.replicaof("NO", "ONE")
        self._endpoint.target_port = self._standby.port
        self.redis, self._standby = self._standby, self.redis

    def fill_redis(self):
        self.redis.client.config_set("maxmemory", 1)
        time.sleep(1)
        self.redis.client.config_set("maxmemory", 0)

    def forget_scripts(self):
        self.redis.client.script_flush()

    def _open_transaction(self, name, seconds):
        producer = self.kafka.producer(transactional_id=name, transaction_timeout_ms=seconds * 1000)
        producer.init_transactions(90)
        producer.begin_transaction()
        for number in range(500):
            producer.produce(self.topic, json.dumps({"ad_id": 0, "click": 1}).encode(), str(number))
        producer.flush(90)
        return producer

    def abort_transaction(self):
        self._open_transaction("aborter", 60).abort_transaction()

    def hang_transaction(self):
        """It holds up every partition until the broker times it out."""
        self._hung = self._open_transaction("hanger", self._chance.randint(4, 10))

    def add_partition(self):
        wanted = NewPartitions(self.topic, len(self.kafka.partitions(self.topic)) + 1)
        self.kafka.admin.create_partitions([wanted])[self.topic].result()

    def _some_broker(self):
        """Only while the others have every record, so that Kafka itself loses nothing."""
        self.kafka.await_replicas(self.topic)
        return self._chance.choice(list(self.kafka.brokers.values()))

    def freeze_broker(self):
        """Sometimes for long enough to lose its partitions. `resume` is then among the first to ask it."""
        (broker := self._some_broker()).signal(signal.SIGSTOP)
        time.sleep(self._chance.uniform(1, 14))
        self.resume()
        time.sleep(self._chance.uniform(1, 3))
        broker.signal(signal.SIGCONT)

    def kill_broker(self):
        (broker := self._some_broker()).kill()
        broker.start()

    def stop_broker(self):
        (broker := self._some_broker()).stop(90)
        broker.start()

    def change_leaders(self):
        self.kafka.await_replicas(self.topic)
        with suppress(KafkaException):
            self.kafka.admin.elect_leaders(ElectionType.PREFERRED).result()
