"""Finds a table's separator and header, below whatever titles it has."""

import csv
from functools import partial
from itertools import islice
from typing import NamedTuple

from betastream.files.names import find_roles, require_roles
from betastream.files.request import FileRequest
from betastream.files.tables import Table, tables_in
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_HEADER_WITHIN_LINES = 100
_SAMPLE_ROWS = 2000


class TableHeader(NamedTuple):
    """A table's row of column names, with what was learned in finding it."""

    table: Table
    delimiter: str
    position: int
    """The number of rows above the header."""
    names: list[str]
    roles: dict[str, str]
    """The name of the column that plays each role."""
    sample: list[list[str]]
    """The first rows below the header."""

    def cells(self, name: str) -> list[str]:
        """The sample's cells in the named column, without spaces around them."""
        return _column(self.names, self.sample, name)


def _column(names: list[str], rows: list[list[str]], name: str) -> list[str]:
    index = names.index(name)
    return [row[index].strip() for row in rows if len(row) > index]


def _merit(candidate: TableHeader) -> tuple[int, int]:
    """Ranks candidates by the roles that they fill, and then by their named columns."""
    # A row of one cell may be a title such as "Clicks", so its role does not count.
    roles = len(candidate.roles) if len(candidate.names) > 1 else 0
    named_columns = len([name for name in candidate.names if name])
    return roles, named_columns


def _best_header(table: Table, request: FileRequest, settings: Settings) -> TableHeader:
    with table.open() as file:
        start = list(islice(file, _SAMPLE_ROWS))
    candidates = []
    for delimiter in table.delimiters:
        rows = list(csv.reader(start, delimiter=delimiter, skipinitialspace=True))
        for position, row in enumerate(rows[:_HEADER_WITHIN_LINES]):
            names = [cell.strip() for cell in row]
            if not any(names):
                continue
            sample = rows[position + 1 :]
            roles = find_roles(names, request, settings.mapping, values=partial(_column, names, sample))
            candidates.append(TableHeader(table, delimiter, position, names, roles, sample))
    if not candidates:
        raise UserError(f"{request.path} is empty")
    header = max(candidates, key=_merit)
    require_roles(header.names, header.roles, request, settings.mapping)
    return header


def find_header(request: FileRequest, settings: Settings) -> TableHeader:
    """The separator and the row that together give the most roles a column, in the one sheet that has a report.

    Raises UserError if the file is empty, lacks a column that is needed, or has several such sheets.
    """
    headers = []
    errors = []
    for table in tables_in(request):
        try:
            headers.append(_best_header(table, request, settings))
        except UserError as error:
            errors.append(error)
    if not headers:
        raise errors[0]
    if len(headers) > 1:
        names = ", ".join(repr(header.table.name) for header in headers)
        raise UserError(f"name the sheet of {request.path} to read, with --sheet; those with counts are {names}")
    return headers[0]
