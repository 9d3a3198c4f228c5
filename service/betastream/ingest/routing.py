"""Decides which shard each event of a batch goes to, and tallies the events that do not count."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from betastream.events.copies import identified
from betastream.events.event_table import NO_AD, Events
from betastream.events.reasons import Reason
from betastream.events.segments import Admit, capped
from betastream.ingest.assignment import AssignedPartition
from betastream.ingest.batch import RecordSlice, TopicBatch
from betastream.ingest.kafka.records import Partition
from betastream.ingest.watermarks import SAMPLE_EVENTS
from betastream.settings import limits
from betastream.stats.arrays import Bools, Ints
from betastream.store.encoding import BatchProgress
from betastream.store.keys import shard_numbers

Claim = Callable[[Ints, Ints], list[int]]
"""Takes events' keys and places, and gives the positions of the copies. See store/event_ids.py."""


@dataclass
class ShardShare:
    """One shard's part of a batch."""

    progress: BatchProgress
    _selections: list[tuple[Events, Ints | slice]] = field(default_factory=list)

    def add(self, topic: str, events: Events, chosen: Bools) -> None:
        """Gives it accepted events. Only their row numbers are kept, so that the shards' parts need no copies yet."""
        if not chosen.any():
            return
        rows = slice(None) if chosen.all() else np.flatnonzero(chosen)
        self._selections.append((events, rows))
        self.tally(f"accepted_from:{topic}", int(np.count_nonzero(chosen)))
        # A retraction's time says nothing of which period the stream has counted.
        times_ms = events.time_ms[chosen & (events.retracted == 0)]
        if len(times_ms):
            self.progress.first_ms = min(self.progress.first_ms or np.inf, float(times_ms.min()))
            self.progress.last_ms = max(self.progress.last_ms, float(times_ms.max()))

    def tally(self, name: str, amount: int) -> None:
        self.progress.totals[name] = self.progress.totals.get(name, 0) + amount

    def events(self) -> Iterator[Events]:
        """Its accepted events, a topic at a time."""
        return (events[rows] for events, rows in self._selections)


def route(
    batches: list[TopicBatch],
    partitions: Collection[AssignedPartition],
    topics: dict[str, int],
    shards: int,
    admit: Admit,
    claim: Claim,
) -> list[ShardShare]:
    """Each shard's share: the events of its ads that lie past its stored offsets. Also advances the watermarks.

    `topics` gives each topic's number of partitions. `batches` is emptied, which frees the records' memory.
    `admit` gives out the places for segments' values, and `claim` tells the copies among events that have an id.
    """
    by_partition = {own.reader.partition: own for own in partitions}
    shares = [ShardShare(BatchProgress(topics)) for _ in range(shards)]
    while batches:
        _route_topic(batches.pop(0), by_partition, shares, admit, claim)
    reports = {own.source: own.report() for own in partitions}
    for share in shares:
        share.progress.partitions = reports
    return shares


def _route_topic(
    batch: TopicBatch,
    partitions: dict[Partition, AssignedPartition],
    shares: list[ShardShare],
    admit: Admit,
    claim: Claim,
) -> None:
    events = capped(batch.events(), admit)
    if batch.has_event_ids:
        rows, keys = identified(events, batch.mapping)
        events.reason[rows[claim(keys, batch.places(events, rows))]] = Reason.duplicate
    slices = list(batch.slices(events))
    accepted = events.reason == 0
    _advance_watermarks(events, accepted, slices, partitions)

    owner = _owning_shards(events, accepted, len(shares))
    has_reason = ~accepted | (events.flaw > 0)
    for shard, share in enumerate(shares):
        new_records = [each.offsets >= (partitions[each.partition].stored[shard] or 0) for each in slices]
        own = (owner == shard) & np.concatenate(new_records)[events.record]
        share.tally("read:impression", int(np.count_nonzero(own & (events.impressions > 0))))
        share.tally("read:click", int(np.count_nonzero(own & (events.clicks > 0))))
        _tally_reasons(batch, events, own & has_reason, share)
        share.add(batch.topic, events, own & accepted)


def _advance_watermarks(
    events: Events, accepted: Bools, slices: list[RecordSlice], partitions: dict[Partition, AssignedPartition]
) -> None:
    timed = (accepted | (events.reason == Reason.before_start)) & (events.retracted == 0)
    for partition, _, rows in slices:
        latest = rows.start + np.flatnonzero(timed[rows])[-SAMPLE_EVENTS:]
        joined = int(np.count_nonzero(events.joinable[rows] & timed[rows]))
        partitions[partition].watermark.advance(events.time_ms[latest], events.own_time[latest], joined)


def _owning_shards(events: Events, accepted: Bools, shards: int) -> Ints:
    """An event goes to its ad's shard. One that does not count, or that names no ad, goes to shard 0."""
    owner = np.zeros(len(events), dtype=np.uint8)
    if shards > 1:
        shard_of_ad = shard_numbers(events.ads.tolist(), shards)
        has_ad = accepted & (events.ad != NO_AD)
        owner[has_ad] = shard_of_ad[events.ad[has_ad]]
    return owner


def _tally_reasons(batch: TopicBatch, events: Events, chosen: Bools, share: ShardShare) -> None:
    """Tallies the chosen events by reason and kind, and keeps the latest rejected records."""
    if not chosen.any():
        return
    reasons = events.reason_or_flaw
    is_click = events.clicks > 0
    is_impression = ~is_click & (events.impressions > 0)
    by_suffix = {":click": is_click, ":impression": is_impression, "": ~is_click & ~is_impression}
    for suffix, of_kind in by_suffix.items():
        for code, count in Counter(reasons[chosen & of_kind].tolist()).items():
            reason = Reason(code)
            share.tally(f"{'rejected' if reason.is_rejection else 'skipped'}:{reason.name}{suffix}", count)
            if reason.is_rejection and not reason.spares_event:
                share.tally(f"rejected_from:{batch.topic}", count)

    rejected = np.flatnonzero(chosen & events.is_rejected)
    for row in rejected[-limits.REJECTS_KEPT :]:
        if entry := batch.reject_entry(int(events.record[row]), Reason(reasons[row])):
            share.progress.rejects.append(entry)
