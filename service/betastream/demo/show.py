"""`demo`: the real worker and service between a simulator and a live table."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection

from pydantic import SecretStr
from rich.console import Console
from rich.live import Live

from betastream.demo.servers import embedded_broker, private_redis
from betastream.demo.traffic import SETTINGS, simulate
from betastream.runtime import logs
from betastream.settings import Settings
from betastream.views.ad_view import AdView
from betastream.views.terminal import ad_table

RunService = Callable[[Settings, threading.Event, Callable[[], None]], None]

_TOPIC = "ad-events"
# Everything else, above all where Kafka and Redis are, stays at its default: the demo must not touch real ones.
_KEPT = ("host", "port", "token", "allow_unauthenticated", "prior", "target", "level", "flags", "metrics")


def run_demo(given: Settings, stop: threading.Event, ingest_and_serve: RunService) -> None:
    """Blocks until `stop` is set. `ingest_and_serve` is what `betastream run` calls."""
    console = Console()
    producer, broker = embedded_broker(_TOPIC)
    traffic = threading.Thread(target=simulate, args=(producer, _TOPIC, stop))
    with private_redis() as redis_url, Live(console=console, auto_refresh=False) as live:
        kept = {name: getattr(given, name) for name in _KEPT}
        own = {"brokers": (broker,), "topics": (_TOPIC,), "redis": SecretStr(redis_url), "survey_seconds": 1}
        settings = Settings.model_validate(SETTINGS | {"log": {"level": "warning"}}).model_copy(update=kept | own)
        logs.configure(settings.log.level, settings.log.format)
        due = 0.0

        def show() -> None:
            nonlocal due
            if not traffic.ident:
                traffic.start()
                _print_addresses(console, settings.endpoint.url)
            if time.monotonic() > due and (ads := _ads(settings)):
                due = time.monotonic() + (1 if console.is_terminal else 10)
                if console.is_terminal:
                    live.update(ad_table(ads, console.width), refresh=True)
                else:
                    console.print(ad_table(ads, console.width))

        try:
            ingest_and_serve(settings, stop, show)
        finally:
            stop.set()
            if traffic.ident:
                traffic.join()


def _print_addresses(console: Console, base: str) -> None:
    console.print("betastream is running on simulated ads. Ctrl-C stops it.\n")
    for label, path in [
        ("Web page", "/"),
        ("Incidents", "/v1/incidents"),
        ("One ad", "/v1/ads/lucky-2-of-5"),
        ("Prediction", "/v1/ads/busy-banner/predictive?impressions=50000"),
        ("Metrics", "/metrics"),
    ]:
        console.print(f"  {label:<11}{base}{path}", soft_wrap=True, markup=False)


def _ads(settings: Settings) -> list[AdView]:
    headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"} if settings.token else {}
    with suppress(OSError), closing(HTTPConnection(settings.host, settings.port, timeout=2)) as connection:
        connection.request("GET", "/v1/ads", headers=headers)
        return list(json.load(connection.getresponse()).get("ads", []))
    return []
