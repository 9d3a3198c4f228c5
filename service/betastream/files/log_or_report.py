"""Without an impressions column, each row is one impression. That must not befall a report whose column was missed."""

import re
from collections.abc import Callable, Sequence

from betastream.errors import UserError
from betastream.files.request import FileRequest

_WHOLE_NUMBER = re.compile(r"\d{1,3}([,.'\u2019\s]\d{3})+|\d{1,9}([.,]0+)?")
_TIME_OF_DAY = re.compile(r":\d\d|\d{9}")


def _may_be_impressions(cells: Sequence[str]) -> bool:
    given = {cell for cell in cells if re.search(r"\w", cell)}
    return all(map(_WHOLE_NUMBER.fullmatch, given)) and bool(given - {"0", "1"})


def _one_row_for_each_ad_and_day(roles: dict[str, str], cells: Callable[[str], list[str]]) -> bool:
    key = [cells(name) for role, name in roles.items() if role.startswith("ad:") or role == "campaign"]
    if "time" in roles and not any(map(_TIME_OF_DAY.search, cells(roles["time"]))):
        key.append(cells(roles["time"]))
    rows = list(zip(*key, strict=False))
    return len(set(rows)) == len(rows) > 1


def refuse_report_read_as_log(
    request: FileRequest, header: list[str], roles: dict[str, str], cells: Callable[[str], list[str]]
) -> None:
    """Raises UserError if the rows look like totals and a spare column could hold their impressions.

    `cells` gives a sample of a column as text. A report with larger click counts needs no such care, since a click
    flag above 1 is refused anyway.
    """
    if "click" not in roles or "click" in request.columns or roles.keys() & {"impressions", "type", "impression_id"}:
        return
    clicks = roles["click"]
    if any(cell.isalpha() for cell in cells(clicks)):
        return
    spare = [name for name in header if name not in roles.values() and _may_be_impressions(cells(name))]
    if spare and ("clicks" in clicks.casefold() or _one_row_for_each_ad_and_day(roles, cells)):
        raise UserError(
            f"{request.path} has no column that is known to hold impressions. If one does, such as "
            f"{' or '.join(map(repr, spare[:5]))}, name it with --impressions; "
            f"if each row is one impression, say so with --click {clicks!r}"
        )
