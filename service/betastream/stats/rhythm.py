"""The store's usual day: how its traffic and its CTR go up and down with the hour."""

from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Floats, Ints, floats
from betastream.stats.timeline import DECAYED_DAY, DECAYED_HOUR, Timeline
from betastream.stats.windows import ratio_of

# The latest hours are left out, so that an incident which is under way is not taken for the usual.
_SPARED_HOURS = 12
# An hour's CTR is shrunk towards its day's as if it had this many more clicks at that rate.
_SHRINKAGE_CLICKS = 20
_CTR_RANGE = (0.5, 2)
_LEAST_WEEKDAY_SHARE = 0.2
# Even a flawless cycle leaves this variance. A cycle that is not learned yet adds at most the second.
_LEAST_NOISE, _MOST_NOISE = 0.005, 0.05
_HOURS_TO_SWING, _HOURS_TO_SEE_SWING = 8, 20
_TELLING_COUNT = 100


class Rhythm(NamedTuple):
    """The arrays have an entry for each hour's number modulo 24, or 168, and are relative to the usual."""

    traffic: Floats = np.ones(24)
    weekly_traffic: Floats = np.ones(168)
    """At most 1. It is lower at those hours of the week that are quieter than on other days."""
    ctr: Floats = np.ones(24)
    traffic_noise: float = _LEAST_NOISE
    ctr_noise: float = _LEAST_NOISE
    """With `traffic_noise`, the variance of the log of the store's latest hours around these cycles."""

    def with_ctr_cycle(self, impressions: Floats, timeline: Timeline, now_hours: float) -> Floats:
        """A table of impressions, each times the usual CTR of its time. `now_hours` is now, as an hour's number."""
        hours = now_hours + 24 * timeline.samples
        traffic = _between_hours(self.traffic, hours) + 1e-9
        factors = (traffic * _between_hours(self.ctr, hours)).sum(axis=1) / traffic.sum(axis=1)
        exposure = impressions * factors
        # What a decayed column has beyond the next is spread over the past as the row's own periods say.
        for column in (DECAYED_HOUR, DECAYED_DAY):
            weights = timeline.decay[column] - timeline.decay[column + 1]
            factor = ratio_of(exposure[:, :DECAYED_DAY] @ weights, impressions[:, :DECAYED_DAY] @ weights)
            beyond = np.maximum(impressions[:, column] - impressions[:, column + 1], 0)
            exposure[:, column] = exposure[:, column + 1] + beyond * factor
        return floats(exposure)

    def usual_traffic(self, timeline: Timeline, now_hours: float) -> Floats:
        """The usual traffic of each column, in average days. It is 0 where a column tells nothing of the pace."""
        hours = now_hours + 24 * timeline.samples
        # Traffic that starts or stops on the hour must not be expected in the hour beside it.
        daily = np.minimum(_between_hours(self.traffic, hours), self.traffic[hours.astype(int) % 24])
        traffic = (daily * _between_hours(self.weekly_traffic, hours)).mean(axis=1) * timeline.lengths
        is_left_by_hours = ~timeline.is_hour & (timeline.period_starts >= timeline.period_starts[timeline.is_hour][0])
        traffic[[0, *np.flatnonzero(is_left_by_hours)]] = 0
        return floats(traffic)


def _between_hours(cycle: Floats, hours: Floats) -> Floats:
    """The cycle, interpolated between the middles of its hours."""
    return floats(np.interp(hours, np.arange(len(cycle)) + 0.5, cycle, period=len(cycle)))


def learn_rhythm(clicks: Floats, impressions: Floats, last_hour: int) -> Rhythm:
    """From the store's counts in consecutive whole hours, of which the last has the number `last_hour`.

    Each cycle is the median over past days, so an incident on some of them does not shape it.
    """
    hour = np.arange(last_hour + 1 - len(clicks), last_hour + 1)
    days = max(len(clicks) - _SPARED_HOURS, 0) // 24
    past = np.arange(days * 24).reshape(days, 24) + len(clicks) - _SPARED_HOURS - days * 24
    # A day that has all its counts in one hour was reported as a total.
    past = past[np.count_nonzero(impressions[past], axis=1) > 1]
    rhythm = Rhythm()
    if len(past):
        past = np.take_along_axis(past, np.argsort(hour[past] % 24), axis=1)
        traffic = np.median(impressions[past] / impressions[past].mean(axis=1, keepdims=True), axis=0)
        weekly = _weekly_traffic(impressions[past], hour[past], traffic)
        rhythm = Rhythm(traffic, weekly, _ctr_cycle(clicks[past], impressions[past]))

    hour, clicks, impressions = hour[-48:], clicks[-48:], impressions[-48:]
    usual_traffic = rhythm.traffic[hour % 24] * rhythm.weekly_traffic[hour % 168]
    traffic_noise, ctr_noise = _noise(impressions, usual_traffic), _noise(clicks, impressions * rhythm.ctr[hour % 24])
    # The hours so far of a young store do not show how far its day will still swing.
    unseen = _MOST_NOISE * min(len(hour) / _HOURS_TO_SWING, 1) ** 2 * (len(hour) < _HOURS_TO_SEE_SWING)
    return rhythm._replace(traffic_noise=max(traffic_noise, unseen), ctr_noise=max(ctr_noise, unseen))


def _ctr_cycle(clicks: Floats, impressions: Floats) -> Floats:
    expected = impressions * clicks.sum(axis=1, keepdims=True) / impressions.sum(axis=1, keepdims=True)
    cycle = np.median((clicks + _SHRINKAGE_CLICKS) / (expected + _SHRINKAGE_CLICKS), axis=0)
    if len(clicks) < 3:
        # One or two days have no median that could outvote a bad hour, so its neighbours must.
        cycle = np.median([np.roll(cycle, shift) for shift in range(-2, 3)], axis=0)
    return floats(np.clip(cycle, *_CTR_RANGE))


def _weekly_traffic(impressions: Floats, hour: Ints, daily: Floats) -> Floats:
    usual = daily * np.median(impressions.mean(axis=1))
    share = (impressions + _TELLING_COUNT) / (usual + _TELLING_COUNT)
    weekly = np.ones(168)
    if len(impressions) >= 6:
        for hour_of_week in np.unique(hour % 168).tolist():
            weekly[hour_of_week] = np.median(share[hour % 168 == hour_of_week])
    return floats(np.clip(weekly, _LEAST_WEEKDAY_SHARE, 1))


def _noise(observed: Floats, exposure: Floats) -> float:
    """From the hours' median distance to their median, less what chance explains."""
    expected = exposure * observed.sum() / max(exposure.sum(), 1e-9)
    is_telling = (expected > _TELLING_COUNT) & (observed > 0)
    if is_telling.sum() < 4:
        return _LEAST_NOISE
    errors = np.log(observed[is_telling] / expected[is_telling])
    variance = (1.4826 * np.median(np.abs(errors - np.median(errors)))) ** 2 - np.median(1 / expected[is_telling])
    return float(np.clip(variance, _LEAST_NOISE, _MOST_NOISE))
