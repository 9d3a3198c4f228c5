"""aiokafka's connections, changed so that one broker holds up no other and a failure keeps its cause."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import nullcontext
from typing import Any

import aiokafka
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import OAuthAuthenticator, create_conn
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from betastream.ingest.kafka.login_tokens import tokens_for
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.runtime.errors import UserError
from betastream.runtime.tls import tls_context
from betastream.settings import Kafka, Settings
from betastream.store.store import Store

_CONNECT_SECONDS = 6
_METADATA_SECONDS = 3
_AVOIDED_SECONDS = 60
# aiokafka keeps a connection for each broker and group. Its own groups are 0, which fetches, and 1.
_METADATA_GROUP = 2
_NO_ANSWER = "it does not answer; if it is up, check kafka.tls and kafka.sasl_mechanism"

# Why the last connection to an address failed, for as long as it is the last.
_causes: dict[str, str] = {}


async def _connect(host: str, port: int, **options: Any) -> Any:
    address = f"{host}:{port}"
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await create_conn(host, port, **options)
    except (OSError, errors.KafkaError, KafkaUnavailable) as error:
        cause = str(error.__cause__ or error) or repr(error)
        if isinstance(error, TimeoutError | errors.KafkaConnectionError | ConnectionResetError):
            cause = f"{_NO_ANSWER} ({cause})"
        _causes[address] = cause
        raise ConnectionError from None
    _causes.pop(address, None)
    return connection


class Client(aiokafka.AIOKafkaClient):  # type: ignore[misc]
    """Where the original says only that it is "unable to bootstrap" or a node "not ready", this says why."""

    # With one lock for all, connecting to a frozen broker would keep it from connecting to any other.
    _get_conn_lock = nullcontext()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._connecting: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._silent_until: dict[int, float] = {}

    async def bootstrap(self) -> None:
        try:
            await super().bootstrap()
        except errors.KafkaConnectionError:
            host, port, _ = self.hosts[0]
            raise errors.KafkaConnectionError(_failure_at(host, port)) from None

    async def send(self, node_id: int, request: Any, *, group: int = 0) -> Any:
        try:
            return await super().send(node_id, request, group=group)
        except errors.NodeNotReadyError:
            broker = self.cluster.broker_metadata(node_id)
            cause = _failure_at(broker.host, broker.port) if broker else f"broker {node_id} has left the cluster"
            raise errors.NodeNotReadyError(cause) from None

    async def _get_conn(self, node_id: int, *, group: int = 0, no_hint: bool = False) -> Any:
        async with self._connecting[node_id, group]:
            return await super()._get_conn(node_id, group=group, no_hint=no_hint)

    async def _metadata_update(self, cluster_metadata: Any, topics: set[str]) -> bool:
        """A broker gets a few seconds to answer, and one that did not is asked last for a while."""
        # The original would have the broker create any topic that is missing.
        request = MetadataRequest(list(topics) or None, allow_auto_topic_creation=False)
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        random.shuffle(nodes)
        for node in sorted(nodes, key=lambda node: self._silent_until.get(node, 0) > time.monotonic()):
            try:
                async with asyncio.timeout(_METADATA_SECONDS):
                    metadata = await self.send(node, request, group=_METADATA_GROUP)
            except (errors.KafkaError, TimeoutError):
                self._silent_until[node] = time.monotonic() + _AVOIDED_SECONDS
                continue
            if metadata.brokers:
                cluster_metadata.update_metadata(metadata)
                return True
        return False


def _failure_at(host: str, port: int) -> str:
    address = f"{host}:{port}"
    return f"{address}: {_causes.get(address, _NO_ANSWER)}"


def explained(error: Exception) -> str:
    """aiokafka puts the name of an error's class before its message."""
    is_self_explaining = isinstance(error, errors.NodeNotReadyError | errors.KafkaConnectionError) and error.args
    return str(error.args[0] if is_self_explaining else error)


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, kafka: Kafka) -> None:
        self.tokens = tokens_for(kafka)
        self._kafka = kafka

    async def token(self) -> str:
        return (await asyncio.to_thread(self.tokens.current)).text

    def extensions(self) -> dict[str, str]:
        return self._kafka.extensions


class _TokenLogin(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker answers a good token with nothing. The original takes its refusal for a success too."""
        if payload:
            self._sasl_oauth_token_provider.tokens.renew_soon()
            raise KafkaUnavailable(f"the token is refused: {payload.decode(errors='replace')[:200]}")
        return await super().step(payload)


aiokafka.client.create_conn = _connect
aiokafka.conn.OAuthAuthenticator = _TokenLogin
aiokafka.consumer.consumer.AIOKafkaClient = Client


def connection_options(settings: Settings) -> dict[str, Any]:
    """The settings as aiokafka's clients take them. Raises UserError."""
    kafka = settings.kafka
    context = tls_context("kafka", kafka.ca_file, kafka.cert_file, kafka.key_file)
    return {
        "bootstrap_servers": list(settings.brokers),
        "client_id": "betastream",
        "security_protocol": kafka.security_protocol,
        "ssl_context": context if kafka.uses_tls else None,
        "sasl_mechanism": "OAUTHBEARER" if kafka.uses_tokens else kafka.sasl_mechanism or "PLAIN",
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": kafka.password and kafka.password.get_secret_value(),
        "sasl_oauth_token_provider": _TokenProvider(kafka),
    }


def try_connecting(settings: Settings, store: Store | None) -> dict[int, str]:
    """Connects as a worker does, without joining its group. Returns why each broker that failed did so.

    Raises UserError if no broker can be used, or the group may not be.
    """
    group = settings.kafka.group_for(store.id if store else "new")

    async def ask_for_group(client: Client, node: int) -> str | None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS + _METADATA_SECONDS):
                reply = await client.send(node, FindCoordinatorRequest(group, 0))
        except (errors.KafkaError, TimeoutError) as error:
            return explained(error) or "no answer"
        if errors.for_code(reply.error_code) is errors.GroupAuthorizationFailedError:
            raise UserError(f"Kafka does not allow the consumer group {group}; grant Read on it, or set kafka.group")
        return None

    async def ask_all() -> dict[int, str | None]:
        client = Client(**connection_options(settings))
        try:
            await client.bootstrap()
            nodes = sorted(broker.nodeId for broker in client.cluster.brokers())
            causes = await asyncio.gather(*(ask_for_group(client, node) for node in nodes))
            return dict(zip(nodes, causes, strict=True))
        except errors.KafkaError as error:
            return {-1: explained(error)}
        finally:
            await client.close()

    causes = asyncio.run(ask_all())
    if all(causes.values()):
        raise UserError(f"cannot use Kafka at {next(iter(causes.values()), 'any address')}")
    return {node: cause for node, cause in causes.items() if cause}
