"""Tells a log, which has a row for each event, from a report, whose rows are totals.

A file without an impressions column is read as a log. A report whose impressions column has an unknown name would
then count one impression a row, so it is refused.
"""

import re
from collections.abc import Callable, Sequence

from betastream.files.request import FileRequest
from betastream.runtime.errors import UserError
from betastream.settings import Mapping

_WHOLE_NUMBER = re.compile(r"\d{1,3}([,.'\u2019\s]\d{3})+|\d{1,9}([.,]0+)?")
# A time to the minute or finer, or one in seconds since 1970.
_MOMENT = re.compile(r"(?<![-+]\d\d):(?!00)\d\d|\d{10}")
_NAMES_CLICKS = re.compile(r"clicks|invalid|ivt|\bcount", re.IGNORECASE)


def _may_be_counts(cells: Sequence[str]) -> bool:
    """Whether half the cells or more are whole numbers, and not just flags. Reports have the odd n/a or 1.2K."""
    given = [cell for cell in cells if re.search(r"\w", cell)]
    numbers = list(filter(_WHOLE_NUMBER.fullmatch, given))
    mostly_numbers = 2 * len(numbers) >= len(given)
    only_flags = set(numbers) <= {"0", "1"}
    return mostly_numbers and not only_flags


def _looks_like_totals(roles: dict[str, str], cells: Callable[[str], list[str]]) -> bool:
    # A report gives days or hours, so a finer time shows a log.
    if "time" in roles and any(map(_MOMENT.search, cells(roles["time"]))):
        return False
    click_column = roles.get("click", roles.get("clicks", ""))
    if "clicks" in click_column.casefold():
        return True
    # A report has one row for each combination of these columns, while a log repeats them.
    key_names = [
        name for role, name in roles.items() if role.startswith(("ad:", "segment:", "campaign", "time", "type"))
    ]
    keys = list(zip(*map(cells, key_names), strict=False))
    return len(keys) > 1 and len(set(keys)) == len(keys)


def refuse_report_read_as_log(
    request: FileRequest, mapping: Mapping, header: list[str], roles: dict[str, str], cells: Callable[[str], list[str]]
) -> None:
    """Raises UserError if the rows look like totals and a spare column could hold their counts.

    `cells` gives a sample of a column as text.
    """
    if mapping.is_all_retractions:
        counts = [name for name in header if _NAMES_CLICKS.search(name) and _may_be_counts(cells(name))]
        if counts and "clicks" not in roles:
            raise UserError(
                f"name the column of {request.path} that holds the number of clicks to take back, with --clicks; "
                f"it may be {' or '.join(map(repr, counts[:5]))}"
            )
        return
    if "type" in roles and "impressions" in request.columns and not roles.keys() & {"click", "clicks"}:
        raise UserError(
            f"name the column of {request.path} that holds the clicks, with --clicks; it may be the same one"
        )
    said_to_be_log = request.columns.keys() & {"click", "type"}
    has_counts_or_ids = roles.keys() & {"impressions", "impression_id"}
    read_as_log = roles.keys() & {"click", "type"}
    if said_to_be_log or has_counts_or_ids or not read_as_log:
        return
    # A word such as "true" or "no" is a flag, which only a log has.
    if "click" in roles and any(cell.isalpha() for cell in cells(roles["click"])):
        return
    spare = [name for name in header if name not in roles.values() and _may_be_counts(cells(name))]
    if spare and _looks_like_totals(roles, cells):
        role = "click" if "click" in roles else "type"
        raise UserError(
            f"{request.path} has no column that is known to hold impressions. If one does, such as "
            f"{' or '.join(map(repr, spare[:5]))}, name it with --impressions; "
            f"if each row is one event, say so with --{role} {roles[role]!r}"
        )
