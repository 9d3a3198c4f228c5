"""How many impressions and clicks an event stands for, from its type, its stated counts and its click flag."""

from typing import NamedTuple

import numpy as np

from betastream.events.reasons import Reason
from betastream.events.rules import UNUSABLE, Kind
from betastream.settings import limits
from betastream.stats.arrays import Bools, Floats, Ints


class Amounts(NamedTuple):
    """What each event counts for. Every array has one row for each event."""

    impressions: Floats
    clicks: Floats
    single: Bools
    """Whether the row is one event, perhaps with a weight, and not a row of totals."""
    reason: Ints
    """0, or the Reason that the row cannot be counted."""


def by_type_alone(kind: Ints) -> Amounts:
    """The amounts of events that state neither counts nor a click flag, which is the usual case."""
    untyped = kind == Kind.MISSING
    return Amounts(
        impressions=(kind == Kind.IMPRESSION).astype(float),
        clicks=(kind == Kind.CLICK).astype(float),
        single=~untyped,
        reason=np.where(untyped, Reason.no_type, 0),
    )


def with_weight(kind: Ints, weight: Floats, flag: Floats) -> Amounts:
    """The amounts of sampled events, each of which stands for `weight` events like it.

    A mapping asks for this by naming one field as both `impressions` and `clicks`.
    """
    unstated = np.full(len(kind), np.nan)
    once = with_counts(kind, impressions=unstated, clicks=unstated, flag=flag, in_table=False)
    unweighted = np.isnan(weight) | (kind == Kind.MEASURED)
    weight = np.where(unweighted, 1, weight)
    reason = np.where(once.reason, once.reason, _count_faults(weight))
    weight = _countable(weight)
    return Amounts(
        impressions=once.impressions * weight, clicks=once.clicks * weight, single=once.single, reason=reason
    )


def with_counts(kind: Ints, impressions: Floats, clicks: Floats, flag: Floats, in_table: bool) -> Amounts:
    """The amounts of events that may state counts or a click flag. docs/events.md has a table of the cases.

    `impressions`, `clicks` and `flag` are NaN where the event states nothing.
    """
    untyped = kind == Kind.MISSING
    is_impression = kind == Kind.IMPRESSION
    is_click = kind == Kind.CLICK
    has_flag = ~np.isnan(flag) & (untyped | is_impression)
    has_impressions = ~np.isnan(impressions)
    has_clicks = ~np.isnan(clicks)

    # Producers with one schema for events and totals write zeros in the fields that they do not use.
    # In a table, though, a typed row of two zeros is a day on which nothing happened.
    only_zeros = (~has_impressions | (impressions == 0)) & (~has_clicks | (clicks == 0))
    if not in_table:
        unused = ~untyped & only_zeros & has_impressions & has_clicks
        has_impressions &= ~unused
        has_clicks &= ~unused
    unused_totals = only_zeros & (flag >= 0)
    totals = untyped & (has_impressions | has_clicks) & ~unused_totals
    flagged_event = untyped & has_flag & ~totals

    # A click's `impressions` alone is more likely the sample weight of its impression than impressions to add.
    reads_impressions = has_impressions & (totals | is_impression | (is_click & has_clicks))
    reads_clicks = has_clicks & (totals | is_impression | is_click)
    implied_impressions = is_impression | flagged_event
    implied_clicks = np.where(has_flag, flag, is_click)
    impressions = np.where(reads_impressions, impressions, implied_impressions)
    clicks = np.where(reads_clicks, clicks, implied_clicks)

    reason = _count_faults(impressions)
    reason = np.where(reason, reason, _count_faults(clicks))
    reason[untyped & ~totals & ~flagged_event] = Reason.no_type
    # A flag that says "clicked" wins over a count of 0, which is probably an unused field.
    clicks[has_flag & (flag == 1) & (clicks == 0)] = 1
    return Amounts(
        impressions=_countable(impressions), clicks=_countable(clicks), single=~untyped | flagged_event, reason=reason
    )


def _countable(count: Floats) -> Floats:
    """A faulty count rejects its event. It is kept as 1, so that the event is still tallied under its kind."""
    return np.where(count < 0, 1, count)


def _count_faults(count: Floats) -> Ints:
    """For each count, the first Reason that it cannot be used, or 0."""
    faults = {
        Reason.bad_count: count == UNUSABLE,
        Reason.negative_count: count < 0,
        Reason.count_too_large: count > limits.COUNT_PER_EVENT,
    }
    return np.select(condlist=list(faults.values()), choicelist=list(faults), default=0)
