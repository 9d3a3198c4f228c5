"""What `analyze` prints."""

import csv
import json
from collections.abc import Iterator
from typing import Any, TextIO

from rich.console import Console

from betastream.counts.merge import by_segment
from betastream.scoring.scores import Scores
from betastream.views.ad_view import AdView, ad_views
from betastream.views.current_view import drift_view
from betastream.views.ordering import ranked_rows
from betastream.views.segment_view import SegmentView, segment_views
from betastream.views.terminal import FIXED_TABLE_WIDTH, ad_table, segment_table

_ADS_PER_CHUNK = 5000


def _ranked(scores: Scores, limit: int) -> Iterator[AdView]:
    """The first `limit` ads by their current lower bound. Only one chunk of views is built at a time."""
    rows = ranked_rows(scores, limit)
    for start in range(0, len(rows), _ADS_PER_CHUNK):
        chunk = rows[start : start + _ADS_PER_CHUNK]
        yield from ad_views(scores[chunk])


def write_table(scores: Scores, limit: int, file: TextIO) -> None:
    """Write the first `limit` ads by lower bound as a table for people to read, and say if there are more."""
    # A narrow table leaves out the measures, so a table with measures is not fitted to the terminal.
    fit_to_terminal = file.isatty() and not scores.counts.samples
    console = Console(file=file, width=None if fit_to_terminal else FIXED_TABLE_WIDTH)
    ads = list(_ranked(scores, limit))
    console.print(ad_table(ads, console.width))
    if len(scores.counts.days) and not scores.book.drift.is_off:
        last_day = scores.counts.calendar.start_of_day(scores.today).date()
        console.print(f"The CTR is as of {last_day}, and allows for drift; --drift none gives the lifetime CTR.")
    if len(scores) > limit:
        console.print(f"The first {limit:,} of {len(scores):,} ads by lower bound; --limit shows more.")
    if scores.counts.cells:
        console.print("The ads are ranked by the lower bound of their CTR at the file's usual mix of segments.\n")
        console.print(segment_table(_segments(scores)))


def _segments(scores: Scores) -> list[SegmentView]:
    cells = scores.counts.cells
    return segment_views(by_segment(cells.counts, scores.settings.history.days), scores) if cells else []


def write_json(scores: Scores, file: TextIO) -> None:
    """Write one JSON document with the API's ad object for every ad, one a line, ranked by lower bound."""
    drift, segments = json.dumps(drift_view(scores.book.drift)), json.dumps(_segments(scores))
    file.write(f'{{"drift": {drift}, "segments": {segments}, "ads": [')
    separator = "\n"
    for ad in _ranked(scores, len(scores)):
        file.write(separator + json.dumps(ad))
        separator = ",\n"
    file.write("\n]}\n")


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would run (CSV injection)."""
    looks_like_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if looks_like_formula else text


def _csv_row(ad: AdView, with_mix: bool) -> dict[str, Any]:
    prior = ad["prior"]
    posterior = ad["posterior"]
    row: dict[str, Any] = {
        "ad_id": escape_formula(ad["ad_id"]),
        "campaign": escape_formula(ad["campaign"] or ""),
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
    }
    for name, measure in ad["measures"].items():
        row[f"{name}_mean"] = measure["posterior"]["mean"]
        row[f"{name}_lower"] = measure["posterior"]["lower"]
        row[f"{name}_upper"] = measure["posterior"]["upper"]
        row[f"{name}_flags"] = " ".join(measure["flags"])
    estimates = {"current": ad["current"]}
    if with_mix:
        estimates["usual_mix"] = ad["at_usual_mix"] or ad["current"]
    for name, estimate in estimates.items():
        # A measure of the same name keeps its columns.
        prefix = f"{name}_ctr" if name in ad["measures"] else name
        row[f"{prefix}_mean"] = estimate["mean"]
        row[f"{prefix}_lower"] = estimate["lower"]
        row[f"{prefix}_upper"] = estimate["upper"]
    return row


def write_csv(scores: Scores, file: TextIO) -> None:
    """Write a header and a row for every ad, ranked by lower bound. Without ads, nothing is written."""
    # Text is quoted, so that a spreadsheet which splits at semicolons cannot start a cell in the middle of an id.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for position, ad in enumerate(_ranked(scores, len(scores))):
        row = _csv_row(ad, with_mix=bool(scores.counts.cells))
        if position == 0:
            file.write(",".join(row.keys()) + "\n")
        writer.writerow(row.values())
