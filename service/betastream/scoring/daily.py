"""From ads' records and their days to the current CTR, and to the drift that it rests on."""

import zlib
from dataclasses import replace

import numpy as np

from betastream.counts.buckets import BucketHistory
from betastream.counts.record import COLUMN, AdCounts
from betastream.scoring.priorbook import DriftEntry
from betastream.stats.beta import Beta
from betastream.stats.current import NO_BREAK, WINDOW_DAYS, Current, DailyCounts, current_ctr, steady_ctr

_SAMPLE_ADS = 2000


def daily_counts(counts: AdCounts, today: int) -> DailyCounts:
    """The days up to `today`, and what is older. Every ad must have a time.

    The older counts are taken to end where the ad's stored days begin, or with its last event if it has none.
    """
    first_day = counts.calendar.day(counts.last_ms) + 1
    np.minimum.at(first_day, counts.days.ad, counts.days.number.astype(first_day.dtype))
    first_day = np.maximum(first_day, today - WINDOW_DAYS + 1)
    first_in_table = int(first_day.min(initial=today))
    clicks, impressions = counts.days.tables(len(counts), first_in_table, today)
    return DailyCounts(
        clicks=clicks,
        impressions=impressions,
        older_clicks=np.maximum(counts.clicks - clicks.sum(axis=0), 0),
        older_impressions=np.maximum(counts.impressions - impressions.sum(axis=0), 0),
        older_days=np.maximum(first_day - counts.calendar.day(counts.first_ms), 0.0),
        first_row=first_day - first_in_table,
    )


def current_of(counts: AdCounts, prior: Beta, drift: DriftEntry, today: int) -> Current:
    """Each ad's CTR as of `today`. Its `break_day` counts days as the calendar does."""
    current = steady_ctr(prior, counts.clicks.copy(), counts.impressions.copy(), drift.values)
    if drift.is_off:
        return current
    timed = np.flatnonzero(counts.last_ms > 0)
    for chunk, part in (counts if len(timed) == len(counts) else counts[timed]).chunks():
        daily = daily_counts(part, today)
        own = current_ctr(prior[timed[chunk]], daily, drift.values)
        own.break_day[own.break_day != NO_BREAK] += today + 1 - len(daily.clicks)
        current.put(timed[chunk], own)
    return current


def until(counts: AdCounts, day: int) -> AdCounts:
    """The records as they stood at the end of that day, as far as the current CTR and the priors depend on them."""
    is_later = counts.days.number > day
    later_clicks, later_impressions = counts.days[is_later].totals(len(counts))
    numbers = counts.numbers.copy()
    numbers[:, COLUMN["impressions"]] -= later_impressions
    numbers[:, COLUMN["clicks"]] -= later_clicks
    end_ms = counts.calendar.start_of_day(day + 1).timestamp() * 1000 - 1
    numbers[:, COLUMN["last_ms"]] = np.minimum(counts.last_ms, end_ms)
    return replace(counts, numbers=np.maximum(numbers, 0), history=BucketHistory(counts.days[~is_later]))


def last_whole_day(counts: AdCounts, today: int) -> int:
    """Yesterday, or the day of the last event if that is earlier."""
    return min(today - 1, int(counts.calendar.day(counts.last_ms.max(initial=0))))


def drift_sample(counts: AdCounts, today: int) -> AdCounts:
    """The ads that the drift is learned and checked on, among those that ran in the window up to the last whole day.

    Half are the busiest, since only they show drift clearly. The rest are chosen by their ids, so all replicas agree.
    """
    last_day, calendar = last_whole_day(counts, today), counts.calendar
    began_by_then = (counts.first_ms > 0) & (calendar.day(counts.first_ms) <= last_day)
    ran = np.flatnonzero(began_by_then & (calendar.day(counts.last_ms) > last_day - WINDOW_DAYS))
    checksum = np.fromiter(map(zlib.crc32, map(str.encode, counts.ids[ran])), np.int64, len(ran))
    by_checksum = ran[np.argsort(checksum)]
    by_traffic = np.argsort(-counts.impressions[by_checksum], kind="stable")
    busiest, others = np.split(by_traffic, [_SAMPLE_ADS // 2])
    chosen = np.concatenate([busiest, np.sort(others)[: _SAMPLE_ADS // 2]])
    return counts[by_checksum[chosen]]
