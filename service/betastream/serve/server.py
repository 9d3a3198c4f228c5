"""Runs the HTTP service until told to stop."""

import gc
import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor

from betastream.runtime.errors import UserError
from betastream.runtime.http_server import listening
from betastream.serve.app import create_app
from betastream.serve.service import Service
from betastream.settings import Settings
from betastream.settings.reloading import SettingsFile

log = logging.getLogger(__name__)


def serve(
    file: SettingsFile,
    settings: Settings,
    stop: threading.Event,
    own_worker: str | None = None,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Blocks until `stop` is set, and calls `tick` several times a second. Raises UserError if it cannot go on.

    It begins with `settings`, and follows the edits to `file`.
    """
    settings.endpoint.refuse_if_open()
    service = Service(file, settings, own_worker)
    try:
        with listening(create_app(service), settings.endpoint):
            service.watchdog.start()
            gc.freeze()
            # A thread that reads Redis needs the interpreter only for moments, but often.
            sys.setswitchinterval(0.0005)
            log.info("serving on %s", settings.endpoint.url)
            while not stop.wait(0.2):
                service.refresh()
                tick()
    except BrokenExecutor:
        if not stop.is_set():
            raise UserError("the survey's process died; a million ads need 1.5 GB of memory") from None
    finally:
        service.close()
