"""Numbers and dates as spreadsheets write them, respelled the way events do. What is ambiguous is refused.

Each of `Ids`, `Counts`, `Decimals` and `Times` is a speller: it is made for one column, and is then called with a cell
to give that cell's plain spelling.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import cached_property

from dateutil import parser, tz

from betastream.events.times import date_from_digits
from betastream.runtime.errors import UserError

BLANKS = ("", "-", "--", "\u2013", "\u2014")
# A whole number in groups, such as 1,234 or 1 234 or 12,34,567, perhaps with decimals that are all zero.
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\u2019 \u00a0\u202f])(\d{2,3}\1)*\d{3}(?P<zeros>(?!\1)[.,]0+)?")
# A mark is a point or a comma. In a number such as 1.234 or -1,234,567 the marks may separate thousands.
_MARK = re.compile(r"[.,]\d")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])(\d{2,3}\1)*\d{3}")
_DECORATION = re.compile(r"[\s'$€£¥₩₹]")
# A spreadsheet shows a long id as 1.2E+17.
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_ODD_SPACE = re.compile(r"[\u00a0\u2007\u202f]")
_THREE_ZEROS = re.compile(r"(\d+)([.,])000")
# ISO 8601, an epoch time and an empty cell need no respelling.
_CLEAN_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[-+][\d:]+)?)?|1\d{9}(\d{3})*(\.\d+)?|")
_MINUTES_AND_SECONDS = re.compile(r"(?<=\d):([0-5]\d):([0-5]\d)(?:[.,](\d+))?(?![\d:])")
# A date such as 31/12/2026 or 12-31-26. The groups are the first number, the mark, the second number and the year.
_NUMERIC_DATE = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)\b")


class BadCell(Exception):
    """A speller cannot read a cell. The message continues a sentence that starts with the cell's value."""


def respell(cells: Sequence[str], spell: Callable[[str], str]) -> tuple[list[str], dict[int, str]]:
    """The cells respelled, and the fault of each row that could not be. Each distinct cell is respelled once."""
    spellings = {}
    faults = {}
    for cell in set(cells):
        try:
            spellings[cell] = spell(cell)
        except BadCell as fault:
            spellings[cell] = cell
            faults[cell] = str(fault)
    respelled = list(map(spellings.__getitem__, cells))
    if not faults:
        return respelled, {}
    return respelled, {row: faults[cell] for row, cell in enumerate(cells) if cell in faults}


class Ids:
    """Undoes what programs do to a column of ids. Raises BadCell for an id that has lost digits."""

    def __init__(self, sample: Iterable[str]) -> None:
        given = [cell for cell in sample if cell and not _ROUNDED.fullmatch(cell)]
        # pandas writes a column of whole numbers as 7.0 if one of them is missing.
        written_as_floats = all(re.fullmatch(r"\d+\.0", cell) for cell in given)
        self._suffix = ".0" if written_as_floats else ""

    def are_clean(self, cells: Iterable[str]) -> bool:
        """Whether no cell needs respelling. One look at all of them is far cheaper than `respell`."""
        text = "\n".join(cells)
        if self._suffix or any(sign in text for sign in ('="', "e+", "E+")):
            return False
        return text.isascii() or (unicodedata.is_normalized("NFC", text) and not _ODD_SPACE.search(text))

    def __call__(self, cell: str) -> str:
        if _ROUNDED.fullmatch(cell):
            raise BadCell("is an id that a spreadsheet rounded; export that column as text")
        # Exports write ="007" so that a spreadsheet keeps the zeros.
        if cell.startswith('="') and cell.endswith('"'):
            return cell[2:-1]
        # A no-break space, or an accent that is stored apart from its letter, must not make a second ad.
        return unicodedata.normalize("NFC", _ODD_SPACE.sub(" ", cell)).removesuffix(self._suffix)


def decimal_example(sample: Iterable[str]) -> str | None:
    """The first number whose last mark cannot separate thousands, and so shows how the column writes decimals."""
    for cell in sample:
        bare = _DECORATION.sub("", cell)
        if _MARK.search(bare) and not _MAY_BE_THOUSANDS.fullmatch(bare):
            return bare
    return None


