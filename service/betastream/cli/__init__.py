"""The `betastream` command. Each subcommand imports what it needs when it runs, so that --help is instant."""

import os
import sys

import click

from betastream import __version__
from betastream.cli import files, running, upkeep
from betastream.runtime.errors import UserError


@click.group(
    commands=[
        each for module in (running, files, upkeep) for each in vars(module).values() if isinstance(each, click.Command)
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="betastream")
def betastream() -> None:
    """Live click-through rates from Kafka, with intervals that say how far to trust them."""


def main() -> None:
    # The arrays here are too thin for threaded linear algebra, whose idle threads would only burn time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        betastream(prog_name="betastream")
    except Exception as error:
        from betastream.store.connection import REDIS_ERRORS

        if not isinstance(error, (UserError, *REDIS_ERRORS)):
            raise
        sys.exit(f"betastream: {'' if isinstance(error, UserError) else 'Redis: '}{error}")
