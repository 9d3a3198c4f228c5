"""A worker's life: check what it needs, join the consumer group, and count until told to stop."""

import gc
import logging
import sys
import threading
from contextlib import suppress

from betastream.events.decode.formats import decoder_for
from betastream.events.reasons import SchemaUnavailable
from betastream.events.times import iso
from betastream.ingest.commit import report_rollback
from betastream.ingest.consumer import Consumer
from betastream.ingest.health import STARTING, Health
from betastream.ingest.kafka.admin import KafkaAdmin, partitions_of
from betastream.ingest.kafka.client import try_connecting
from betastream.ingest.kafka.faust_app import run_in_group
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.ingest.starting import topic_entries
from betastream.runtime.errors import UserError
from betastream.runtime.watchdog import Watchdog
from betastream.settings import Settings
from betastream.store.connection import REDIS_ERRORS, address, connect
from betastream.store.members import report_member, sign_off
from betastream.store.offsets import register_topics
from betastream.store.status import misread_message, read_status
from betastream.store.store import Store
from betastream.store.writes import takes_writes

log = logging.getLogger(__name__)


class Worker:
    """Creating one raises UserError if Kafka, Redis or a topic is missing, or a topic may not begin at `start`.

    After that it waits out any outage.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings = settings
        self._name = name
        self.watchdog = Watchdog(self._servers_answer, grace_seconds=settings.kafka.session_timeout_seconds)
        self._health = Health(self.watchdog)
        self._misread: str | None = None
        for topic in settings.topics:
            # This raises if the topic's format needs a library that is not installed.
            decoder_for(settings, topic, shards=1)
        client = connect(settings)
        self._admin = KafkaAdmin(settings)
        try:
            try_connecting(settings, Store.find(client, settings))
            topics = self._admin.require_topics()
            self._store = Store.open(client, settings)
            entries = topic_entries(self._store, settings, self._admin, topics, remembered={})
            self._entries = register_topics(self._store, entries)
        except REDIS_ERRORS as error:
            raise UserError(f"cannot use Redis at {address(settings)}: {error}") from None
        except (KafkaUnavailable, SchemaUnavailable) as error:
            raise UserError(str(error)) from None
        for topic, entry in self._entries.items():
            if entry.start_ms:
                log.info("the store began topic %s at %s, and skips earlier events", topic, iso(entry.start_ms))

    @property
    def problem(self) -> str | None:
        """Why this worker is not ready, if it is not."""
        return self._health.problem or self._misread

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set."""
        # The writer and the network thread need the interpreter only for moments, but often.
        sys.setswitchinterval(0.001)
        gc.freeze()
        reporter = threading.Thread(target=self._keep_reporting, args=(stop,), daemon=True)
        reporter.start()
        self.watchdog.start()
        while not stop.is_set():
            try:
                self._consume(stop)
            except (*REDIS_ERRORS, KafkaUnavailable, UserError) as error:
                self._health.met(error)
                stop.wait(1)
        reporter.join(1)

    def _consume(self, stop: threading.Event) -> None:
        """Returns early if Redis loses the store, since the new one has another consumer group."""
        store = Store.open(self._store.client, self._settings)
        if store.id != self._store.id:
            report_rollback(store, "The store has vanished from Redis")
            self._store = store
        consumer = Consumer(self._settings, store, self._admin, self._health, stop, self._entries)
        group = self._settings.kafka.group_for(store.id)
        log.info("reading %s in group %s", ", ".join(self._settings.topics), group)
        run_in_group(self._settings, group, consumer.run)

    def _servers_answer(self) -> bool:
        settings = self._settings
        try:
            admin = KafkaAdmin(settings)
            admin.offset_ranges(partitions_of(admin.require_topics()))
            failed_brokers = try_connecting(settings, self._store)
        except (KafkaUnavailable, UserError):
            return False
        return not failed_brokers and takes_writes(settings)

    def _keep_reporting(self, stop: threading.Event) -> None:
        """In its own thread, so that a stalled consumer is reported too."""
        while not stop.wait(0.1 if self._health.problem == STARTING else 0.5):
            with suppress(*REDIS_ERRORS):
                report_member(self._store, "workers", self._name, self._health.report(self._settings))
                misread = misread_message(self._store, read_status(self._store))
                if misread and not self._misread:
                    log.error("%s", misread)
                self._misread = misread
        with suppress(*REDIS_ERRORS):
            sign_off(self._store, "workers", self._name)
