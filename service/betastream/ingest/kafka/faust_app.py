"""The Faust app, and every use of Faust's internals.

Faust runs the worker's place in the consumer group: connections, credentials, heartbeats and rebalancing.
Its per-event path of messages, channels and acks is left out, and so are its tables, producer and web server.
The consumer instead fetches from the offsets it is given and hands over whole record batches, so there is
no position inside the client that could disagree with the store.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, cast

import aiokafka
import faust
from aiokafka import errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.threads import WorkerThread

from betastream.ingest.kafka.client import connection_options, explained
from betastream.ingest.kafka.fetch_request import Fetch, Wanted
from betastream.ingest.kafka.records import KafkaRefusal, KafkaUnavailable, Partition, Reply
from betastream.settings import Settings

_STOP_SECONDS = 2
_PUBLISH_SECONDS = 3


class _Daemon(WorkerThread):
    """Leaving the group can hang while Kafka is down; that must not keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _Thread(driver.AIOKafkaConsumerThread):
    Worker = _Daemon
    failure: Exception | None = None

    def _create_worker_consumer(self, transport: Any) -> Any:
        conf = self.app.conf
        return aiokafka.AIOKafkaConsumer(
            group_id=conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            # The store's offsets fence a slow worker, so it need not leave the group during a Redis outage.
            max_poll_interval_ms=2**31 - 1,
            metadata_max_age_ms=2000,
            request_timeout_ms=int(conf.broker_request_timeout * 1000),
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            rebalance_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
            **cast(_App, self.app).connection_options,
        )

    async def on_start(self) -> None:
        try:
            await super().on_start()
        except errors.KafkaError as error:
            self.failure = error
        else:
            await self._ensure_consumer()._fetcher.close()

    def set_shutdown(self) -> None:
        """If leaving the group took too long, the loop that waited for this has closed."""
        with suppress(RuntimeError):
            super().set_shutdown()


class GroupMember(driver.Consumer):
    """This worker in its consumer group. The methods without `async` may be called from any thread."""

    assigned: frozenset[Partition] | None = None
    """None until the group has first given this worker its share."""
    _published_at = -math.inf

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Reading goes on through a rebalance; if two workers overlap, the store lets only one of them write."""

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.assigned = frozenset(Partition(*partition) for partition in assigned)
        self.app.on_rebalance_end()

    async def verify_all_partitions_active(self) -> None:
        """Faust's check for stalls watches the per-event path."""

    @property
    def _kafka(self) -> Any:
        return self._thread._ensure_consumer()

    def _submit(self, coroutine: Any) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._thread.thread_loop)

    def leader(self, partition: Partition) -> int:
        """Negative while it has none."""
        node = self._kafka._client.cluster.leader_for_partition(aiokafka.TopicPartition(*partition))
        return -1 if node is None else int(node)

    def check_membership(self) -> None:
        """Raises KafkaUnavailable if the group has refused this worker."""
        self._submit(self._check_membership()).result()

    async def _check_membership(self) -> None:
        try:
            self._kafka._coordinator.check_errors()
        except errors.KafkaError as error:
            raise KafkaRefusal(f"consumer group {self.app.conf.id}: {error}") from None

    def fetch(self, leader: int, wanted: dict[Partition, Wanted], total_bytes: int, wait_ms: int) -> Future[Reply]:
        """Starts a fetch of committed records, and does not wait."""
        return self._submit(self._fetch(leader, wanted, Fetch(wanted, total_bytes, wait_ms)))

    async def _fetch(self, leader: int, partitions: Iterable[Partition], fetch: Fetch) -> Reply:
        client = self._kafka._client
        reply: Reply = dict.fromkeys(partitions, KafkaUnavailable("its broker's reply leaves it out"))
        try:
            reply |= fetch.read_reply(await client.send(leader, fetch))
        except (errors.KafkaError, OSError) as error:
            reply = dict.fromkeys(partitions, KafkaUnavailable(explained(error)))
        if any(isinstance(each, KafkaUnavailable) for each in reply.values()):
            client.force_metadata_update()
        return reply

    def publish_offsets(self, offsets: dict[Partition, int]) -> None:
        """Sets the group's offsets in Kafka, every few seconds and without waiting. Only lag tools read them."""
        if time.monotonic() - self._published_at > _PUBLISH_SECONDS:
            self._published_at = time.monotonic()
            self._submit(self._publish({aiokafka.TopicPartition(*each): offset for each, offset in offsets.items()}))

    async def _publish(self, offsets: dict[Any, int]) -> None:
        with suppress(errors.KafkaError):
            await self._kafka.commit(offsets)


class _App(faust.App):
    connection_options: dict[str, Any]

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
        def server(self) -> list[Any]:
            return [self.app.consumer]

    def _new_consumer(self) -> GroupMember:
        return GroupMember(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            beacon=self.beacon,
            loop=self.loop,
        )

    async def on_first_start(self) -> None:
        """Faust would create folders for tables here."""

    async def on_started(self) -> None:
        """Faust would wait for tables to recover here."""

    async def on_stop(self) -> None:
        """Faust would flush its streams and producer here."""


def run_in_group(settings: Settings, group: str, work: Callable[[GroupMember], None]) -> None:
    """Joins `group`, runs `work` in a thread of its own, and leaves when that returns. Raises KafkaUnavailable."""

    async def main() -> None:
        session = settings.kafka.session_timeout_seconds
        app = _App(
            group,
            broker=[f"kafka://{broker}" for broker in settings.brokers],
            broker_session_timeout=session,
            broker_heartbeat_interval=min(1.0, session / 3),
            broker_request_timeout=session + 5,
            store="memory://",
            web_enabled=False,
            # Otherwise variables such as BROKER_URL would override these arguments.
            env={},
            loop=asyncio.get_running_loop(),
        )
        app.connection_options = connection_options(settings)
        consumer: Any = app.consumer
        try:
            await app.start()
            if consumer._thread.failure:
                raise consumer._thread.failure
            await consumer.subscribe(settings.topics)
            await asyncio.to_thread(work, consumer)
        except errors.KafkaError as error:
            raise KafkaUnavailable(f"joining the group: {explained(error)}") from None
        finally:
            await asyncio.wait([asyncio.ensure_future(app.stop())], timeout=_STOP_SECONDS)

    asyncio.run(main())
