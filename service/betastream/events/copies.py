"""Copies of an event, told by the id that its producer gave it. docs/join.md gives the rules."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from betastream.events.event_table import Events
from betastream.events.ids import digests
from betastream.settings import Mapping
from betastream.stats.arrays import Ints, objects


class Identified(NamedTuple):
    """The accepted events that have an event id."""

    rows: Ints
    keys: Ints
    """A row with a digest for each, which only its copies share."""


def identified(events: Events, mapping: Mapping) -> Identified:
    """A copy has the same event id, ad and amounts, so that an id which several items or events share costs none.

    It has the same values for the measures too, but not the same time, which a collector may stamp anew.
    """
    rows = np.flatnonzero(events.event_id.astype(bool) & (events.reason == 0))
    # NO_AD is the last position.
    ads = np.append(events.ads, objects([""]))[events.ad[rows]]
    values = (table[rows, 2] for table in events.observed.values())
    amounts = np.column_stack([events.impressions[rows], events.clicks[rows], events.retracted[rows], *values])
    parts = zip(events.event_id[rows], events.impression_id[rows], ads, amounts.astype(float).tolist(), strict=True)
    texts = list(map(repr, parts))
    # The items of one event share its id, and may be alike without being copies, so those are numbered.
    if "[]" in "".join(mapping.ad) and "[]" not in (mapping.event_id or ""):
        numbers: defaultdict[tuple[int, str], Iterator[int]] = defaultdict(count)
        places = zip(events.record[rows].tolist(), texts, strict=True)
        texts = [f"{text}{next(numbers[record, text]) or ''}" for record, text in places]
    return Identified(rows, digests(texts))
