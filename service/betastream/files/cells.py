"""Numbers and dates as spreadsheets write them, respelled the way events do. What is ambiguous is refused."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from dateutil import parser, tz

from betastream.events.times import date_from_digits
from betastream.runtime.errors import UserError

BLANKS = ("", "-", "--", "\u2013", "\u2014")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\u2019 \u00a0\u202f])(\d{2,3}\1)*\d{3}(?P<zeros>(?!\1)[.,]0+)?")
_DECORATION = re.compile(r"[\s'$€£¥₩₹]")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_THREE_ZEROS = re.compile(r"(\d+)([.,])000")
_CLEAN_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[-+][\d:]+)?)?|1\d{9}(\d{3})*(\.\d+)?|")
_NUMERIC_DATE = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)\b")


class BadCell(Exception):
    """Says what is wrong with a value."""


def respell(cells: Sequence[str], spell: Callable[[str], str]) -> tuple[list[str], dict[int, str]]:
    """The cells respelled, and the fault of each row that could not be."""
    spellings, faults = {}, {}
    for cell in set(cells):
        try:
            spellings[cell] = spell(cell)
        except BadCell as fault:
            spellings[cell], faults[cell] = cell, f"{cell!r} {fault}"
    rows = {row: faults[cell] for row, cell in enumerate(cells) if cell in faults} if faults else {}
    return list(map(spellings.__getitem__, cells)), rows


class Ids:
    """pandas writes a column of whole numbers as 7.0 if one of them is missing."""

    def __init__(self, sample: Iterable[str]) -> None:
        given = [cell for cell in sample if cell and not _ROUNDED.fullmatch(cell)]
        self._suffix = ".0" if all(re.fullmatch(r"\d+\.0", cell) for cell in given) else ""

    def __call__(self, cell: str) -> str:
        if _ROUNDED.fullmatch(cell):
            raise BadCell("is an id that a spreadsheet rounded; export that column as text")
        return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removesuffix(self._suffix)


def decimal_example(sample: Iterable[str]) -> str | None:
    """A number whose last mark cannot be a separator of thousands."""
    marked = (bare for cell in sample if re.search(r"[.,]\d", bare := _DECORATION.sub("", cell)))
    return next((cell for cell in marked if not re.fullmatch(r"-?[1-9]\d{0,2}([.,])(\d{2,3}\1)*\d{3}", cell)), None)


class Counts:
    """A count is whole, so 1.234 and 1,234 are both 1234. Only 1.000 can be two things, and its column tells which."""

    def __init__(self, name: str, sample: Iterable[str], delimiter: str, blank: str) -> None:
        self._blank = blank
        doubtful = [_THREE_ZEROS.fullmatch(cell) for cell in sample if cell not in BLANKS]
        self._decimals = any(each and (each[1] == "0" or len(each[1]) > 3) for each in doubtful)
        first = doubtful[0] if doubtful and all(doubtful) else None
        if first and not self._decimals and (first[2] == "." or delimiter == ";"):
            raise UserError(
                f"{first[0]!r} in column {name!r} may be {first[1]} or {first[1]}000; export without separators"
            )

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return self._blank
        if (grouped := _GROUPED.fullmatch(cell)) and not (self._decimals and _THREE_ZEROS.fullmatch(cell)):
            return re.sub(r"\D", "", cell.removesuffix(grouped["zeros"] or ""))
        return cell.replace(",", ".")


class Decimals:
    """Amounts, perhaps with a currency sign. The column as a whole tells a decimal comma from a decimal point."""

    def __init__(self, name: str, sample: Sequence[str], delimiter: str) -> None:
        marked, telling = [cell for cell in sample if re.search(r"[.,]\d", cell)], decimal_example(sample)
        if not telling and marked and (delimiter == ";" or any("," in cell for cell in marked)):
            raise UserError(
                f"{marked[0]!r} in column {name!r} may have decimals or thousands; export without separators"
            )
        self._point, self._group = ",." if telling and telling.rfind(",") > telling.rfind(".") else ".,"
        self._pattern = re.compile(
            rf"[-+]?(\d*|\d{{1,3}}([{self._group}]\d{{3}})+)([{self._point}]\d*)?([eE][-+]?\d+)?"
        )

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return ""
        if not self._pattern.fullmatch(bare := _DECORATION.sub("", cell)):
            raise BadCell("is not a number as the rest of its column writes them")
        return bare.replace(self._group, "").replace(self._point, ".")


class Times:
    """`column` reads the whole column afresh: one date anywhere in it can tell whether days come before months."""

    def __init__(self, column: Callable[[], Iterable[str]]) -> None:
        self._column = column

    @staticmethod
    def are_clean(cells: Iterable[str]) -> bool:
        return all(map(_CLEAN_TIME.fullmatch, cells))

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return ""
        if _CLEAN_TIME.fullmatch(cell):
            return cell
        try:
            return (
                self._from_number(cell)
                if re.fullmatch(r"[\d.,]*\d", cell) and cell.count(".") < 2
                else self._date(cell)
            )
        except (ValueError, OverflowError):
            raise BadCell("is not a date that can be read; state its pattern with --time-format") from None

    def _from_number(self, cell: str) -> str:
        number = float(cell.replace(",", "."))
        if 20_000 < number < 80_000:
            raise BadCell("looks like a spreadsheet's day number; format that column as dates and export again")
        if date := date_from_digits(cell):
            return date.isoformat()
        if 0 < number < 3e8:
            raise ValueError(cell)
        return repr(number)

    def _date(self, cell: str) -> str:
        if numeric := _NUMERIC_DATE.search(cell):
            first, mark, second, year = numeric.groups()
            if mark == "-" and len(year) == 2:
                raise ValueError(cell)
            day, month = (first, second) if mark == "." or first == second or self._day_first else (second, first)
            cell = cell.replace(
                numeric[0],
                datetime(int(year.rjust(4, "0")) + 2000 * (len(year) == 2), int(month), int(day)).strftime("%Y-%m-%d"),
            )
        # dateutil would read GMT+9 as nine hours behind, and knows neither 2026. 12. 31. nor the CJK date marks.
        cell = re.sub(r"(UTC|GMT)(?=[-+])", "", cell)
        cell = re.sub(r"^(\d{4})[.년年] ?(\d\d?)[.월月] ?(\d\d?)[.일日]?", r"\1-\2-\3", cell)
        cell = re.sub(r"오([전후]) ?([\d:]+)", lambda half: f"{half[2]} {'AM' if half[1] == '전' else 'PM'}", cell)
        # It would also fill in a missing year or day, and make one date out of a range.
        moment, other = (parser.parse(cell, default=datetime(each, 1, each), tzinfos=_zone) for each in (1, 2))
        if moment != other or len(re.findall(r"\b(?:19|20)\d\d\b", cell)) > 1:
            raise ValueError(cell)
        return moment.isoformat()

    @cached_property
    def _day_first(self) -> bool:
        example = ""
        for numeric in filter(None, map(_NUMERIC_DATE.search, self._column())):
            if max(int(numeric[1]), int(numeric[3])) > 12:
                return int(numeric[1]) > 12
            example = example or (numeric[0] if numeric[1] != numeric[3] else "")
        raise UserError(
            f"the date {example!r} may be day/month or month/day, and no other date tells which; "
            "say so with --time-format, such as '%d/%m/%Y'"
        )


def _zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    """An abbreviation such as CST stands for several zones."""
    if offset_seconds is not None:
        return tz.tzoffset(None, offset_seconds)
    if name not in (None, "UTC", "GMT", "Z"):
        raise ValueError(name)
    return UTC if name else None
