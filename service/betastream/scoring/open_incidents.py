"""The incidents that are open, from one judgement to the next."""

from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import DAY_MS, HOUR_MS
from betastream.counts.record import AdCounts
from betastream.scoring.incidents import Finding, IncidentKind, UnitScope, Watch
from betastream.scoring.parts import learn_patterns
from betastream.scoring.periods import periods_until
from betastream.settings.schema import Flags
from betastream.stats.drift import Drift

Severity = Literal["critical", "warning", "info"]
_SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
# The next event may always take this long before its absence counts as a drop in delivery.
_LEAST_PATIENCE_MS = 5 * 60_000
# Events that come later than this are a replay.
_LONGEST_DELAY_MS = 6 * HOUR_MS
# After this long, a shift is the new normal. An ad or a campaign that is not delivered has ended sooner.
_LONGEST_MS, _LONGEST_UNDELIVERED_MS = 7 * DAY_MS, DAY_MS


class Incident(msgspec.Struct, frozen=True):
    """One cause. `Finding` explains the figures."""

    kind: IncidentKind
    scope: UnitScope
    name: str
    campaign: str
    since_ms: float
    ratio: float
    clicks_lost: float
    share: float
    severity: Severity


class Arrivals(msgspec.Struct, frozen=True):
    """How a store's events come in. Some pipelines deliver them late, or in batches, and that is no drop."""

    last_event_ms: float = 0
    noticed_ms: float = 0
    """When that event was first seen."""
    delay_ms: float = 0
    """How old it was then."""
    usual_gap_ms: float = 0
    """The longest recent wait for a newer event."""

    def seen(self, last_event_ms: float, now_ms: float) -> "Arrivals":
        """After another look at the store."""
        if not self.noticed_ms:
            return Arrivals(last_event_ms, now_ms)
        if last_event_ms == self.last_event_ms:
            return self
        gap_ms = now_ms - self.noticed_ms
        delay_ms = min(max(now_ms - last_event_ms, 0), _LONGEST_DELAY_MS)
        return Arrivals(last_event_ms, now_ms, delay_ms, max(gap_ms, self.usual_gap_ms - gap_ms / 2))

    def due_ms(self, now_ms: float) -> float:
        """The time up to which events should have come. That is the newest one's, unless the next is overdue."""
        patience_ms = self.delay_ms + max(_LEAST_PATIENCE_MS, 2 * self.usual_gap_ms)
        return min(max(self.last_event_ms, now_ms - patience_ms), now_ms)


class Judgement(msgspec.Struct, frozen=True):
    """All that one judgement hands on to the next. Replicas share it through the store."""

    incidents: list[Incident] = []
    """The worst first."""
    at_ms: float = 0
    arrivals: Arrivals = Arrivals()

    def continued(self, now_ms: float, last_event_ms: float) -> "Judgement":
        """The same incidents at a later time."""
        return Judgement(self.incidents, now_ms, self.arrivals.seen(last_event_ms, now_ms))


class Watched(NamedTuple):
    """The ads on which incidents are judged, with their cells."""

    counts: AdCounts
    store_hours: Buckets
    coverage: float = 1
    """Their share of the store's recent impressions."""
    has_stream: bool = True
    """A store that is only loaded from files falls silent after each, so that is no incident."""


class Assessment:
    """Learns what is usual in the watched ads, and can then judge them. `before` is continued up to the present."""

    def __init__(self, watched: Watched, before: Judgement, drift: Drift, limits: Flags) -> None:
        self._watched = watched
        self._before = before
        self._limits = limits
        counts, now_ms = watched.counts, before.at_ms
        last_event_ms = before.arrivals.last_event_ms
        self._has_ended = not watched.has_stream and now_ms - last_event_ms > limits.served_seconds * 1000
        if watched.has_stream:
            due_ms = before.arrivals.due_ms(now_ms)
        else:
            due_ms = now_ms if self._has_ended else min(last_event_ms, now_ms)
        self._periods = periods_until(counts.calendar, due_ms)
        patterns, self._parts = learn_patterns(counts, watched.store_hours, self._periods, drift)
        peers = patterns.peers.later(int(counts.calendar.day(now_ms)) - self._periods.day)
        self.patterns = replace(patterns, peers=peers)

    def judged(self) -> Judgement:
        """Call it only while the counts are caught up with the stream."""
        before = {(each.kind, each.scope, each.name): each for each in self._before.incidents}
        incidents = []
        if len(self._watched.counts) and not self._has_ended:
            onsets = {key: each.since_ms for key, each in before.items()}
            watch = Watch(self._watched.counts, self._parts, self._periods, self.patterns.rhythm, onsets)
            for finding in filter(self._still_matters, watch.findings(self.patterns.drift)):
                incidents.append(self._incident(finding, before.get((finding.kind, finding.scope, finding.name))))
        incidents.sort(key=lambda each: (_SEVERITIES.index(each.severity), -each.share, each.name))
        return msgspec.structs.replace(self._before, incidents=incidents)

    def _still_matters(self, finding: Finding) -> bool:
        age_ms = self._periods.now_ms - finding.since_ms
        if finding.kind != "delivery_drop":
            is_served = self._periods.now_ms - finding.last_event_ms < self._limits.served_seconds * 1000
            return is_served and age_ms < _LONGEST_MS
        longest_ms = _LONGEST_MS if finding.scope in ("store", "segment") else _LONGEST_UNDELIVERED_MS
        return age_ms < longest_ms

    def _incident(self, finding: Finding, earlier: Incident | None) -> Incident:
        kind, scope, name, campaign, since_ms, ratio, clicks_lost, share, _ = finding
        if scope in ("store", "segment"):
            clicks_lost /= self._watched.coverage
        else:
            share *= self._watched.coverage

        severity: Severity = "critical" if share >= self._limits.paging_share else "warning"
        if kind == "delivery_drop" and scope in ("campaign", "ad"):
            # Nothing tells this from a planned end.
            severity = "info"
        elif earlier and earlier.severity == "critical":
            # The severity is one of the alert's labels, so it must not go back and forth.
            severity = "critical"
        return Incident(kind, scope, name, campaign, since_ms, ratio, clicks_lost, share, severity)
