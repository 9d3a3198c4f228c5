"""A file's retractions into the store, once."""

import time
from collections.abc import Iterator

import numpy as np

from betastream.counts.buckets import NO_BUCKET
from betastream.counts.calendar import DAY_MS, date_of
from betastream.counts.record import AdCounts
from betastream.counts.retractions import Retractions
from betastream.events.times import iso
from betastream.files.reading import Reading
from betastream.files.request import FileRequest
from betastream.files.source import FileSource, source_name
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import journal
from betastream.store.encoding import STEP_WORK, StepEncoder
from betastream.store.journal import JournalEntry
from betastream.store.keys import shard_numbers
from betastream.store.reads import read_ads
from betastream.store.segment_places import admit_segments
from betastream.store.store import Store
from betastream.store.waiting import waiting_times_ms


def _finds_ads_by_id(store: Store) -> bool:
    return len(store.shards) == 1 and bool(store.client.exists(store.home.key("clicked_ids")))


class RetractionLoad:
    """Call `check`, then `run`."""

    def __init__(self, store: Store, settings: Settings, request: FileRequest, reading: Reading) -> None:
        self._store = store
        self._settings = settings
        self._path = request.path
        self._segments = sorted(reading.segments)
        self._retractions = own = reading.retractions
        self.unknown_ads: list[str] = []
        """Those that `check` did not find in the store."""
        name = source_name(request, own.ad_id, [own.clicks, own.time_ms, own.has_id * 1.0])
        self.source = FileSource(store, name, shard_numbers(own.ad_id.tolist(), len(store.shards)))

    def check(self, add: bool) -> None:
        """Raises UserError if some retraction could never be applied or, unless `add`, might be applied twice."""
        own = self._retractions
        # A date stands for its noon, which may be a day ahead of this machine's clock.
        if own.time_ms.max() > time.time() * 1000 + DAY_MS:
            raise UserError(
                f"{self._path} has retractions for {iso(own.time_ms.max())}, in the future; check --time-format"
            )
        if "" in own.ad_id and not _finds_ads_by_id(self._store):
            raise UserError(
                f"{self._path} has retractions that name no ad (--ad chooses the column). An impression id alone is "
                "enough only in a store with one shard, whose workers have mapping.retraction_types"
            )
        # A load that was interrupted has been checked, and would now find its own retractions.
        if self.source.remaining().all():
            for ads, rows in self._by_stored_ads():
                self.unknown_ads += sorted(set(rows.ad_id).difference(ads.ids, [""]))
                if not add:
                    self._refuse_doubtful(ads, rows[~rows.has_id])

    def _by_stored_ads(self) -> Iterator[tuple[AdCounts, Retractions]]:
        own = self._retractions[np.argsort(self._retractions.ad_id, kind="stable")]
        for start in range(0, len(own), STEP_WORK):
            rows = own[start : start + STEP_WORK]
            yield read_ads(self._store, rows.ad_id, cells=False)[0], rows

    def _refuse_doubtful(self, ads: AdCounts, rows: Retractions) -> None:
        """Without ids, nothing tells whether a retraction is one that its ad and day have already had."""
        calendar = self._store.calendar
        if not rows.time_ms.all() and len(ads.days):
            raise UserError(
                f"{self._path} has retractions without a time (--time names its column); "
                "pass --add to take them from the lifetime totals, and from no day"
            )
        had = set(zip(ads.ids[ads.retracted.ad], ads.retracted.number.tolist(), strict=True))
        ad_ids = sorted(set(rows.ad_id))
        for ad_id, times_ms in zip(ad_ids, waiting_times_ms(self._store, ad_ids), strict=True):
            had.update((ad_id, day) for day in calendar.day(times_ms).tolist())
        # What has no day, or none that is still kept, is noted under NO_BUCKET.
        oldest_day = dict(zip(ads.ids, ads.days.oldest_and_newest(len(ads))[0].tolist(), strict=True))
        for ad_id, day in sorted(
            zip(rows.ad_id, calendar.day(rows.time_ms).tolist(), strict=True), key=lambda row: -row[1]
        ):
            is_in_no_day = not NO_BUCKET < oldest_day.get(ad_id, NO_BUCKET) <= day
            if (ad_id, day) in had or (is_in_no_day and (ad_id, NO_BUCKET) in had):
                last = date_of(day).isoformat() + "T23:59:59" * bool(rows.has_hour.any())
                when, after = (
                    (f" on {date_of(day)}", f"keep only its rows --after {last}, or ") if day > 0 else ("", "")
                )
                raise UserError(
                    f"ad {ad_id!r} has already had retractions{when}, and the file has no ids to tell whether these "
                    f"are the same; {after}pass --add if they are other ones"
                )

    def run(self) -> None:
        """Stores the remaining retractions."""
        store, own = self._store, self._retractions
        entry = JournalEntry("retract", self._path.name, ads=len(set(own.ad_id) - {""}))
        journal.record(store, entry, self.source.name)
        admit_segments(store, self._settings.store.max_segment_values, self._segments)
        encoder = StepEncoder(store.with_own_history(self._settings), len(store.shards))
        self.source.write(lambda rows: encoder.retractions(own[rows]), advance=lambda done: None)
