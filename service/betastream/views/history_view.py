"""Counts by day or by hour, as the API shows them."""

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.buckets import HOURS_KEPT, BucketLength, Buckets
from betastream.counts.calendar import Calendar
from betastream.counts.merge import all_together
from betastream.counts.record import AdCounts
from betastream.settings import Settings
from betastream.stats.beta import Beta
from betastream.stats.current import capped


class BucketView(TypedDict):
    """One day or hour, from the ISO 8601 time `start`, with the CTR that its own counts suggest and its interval."""

    start: str
    impressions: int
    clicks: int
    mean: float
    lower: float
    upper: float


class HistoryView(TypedDict):
    """The days or hours that have counts, oldest first. Days begin at midnight in `time_zone`."""

    buckets: list[BucketView]
    time_zone: str


def history_of(counts: AdCounts, by: BucketLength, prior: Beta, settings: Settings) -> HistoryView:
    """The history of all the ads in `counts` together, back from the latest event of any of them."""
    calendar = counts.calendar
    last_ms = counts.last_ms.max(initial=0, keepdims=True)
    if by == "day":
        buckets = all_together(counts, by).latest(settings.history.days, calendar.day(last_ms))
    else:
        buckets = all_together(counts, by).latest(HOURS_KEPT, calendar.hour(last_ms))
    return history_view(buckets, by, calendar, prior, settings.level)


def history_view(buckets: Buckets, by: BucketLength, calendar: Calendar, prior: Beta, level: float) -> HistoryView:
    """For the buckets of one ad. The prior counts for at most one click, so that it cannot hide a bad day."""
    start_of = calendar.start_of_day if by == "day" else calendar.start_of_hour
    posterior = capped(prior, 1).update(buckets.clicks, buckets.impressions)
    figures = np.column_stack([buckets.impressions, buckets.clicks, posterior.mean, *posterior.interval(level)])
    views: list[BucketView] = [
        {
            "start": start_of(number).isoformat(),
            "impressions": int(impressions),
            "clicks": int(clicks),
            "mean": mean,
            "lower": lower,
            "upper": upper,
        }
        for number, (impressions, clicks, mean, lower, upper) in zip(
            buckets.number.tolist(), figures.tolist(), strict=True
        )
    ]
    return {"buckets": views, "time_zone": calendar.zone.key}
