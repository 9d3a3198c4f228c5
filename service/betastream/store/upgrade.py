"""The migration from store format 1, and all that is still known of that format.

The join's open ids and the queued steps differ, and format 1 has no history. The migration may be interrupted,
repeated, or run by several processes at once. Readers need none of it.
"""

import logging
from typing import Any, NamedTuple

import msgspec
import numpy as np
import redis

from betastream.runtime.errors import UserError
from betastream.settings import Join, Settings
from betastream.store import scripts
from betastream.store.encoding import StepEncoder
from betastream.store.keys import Shard
from betastream.store.sightings import AD_BYTES, NO_AD_REFERENCE, Outcome, SightingFlag, pack_sightings

log = logging.getLogger(__name__)

_STOP_MESSAGE = "ERR the store was upgraded to format 2; upgrade this worker"
_UPGRADE = scripts.Script(
    ("tally", "calendar", "history", "sightings", "expiry", "restore", "upgrade"),
    "allow-oom",
    further_keys=("join", "join_due"),
)
_IS_CLICK, _HAS_SPAN = 1, 2
_OLD_ROW_BYTES = 26
_LONGEST_WINDOW_SECONDS = 30 * 86_400


class _OldRun(NamedTuple):
    """Format 1 kept an event and its copies as one: their first and last time."""

    ad: bytes
    is_click: bool
    first_ms: int
    last_ms: int

    def gap_ms(self, other: "_OldRun") -> int:
        return max(self.first_ms - other.last_ms, other.first_ms - self.last_ms, 0)


class _Verdict(NamedTuple):
    outcome: Outcome
    ad: bytes
    window_ms: int


class _Sighting(NamedTuple):
    ad: bytes
    time_ms: int
    flags: int
    outcome: Outcome
    window_ms: int


class UpgradedEntry(NamedTuple):
    """An open id's entry in format 2, and what must be added to the tallies for it."""

    entry: bytes
    orphans: int
    """Format 1 tallied these, and the second clicks on one impression, only when their id expired."""
    repeated_clicks: int


def _runs(entry: bytes) -> list[_OldRun]:
    runs = []
    while entry:
        head = int.from_bytes(entry[:6], "little")
        size = 20 if head & _HAS_SPAN else 14
        first_ms, span_ms = head >> 3, int.from_bytes(entry[14:size], "little")
        runs.append(_OldRun(entry[6:14], bool(head & _IS_CLICK), first_ms, first_ms + span_ms))
        entry = entry[size:]
    return sorted(runs, key=lambda run: run.first_ms)


def _verdicts(runs: list[_OldRun], window_ms: int) -> list[_Verdict]:
    """What format 1 had counted each run as.

    The store does not say what its window was. A click beyond the one given is still taken for counted if its id has
    an impression of its ad, since otherwise a copy of it could count again.
    """
    verdicts, clicked = [], set()
    for run in runs:
        if not run.is_click:
            verdicts.append(_Verdict(Outcome.COUNTED, run.ad, window_ms))
            continue
        own = [each for each in runs if not each.is_click and run.ad in (each.ad, NO_AD_REFERENCE)]
        reach_ms = max(window_ms, min(map(run.gap_ms, own), default=0))
        near = [each for each in own if run.gap_ms(each) <= reach_ms]
        if len({each.ad for each in near}) != 1:
            verdicts.append(_Verdict(Outcome.ORPHAN, run.ad, window_ms))
        elif (impression := min(near, key=run.gap_ms)) in clicked:
            verdicts.append(_Verdict(Outcome.DUPLICATE, run.ad, reach_ms))
        else:
            clicked.add(impression)
            verdicts.append(_Verdict(Outcome.COUNTED, impression.ad, reach_ms))
    return verdicts


def _flags(run: _OldRun) -> int:
    """Format 1 counted no click without its impression."""
    if not run.is_click:
        return 0
    flags = SightingFlag.CLICK | SightingFlag.NEEDS_IMPRESSION
    return flags | SightingFlag.NAMELESS if run.ad == NO_AD_REFERENCE else flags


def _packed(sightings: list[_Sighting]) -> Any:
    ads, time_ms, flags, outcomes, window_ms = zip(*sightings, strict=True)
    references = np.frombuffer(b"".join(ads), np.uint8).reshape(-1, AD_BYTES)
    window_seconds = np.minimum(np.ceil(np.array(window_ms) / 1000), _LONGEST_WINDOW_SECONDS)
    return pack_sightings(references, time_ms, flags, outcomes, window_seconds, weight=1)


