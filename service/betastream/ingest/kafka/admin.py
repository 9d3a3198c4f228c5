"""Questions about topics. Asked through librdkafka, since aiokafka does not know topic ids."""

import logging
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_END, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from betastream.ingest.kafka.records import KafkaUnavailable, Partition
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_TIMEOUT_SECONDS = 4


class Topic(NamedTuple):
    """A topic that exists. Its id changes when it is deleted and created again."""

    id: str
    partitions: int


def client_config(settings: Settings) -> dict[str, Any]:
    """The settings as any librdkafka client takes them."""
    kafka = settings.kafka
    transport = "SSL" if kafka.uses_tls else "PLAINTEXT"
    protocol = f"SASL_{transport}" if kafka.sasl_mechanism else transport
    optional = {
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.cert_file,
        "ssl.key.location": kafka.key_file,
        "sasl.mechanism": kafka.sasl_mechanism,
        "sasl.username": kafka.username,
        "sasl.password": kafka.password and kafka.password.get_secret_value(),
    }
    return {key: str(value) for key, value in optional.items() if value} | {
        "bootstrap.servers": ",".join(settings.brokers),
        "client.id": "betastream",
        "security.protocol": protocol,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": logging.getLogger("librdkafka"),
    }


class KafkaAdmin:
    """Each question raises KafkaUnavailable if no answer comes within a few seconds."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cause: str | None = None
        config: dict[str, Any] = client_config(settings) | {"error_cb": self._remember}
        try:
            self._admin = AdminClient(config)
        except KafkaException as error:
            raise UserError(f"bad kafka setting: {error.args[0].str()}") from None

    def topics(self) -> dict[str, Topic]:
        """Those of the configured topics that exist."""
        names = list(self._settings.topics)
        if self._embedded:
            listed = self._answer(partial(self._admin.list_topics, timeout=_TIMEOUT_SECONDS), "topics").topics
            return {name: Topic("", len(listed[name].partitions)) for name in names if name in listed}
        asked = self._admin.describe_topics(TopicCollection(names), request_timeout=_TIMEOUT_SECONDS)
        answers = {name: self._answer(future.result, f"topic {name}") for name, future in asked.items()}
        return {name: Topic(str(topic.topic_id), len(topic.partitions)) for name, topic in answers.items() if topic}

    @cached_property
    def _embedded(self) -> bool:
        """librdkafka's embedded broker has no controller, and so cannot be asked for topic ids."""
        first = partial(self._admin.list_topics, self._settings.topics[0], timeout=_TIMEOUT_SECONDS)
        return str(self._answer(first, "topics").cluster_id).startswith("mockCluster")

    def require_topics(self) -> dict[str, Topic]:
        """For start-up, where a missing topic or broker is the user's to fix."""
        try:
            topics = self.topics()
        except KafkaUnavailable as error:
            raise UserError(str(error)) from None
        if missing := [name for name in self._settings.topics if name not in topics]:
            raise UserError(f"Kafka has no topic {', '.join(missing)}; create it, or name another with --topic")
        return topics

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The earliest offsets that Kafka still holds."""
        return _all_known(self._offsets(partitions, OffsetSpec.earliest()))  # type: ignore[no-untyped-call]

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The high watermarks."""
        return _all_known(self._offsets(partitions, OffsetSpec.latest()))  # type: ignore[no-untyped-call]

    def offsets_at(self, partitions: list[Partition], time_ms: int) -> dict[Partition, int]:
        """The first record that Kafka stamped at that time or later, or else the end."""
        # Asked first, so that no record falls between the two answers.
        ends = self.ends(partitions)
        found = self._offsets(partitions, OffsetSpec.for_timestamp(time_ms))
        return _all_known({each: ends[each] if offset == OFFSET_END else offset for each, offset in found.items()})

    def _offsets(self, partitions: Iterable[Partition], spec: Any) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        options = {"request_timeout": _TIMEOUT_SECONDS, "isolation_level": IsolationLevel.READ_UNCOMMITTED}
        asked = self._admin.list_offsets(wanted, **options) if wanted else {}
        found = {}
        for partition, future in asked.items():
            if (answer := self._answer(future.result, f"topic {partition.topic}")) is None:
                raise KafkaUnavailable(f"Kafka has no partition {partition.partition} of topic {partition.topic}")
            found[Partition(partition.topic, partition.partition)] = answer.offset
        return found

    def _answer(self, ask: Callable[[], Any], subject: str) -> Any:
        """None if the topic does not exist."""
        try:
            return ask()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            self._admin.poll(0)
            cause = self._cause if self._cause and error.code() < 0 else f"{subject}: {error.str()}"
            raise KafkaUnavailable(f"cannot use Kafka at {','.join(self._settings.brokers)}: {cause}") from None

    def _remember(self, error: KafkaError) -> None:
        """A request only says that it timed out; the reason, such as a wrong password, arrives here."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = " ".join(error.str().split())


def _all_known(offsets: dict[Partition, int]) -> dict[Partition, int]:
    """While a partition has no leader, librdkafka answers with the offset -1001 and no error."""
    for partition, offset in offsets.items():
        if offset < 0:
            raise KafkaUnavailable(f"topic {partition.topic}, partition {partition.number} has no leader at the moment")
    return offsets


def partitions_of(topics: dict[str, Topic]) -> list[Partition]:
    """Every partition of those topics."""
    return [Partition(name, number) for name, topic in topics.items() for number in range(topic.partitions)]
