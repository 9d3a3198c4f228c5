"""A throw-away Redis and Kafka broker."""

import logging
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Producer

from betastream.runtime.errors import UserError

# The shell stops Redis when its input closes, which also happens if this process is killed outright.
_KEEPER = '"$@" & read -r _; kill $!; wait'


@contextmanager
def private_redis() -> Iterator[str]:
    """Runs a Redis for the length of a `with` block, and yields its URL.

    It listens on a socket in a private folder and saves nothing. Raises UserError if no server is installed, or if it
    has not started after ten seconds.
    """
    program = (
        shutil.which("redis-server", path=Path(sys.prefix) / "bin")
        or shutil.which("redis-server")
        or shutil.which("valkey-server")
    )
    if program is None:
        raise UserError("the demo needs redis-server on PATH; install Redis 7 or later, or use `make run`, which does")
    with tempfile.TemporaryDirectory(prefix="betastream-") as folder:
        socket = Path(folder) / "redis.sock"
        server = [program, "--port", "0", "--unixsocket", socket.name, "--save", ""]
        command = ["sh", "-c", _KEEPER, "sh", *server]
        with subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        ):
            deadline = time.monotonic() + 10
            while not socket.exists():
                if time.monotonic() > deadline:
                    raise UserError(f"{program} did not start")
                time.sleep(0.02)
            yield f"unix://{socket}"


def embedded_broker(topic: str) -> tuple[Producer, str]:
    """Starts librdkafka's own test broker on loopback, and returns a producer for it and its address.

    The broker lives as long as the producer, and keeps a few MB of each partition.
    """
    producer = Producer({"test.mock.num.brokers": 1, "linger.ms": 20, "logger": logging.getLogger("librdkafka")})
    # Asking about the topic also creates it.
    metadata = producer.list_topics(topic, timeout=10)
    broker = next(iter(metadata.brokers.values()))
    return producer, f"{broker.host}:{broker.port}"