def upgraded_entries(old_entries: list[bytes], join: Join) -> list[UpgradedEntry]:
    """Format 2's entries for a page of the hash `join`."""
    sightings: list[_Sighting] = []
    summaries = []
    for old in old_entries:
        runs, start = _runs(old), len(sightings)
        verdicts = _verdicts(runs, join.window_ms)
        for run, (outcome, ad, window_ms) in zip(runs, verdicts, strict=True):
            sightings.append(_Sighting(ad, run.first_ms, _flags(run), outcome, window_ms))
            if run.last_ms > run.first_ms:
                sightings.append(
                    _Sighting(run.ad, run.last_ms, _flags(run) + SightingFlag.COPY, Outcome.DUPLICATE, window_ms)
                )
        outcomes = [verdict.outcome for verdict in verdicts]
        summaries.append((start, len(sightings), outcomes.count(Outcome.ORPHAN), outcomes.count(Outcome.DUPLICATE)))
    rows = _packed(sightings) if sightings else np.zeros(0, np.uint8)
    return [UpgradedEntry(rows[start:end].tobytes(), *tallies) for start, end, *tallies in summaries]


def forgotten_ms(horizon: Any, join: Join) -> int:
    """The time up to which a format 1 shard with this `horizon` in its meta may have forgotten ids."""
    return max(int(horizon or 0) - join.window_ms, 0)


def _upgraded_step(packed_header: bytes, rest: bytes, encoder: StepEncoder, join: Join) -> bytes:
    header = msgspec.msgpack.decode(packed_header)
    del header["join"]
    kind, stated_limits = header.pop("kind"), header.pop("limits")
    if kind == "progress":
        header["partitions"] = {}
    if kind in ("ads", "join"):
        header["history"] = encoder.history
        header["buckets"] = dict.fromkeys(range(1, len(header["ids"]) + 1), ((), ()))
    if kind == "join":
        rows_at = len(rest) - header["events"] * _OLD_ROW_BYTES
        rows = np.frombuffer(rest, np.uint8, offset=rows_at).reshape(-1, _OLD_ROW_BYTES)
        runs = [_runs(row[12:].tobytes())[0] for row in rows]
        sightings = [
            _Sighting(
                run.ad, run.first_ms, _flags(run), Outcome.NEW if run.is_click else Outcome.COUNTED, join.window_ms
            )
            for run in runs
        ]
        rest = rest[:rows_at] + np.hstack([rows[:, :12], _packed(sightings)]).tobytes()
        header["lone_impressions"] = []
        header["latest_click"] = 0
    # The process that upgrades may have been started without the workers' limits on ads and campaigns.
    header["limits"] = encoder.limits | {name: stated_limits[name] for name in ("ads", "campaigns")}
    return encoder.header(kind, **header) + rest


def upgrade_shard(client: redis.Redis, shard: Shard, settings: Settings, shards: int) -> None:
    """Stops format 1 writers for good. Raises UserError while an export holds the shard."""
    join = settings.join
    if _UPGRADE.run(client, shard, "stop_writers", _STOP_MESSAGE) == b"hold":
        raise UserError("an export holds the store, so it cannot be upgraded; try again when that has finished")
    log.info("upgrading shard %d to store format 2", shard.number)

    cursor: int | None = None
    while cursor != 0:
        reply: Any = client.hscan(shard.key("join"), cursor or 0, count=1000)
        cursor, page = reply
        entries = upgraded_entries(list(page.values()), join)
        arguments = [part for digest, entry in zip(page, entries, strict=True) for part in (digest, *entry)]
        _UPGRADE.run(client, shard, "move_ids", join.slot_ms, *arguments)

    cursor = None
    while cursor != 0:
        cursor = int(_UPGRADE.run(client, shard, "begin_history", cursor or 0))

    encoder = StepEncoder(settings, shards)
    steps = [
        _upgraded_step(header, rest, encoder, join) for header, rest in _UPGRADE.run(client, shard, "read_queue") or ()
    ]
    horizon = client.hget(shard.key("meta"), "horizon")
    _UPGRADE.run(client, shard, "finish", forgotten_ms(horizon, join), settings.history.zone.key, *steps)
