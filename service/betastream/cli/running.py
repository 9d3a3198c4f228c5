"""Commands that run until stopped."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import click

from betastream.cli.options import with_settings
from betastream.runtime.processes import member_name, stop_on_signal

if TYPE_CHECKING:
    from betastream.settings import Settings
    from betastream.settings.reloading import SettingsFile


@click.command()
@with_settings()
@click.pass_obj
def run(file: SettingsFile, settings: Settings) -> None:
    """Count events and serve the results: ingest and serve together."""
    stop = stop_on_signal()
    from betastream.cli.service_pair import ingest_and_serve

    ingest_and_serve(file, settings, stop)


@click.command()
@with_settings()
def ingest(settings: Settings) -> None:
    """Count events from Kafka into Redis. Given a port, it answers /healthz and /readyz there."""
    stop = stop_on_signal()
    from betastream.ingest.probes import probes
    from betastream.ingest.worker import Worker
    from betastream.runtime.http_server import listening

    worker = Worker(settings, member_name())
    if "port" in settings.model_fields_set:
        with listening(probes(worker), settings.endpoint):
            worker.run(stop)
    else:
        worker.run(stop)


@click.command()
@with_settings()
@click.pass_obj
def serve(file: SettingsFile, settings: Settings) -> None:
    """Serve the API, the metrics and the web page from Redis."""
    stop = stop_on_signal()
    from betastream.serve import server

    server.serve(file, settings, stop)


@click.command()
@with_settings("host", "port", "prior")
@click.pass_obj
def demo(file: SettingsFile, settings: Settings) -> None:
    """Run on simulated ads, with a private Kafka broker and Redis."""
    stop = stop_on_signal()
    from betastream.cli.service_pair import ingest_and_serve
    from betastream.demo.show import run_demo

    run_demo(settings, stop, partial(ingest_and_serve, file))


@click.command()
@with_settings("brokers")
@click.argument("topic")
def simulate(settings: Settings, topic: str) -> None:
    """Write the demo's made-up events to TOPIC. Never name one that holds real events."""
    stop = stop_on_signal()
    from confluent_kafka import Producer

    from betastream.demo import traffic
    from betastream.ingest.kafka.admin import KafkaAdmin, client_config

    KafkaAdmin(settings.model_copy(update={"topics": (topic,)})).require_topics()
    traffic.simulate(Producer(client_config(settings)), topic, stop)
