"""A worker's life: check what it needs, join the group, count until told to stop."""

import gc
import logging
import sys
import threading
from contextlib import suppress

from betastream.events.decode.formats import decoder_for
from betastream.events.reasons import SchemaUnavailable
from betastream.events.times import iso
from betastream.ingest.consumer import Pump, note_rollback
from betastream.ingest.health import Health
from betastream.ingest.kafka.admin import Cluster
from betastream.ingest.kafka.faust_app import consume
from betastream.ingest.kafka.records import KafkaUnavailable
from betastream.ingest.starting import topic_entries
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import offsets
from betastream.store.connection import REDIS_ERRORS, address, connect
from betastream.store.members import report_member, sign_off
from betastream.store.status import misread_message, read_status
from betastream.store.store import Store

log = logging.getLogger(__name__)


class Worker:
    """Creating one raises UserError if Kafka, Redis or a topic is missing, or a topic may not begin at `start`.

    After that it waits out any outage.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        self._health = Health()
        self._misread: str | None = None
        for topic in settings.topics:
            decoder_for(settings, topic, 1)
        client = connect(settings)
        self._cluster = Cluster(settings)
        topics = self._cluster.require_topics()
        try:
            self._store = Store.open(client, settings)
            entries = topic_entries(self._store, settings, self._cluster, topics, remembered={})
            self._entries = offsets.register_topics(self._store, entries)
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
        # The writer and the network thread need the interpreter only for moments, but often.
        sys.setswitchinterval(0.001)
        gc.freeze()
        gc.set_threshold(50_000)
        reporter = threading.Thread(target=self._keep_reporting, args=(stop,), daemon=True)
        reporter.start()
        while not stop.is_set():
            try:
                store = Store.open(self._store.client, self._settings)
                if store.id != self._store.id:
                    note_rollback(store, "The store has vanished from Redis")
                    self._store = store
                pump = Pump(self._settings, store, self._cluster, self._health, stop, self._entries)
                group = self._settings.kafka.group or f"betastream-{store.id}"
                log.info("reading %s in group %s", ", ".join(self._settings.topics), group)
                consume(self._settings, group, pump.run)
            except (*REDIS_ERRORS, KafkaUnavailable, UserError) as error:
                self._health.failed(str(error))
                stop.wait(1)
        reporter.join(1)

    def _keep_reporting(self, stop: threading.Event) -> None:
        """In its own thread, so that a stalled pump is reported too."""
        while not stop.wait(0.1 if self._health.problem == "starting" else 0.5):
            with suppress(*REDIS_ERRORS):
                report_member(self._store, "workers", self._name, self._health.report(self._settings))
                misread = misread_message(self._store, read_status(self._store))
                if misread and not self._misread:
                    log.error("%s", misread)
                self._misread = misread
        with suppress(*REDIS_ERRORS):
            sign_off(self._store, "workers", self._name)
