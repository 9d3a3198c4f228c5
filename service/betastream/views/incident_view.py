"""Incidents, as the API and the alerts show them."""

from typing_extensions import TypedDict

from betastream.counts.calendar import DAY_MS, Calendar
from betastream.scoring.incidents import Incident, IncidentKind, Severity, UnitScope
from betastream.scoring.open_incidents import Judgement
from betastream.views.terminal import printable

_SPOKEN_AS_NONE = 0.01


class IncidentView(TypedDict):
    """One cause. The `name` of a segment is like `placement=footer`, and that of the store is `store`.

    `campaign` is that of an ad, or the campaign itself. `ratio` is the CTR, or for a `delivery_drop` the impressions,
    since the ISO 8601 time `since`, over what was expected. `clicks_lost` is negative in a spike. `share` is the part
    of the store's usual clicks that is being lost or added. `summary` says all that in one line.
    """

    kind: IncidentKind
    scope: UnitScope
    name: str
    campaign: str | None
    since: str
    ratio: float
    clicks_lost: int
    share: float
    severity: Severity
    summary: str


def incident_views(judgement: Judgement, calendar: Calendar) -> list[IncidentView]:
    """The worst first."""
    return [
        {
            "kind": each.kind,
            "scope": each.scope,
            "name": each.name,
            "campaign": each.campaign or None,
            "since": calendar.local(each.since_ms).isoformat(),
            "ratio": each.ratio,
            "clicks_lost": round(each.clicks_lost),
            "share": each.share,
            "severity": each.severity,
            "summary": summary(each, calendar, judgement.at_ms),
        }
        for each in judgement.incidents
    ]


def summary(incident: Incident, calendar: Calendar, now_ms: float) -> str:
    """Such as "placement=side: no clicks since 07:45 UTC, about 1,900 lost"."""
    name = printable(incident.name)
    subject = {"store": "All ads", "segment": name}.get(incident.scope, f"{incident.scope} {name}")
    began = calendar.local(incident.since_ms)
    since = began.strftime("%H:%M %Z" if now_ms - incident.since_ms < DAY_MS / 2 else f"{began.day} %b %H:%M %Z")
    # The text is a label in Prometheus, so its figures are coarse enough to change only now and then.
    clicks = f"{_two_digits(abs(incident.clicks_lost)):,.0f}"
    down = f"down {round((1 - incident.ratio) * 20) * 5}%" if incident.ratio > 0.05 else "down over 95%"
    has_stopped = incident.ratio < _SPOKEN_AS_NONE

    if incident.kind == "ctr_spike":
        return f"{subject}: CTR up {_two_digits(incident.ratio):g}-fold since {since}, about {clicks} extra clicks"
    if incident.kind == "delivery_drop":
        what = "no impressions" if has_stopped else f"impressions {down}"
        return f"{subject}: {what} since {since}, about {clicks} clicks lost"
    if has_stopped:
        return f"{subject}: no clicks since {since}, about {clicks} lost"
    return f"{subject}: CTR {down} since {since}, about {clicks} clicks lost"


def _two_digits(number: float) -> float:
    return float(f"{number:.2g}")
