"""What `backtest` prints."""

from typing import TextIO

from rich.console import Console

from betastream.scoring.backtest import Accuracy, BandResult
from betastream.scoring.priorbook import DriftEntry
from betastream.views.terminal import plain_table

_WIDTH = 80
_ENOUGH_PREDICTIONS = 100


def write_backtest(results: list[BandResult], days: int, drift: DriftEntry, file: TextIO) -> None:
    """A table with a row for each band, and how to read it."""
    table = plain_table()
    table.add_column("Expected\nclicks")
    headings = ["Predictions", "Inside\n50%", "Inside\n95%", "Log\nscore"]
    headings += ["Steady:\n50%", "Steady:\n95%", "Steady:\nlog score"]
    for heading in headings:
        table.add_column(heading, justify="right")
    for band in results:
        table.add_row(
            band["expected_clicks"], f"{band['predictions']:,}", *_cells(band["current"]), *_cells(band["steady"])
        )

    q, r, c = drift.values
    period = "next day" if days == 1 else f"next {days} days"
    console = Console(file=file, width=_WIDTH, highlight=False)
    console.print(f"Each ad's clicks in its {period}, predicted from the days before:\n")
    console.print(table)
    console.print(
        "\nRight predictions fall inside their intervals 50% and 95% of the time, and a higher log score is better. "
        "A count on an interval's edge is inside in part. The steady model takes each CTR for constant. "
        f"The {drift.source} drift is {q:g}, with daily noise {r:g} and clumping {c:g}."
    )
    if results[0]["predictions"] < _ENOUGH_PREDICTIONS:
        console.print(f"With under {_ENOUGH_PREDICTIONS} predictions, these shares are mostly chance.")


def _cells(accuracy: Accuracy) -> list[str]:
    return [f"{accuracy['inside_50']:.1%}", f"{accuracy['inside_95']:.1%}", f"{accuracy['log_score']:.3f}"]
