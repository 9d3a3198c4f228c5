"""A file's retractions into the store, once."""

import time

from betastream.counts.calendar import DAY_MS
from betastream.events.times import iso
from betastream.files.reading import Reading
from betastream.files.request import FileRequest
from betastream.files.source import FileSource, source_name
from betastream.runtime.errors import UserError
from betastream.settings import Settings
from betastream.store import journal
from betastream.store.encoding import StepEncoder
from betastream.store.journal import JournalEntry
from betastream.store.keys import shard_numbers
from betastream.store.segment_places import admit_segments
from betastream.store.store import Store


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
        times_ms = own.time_ms[~own.has_id]
        if add or not len(times_ms):
            return
        for source, entry in journal.entries(self._store).items():
            is_timed = entry.first_ms and times_ms.all()
            is_apart = is_timed and not ((times_ms >= entry.first_ms) & (times_ms <= entry.last_ms)).any()
            if entry.action == "retract" and source != self.source.name and not is_apart:
                after = f"keep only its rows --after {iso(entry.last_ms)}, or " if is_timed else ""
                raise UserError(
                    f"the file's retractions may be those of {entry.subject}, and they have no impression ids to "
                    f"tell; {after}pass --add if they are other ones"
                )

    def run(self) -> None:
        """Stores the remaining retractions."""
        store, own = self._store, self._retractions
        times_ms = own.time_ms[~own.has_id]
        entry = JournalEntry("retract by id", self._path.name, ads=len(set(own.ad_id) - {""}))
        if len(times_ms):
            entry.action, entry.first_ms, entry.last_ms = "retract", float(times_ms.min()), float(times_ms.max())
        journal.record(store, entry, self.source.name)
        admit_segments(store, self._settings.store.max_segment_values, self._segments)
        encoder = StepEncoder(store.with_own_history(self._settings), len(store.shards))
        self.source.write(lambda rows: encoder.retractions(own[rows]), advance=lambda done: None)
