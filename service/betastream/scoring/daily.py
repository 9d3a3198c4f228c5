"""From ads' records and their days to the current CTR, and to the drift that it rests on."""

import zlib
from dataclasses import replace

import numpy as np

from betastream.counts.buckets import NO_BUCKET, BucketHistory
from betastream.counts.record import COLUMN, AdCounts
from betastream.scoring.priorbook import DriftEntry
from betastream.stats.arrays import Ints
from betastream.stats.beta import Beta
from betastream.stats.current import WINDOW_DAYS, Current, DailyCounts, current_ctr, steady_ctr

_SAMPLE_ADS = 2000
# Counts that are in no day, such as those from before the history began, are taken to span at most this many days.
# A year of drift would otherwise leave nothing of them, though they are all that is known of the ad's recent past.
_MOST_UNDATED_DAYS = 14
# An ad is starved if the window has less than this share of its earlier daily traffic.
_STARVED_SHARE = 0.05


def daily_counts(counts: AdCounts, today: int) -> tuple[DailyCounts, Ints]:
    """The window that ends with each ad's own newest day, and what is older. Also returns those newest days.

    The older counts end where the ad's days in the window begin. An ad without days has NO_BUCKET and an empty window.
    """
    oldest, newest = counts.days.oldest_and_newest(len(counts))
    own_days = np.minimum(newest - oldest + 1, WINDOW_DAYS)
    days = int(own_days.max(initial=1))
    clicks, impressions = counts.days.tables(days, newest)
    older_clicks = np.maximum(counts.clicks - clicks.sum(axis=0), 0)
    older_impressions = np.maximum(counts.impressions - impressions.sum(axis=0), 0)

    is_whole_window = own_days == WINDOW_DAYS
    older_days = np.maximum(newest + 1 - own_days - counts.calendar.day(counts.first_ms), 0.0)
    older_days = np.where(is_whole_window, older_days, np.minimum(older_days, _MOST_UNDATED_DAYS))
    # A starved ad may have been dropped because it broke, and its few impressions since then could not show that.
    earlier_traffic = older_impressions / np.maximum(older_days, WINDOW_DAYS) * WINDOW_DAYS
    is_starved = is_whole_window & (impressions.sum(axis=0) < _STARVED_SHARE * earlier_traffic)
    older_clicks[is_starved] = older_impressions[is_starved] = 0

    first_row = days - own_days
    idle_days = np.maximum(today - newest, 0)
    return DailyCounts(clicks, impressions, older_clicks, older_impressions, older_days, first_row, idle_days), newest


def current_of(counts: AdCounts, prior: Beta, drift: DriftEntry, today: int) -> Current:
    """Each ad's CTR as of `today`."""
    current = steady_ctr(prior, counts.clicks.copy(), counts.impressions.copy(), drift.values)
    if drift.is_off:
        return current
    for rows, part in counts.chunks():
        daily, newest = daily_counts(part, today)
        own = current_ctr(prior[rows], daily, drift.values)
        with_days = np.flatnonzero(newest != NO_BUCKET)
        current.put(rows.start + with_days, own[with_days])
    return current


def until(counts: AdCounts, day: int) -> AdCounts:
    """The records as they stood at the end of that day, as far as the current CTR and the priors depend on them."""
    is_later = counts.days.number > day
    later_clicks, later_impressions = counts.days[is_later].totals(len(counts))
    numbers = counts.numbers.copy()
    numbers[:, COLUMN["impressions"]] -= later_impressions
    numbers[:, COLUMN["clicks"]] -= later_clicks
    end_ms = counts.calendar.start_of_day_ms(day + 1) - 1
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
