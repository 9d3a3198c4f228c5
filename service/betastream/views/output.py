"""What `analyze` prints."""

import csv
import json
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np
from rich.console import Console

from betastream.scoring.scores import Scores
from betastream.views.ad_view import AdView, ad_views
from betastream.views.ordering import first_rows
from betastream.views.terminal import ad_table


def _ranked(scores: Scores, limit: int) -> Iterator[AdView]:
    rows = first_rows(-scores.lower, scores.counts.ids, np.arange(len(scores)), limit)
    for start in range(0, len(rows), 5000):
        yield from ad_views(scores[rows[start : start + 5000]])


def write_table(scores: Scores, limit: int, file: TextIO) -> None:
    console = Console(file=file, width=None if file.isatty() and not scores.counts.samples else 160)
    console.print(ad_table(list(_ranked(scores, limit)), console.width))
    if len(scores) > limit:
        console.print(f"The first {limit:,} of {len(scores):,} ads by lower bound; --limit shows more.")


def write_json(scores: Scores, file: TextIO) -> None:
    file.write('{"ads": [')
    for position, ad in enumerate(_ranked(scores, len(scores))):
        file.write((",\n" if position else "\n") + json.dumps(ad))
    file.write("\n]}\n")


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@")) else text


def _row(ad: AdView) -> dict[str, Any]:
    prior, posterior = ad["prior"], ad["posterior"]
    return {
        "ad_id": _inert(ad["ad_id"]),
        "campaign": _inert(ad["campaign"] or ""),
        "impressions": ad["impressions"],
        "clicks": ad["clicks"],
        "mean": posterior["mean"],
        "lower": posterior["lower"],
        "upper": posterior["upper"],
        "prior_alpha": prior["alpha"],
        "prior_beta": prior["beta"],
        "prior_source": prior["source"],
        "prior_weight": prior["weight"],
        "impressions_needed": ad["evidence"]["impressions_needed"],
        "p_above_target": ad["target"]["p_above"] if ad["target"] else "",
        "flags": " ".join(ad["flags"]),
    } | {
        f"{name}_{part}": value
        for name, view in ad["measures"].items()
        for part, value in {
            "mean": view["posterior"]["mean"],
            "lower": view["posterior"]["lower"],
            "upper": view["posterior"]["upper"],
            "flags": " ".join(view["flags"]),
        }.items()
    }


def write_csv(scores: Scores, file: TextIO) -> None:
    # Quoted, so that a spreadsheet which splits at semicolons cannot start a cell in the middle of an id.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for position, row in enumerate(map(_row, _ranked(scores, len(scores)))):
        if not position:
            file.write(",".join(row) + "\n")
        writer.writerow(row.values())
