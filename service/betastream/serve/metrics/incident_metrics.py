"""The series of the open incidents, read afresh at each scrape so that all replicas export the same."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import Metric

from betastream.counts.calendar import Calendar
from betastream.scoring.incidents import Severity
from betastream.scoring.open_incidents import Judgement
from betastream.serve.metrics.exposition import by_label, family
from betastream.views.incident_view import summary

_CAUSE = ["kind", "scope", "name", "campaign"]


def incident_families(judgement: Judgement, calendar: Calendar) -> Iterator[Metric]:
    """An incident's series are there only while it is open."""
    incidents = judgement.incidents
    causes = [[each.kind, each.scope, each.name, each.campaign] for each in incidents]

    def metric(name: str, text: str, values: list[float]) -> Metric:
        return family(name, text, _CAUSE, zip(causes, values, strict=True))

    open_now = Counter(each.severity for each in incidents)
    by_severity = {severity: open_now[severity] for severity in get_args(Severity)}
    yield by_label("betastream_incidents", "Open incidents.", "severity", by_severity)
    yield family(
        "betastream_incident_info",
        "1 for each open incident, with its severity and a line for people.",
        [*_CAUSE, "severity", "summary"],
        [
            ([*cause, each.severity, summary(each, calendar, judgement.at_ms)], 1)
            for cause, each in zip(causes, incidents, strict=True)
        ],
    )
    began = [each.since_ms / 1000 for each in incidents]
    yield metric("betastream_incident_start_timestamp_seconds", "When it began.", began)
    yield metric(
        "betastream_incident_ratio", "What was seen since, over the usual.", [each.ratio for each in incidents]
    )
    lost = [each.clicks_lost for each in incidents]
    yield metric("betastream_incident_clicks_lost", "Clicks lost since; negative in a spike.", lost)
    shares = [each.share for each in incidents]
    yield metric("betastream_incident_share_ratio", "The share of the store's clicks that it costs.", shares)
