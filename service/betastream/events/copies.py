"""Copies of an event, told by the id that its producer gave it. docs/join.md gives the rules."""

from typing import NamedTuple

import numpy as np

from betastream.events.event_table import Events
from betastream.events.ids import digests
from betastream.settings import Mapping
from betastream.stats.arrays import Ints, objects


class Identified(NamedTuple):
    """The accepted events that have an event id."""

    rows: Ints
    keys: list[bytes]
    """A digest for each, which only its copies share."""


def identified(events: Events, mapping: Mapping) -> Identified:
    """A copy has the same event id, ad and amounts, so that an id which several items or events share costs none.

    It has the same values for the measures too, but not the same time, which a collector may stamp anew.
    """
    rows = np.flatnonzero(events.event_id.astype(bool) & (events.reason == 0))
    # NO_AD is the last position.
    ads = np.append(events.ads, objects([""]))[events.ad[rows]]
    values = (table[rows, 2] for table in events.observed.values())
    amounts = np.column_stack([events.impressions[rows], events.clicks[rows], events.retracted[rows], *values])
    # The items of one event share its id, and may be alike without being copies.
    items_share_id = "[]" in "".join(mapping.ad) and "[]" not in (mapping.event_id or "")
    item = (rows - np.searchsorted(events.record, events.record[rows])) * items_share_id
    parts = zip(events.event_id[rows], item.tolist(), ads, amounts.astype(float).tolist(), strict=True)
    return Identified(rows, list(map(bytes, digests(map(repr, parts)))))