class Counts:
    """Respells whole numbers, so 1.234 and 1,234 are both 1234. An empty cell or a dash becomes `blank`.

    Only a number such as 1.000 can be two things. Raises UserError if the sample of its column does not tell which.
    """

    def __init__(self, name: str, sample: Iterable[str], delimiter: str, blank: str) -> None:
        self._blank = blank
        given = [cell for cell in sample if cell not in BLANKS]
        doubtful = list(filter(None, map(_THREE_ZEROS.fullmatch, given)))
        # Neither 0.000 nor 1234.000 can be a number in groups of thousands.
        leading_digits = [each[1] for each in doubtful]
        self._zeros_are_decimals = any(digits == "0" or len(digits) > 3 for digits in leading_digits)
        all_doubtful = bool(given) and len(doubtful) == len(given)
        if all_doubtful and not self._zeros_are_decimals:
            example, digits, mark = doubtful[0].group(0, 1, 2)
            # Tables with decimal commas are separated by semicolons. In any other, a comma separates thousands.
            if mark == "." or delimiter == ";":
                raise UserError(
                    f"{example!r} in column {name!r} may be {digits} or {digits}000; export without separators"
                )

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return self._blank
        grouped = _GROUPED.fullmatch(cell)
        has_decimal_zeros = self._zeros_are_decimals and _THREE_ZEROS.fullmatch(cell)
        if grouped and not has_decimal_zeros:
            whole_part = cell.removesuffix(grouped["zeros"] or "")
            return re.sub(r"\D", "", whole_part)
        return cell.replace(",", ".")


class Decimals:
    """Respells amounts, which may have a currency sign. Raises BadCell for one that is unlike the rest of its column.

    The sample of the column tells a decimal comma from a decimal point. Raises UserError if it does not.
    """

    def __init__(self, name: str, sample: Sequence[str], delimiter: str) -> None:
        marked = list(filter(_MARK.search, sample))
        example = decimal_example(sample)
        may_use_commas = delimiter == ";" or any("," in cell for cell in marked)
        if marked and may_use_commas and not example:
            raise UserError(
                f"{marked[0]!r} in column {name!r} may have decimals or thousands; export without separators"
            )
        has_decimal_comma = example is not None and example.rfind(",") > example.rfind(".")
        self._point = "," if has_decimal_comma else "."
        self._group = "." if has_decimal_comma else ","
        self._pattern = re.compile(
            rf"[-+]?(\d*|\d{{1,3}}([{self._group}]\d{{3}})+)([{self._point}]\d*)?([eE][-+]?\d+)?"
        )

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return ""
        bare = _DECORATION.sub("", cell)
        if not self._pattern.fullmatch(bare):
            raise BadCell("is not a number as the rest of its column writes them")
        return bare.replace(self._group, "").replace(self._point, ".")


