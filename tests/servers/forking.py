"""Runs a command in a process of its own that has the libraries loaded already, which saves a second each time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from betastream.cli import main

_TIMEOUT_SECONDS = 120
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, "betastream.files.loading", "betastream.ingest.checking", "betastream.views.report_output"]
)


def _run_main(arguments, environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    for stream, name in ((sys.stdout, "out"), (sys.stderr, "err")):
        os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), stream.fileno())
        stream.reconfigure(encoding=environment.get("PYTHONIOENCODING"), errors=stream.errors)
    sys.argv = ["betastream", *arguments]
    main()


def run_forked(arguments, environment):
    """Gives what subprocess.run would for the command `betastream`."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        process = _CONTEXT.Process(target=_run_main, args=(arguments, environment, folder))
        process.start()
        process.join(_TIMEOUT_SECONDS)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(arguments, _TIMEOUT_SECONDS)
        output, errors = ((folder / name).read_text() for name in ("out", "err"))
        return subprocess.CompletedProcess(arguments, process.exitcode, output, errors)
