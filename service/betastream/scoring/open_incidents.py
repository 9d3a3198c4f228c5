"""The incidents that are open, from one judgement to the next."""

from dataclasses import replace
from typing import NamedTuple

import msgspec

from betastream.counts.buckets import Buckets
from betastream.counts.calendar import DAY_MS
from betastream.counts.record import AdCounts
from betastream.scoring.arrivals import Arrivals
from betastream.scoring.incidents import Incident, Severity, Watch
from betastream.scoring.parts import learn_patterns
from betastream.scoring.periods import periods_until
from betastream.settings.schema import Flags
from betastream.stats.drift import Drift

_SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")
# After this long, a shift is the new normal. An ad or a campaign that is not delivered has ended sooner.
_LONGEST_MS, _LONGEST_UNDELIVERED_MS = 7 * DAY_MS, DAY_MS


class Judgement(msgspec.Struct, frozen=True):
    """All that one judgement hands on to the next. Replicas share it through the store."""

    incidents: list[Incident] = []
    """The worst first."""
    at_ms: float = 0
    arrivals: Arrivals = Arrivals()

    def continued(self, counts: AdCounts, now_ms: float) -> "Judgement":
        """The same incidents at a later time, when the store has these ads."""
        return Judgement(self.incidents, now_ms, self.arrivals.seen(counts, now_ms))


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
        last_event_ms = before.arrivals.events.figure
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
        before, incidents = self._before.incidents, []
        if len(self._watched.counts) and not self._has_ended:
            watch = Watch(self._watched.counts, self._parts, self._periods, self.patterns.rhythm, before)
            found = list(watch.in_delivery())
            if self._before.arrivals.awaits_clicks(self._before.at_ms):
                incidents = [each for each in before if each.kind != "delivery_drop"]
            else:
                found += watch.in_ctr(self.patterns.drift)
            incidents += map(self._rated, filter(self._still_matters, found))
        incidents.sort(key=lambda each: (_SEVERITIES.index(each.severity), -each.share, each.name))
        return msgspec.structs.replace(self._before, incidents=incidents)

    def _still_matters(self, incident: Incident) -> bool:
        age_ms = self._periods.now_ms - incident.since_ms
        if incident.kind != "delivery_drop":
            is_served = self._periods.now_ms - incident.last_event_ms < self._limits.served_seconds * 1000
            return is_served and age_ms < _LONGEST_MS
        return age_ms < (_LONGEST_MS if incident.scope in ("store", "segment") else _LONGEST_UNDELIVERED_MS)

    def _rated(self, incident: Incident) -> Incident:
        """With its severity, and with figures for the whole store in place of the watched ads."""
        coverage, is_narrow = self._watched.coverage, incident.scope in ("campaign", "ad")
        share = incident.share * coverage if is_narrow else incident.share
        clicks_lost = incident.clicks_lost if is_narrow else incident.clicks_lost / coverage

        # The severity is one of the alert's labels, so it must not go back and forth.
        was_critical = any(
            each.cause == incident.cause and each.severity == "critical" for each in self._before.incidents
        )
        severity: Severity = "critical" if was_critical or share >= self._limits.paging_share else "warning"
        if incident.kind == "delivery_drop" and is_narrow:
            # Nothing tells this from a planned end.
            severity = "info"
        return msgspec.structs.replace(incident, share=share, clicks_lost=clicks_lost, severity=severity)
