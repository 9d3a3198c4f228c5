"""Reading ads' cells. A large store has too many to read them all at once, so they are always read by ad."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from betastream.counts.combinations import REFERENCE_DIGITS
from betastream.counts.record import AdCounts, Cells
from betastream.stats.arrays import objects
from betastream.store import scripts
from betastream.store.byte_formats import CountsBuilder
from betastream.store.keys import Shard
from betastream.store.store import Store

_PAGE_ADS = 1000
_PAGE_CELLS = 500


def read_cell_lists(store: Store, ad_ids: list[str], most_cells: int) -> list[bytes]:
    """The entries in `ad_cells` of as many of these ads, from the first on, as have at most `most_cells` together.

    An ad without cells counts for one.
    """
    lists: list[bytes] = []
    for start in range(0, len(ad_ids), _PAGE_ADS):
        ids = objects(ad_ids[start : start + _PAGE_ADS])
        page = np.empty(len(ids), object)
        for shard, rows in store.by_shard(ids.tolist()):
            listed: Any = store.client.hmget(shard.key("ad_cells"), ids[rows].tolist())
            page[rows] = objects(listed)
        for entry in page:
            most_cells -= len(entry) // REFERENCE_DIGITS if entry else 1
            if most_cells < 0:
                return lists
            lists.append(entry or b"")
    return lists


def with_all_cells(store: Store, counts: AdCounts) -> AdCounts:
    """The ads with their cells, however many those are."""
    return with_cells(store, replace(counts, cells=None), read_cell_lists(store, counts.ids.tolist(), sys.maxsize))


def with_cells(store: Store, counts: AdCounts, lists: list[bytes]) -> AdCounts:
    """The ads with their cells as those are now. `lists` has each ad's entry in `ad_cells`."""
    if not any(lists):
        return counts
    builder = CountsBuilder()
    ads: list[int] = []
    names: dict[str, str] = {}
    for shard, rows in store.by_shard(counts.ids.tolist()):
        ad = [row for row in rows.tolist() for _ in range(len(lists[row]) // REFERENCE_DIGITS)]
        references = np.frombuffer(b"".join(lists[row] for row in rows), f"S{REFERENCE_DIGITS}").astype(str).tolist()
        ids = list(map(str.__add__, references, counts.ids[ad]))
        for page, (records, entries, retracted) in _pages(store, shard, ids):
            # A cell is gone if its ad was erased meanwhile.
            found = [position for position, record in enumerate(records, page.start) if record]
            builder.add(ids[page], records, entries, retracted)
            ads += map(ad.__getitem__, found)
        if new := list(set(references) - names.keys()):
            stored: Any = store.client.hmget(shard.key("combinations"), new)
            names.update(zip(new, map(bytes.decode, stored), strict=True))
    if not ads:
        return counts

    cells = builder.build(store.calendar, has_history=True)
    position = {reference: number for number, reference in enumerate(sorted(names, key=names.__getitem__))}
    combination = np.array([position[cell_id[:REFERENCE_DIGITS]] for cell_id in cells.ids])
    cells = replace(cells, campaign=combination, campaigns=sorted(names.values()))
    order = np.argsort(ads, kind="stable")
    return replace(counts, cells=Cells(np.array(ads)[order], cells[order]))


def _pages(store: Store, shard: Shard, ids: list[str]) -> Iterator[tuple[slice, Any]]:
    """Each page's positions in `ids`, and what was read of them. Redis makes the next page while one is unpacked."""

    def read(page: slice) -> tuple[slice, Any]:
        return page, scripts.READ_CELLS.run(store.client, shard, *ids[page])

    pages = [slice(start, start + _PAGE_CELLS) for start in range(0, len(ids), _PAGE_CELLS)]
    if len(pages) == 1:
        yield read(pages[0])
    else:
        with ThreadPoolExecutor(1) as thread:
            yield from thread.map(read, pages)