class Times:
    """Respells dates as ISO 8601, and leaves epoch times as numbers. Raises BadCell for a cell that is neither.

    `column` reads the whole column afresh, since one date anywhere in it can tell whether days come before months. If
    that matters and no date tells, a call raises UserError.
    """

    def __init__(self, column: Callable[[], Iterable[str]]) -> None:
        self._column = column
        self._hours: dict[str, datetime] = {}

    @staticmethod
    def are_clean(cells: Iterable[str]) -> bool:
        """Whether no cell needs respelling. Times are mostly distinct, so this is cheaper than `respell`."""
        return all(map(_CLEAN_TIME.fullmatch, cells))

    def __call__(self, cell: str) -> str:
        if cell in BLANKS:
            return ""
        if _CLEAN_TIME.fullmatch(cell):
            return cell
        # With two points, as in 31.12.2026, digits are a date.
        is_number = re.fullmatch(r"[\d.,]*\d", cell) and cell.count(".") < 2
        try:
            return self._from_number(cell) if is_number else self._date(cell)
        except (ValueError, OverflowError):
            raise BadCell("is not a date that can be read; state its pattern with --time-format") from None

    def _from_number(self, cell: str) -> str:
        number = float(cell.replace(",", "."))
        # Spreadsheets count days from 1900, so these are the years 1954 to 2119.
        if 20_000 < number < 80_000:
            raise BadCell("looks like a spreadsheet's day number; format that column as dates and export again")
        if date := date_from_digits(cell):
            return date.isoformat()
        # As epoch seconds this would be before 1980, so it is more likely a month such as 202611.
        if 0 < number < 3e8:
            raise ValueError(cell)
        return repr(number)

    def _date(self, cell: str) -> str:
        """dateutil takes a hundred times as long as the rest of a row, so it reads each hour only once."""
        clock = _MINUTES_AND_SECONDS.search(cell)
        if not clock:
            return self._moment(cell).isoformat()
        hour = f"{cell[: clock.start()]}:00:00{cell[clock.end() :]}"
        if hour not in self._hours:
            self._hours[hour] = self._moment(hour)
        microseconds = int(f"{clock[3] or '':0<6.6}")
        return (
            self._hours[hour].replace(minute=int(clock[1]), second=int(clock[2]), microsecond=microseconds).isoformat()
        )

    def _moment(self, cell: str) -> datetime:
        if numeric := _NUMERIC_DATE.search(cell):
            cell = cell.replace(numeric[0], self._iso_date(numeric))
        cell = _for_dateutil(cell)
        # dateutil fills in a missing year or day from its default, so two defaults show whether it did.
        moment = parser.parse(cell, default=datetime(1, 1, 1), tzinfos=_zone)
        with_other_default = parser.parse(cell, default=datetime(2, 1, 2), tzinfos=_zone)
        # It would also make one date out of a range.
        years = re.findall(r"\b(?:19|20)\d\d\b", cell)
        if moment != with_other_default or len(years) > 1:
            raise ValueError(cell)
        return moment

    def _iso_date(self, numeric: re.Match[str]) -> str:
        """Rewrites a match of _NUMERIC_DATE as YYYY-MM-DD."""
        first, mark, second, year = numeric.groups()
        # In 26-12-31 the year may be at either end.
        if mark == "-" and len(year) == 2:
            raise ValueError(numeric[0])
        # Dates with points always start with the day. The column is only searched if the order matters.
        if mark == "." or first == second or self._day_first:
            day, month = first, second
        else:
            month, day = first, second
        century = 2000 if len(year) == 2 else 0
        return datetime(century + int(year), int(month), int(day)).strftime("%Y-%m-%d")

    @cached_property
    def _day_first(self) -> bool:
        example = ""
        for numeric in filter(None, map(_NUMERIC_DATE.search, self._column())):
            first, _, second, _ = numeric.groups()
            if int(first) > 12:
                return True
            if int(second) > 12:
                return False
            if not example and first != second:
                example = numeric[0]
        raise UserError(
            f"the date {example!r} may be day/month or month/day, and no other date tells which; "
            "say so with --time-format, such as '%d/%m/%Y'"
        )


def _for_dateutil(cell: str) -> str:
    """Rewrites the spellings that dateutil misreads or does not know."""
    # It would read GMT+9 as nine hours behind.
    cell = re.sub(r"(UTC|GMT)(?=[-+])", "", cell)
    # It knows neither 2026. 12. 31. nor the Chinese, Japanese and Korean marks for year, month and day.
    cell = re.sub(r"^(\d{4})[.년年] ?(\d\d?)[.월月] ?(\d\d?)[.일日]?", r"\1-\2-\3", cell)
    # Korean puts its words for AM and PM before the time.
    cell = re.sub(r"오전 ?([\d:]+)", r"\1 AM", cell)
    return re.sub(r"오후 ?([\d:]+)", r"\1 PM", cell)


def _zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    """Accepts only UTC and offsets, since an abbreviation such as CST stands for several zones."""
    if offset_seconds is not None:
        return tz.tzoffset(None, offset_seconds)
    if name not in (None, "UTC", "GMT", "Z"):
        raise ValueError(name)
    return UTC if name else None
