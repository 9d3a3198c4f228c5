"""A text file, or each sheet of a workbook, as text that the csv module reads."""

import csv
import io
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

import chardet
from python_calamine import CalamineError, CalamineWorkbook

from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Unicode, and what Excel saves in Western and Central Europe, Russia, Turkey, Korea, Japan and China.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-32 cp1252 cp1250 cp1251 cp1254 cp949 cp932 gb18030"
_SAMPLE_BYTES = 4 << 20


class Table(NamedTuple):
    """Text that may hold a table."""

    name: str
    """The name of its sheet, or else of its encoding."""
    open: Callable[[], IO[Any]]
    delimiters: str


def tables_in(request: FileRequest) -> list[Table]:
    """Raises UserError if the file is a workbook that cannot be read, or that lacks the sheet named with --sheet."""
    if request.extension not in _WORKBOOKS:
        encoding = request.encoding or _detected_encoding(request)
        return [Table(encoding, partial(request.open, "rt", encoding=encoding, newline=""), delimiters=",;\t|")]
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(request.whole()))
        names = [name for name in workbook.sheet_names if (request.sheet or name).casefold() == name.casefold()]
        read = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        sheets = {name: read(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError as error:
        raise UserError(f"cannot read {request.path} as a workbook: {error}") from None
    if not sheets:
        raise UserError(f"{request.path} has no sheet {request.sheet!r}, only {', '.join(workbook.sheet_names)}")
    return [Table(name, partial(io.StringIO, _as_text(rows), newline=""), "\t") for name, rows in sheets.items()]


def _detected_encoding(request: FileRequest) -> str:
    with request.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    found = chardet.detect(start, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS.split())
    # A file that starts as ASCII may go on as UTF-8.
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


def _as_text(rows: list[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_cell_text, row) for row in rows)
    return text.getvalue()


def _cell_text(cell: Any) -> str:
    """A workbook holds every number as a float, with 15 digits. A longer id shows as 1.2e+17, and so is refused."""
    return f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).splitlines())
