"""Finds a table's separator and header, below whatever titles it has."""

import csv
from functools import partial
from itertools import islice
from typing import NamedTuple

from betastream.files.names import find_roles, require_roles
from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Settings

_HEADER_WITHIN_LINES = 100
_SAMPLE_ROWS = 2000


class TableHeader(NamedTuple):
    delimiter: str
    position: int
    names: list[str]
    roles: dict[str, str]
    sample: list[list[str]]

    def cells(self, name: str) -> list[str]:
        return _column(self.names, self.sample, name)


def _column(names: list[str], rows: list[list[str]], name: str) -> list[str]:
    index = names.index(name)
    return [row[index].strip() for row in rows if len(row) > index]


def find_header(request: FileRequest, settings: Settings) -> TableHeader:
    """The separator and the row that together give the most roles a column."""
    with request.open("rt", encoding=request.encoding, newline="") as file:
        start = list(islice(file, _SAMPLE_ROWS))
    candidates = []
    for delimiter in ",;\t|":
        rows = list(csv.reader(start, delimiter=delimiter, skipinitialspace=True))
        for position, row in enumerate(rows[:_HEADER_WITHIN_LINES]):
            if any(names := [cell.strip() for cell in row]):
                sample = rows[position + 1 :]
                roles = find_roles(names, request, settings.mapping, partial(_column, names, sample))
                candidates.append(TableHeader(delimiter, position, names, roles, sample))
    if not candidates:
        raise UserError(f"{request.path} is empty")
    header = max(candidates, key=lambda each: (len(each.roles) * (len(each.names) > 1), sum(map(bool, each.names))))
    require_roles(header.names, header.roles, request, settings.mapping)
    return header
