"""The series about the pipeline, read afresh at each scrape."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from betastream import __version__
from betastream.events.reasons import Reason
from betastream.serve.metrics.exposition import by_label, family, single
from betastream.serve.survey.loop import SurveyStatus
from betastream.settings import Settings
from betastream.settings.reloading import SettingsFile
from betastream.store.status import Status

_SKIPPED = [reason.name for reason in Reason if not reason.is_rejection]
_REJECTED = [reason.name for reason in Reason if reason.is_rejection]
_SPARING = [reason.name for reason in Reason if reason.spares_event]
_KINDS = ("impression", "click")
_TALLIED = ("duplicate", "orphan", "before_start", "dropped", "rejected", "unmatched", "unchecked")


def replica_families(survey: SurveyStatus, file: SettingsFile, redis_up: bool, redis_errors: int) -> Iterator[Metric]:
    """The series that a replica has even without Redis."""
    yield by_label("betastream_build_info", "Always 1.", "version", {__version__: 1})
    yield single(
        "betastream_redis_up", "1 if this scrape could read Redis. At 0 the store's series are left out.", redis_up
    )
    yield single("betastream_redis_errors_total", "Requests to this replica that failed on Redis.", redis_errors)
    yield single(
        "betastream_last_survey_timestamp_seconds", "When the latest finished survey began.", survey.began_ms / 1000
    )
    yield single("betastream_survey_duration_seconds", "How long it took.", survey.seconds)
    yield single("betastream_settings_edit_refused", "1 while the file of settings has a bad edit.", file.is_bad)
    yield single(
        "betastream_settings_needing_restart", "Edited settings that wait for a restart.", len(file.needing_restart)
    )


def store_families(status: Status, settings: Settings, shards: int) -> Iterator[Metric]:
    """The series that come from the store's status, and are the same on every replica."""
    yield from _size_families(status, settings, shards)
    yield from _event_families(status, settings)
    yield from _families_by_kind(status)
    yield from _worker_families(status)


def _size_families(status: Status, settings: Settings, shards: int) -> Iterator[Metric]:
    yield single("betastream_ads", "Ads in the store.", status.ads)
    yield single(
        "betastream_store_fullness_ratio",
        "The fullest shard's ads over its share of store.max_ads.",
        status.fullest_shard_ads / settings.store.ads_per_shard(shards),
    )
    yield single("betastream_cells", "Cells in the store: ads in combinations of segments.", status.cells)
    yield single(
        "betastream_cell_fullness_ratio",
        "The fullest shard's cells over its share of store.max_cells.",
        status.fullest_shard_cells / settings.store.cells_per_shard(shards),
    )
    yield single(
        "betastream_impressions",
        "Impressions of all ads. Falls when ads are reset or removed.",
        status.totals["impressions"],
    )
    yield single(
        "betastream_clicks", "Clicks of all ads. Falls with retractions, resets and removals.", status.totals["clicks"]
    )
    yield single("betastream_retracted_clicks", "Clicks that were taken back as invalid.", status.totals["retracted"])
    yield single(
        "betastream_waiting_retractions", "Retracted clicks that their day does not have yet.", status.totals["waiting"]
    )
    yield single("betastream_open_impression_ids", "Impression ids that the join holds.", status.open_impression_ids)
    yield single(
        "betastream_join_fullness_ratio",
        "The fullest shard's open ids over its share of join.max_ids.",
        status.fullest_shard_ids / settings.join.ids_per_shard(shards),
    )


def _event_families(status: Status, settings: Settings) -> Iterator[Metric]:
    def totals(group: str, members: list[str]) -> dict[str, int]:
        """A series exists from the start, at 0, so that its first rise shows."""
        found = status.group(group)
        return {member: found.get(member, 0) for member in members}

    topics = sorted(status.group("accepted_from") | status.group("rejected_from") or settings.topics)
    yield by_label("betastream_events_total", "Well-formed events read.", "topic", totals("accepted_from", topics))
    yield by_label(
        "betastream_topic_rejected_total",
        "Events rejected, also those of an unknown kind.",
        "topic",
        totals("rejected_from", topics),
    )
    yield by_label("betastream_skipped_total", "Events passed over by design.", "reason", totals("skipped", _SKIPPED))
    yield by_label(
        "betastream_rejected_total", "Events that were faulty or past a limit.", "reason", totals("rejected", _REJECTED)
    )
    yield single(
        "betastream_last_event_timestamp_seconds",
        "The newest event time counted from Kafka.",
        status.last_event_ms / 1000,
    )


def _families_by_kind(status: Status) -> Iterator[Metric]:
    """Clicks are about 1% of all events, so only a share of their own kind shows when they go missing."""
    read = {kind: status.totals[f"read:{kind}"] for kind in _KINDS}
    yield by_label("betastream_read_events_total", "Events read that have an impression, or a click.", "kind", read)
    tallied = []
    for kind in _KINDS:
        tallies = status.group("skipped", kind) | status.group("counted", kind)
        rejected = status.group("rejected", kind)
        tallies["rejected"] = sum(events for reason, events in rejected.items() if reason not in _SPARING)
        tallied += [([kind, reason], tallies.get(reason, 0)) for reason in _TALLIED]
    yield family(
        "betastream_tallied_events", "Those that did not count, or count with a doubt.", ["kind", "reason"], tallied
    )


def _worker_families(status: Status) -> Iterator[Metric]:
    workers = status.workers.values()
    yield family(
        "betastream_lag_records",
        "Offsets not yet counted, as a worker last saw them.",
        ["topic", "partition"],
        [(source.split(":"), lag) for source, lag in sorted(status.lag.items())],
    )
    yield single("betastream_caught_up", "1 if every record that was in Kafka 30 s ago is counted.", status.caught_up)
    ready = sum(worker.problem is None for worker in workers)
    by_state = {"ready": ready, "unready": len(workers) - ready}
    yield by_label("betastream_workers", "Workers heard from in the last 15 s.", "state", by_state)
    errors = {name: worker.redis_errors for name, worker in status.workers.items()}
    yield by_label("betastream_worker_redis_errors_total", "Redis errors that a worker has met.", "worker", errors)
    halted = sum(worker.halted_partitions for worker in workers)
    yield single("betastream_halted_partitions", "Partitions that wait for `betastream resume`.", halted)
    lost = status.totals["lost"] + sum(worker.unread_lost for worker in workers)
    yield single("betastream_lost_records", "Records that left Kafka before they were counted.", lost)
    yield single(
        "betastream_rollbacks_total",
        "Times a worker found Redis emptied or back at an earlier state.",
        status.totals["rollbacks"],
    )
    # One series is always there, so that the metric can be told from one that is missing.
    disputed = {"prior": False} | dict.fromkeys(status.disagreements, True)
    yield by_label(
        "betastream_settings_disagree", "1 if running workers or replicas differ in this setting.", "setting", disputed
    )
