"""Apache Kafka in KRaft mode, from the jars that `make` resolves. `make kafka` runs this file."""

import json
import secrets
import signal
import subprocess
import tempfile
from functools import cached_property

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers.process import ROOT, Process, free_port, program, until

SMALL_JVM = ("-Xmx768m", "-XX:TieredStopAtLevel=1")
QUIET = {"log_level": 0, "reconnect.backoff.max.ms": 300}


def producer_for(address, **config):
    settings = {"bootstrap.servers": address, "enable.idempotence": True, "message.max.bytes": 8 << 20}
    return Producer(settings | QUIET | {key.replace("_", "."): value for key, value in config.items()})


class Kafka(Process):
    def __init__(self, folder, port=None, listeners=None, properties=None, jvm=SMALL_JVM):
        """`listeners` gives the protocol of further listeners, by name."""
        assert (ROOT / ".cache/kafka").is_dir(), "Kafka's jars are missing; `make test` fetches them"
        java = [program("java"), *jvm, "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        java += ["-cp", f"{ROOT}/.cache/kafka/*"]
        super().__init__([*java, "kafka.Kafka", "server.properties"], folder)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAINTEXT"] = f"127.0.0.1:{port or free_port()}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in protocols.items()),
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "message.max.bytes": 8 << 20,
        } | (properties or {})
        self._java, self._settings, self._cluster_id = java, settings, "A" + secrets.token_hex(10) + "A"
        controller_alone = {"listeners": f"CONTROLLER://{self.addresses['CONTROLLER']}"}
        self._prepare(self.folder, settings | (controller_alone if settings["process.roles"] == "controller" else {}))

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.address} | QUIET)

    def start(self):
        super().start()
        until(lambda: self.admin.list_topics(timeout=1).brokers, 90)
        return self

    def further_broker(self, folder, number=2):
        """Makes a broker that joins this one's cluster."""
        address = f"127.0.0.1:{free_port()}"
        own = {"process.roles": "broker", "node.id": number, "listeners": f"PLAINTEXT://{address}"}
        broker = self._prepare(folder, self._settings | own)
        broker.address = address
        return broker

    def _prepare(self, folder, settings):
        server = Process([*self._java, "kafka.Kafka", "server.properties"], folder)
        (server.folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        storage = ["kafka.tools.StorageTool", "format", "-t", self._cluster_id, "-c", "server.properties"]
        subprocess.run([*self._java, *storage], cwd=folder, check=True, capture_output=True)
        return server

    def create_topic(self, partitions=3, name=None, **config):
        name = name or f"events-{secrets.token_hex(4)}"
        config = {"retention.ms": "-1"} | {key.replace("_", "."): str(value) for key, value in config.items()}
        until(lambda: self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result() is None)
        self.await_partitions(name, partitions)
        return name

    def partitions(self, topic):
        return self.admin.list_topics(timeout=5).topics[topic].partitions

    def await_partitions(self, topic, count):
        until(lambda: sum(each.leader >= 0 for each in self.partitions(topic).values()) == count)

    def read(self, topic):
        """The values in partition 0."""
        consumer = Consumer(
            {"bootstrap.servers": self.address, "group.id": "read", "enable.partition.eof": True} | QUIET
        )
        consumer.assign([TopicPartition(topic, 0, 0)])
        while not (message := consumer.poll(20)).error():
            yield message.value()
        consumer.close()

    def producer(self, **config):
        return producer_for(self.address, **config)

    def send(self, topic, events, key=None, partition=-1, timestamp=0, **config):
        """Events are bytes, None, or anything to write as JSON. Without `key` they are spread over the partitions."""
        producer, errors = self.producer(sticky_partitioning_linger_ms=0, **config), []
        for event in events:
            value = event if event is None or isinstance(event, bytes) else json.dumps(event).encode()
            while len(producer) > 90_000:
                producer.poll(0.05)
            producer.produce(
                topic,
                value,
                key and key(event),
                partition,
                lambda error, _: error and errors.append(error),
                timestamp=timestamp,
            )
        assert producer.flush(60) == 0
        assert not errors


class KafkaCluster(Kafka):
    """Three brokers, numbered from 2, that each hold every partition. This process is only their controller.

    They take Kafka's default of 9 s to give up on a broker that is silent.
    """

    def __init__(self, folder):
        replicated = ("default", "offsets.topic", "transaction.state.log")
        properties = {f"{each}.replication.factor": 3 for each in replicated}
        properties |= {"min.insync.replicas": 2, "transaction.state.log.min.isr": 2, "process.roles": "controller"}
        properties |= {"broker.session.timeout.ms": 9000, "broker.heartbeat.interval.ms": 2000}
        properties |= {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
        super().__init__(folder, properties=properties)
        self.brokers = {number: self.further_broker(self.folder / str(number), number) for number in (2, 3, 4)}
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def start(self):
        for broker in self.brokers.values():
            broker.start()
        super().start()
        until(lambda: len(self.admin.list_topics(timeout=1).brokers) == 3, 90)
        return self

    def kill(self):
        for process in (*self.brokers.values(), super()):
            process.kill()

    def await_replicas(self, topic):
        """Returns once every broker has all of the topic."""
        until(lambda: all(len(each.isrs) == 3 for each in self.partitions(topic).values()), 120, 0.3)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, Kafka(scratch, port=9092) as broker:
        broker.create_topic(4, "ad-events")
        print(
            f"Kafka is on {broker.address}, with the topic ad-events. Ctrl-C stops it and discards its data.",
            flush=True,
        )
        try:
            broker.process.wait()
        except KeyboardInterrupt:
            print()
