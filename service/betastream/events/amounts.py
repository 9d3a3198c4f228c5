"""How many impressions and clicks an event stands for, from its type, its stated counts and its click flag."""

from typing import NamedTuple

import numpy as np

from betastream.events.reasons import Reason
from betastream.events.rules import UNUSABLE, Kind
from betastream.settings import limits
from betastream.stats.arrays import Bools, Floats, Ints


class Amounts(NamedTuple):
    impressions: Floats
    clicks: Floats
    single: Bools
    """Whether the row is one event, perhaps with a weight, and not a row of totals."""
    reason: Ints
    """0, or the Reason that the row cannot be counted."""


def by_type_alone(kind: Ints) -> Amounts:
    """For events that state neither counts nor a flag, which is the usual case."""
    untyped = kind == Kind.MISSING
    return Amounts((kind == Kind.IMPRESSION) * 1.0, (kind == Kind.CLICK) * 1.0, ~untyped, untyped * Reason.no_type)


def with_weight(kind: Ints, weight: Floats, flag: Floats) -> Amounts:
    """For a mapping that names one field for both counts: the event stands for that many like it."""
    once = with_counts(kind, np.full(len(kind), np.nan), np.full(len(kind), np.nan), flag, in_table=False)
    weight = np.where(np.isnan(weight) | (kind == Kind.MEASURED), 1, weight)
    reason = np.where(once.reason, once.reason, _count_faults(weight))
    weight = _countable(weight)
    return Amounts(once.impressions * weight, once.clicks * weight, once.single, reason)


def with_counts(kind: Ints, impressions: Floats, clicks: Floats, flag: Floats, in_table: bool) -> Amounts:
    """Each of the three arrays is NaN where the event states nothing."""
    untyped, is_impression, is_click = kind == Kind.MISSING, kind == Kind.IMPRESSION, kind == Kind.CLICK
    has_flag = ~np.isnan(flag) & (untyped | is_impression)
    has_impressions, has_clicks = ~np.isnan(impressions), ~np.isnan(clicks)

    # Producers with one schema for events and totals write zeros in the fields that they do not use.
    # In a table, though, a typed row of two zeros is a day on which nothing happened.
    only_zeros = (~has_impressions | (impressions == 0)) & (~has_clicks | (clicks == 0))
    if not in_table:
        unused = ~untyped & only_zeros & has_impressions & has_clicks
        has_impressions, has_clicks = has_impressions & ~unused, has_clicks & ~unused
    unused_totals = only_zeros & (flag >= 0)
    totals = untyped & (has_impressions | has_clicks) & ~unused_totals
    flagged_event = untyped & has_flag & ~totals

    # A click's `impressions` alone is more likely the sample weight of its impression than impressions to add.
    reads_impressions = has_impressions & (totals | is_impression | (is_click & has_clicks))
    reads_clicks = has_clicks & (totals | is_impression | is_click)
    impressions = np.where(reads_impressions, impressions, is_impression | flagged_event)
    clicks = np.where(reads_clicks, clicks, np.where(has_flag, flag, is_click))
    reason = _count_faults(impressions)
    reason = np.where(reason, reason, _count_faults(clicks))
    reason[untyped & ~totals & ~flagged_event] = Reason.no_type
    clicks[has_flag & (flag == 1) & (clicks == 0)] = 1
    return Amounts(_countable(impressions), _countable(clicks), ~untyped | flagged_event, reason)


def _countable(count: Floats) -> Floats:
    """A faulty count rejects its event. It is kept as 1, so that the event is still tallied under its kind."""
    return np.where(count < 0, 1, count)


def _count_faults(count: Floats) -> Ints:
    faults = {
        Reason.bad_count: count == UNUSABLE,
        Reason.negative_count: count < 0,
        Reason.count_too_large: count > limits.COUNT_PER_EVENT,
    }
    return np.select(list(faults.values()), list(faults), 0)
