"""Runs work in a child process that never outlives its parent, and notices when the child dies."""

import multiprocessing
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from betastream.runtime.errors import UserError
from betastream.runtime.processes import end_with_parent, stop_on_signal

Work = Callable[[threading.Event], None]
"""Runs until the event is set."""

_STOP_SECONDS = 8


class Supervisor:
    """Starts the child at once. `prepare` runs there, may raise UserError, and returns the child's work."""

    def __init__(self, name: str, prepare: Callable[[], Work], stop: threading.Event) -> None:
        self._name = name
        self._stop = stop
        context = multiprocessing.get_context("spawn")
        self._outcome, childs_end = context.Pipe(duplex=False)
        self._child = context.Process(target=_run_child, args=(prepare, childs_end))
        self._child.start()
        childs_end.close()

    def await_start(self) -> bool:
        """Blocks until `prepare` has returned, and raises its UserError. False if the child was stopped before that."""
        try:
            failure = self._outcome.recv()
        except EOFError:
            self._child.join(_STOP_SECONDS)
            self.check()
            return False
        if failure:
            raise UserError(failure)
        return True

    def check(self) -> None:
        """Raises UserError if the child has died unasked."""
        # A signal to the whole process group may reach the child a moment before it reaches this process.
        if not self._child.is_alive() and not self._stop.wait(0.5):
            raise UserError(f"{self._name} died (exit code {self._child.exitcode})")

    def close(self) -> None:
        """Asks the child to stop, and kills it if it has not within a few seconds."""
        self._child.terminate()
        self._child.join(_STOP_SECONDS)
        self._child.kill()


def _run_child(prepare: Callable[[], Work], outcome: Connection) -> None:
    stop = stop_on_signal()
    end_with_parent()
    try:
        work = prepare()
    except UserError as error:
        outcome.send(str(error))
        return
    outcome.send(None)
    work(stop)
