"""`run`: serve in this process, and ingest in another. If either ends, both do.

Each process imports only its own half.
"""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

from betastream.runtime import logs
from betastream.runtime.http_server import bind
from betastream.runtime.processes import member_name
from betastream.runtime.supervisor import Supervisor, Work
from betastream.settings import Settings
from betastream.settings.reloading import SettingsFile


def ingest_and_serve(
    file: SettingsFile, settings: Settings, stop: threading.Event, tick: Callable[[], None] = lambda: None
) -> None:
    """Blocks until `stop` is set, and calls `tick` several times a second. Raises UserError if either half fails."""
    # A port that cannot be used is found before anything is counted.
    bind(settings.endpoint).close()
    name = member_name()
    with closing(Supervisor("the ingest worker", partial(_prepare_worker, settings, name), stop)) as worker:
        from betastream.serve.server import serve

        def check_and_tick() -> None:
            worker.check()
            tick()

        if worker.await_start():
            serve(file, settings, stop, own_worker=name, tick=check_and_tick)


def _prepare_worker(settings: Settings, name: str) -> Work:
    logs.configure(settings.log.level, settings.log.format)
    from betastream.ingest.worker import Worker

    return Worker(settings, name).run
