"""Event times, as whole epoch milliseconds: 0 where there is none, NaN where it cannot be read."""

import re
from array import array
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from betastream.events.columns import Coded, Quoted
from betastream.stats.arrays import Floats, floats

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_YEAR_3000_MS = 32_503_680_000_000


class TimeReader:
    def __init__(self, time_format: str, zone: tzinfo) -> None:
        self._format, self._zone = time_format, zone
        self._takes_numbers = time_format == "auto" or time_format in _PER_SECOND

    def read(self, column: Iterable[Any]) -> Floats:
        if isinstance(column, Coded | Quoted):
            return self.read(column.distinct)[column.codes]
        if isinstance(column, np.ndarray) and self._takes_numbers:
            return self._from_numbers(floats(column))
        values = list(column)
        if self._takes_numbers:
            with suppress(TypeError, OverflowError):
                return self._from_numbers(floats(np.frombuffer(array("q", values), np.int64)))
            with suppress(TypeError, ValueError):
                if (digits := "".join(values)).isascii() and digits.isdigit():
                    return self._from_numbers(floats(list(map(float, values))))
        if self._format in ("auto", "iso"):
            # Subtracting the epoch refuses a time without a zone, which the slower way below reads.
            with suppress(TypeError, ValueError):
                seconds = [(moment - _EPOCH).total_seconds() for moment in map(datetime.fromisoformat, values)]
                return _from_dates(floats(seconds) * 1000)
        index = {value: position for position, value in enumerate(dict.fromkeys(values))}
        number, parsed = floats([self._one(value) for value in index]).reshape(-1, 2).T
        distinct = np.where(parsed, _from_dates(number), self._from_numbers(number))
        return floats(distinct[list(map(index.__getitem__, values))])

    def _one(self, value: Any) -> tuple[float, bool]:
        """A number in the mapping's unit and False, or milliseconds and True."""
        text = "" if value is None else str(value).strip()
        if not text or text.startswith("0000-00-00"):
            return 0.0, True
        if self._takes_numbers and _NUMBER.fullmatch(text):
            return float(text), False
        try:
            if "%" in self._format:
                moment = datetime.strptime(text, self._format)
            else:
                moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp() * 1000, True
        except (ValueError, OverflowError, re.error):
            return np.nan, True

    def _from_numbers(self, number: Floats) -> Floats:
        if self._format in _PER_SECOND:
            return _whole(number / (_PER_SECOND[self._format] / 1000))
        if len(number) and number.min() >= 1e11 and number.max() < 1e14:
            return _whole(number)
        # Each unit has its own range for the years 1980 to 3000; anything smaller is YYYYMMDD or milliseconds.
        number = number.copy()
        for digits in np.unique(number[(number > 19_700_000) & (number < 30_000_000)]):
            with suppress(ValueError):
                day = datetime.strptime(f"{digits:.0f}", "%Y%m%d").replace(tzinfo=self._zone)
                number[number == digits] = day.timestamp() * 1000
        per_ms = np.select([number >= 1e17, number >= 1e14, (number >= 3e8) & (number < 1e11)], [1e6, 1e3, 1e-3], 1)
        return _whole(np.minimum(number, 1e30) / per_ms)


def _from_dates(milliseconds: Floats) -> Floats:
    """A date such as 0001-01-01 or 9999-12-31 is how many programs write that there is none."""
    return _whole(np.where((milliseconds < 0) | (milliseconds >= _YEAR_3000_MS), 0, milliseconds))


def _whole(milliseconds: Floats) -> Floats:
    # The nudge keeps 0.123 s, which a float holds as 122.9999 ms, at 123.
    return floats(np.where((milliseconds >= 0) & (milliseconds < _YEAR_3000_MS), np.floor(milliseconds + 5e-4), np.nan))


def iso(milliseconds: float) -> str | None:
    if not milliseconds:
        return None
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
