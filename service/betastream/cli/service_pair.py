"""`run`: the service in this process and a worker in another. If either ends, both do."""

import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from betastream.runtime import logs
from betastream.runtime.authentication import refuse_open_listening
from betastream.runtime.errors import UserError
from betastream.runtime.http_server import bind
from betastream.runtime.processes import end_with_parent, member_name, stop_on_signal
from betastream.settings import Settings

_STOP_SECONDS = 8


def _ingest(settings: Settings, name: str, started: Connection) -> None:
    stop = stop_on_signal()
    end_with_parent()
    logs.configure(settings.log)
    # Each process imports only its own half.
    from betastream.ingest.worker import Worker

    try:
        worker = Worker(settings, name)
    except UserError as error:
        started.send(str(error))
        return
    started.send(None)
    worker.run(stop)


def run_together(settings: Settings, stop: threading.Event, tick: Callable[[], None] = lambda: None) -> None:
    refuse_open_listening(settings)
    bind(settings).close()
    context, name = multiprocessing.get_context("spawn"), member_name()
    outcome, started = context.Pipe(duplex=False)
    worker = context.Process(target=_ingest, args=(settings, name, started))
    worker.start()
    started.close()

    def watch() -> None:
        # A signal to the whole group may reach the worker a moment before it reaches this process.
        if not worker.is_alive() and not stop.wait(0.5):
            raise UserError(f"the ingest worker died (exit code {worker.exitcode})")
        tick()

    try:
        from betastream.serve.server import serve

        if failure := outcome.recv():
            raise UserError(failure)
        serve(settings, stop, name, watch)
    except EOFError:
        watch()
    finally:
        worker.terminate()
        worker.join(_STOP_SECONDS)
        worker.kill()
