"""A file, and what its owner says about it."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from betastream.events.interpret import RawEvents
from betastream.runtime.errors import UserError
from betastream.settings import limits
from betastream.stats.arrays import Bools, Floats


@dataclass(frozen=True)
class FileRequest:
    """The file that `analyze` or `load` was given, with the flags that say how to read it."""

    path: Path
    ad: tuple[str, ...] = ()
    """The columns named with --ad, which together are the ad's id."""
    columns: dict[str, str] = field(default_factory=dict)
    """The columns named for roles other than the ad."""
    encoding: str | None = None
    sheet: str | None = None
    before_ms: float = float("inf")
    after_ms: float = 0
    skip_bad: bool = False
    totals_rows: bool = True
    """Whether to look for rows of totals and leave them out. --no-totals turns this off."""
    time_format: str | None = None
    totals_lines: frozenset[int] = frozenset()
    """The lines that an earlier pass found to be totals."""

    @property
    def extension(self) -> str:
        """The extension that decides the format, in lower case: ".csv" for Report.CSV.gz."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def parts(self) -> list[Path]:
        """The file itself, or the files in a folder that Spark or the like wrote. Raises UserError if it has none."""
        if not self.path.is_dir():
            return [self.path]
        found = (path for path in self.path.rglob("*") if path.is_file())
        # Such writers keep their own notes in names like _SUCCESS and .part-0.crc.
        parts = [path for path in found if not any(name[0] in "._" for name in path.relative_to(self.path).parts)]
        if not parts:
            raise UserError(f"the folder {self.path} has no files")
        return sorted(parts)

    @property
    def is_parquet(self) -> bool:
        """Athena's files have no extension, so their first bytes tell."""
        with self.parts[0].open("rb") as file:
            return self.extension == ".parquet" or file.read(4) == b"PAR1"

    def is_within_range(self, time_ms: Floats) -> Bools:
        """Which times --after and --before keep. Raises UserError if they are given and a time is missing."""
        if not self.after_ms and self.before_ms == float("inf"):
            return np.ones(len(time_ms), bool)
        if (time_ms == 0).any():
            raise UserError(f"--before and --after need a time in every row of {self.path}")
        return (time_ms > self.after_ms) & (time_ms < self.before_ms)

    def open(self, mode: str, **options: Any) -> IO[Any]:
        """Like the built-in `open`, but a .gz file is unpacked as it is read."""
        opener: Any = gzip.open if self.path.suffix.lower() == ".gz" else open
        file: IO[Any] = opener(self.path, mode, **options)
        return file

    def whole(self) -> bytes:
        """All of the file's bytes. Raises UserError if there are too many."""
        with self.open("rb") as file:
            content: bytes = file.read(limits.WHOLE_FILE_BYTES + 1)
        if len(content) > limits.WHOLE_FILE_BYTES:
            raise UserError(f"{self.path} is over {limits.WHOLE_FILE_BYTES >> 20} MB; save it as CSV or JSON Lines")
        return content


class ReadAgain(Exception):
    """Only the whole file showed how it must be read, which `request` now says."""

    def __init__(self, request: FileRequest) -> None:
        self.request = request


class Chunk(NamedTuple):
    """Some of a file's rows. An event's record is its position in `lines` and `rows`."""

    raw: RawEvents
    lines: Sequence[int]
    rows: Sequence[Any]
    faults: dict[int, str]
    """What is wrong with the lines that were left out."""
    columns: dict[str, str]
    """The column or field of each role that the rows have."""
    totals: Sequence[int] = ()
    """The lines that were left out as totals or footers."""
    periods: bool = False
    """Whether each row gave two events, for the start and the end of its period."""
