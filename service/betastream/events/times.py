"""Event times, as whole epoch milliseconds: 0 where there is none, NaN where it cannot be read."""

import re
import time
from array import array
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from betastream.stats.arrays import Floats, floats

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_YEAR_3000_MS = 32_503_680_000_000
_DIGIT_DATE_PATTERNS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
# For each of those lengths, the numbers that start with 20. The upper end is excluded.
_DIGIT_DATE_RANGES = [(20 * 10 ** (length - 2), 21 * 10 ** (length - 2)) for length in _DIGIT_DATE_PATTERNS]


def date_from_digits(text: str) -> datetime | None:
    """Reads a date written as bare digits: YYYYMMDD in the years 2000 to 2099, then perhaps HH, MM, SS and mmm.

    Streams and files both guess by this rule. The date has no zone. Returns None for text of any other shape, and
    raises ValueError for text that has this shape but is no date, such as 20261331.
    """
    pattern = _DIGIT_DATE_PATTERNS.get(len(text))
    if pattern is None or not text.isdigit() or not text.startswith("20"):
        return None
    # From May 2033 on, epoch seconds also have ten digits that start with 20. Those that have passed are no dates.
    if 2e9 <= int(text) < time.time():
        return None
    return datetime.strptime(text, pattern)


class TimeReader:
    """Reads the values of a time field. `time_format` is the mapping's, and `zone` applies to times that name none."""

    def __init__(self, time_format: str, zone: tzinfo) -> None:
        self._format, self._zone = time_format, zone
        self._takes_numbers = time_format == "auto" or time_format in _PER_SECOND

    def read(self, values: list[Any]) -> Floats:
        """Each value's time. The ways that read all of them at once are tried first, and give up if one misfits."""
        if self._takes_numbers:
            # Unlike NumPy, `array` refuses everything but integers.
            with suppress(TypeError, OverflowError):
                integers = np.frombuffer(array("q", values), np.int64)
                return self._from_numbers(floats(integers))
            with suppress(TypeError, ValueError):
                all_text = "".join(values)
                if all_text.isascii() and all_text.isdigit():
                    numbers = list(map(float, values))
                    return self._from_numbers(floats(numbers))
        if self._format in ("auto", "iso"):
            with suppress(TypeError, ValueError, OverflowError):
                return self._read_iso(values)
        return self._read_mixed(values)

    def _read_iso(self, values: list[Any]) -> Floats:
        # Bare digits may be a date to `fromisoformat`, and are yet a number.
        if self._takes_numbers and any(map(_NUMBER.fullmatch, values)):
            raise ValueError("a number among the dates")
        moments = map(datetime.fromisoformat, values)
        zoned = (each if each.tzinfo else datetime.combine(each, each.time(), self._zone) for each in moments)
        return _from_dates(floats([(moment - _EPOCH).total_seconds() for moment in zoned]) * 1000)

    def _read_mixed(self, values: list[Any]) -> Floats:
        """The slow way, which parses each distinct value by itself."""
        positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
        parsed = floats([self._one(value) for value in positions])
        number, is_date = parsed.reshape(-1, 2).T
        distinct_ms = np.where(is_date, _from_dates(number), self._from_numbers(number))
        codes = list(map(positions.__getitem__, values))
        return floats(distinct_ms[codes])

    def _one(self, value: Any) -> tuple[float, bool]:
        """Returns (milliseconds, True) for a date, or (number, False) for a number whose unit is yet to be applied."""
        # A dict takes true for 1 and false for 0, so which of them came first must not matter.
        text = "" if value is None else str(int(value) if isinstance(value, bool) else value).strip()
        if not text or text.startswith("0000-00-00"):
            return 0.0, True
        if self._takes_numbers and _NUMBER.fullmatch(text):
            return float(text), False
        try:
            if "%" in self._format:
                moment = datetime.strptime(text, self._format)
            else:
                moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            if moment.tzinfo is None:
                moment = moment.replace(tzinfo=self._zone)
            return moment.timestamp() * 1000, True
        except (ValueError, OverflowError, re.error):
            return np.nan, True

    def _from_numbers(self, number: Floats) -> Floats:
        """Converts from the mapping's unit or, if it states none, from the unit that each number's size suggests."""
        if self._format in _PER_SECOND:
            return _whole(number / (_PER_SECOND[self._format] / 1000))
        if not len(number):
            return number
        smallest, largest = number.min(), number.max()
        # Epoch milliseconds, the usual case, lie above the dates of 12 digits and below those of 14.
        if smallest >= 2.1e11 and largest < 2e13:
            return _whole(number)
        for low, high in _DIGIT_DATE_RANGES:
            if largest < low or smallest >= high:
                continue
            number = self._replace_digit_dates(number, low, high)
        # Each unit has its own range for the years 1980 to 3000. Any other number is taken for milliseconds.
        is_nanoseconds = number >= 1e17
        is_microseconds = number >= 1e14
        is_seconds = (number >= 3e8) & (number < 1e11)
        units_per_ms = np.select([is_nanoseconds, is_microseconds, is_seconds], [1e6, 1e3, 1e-3], default=1)
        # The cap keeps an absurdly large number from overflowing in the division.
        return _whole(np.minimum(number, 1e30) / units_per_ms)

    def _replace_digit_dates(self, number: Floats, low: int, high: int) -> Floats:
        """Turns the dates among the numbers from `low` up to `high` into epoch milliseconds."""
        rows = np.flatnonzero((number >= low) & (number < high))
        if not len(rows):
            return number
        distinct, codes = np.unique(number[rows], return_inverse=True)
        milliseconds = floats([self._digit_date_ms(each) for each in distinct.tolist()])
        replaced = number.copy()
        replaced[rows] = milliseconds[codes]
        return replaced

    def _digit_date_ms(self, number: float) -> float:
        """The date that the digits spell, or else the number unchanged, so that a wrong clock loses no event."""
        if not number.is_integer():
            return number
        digits = int(number)
        # A float holds only every fourth number of 17 digits, and so rounds 59.999 seconds up to 60.
        if digits > 2**53 and digits % 100_000 == 60_000:
            digits -= 1
        try:
            date = date_from_digits(str(digits))
        except ValueError:
            return number
        return number if date is None else date.replace(tzinfo=self._zone).timestamp() * 1000


def _from_dates(milliseconds: Floats) -> Floats:
    """A date such as 0001-01-01 or 9999-12-31 is how many programs write that there is none."""
    means_none = (milliseconds < 0) | (milliseconds >= _YEAR_3000_MS)
    return _whole(np.where(means_none, 0, milliseconds))


def _whole(milliseconds: Floats) -> Floats:
    """Rounds down to whole milliseconds. A time before 1970 or after 2999 becomes NaN."""
    in_range = (milliseconds >= 0) & (milliseconds < _YEAR_3000_MS)
    # The nudge keeps 0.123 s, which a float holds as 122.9999 ms, at 123.
    rounded = np.floor(milliseconds + 5e-4)
    return floats(np.where(in_range, rounded, np.nan))


def iso(milliseconds: float) -> str | None:
    """A time as users see it, such as 2026-12-31T07:00:00.000Z, or None for the 0 that means no time."""
    if not milliseconds:
        return None
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
