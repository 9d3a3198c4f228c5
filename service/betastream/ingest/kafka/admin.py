"""Questions about topics. Asked through librdkafka, since aiokafka does not know topic ids."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_END,
    OFFSET_INVALID,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from betastream.ingest.kafka.login_tokens import tokens_for
from betastream.ingest.kafka.records import KafkaUnavailable, Partition
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_TIMEOUT_SECONDS = 4
_ATTEMPTS = 2


class Topic(NamedTuple):
    """A topic that exists. Its id changes when it is deleted and created again."""

    id: str
    partitions: int


class _Description(NamedTuple):
    id: str
    leaders: dict[int, int]
    """The broker that leads each partition, or -1."""


def _description(topic: Any) -> _Description:
    return _Description(
        str(topic.topic_id), {each.id: each.leader.id if each.leader else -1 for each in topic.partitions}
    )


def client_config(settings: Settings) -> dict[str, Any]:
    """The settings as any librdkafka client takes them. Raises KafkaUnavailable if it can get no token."""
    kafka = settings.kafka
    optional = {
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.cert_file,
        "ssl.key.location": kafka.key_file,
    }
    login: dict[str, Any] = {}
    if kafka.uses_tokens:
        tokens = tokens_for(kafka)
        # Asked now, since librdkafka would not pass on why there is none.
        tokens.current()
        login = {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": lambda _: (*tokens.current(), "", kafka.extensions)}
    elif kafka.password:
        password = kafka.password.get_secret_value()
        login = {"sasl.mechanism": kafka.sasl_mechanism, "sasl.username": kafka.username, "sasl.password": password}
    return (
        {key: str(value) for key, value in optional.items() if value}
        | login
        | {
            "bootstrap.servers": ",".join(settings.brokers),
            "client.id": "betastream",
            "security.protocol": kafka.security_protocol,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 1000,
            "logger": logging.getLogger("librdkafka"),
        }
    )


class KafkaAdmin:
    """Each question raises KafkaUnavailable if no answer comes within a few seconds. Any thread may ask."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cause: str | None = None
        # A client would stay with a frozen broker for a minute, so it is dropped after any failure.
        self._connected: AdminClient | None = None

    def topics(self) -> dict[str, Topic]:
        """Those of the configured topics that exist."""
        return {name: Topic(topic_id, len(leaders)) for name, (topic_id, leaders) in self._described().items()}

    def require_topics(self) -> dict[str, Topic]:
        """For start-up, where a missing topic or broker is the user's to fix."""
        for retries_left in reversed(range(_ATTEMPTS)):
            try:
                topics = self.topics()
                break
            except KafkaUnavailable as error:
                # Without a known cause, it may have asked the one broker that is frozen.
                if self._cause or not retries_left:
                    raise UserError(str(error)) from None
        if missing := [name for name in self._settings.topics if name not in topics]:
            raise UserError(f"Kafka has no topic {', '.join(missing)}; create it, or name another with --topic")
        return topics

    def within_reach(self, partitions: Iterable[Partition]) -> dict[Partition, range]:
        """The offsets that Kafka holds, up to the high watermark. It leaves out partitions whose leader is silent."""
        starts = self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        ends = self._offsets(starts, OffsetSpec.latest())  # type: ignore[no-untyped-call]
        return {partition: range(starts[partition], end) for partition, end in ends.items() if end >= 0}

    def offset_ranges(self, partitions: Collection[Partition]) -> dict[Partition, range]:
        """As `within_reach`, but raises KafkaUnavailable unless all of them are."""
        found = self.within_reach(partitions)
        _require_all(partitions, found)
        return found

    def offsets_at(self, partitions: list[Partition], time_ms: int) -> dict[Partition, int]:
        """The first record that Kafka stamped at that time or later, or else the end."""
        # Asked first, so that no record falls between the two answers.
        held = self.offset_ranges(partitions)
        found = self._offsets(partitions, OffsetSpec.for_timestamp(time_ms))
        _require_all(partitions, found)
        return {each: held[each].stop if offset == OFFSET_END else offset for each, offset in found.items()}

    def _offsets(self, partitions: Iterable[Partition], spec: Any) -> dict[Partition, int]:
        """Each leader is asked by itself, since one that is frozen would hold up the answers of the others."""
        if not (partitions := list(partitions)):
            return {}
        leaders = {
            Partition(name, number): leader
            for name, (_, of_topic) in self._described().items()
            for number, leader in of_topic.items()
        }
        by_leader: defaultdict[int, dict[TopicPartition, Any]] = defaultdict(dict)
        for partition in partitions:
            if (leader := leaders.get(partition, -1)) >= 0:
                by_leader[leader][TopicPartition(*partition)] = spec
        client = self._client()
        options = {"request_timeout": _TIMEOUT_SECONDS, "isolation_level": IsolationLevel.READ_UNCOMMITTED}
        asked = [each for wanted in by_leader.values() for each in client.list_offsets(wanted, **options).items()]
        answers = {Partition(each.topic, each.partition): future for each, future in asked if not future.exception()}
        if len(answers) < len(asked):
            self._connected = None
        offsets = {partition: future.result().offset for partition, future in answers.items()}
        # While a partition has no leader, librdkafka answers with this offset and no error.
        return {partition: offset for partition, offset in offsets.items() if offset != OFFSET_INVALID}

    def _described(self) -> dict[str, _Description]:
        names = list(self._settings.topics)
        if self._embedded:
            listed = self._answer(partial(self._client().list_topics, timeout=_TIMEOUT_SECONDS), "topics").topics
            found = {name: listed[name].partitions.values() for name in names if name in listed}
            return {name: _Description("", {each.id: each.leader for each in own}) for name, own in found.items()}
        client = self._client()
        asked = client.describe_topics(TopicCollection(names), request_timeout=_TIMEOUT_SECONDS)
        answers = {name: self._answer(future.result, f"topic {name}") for name, future in asked.items()}
        return {name: _description(topic) for name, topic in answers.items() if topic}

    @cached_property
    def _embedded(self) -> bool:
        """librdkafka's embedded broker has no controller, and so cannot be asked for topic ids."""
        first = partial(self._client().list_topics, self._settings.topics[0], timeout=_TIMEOUT_SECONDS)
        return str(self._answer(first, "topics").cluster_id).startswith("mockCluster")

    def _client(self) -> AdminClient:
        config: dict[str, Any] = client_config(self._settings) | {"error_cb": self._remember}
        client = self._connected
        if client is None:
            try:
                client = AdminClient(config)
            except KafkaException as error:
                raise UserError(f"bad kafka setting: {error.args[0].str()}") from None
        self._connected = client
        # This lets it renew its token.
        client.poll(0)
        self._cause = None
        return client

    def _answer(self, ask: Callable[[], Any], subject: str) -> Any:
        """None if the topic does not exist."""
        try:
            return ask()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if (client := self._connected) is not None:
                self._connected = None
                client.poll(0)
            cause = self._cause if self._cause and error.code() < 0 else f"{subject}: {error.str()}"
            raise KafkaUnavailable(f"cannot use Kafka at {','.join(self._settings.brokers)}: {cause}") from None

    def _remember(self, error: KafkaError) -> None:
        """A request only says that it timed out; the reason, such as a wrong password, arrives here."""
        if error.code() == KafkaError._AUTHENTICATION:
            tokens_for(self._settings.kafka).renew_soon()
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = " ".join(error.str().split())


def out_of_reach_error(partition: Partition) -> KafkaUnavailable:
    """For a partition that `within_reach` left out."""
    return KafkaUnavailable(f"{partition.in_words} cannot be read: it has no leader that answers")


def _require_all(partitions: Iterable[Partition], found: Container[Partition]) -> None:
    for partition in partitions:
        if partition not in found:
            raise out_of_reach_error(partition)


def partitions_of(topics: dict[str, Topic]) -> list[Partition]:
    """Every partition of those topics."""
    return [Partition(name, number) for name, topic in topics.items() for number in range(topic.partitions)]
