"""The `betastream` command. Each subcommand imports what it needs when it runs, so that --help is instant."""

import gc
import os
import sys
from io import TextIOWrapper
from typing import cast

import click

from betastream import __version__
from betastream.cli import files, first_setup, reporting, running, upkeep
from betastream.runtime.errors import UserError

# By default the collector runs so often that it takes a tenth of the time to import NumPy and SciPy.
# This stands outside `main` so that the processes of `run` get it too.
gc.set_threshold(50_000)

_COMMANDS = [
    *(first_setup.init, running.run, running.ingest, running.serve, running.demo, running.simulate),
    *(files.analyze, files.backtest, files.load, reporting.report),
    *(upkeep.check, upkeep.rejects, upkeep.history, upkeep.reset, upkeep.remove, upkeep.prune, upkeep.resume),
    *(upkeep.export, upkeep.import_),
]


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="betastream")
def betastream() -> None:
    """Live click-through rates from Kafka, with intervals that say how far to trust them."""


def main() -> None:
    """The entry point. A failure that a user can act on is printed as one line, with the exit code 1."""
    # The arrays here are too thin for threaded linear algebra, whose idle threads would only burn time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A terminal shows what it can, and a file or a pipe gets UTF-8 whatever the system's own encoding is.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        betastream(prog_name="betastream")
    except Exception as error:
        from betastream.store.connection import REDIS_ERRORS

        if isinstance(error, UserError):
            sys.exit(f"betastream: {error}")
        if isinstance(error, REDIS_ERRORS):
            sys.exit(f"betastream: Redis: {error}")
        raise
