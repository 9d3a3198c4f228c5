"""The series about the pipeline, read afresh at each scrape."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from betastream import __version__
from betastream.events.reasons import Reason
from betastream.serve.metrics.exposition import family, single
from betastream.serve.survey.process import Digest
from betastream.settings import Settings
from betastream.store.status import Status

_SKIPPED = [reason.name for reason in Reason if not reason.is_rejection]
_REJECTED = [reason.name for reason in Reason if reason.is_rejection]
_SPARING = [reason.name for reason in Reason if reason.spares_event]
_KINDS = ("impression", "click")
_TALLIED = ("duplicate", "orphan", "before_start", "dropped", "rejected", "unmatched", "unchecked")


def own_families(digest: Digest, redis_up: bool, redis_errors: int) -> Iterator[Metric]:
    yield family("build_info", "Always 1.", ["version"], [([__version__], 1)])
    yield single("redis_up", "1 if this scrape could read Redis. At 0 the store's series are left out.", redis_up)
    yield single("redis_errors_total", "Requests to this replica that failed on Redis.", redis_errors)
    yield single("last_survey_timestamp_seconds", "When the latest finished survey began.", digest.began_ms / 1000)
    yield single("survey_duration_seconds", "How long it took.", digest.seconds)


def _families_by_kind(status: Status) -> Iterator[Metric]:
    """Clicks are about 1% of all events, so only a share of their own kind shows when they go missing."""
    read = [([kind], status.totals[f"read:{kind}"]) for kind in _KINDS]
    yield family("read_events_total", "Events read that have an impression, or a click.", ["kind"], read)
    tallied = []
    for kind in _KINDS:
        tallies = status.group("skipped", kind) | status.group("counted", kind)
        rejected = status.group("rejected", kind)
        tallies["rejected"] = sum(events for reason, events in rejected.items() if reason not in _SPARING)
        tallied += [([kind, reason], tallies.get(reason, 0)) for reason in _TALLIED]
    yield family("tallied_events", "Those that did not count, or count with a doubt.", ["kind", "reason"], tallied)


def store_families(status: Status, settings: Settings, shards: int) -> Iterator[Metric]:
    totals, workers = status.totals, status.workers.values()
    accepted, skipped, rejected = (status.group(name) for name in ("accepted_from", "skipped", "rejected"))
    yield single("ads", "Ads in the store.", status.ads)
    fullness = status.fullest_shard_ads / settings.store.ads_per_shard(shards)
    yield single("store_fullness_ratio", "The fullest shard's ads over its share of store.max_ads.", fullness)
    yield single("impressions", "Impressions of all ads. Falls when ads are reset or removed.", totals["impressions"])
    yield single("clicks", "Clicks of all ads. Falls when ads are reset or removed.", totals["clicks"])
    topics = sorted(accepted | status.group("rejected_from") or settings.topics)
    yield family(
        "events_total", "Well-formed events read.", ["topic"], [([each], accepted.get(each, 0)) for each in topics]
    )
    rejected_from = [([each], status.totals[f"rejected_from:{each}"]) for each in topics]
    yield family("topic_rejected_total", "Events rejected, also those of an unknown kind.", ["topic"], rejected_from)
    yield family(
        "skipped_total",
        "Events passed over by design.",
        ["reason"],
        [([each], skipped.get(each, 0)) for each in _SKIPPED],
    )
    yield family(
        "rejected_total",
        "Events that were faulty or past a limit.",
        ["reason"],
        [([each], rejected.get(each, 0)) for each in _REJECTED],
    )
    yield single(
        "last_event_timestamp_seconds", "The newest event time counted from Kafka.", status.last_event_ms / 1000
    )
    yield from _families_by_kind(status)
    yield single("open_impression_ids", "Impression ids that the join holds.", status.open_impression_ids)
    fullness = status.fullest_shard_ids / settings.join.ids_per_shard(shards)
    yield single("join_fullness_ratio", "The fullest shard's open ids over its share of join.max_ids.", fullness)
    disputed = [([name], name in status.disagreements) for name in sorted({"prior", *status.disagreements})]
    yield family("settings_disagree", "1 if running workers or replicas differ in this setting.", ["setting"], disputed)
    lags = [(list(source.split(":")), lag) for source, lag in sorted(status.lag.items())]
    yield family("lag_records", "Offsets not yet counted, as a worker last saw them.", ["topic", "partition"], lags)
    yield single("caught_up", "1 if every record that was in Kafka 30 s ago is counted.", status.caught_up)
    ready = sum(worker.problem is None for worker in workers)
    yield family(
        "workers",
        "Workers heard from in the last 15 s.",
        ["state"],
        [(["ready"], ready), (["unready"], len(workers) - ready)],
    )
    errors = [([name], worker.redis_errors) for name, worker in status.workers.items()]
    yield family("worker_redis_errors_total", "Redis errors that a worker has met.", ["worker"], errors)
    yield single(
        "halted_partitions",
        "Partitions that wait for `betastream resume`.",
        sum(worker.halted_partitions for worker in workers),
    )
    lost = totals["lost"] + sum(worker.unread_lost for worker in workers)
    yield single("lost_records", "Records that left Kafka before they were counted.", lost)
    yield single(
        "rollbacks_total", "Times a worker found Redis emptied or back at an earlier state.", totals["rollbacks"]
    )
