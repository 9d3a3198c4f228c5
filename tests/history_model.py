"""The history as a plain tally, and the store's own in the same form.

Both are {"day": ..., "hour": ..., "store": ...}. The first two map (ad, start, kind) to a count, and the last maps
(start, kind) to one. A day's start is its date, and an hour's is in epoch seconds.
"""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from betastream.counts.combinations import segments_in
from betastream.counts.record import AdCounts
from betastream.stats.arrays import objects
from betastream.store.cell_reads import read_cell_lists, with_cells
from betastream.store.reads import read_all_ads, read_store_hours


def _date(time_ms, zone):
    return datetime.fromtimestamp(time_ms // 1000, zone).date()


def _hour(time_ms, zone):
    return int(datetime.fromtimestamp(time_ms // 1000, zone).replace(minute=0, second=0).timestamp())


def tallied(counted, last_ms=None, zone="UTC", days=35):
    """`counted` has a count for each (ad, kind, time). `last_ms` has the last times that copies have set."""
    zone, counted, last_ms = ZoneInfo(zone), +Counter(counted), dict(last_ms or {})
    for ad, _, time_ms in counted:
        last_ms[ad] = max(last_ms.get(ad, 0), time_ms)
    history = {"day": Counter(), "hour": Counter(), "store": Counter()}
    for (ad, kind, time_ms), count in counted.items():
        date, hour = _date(time_ms, zone), _hour(time_ms, zone)
        if (_date(last_ms[ad], zone) - date).days < days:
            history["day"][ad, date, kind] += count
        if _hour(last_ms[ad], zone) - hour < 48 * 3600:
            history["hour"][ad, hour, kind] += count
        history["store"][hour, kind] += count
    history["store"] = _latest(history["store"], days)
    return history


def _latest(hours, days):
    """Each shard keeps its own latest hours, so together they may hold a few more."""
    newest = max((hour for hour, _ in hours), default=0)
    return Counter({key: count for key, count in hours.items() if newest - key[0] < days * 86_400})


def _rows(buckets):
    for ad, number, *counts in zip(
        buckets.ad, buckets.number.tolist(), buckets.impressions, buckets.clicks, strict=True
    ):
        yield from ((ad, number, kind, int(n)) for kind, n in zip(("impression", "click"), counts, strict=True) if n)


def stored_cells(store):
    """Every cell as if it were an ad, with the id (ad, segment, ...)."""
    counts = read_all_ads(store)
    return cells_as_ads(with_cells(store, counts, read_cell_lists(store, counts.ids.tolist(), 10**9)))


def cells_as_ads(counts):
    if not counts.cells:
        return AdCounts.none()
    cells = counts.cells.counts
    segments = [segments_in(cells.campaigns[number]) for number in cells.campaign]
    return replace(
        cells, ids=objects([(ad, *own) for ad, own in zip(counts.ids[counts.cells.ad], segments, strict=True)])
    )


def stored_history(store, days=35, counts=None):
    counts, calendar = read_all_ads(store) if counts is None else counts, store.calendar

    def hour(number):
        return int(calendar.start_of_hour(number).timestamp())

    by_day = {(counts.ids[ad], calendar.start_of_day(day).date(), kind): n for ad, day, kind, n in _rows(counts.days)}
    by_hour = {(counts.ids[ad], hour(number), kind): n for ad, number, kind, n in _rows(counts.hours)}
    of_store = {(hour(number), kind): n for _, number, kind, n in _rows(read_store_hours(store))}
    return {"day": Counter(by_day), "hour": Counter(by_hour), "store": _latest(of_store, days)}
