"""The columns in which counts are laid out for the tests of change, and the windows that those tests look at.

A table has a row for each unit, such as an ad or a campaign. Its columns are the periods, oldest first, and then the
counts that decay with half-lives of a day, an hour and five minutes. The first period holds all that is older than the
others, and a day holds only what is in none of the hours. A window runs from the start of a period to now,
or is one of the last two columns. Each matrix here turns a table's columns into figures for the windows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betastream.stats.arrays import Bools, Floats, floats

HOUR_DAYS = 1 / 24
DECAYED_DAY, DECAYED_HOUR, DECAYED_MINUTES = -3, -2, -1
# The mean age of the events in each of the decayed columns.
_MEAN_AGES_DAYS = np.array([1, HOUR_DAYS, HOUR_DAYS / 12]) / np.log(2)
# A lasting change is judged on its first days too, since the CTR has not had long to drift by then.
FIRST_DAYS = 3
# Counts from before a pause still say something, however long it was.
_OLDEST_BASELINE_DAYS = 28
# Up to this share of a period's clicks may come after its end.
_LATE_SHARE_OF_HOUR, _LATE_SHARE_OF_DAY = 0.05, 0.02
_SAMPLES = 48


@dataclass(frozen=True, eq=False)
class Timeline:
    """Times are in days from now, so they are negative. The periods are in the order of their starts."""

    period_starts: Floats
    period_ends: Floats
    is_hour: Bools

    @property
    def periods(self) -> int:
        return len(self.period_starts)

    @cached_property
    def starts(self) -> Floats:
        """When each window begins. A decayed one is taken to begin at its events' mean age."""
        return np.concatenate([self.period_starts, -_MEAN_AGES_DAYS[1:]])

    @cached_property
    def information(self) -> Floats:
        """What a window's counts are worth. Decayed ones vary half as much as whole counts of the same size."""
        return np.concatenate([np.ones(self.periods), [2, 2]])

    @cached_property
    def own(self) -> Floats:
        """The one column that each window begins with."""
        return np.delete(np.eye(self.periods + 3), self.periods, axis=1)

    @cached_property
    def until_now(self) -> Floats:
        return self._with_decayed(np.tri(self.periods))

    @cached_property
    def first_days(self) -> Floats:
        is_early = self.period_starts[:, None] < self.period_starts + FIRST_DAYS - HOUR_DAYS
        return self._with_decayed(np.tri(self.periods) * is_early)

    @cached_property
    def baseline(self) -> Floats:
        """The counts from before each window, whose weights halve with each day before it."""
        matrix = -self.own
        matrix[DECAYED_DAY, self.periods :] = 1
        is_earlier = np.tri(self.periods, k=-1).T
        matrix[: self.periods, : self.periods] = np.exp2(-self._days_before) * is_earlier
        return matrix

    @cached_property
    def baseline_squared(self) -> Floats:
        """The sum of the squared weights, which gives the baseline's variance."""
        matrix = self.baseline**2
        matrix[:, self.periods :] = self.baseline[:, self.periods :] / 2
        return matrix

    @cached_property
    def baseline_age(self) -> Floats:
        """The weights times the days before the window."""
        matrix = self.baseline * _MEAN_AGES_DAYS[0]
        matrix[: self.periods, : self.periods] *= self._days_before / _MEAN_AGES_DAYS[0]
        return floats(matrix)

    @cached_property
    def late(self) -> Floats:
        """The impressions from just before each window whose clicks may fall into it."""
        is_just_before = np.abs(self.period_ends[:, None] - self.period_starts) < HOUR_DAYS / 2
        shares = np.where(self.is_hour, _LATE_SHARE_OF_HOUR, _LATE_SHARE_OF_DAY)
        return self._with_decayed(np.triu(is_just_before * shares[:, None], k=1), decayed=0)

    @cached_property
    def day_before(self) -> list[Floats]:
        """For the windows of under a day: the same hours a day earlier, and each of the three around now's."""
        is_short = self.starts > -1
        same_hours = (self.period_ends[:, None] > self.starts - 1 + HOUR_DAYS / 60) & (self.period_starts < -1)[:, None]
        times = -1 + HOUR_DAYS * np.array([-1, 0, 1])
        single_hours = [((self.period_starts <= time) & (time < self.period_ends))[:, None] for time in times]
        return [
            np.pad(each * self.is_hour[:, None] * is_short, ((0, 3), (0, 0))) for each in [same_hours, *single_hours]
        ]

    @cached_property
    def lengths(self) -> Floats:
        """Of each column. A decayed one holds as much even traffic as a period of its mean age would."""
        return np.concatenate([self.period_ends - self.period_starts, _MEAN_AGES_DAYS])

    @cached_property
    def samples(self) -> Floats:
        """For each column, a row of times that stand for equal parts of it."""
        parts = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        of_periods = self.period_starts[:, None] + np.outer(self.lengths[: self.periods], parts)
        return np.vstack([of_periods, np.outer(_MEAN_AGES_DAYS, np.log(parts))])

    @cached_property
    def decay(self) -> Floats:
        """A row for each decayed column, with the average weight that it gives to each period."""
        return floats(np.exp(self.samples[: self.periods] / _MEAN_AGES_DAYS[:, None, None]).mean(axis=2))

    def period_at(self, time: float) -> int:
        """The last period that had begun by then, or else the first."""
        return max(int(np.searchsorted(self.period_starts, time, "right")) - 1, 0)

    def share_after(self, times: Floats) -> Floats:
        """A row for each time, with the share of each column that comes after it if traffic is even."""
        lengths = np.maximum(self.lengths[: self.periods], 1e-9)
        of_periods = np.clip(1 - (times[:, None] - self.period_starts) / lengths, 0, 1)
        return np.hstack([of_periods, -np.expm1(times[:, None] / _MEAN_AGES_DAYS)])

    @cached_property
    def _days_before(self) -> Floats:
        middles = (self.period_starts + self.period_ends) / 2
        return floats(np.clip(self.period_starts - middles[:, None], 0, _OLDEST_BASELINE_DAYS))

    def _with_decayed(self, of_periods: Floats, decayed: float = 1) -> Floats:
        matrix = self.own * decayed
        matrix[: self.periods, : self.periods] = of_periods
        return matrix
