"""From ads' records and their days to the current CTR, and to the drift that it rests on."""

import zlib
from dataclasses import replace

import numpy as np

from betastream.counts.record import COLUMN, AdCounts
from betastream.scoring.priorbook import DriftEntry
from betastream.stats.arrays import Ints
from betastream.stats.beta import Beta
from betastream.stats.current import NO_BREAK, WINDOW_DAYS, Current, DailyCounts, current_ctr, steady_ctr

# The filter's tables take some kilobytes for each ad, and are quickest while they fit the processor's cache.
_ADS_PER_CHUNK = 2000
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
    for start in range(0, len(timed), _ADS_PER_CHUNK):
        rows = timed[start : start + _ADS_PER_CHUNK]
        daily = daily_counts(counts if len(rows) == len(counts) else counts[rows], today)
        part = current_ctr(prior[rows], daily, drift.values)
        part.break_day[part.break_day != NO_BREAK] += today + 1 - len(daily.clicks)
        current.put(rows, part)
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
    return replace(counts, numbers=np.maximum(numbers, 0), days=counts.days[~is_later])


def last_whole_day(counts: AdCounts, today: int) -> int | None:
    """The latest day before `today` on which any ad has counts."""
    past_days = counts.days.number[counts.days.number < today]
    return int(past_days.max()) if len(past_days) else None


def sample_rows(counts: AdCounts, last_day: int) -> Ints:
    """The ads that the drift is learned and checked on. They were shown in the window that ends with `last_day`.

    Half are the busiest, since only they show drift clearly. The rest are chosen by their ids, so all replicas agree.
    """
    days = counts.days
    in_window = (days.number > last_day - WINDOW_DAYS) & (days.number <= last_day)
    impressions = np.bincount(days.ad, days.impressions * in_window, len(counts))
    shown = np.flatnonzero(impressions)
    checksum = np.fromiter(map(zlib.crc32, map(str.encode, counts.ids[shown])), np.int64, len(shown))
    by_checksum = shown[np.argsort(checksum)]
    by_traffic = np.argsort(-impressions[by_checksum], kind="stable")
    busiest, others = np.split(by_traffic, [_SAMPLE_ADS // 2])
    chosen: Ints = np.concatenate([busiest, np.sort(others)[: _SAMPLE_ADS // 2]])
    return by_checksum[chosen]
