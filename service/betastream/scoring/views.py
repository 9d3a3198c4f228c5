"""The ad object, as the API and `analyze` show it."""

import math

from typing_extensions import TypedDict

from betastream.events.times import iso
from betastream.scoring.scores import Flag, Scores


class PriorView(TypedDict):
    alpha: float
    beta: float
    source: str
    weight: float
    pull: float


class PosteriorView(TypedDict):
    alpha: float
    beta: float
    mean: float
    mode: float | None
    sd: float
    lower: float
    upper: float
    level: float


class EvidenceView(TypedDict):
    reference_rate: float
    expected_clicks: float
    impressions_needed: int
    prior_shift: float


class TargetView(TypedDict):
    ctr: float
    p_above: float


class AdView(TypedDict):
    ad_id: str
    campaign: str | None
    impressions: int
    clicks: int
    first_event: str | None
    last_event: str | None
    prior: PriorView
    posterior: PosteriorView
    flags: list[Flag]
    evidence: EvidenceView
    target: TargetView | None


def ad_views(scores: Scores) -> list[AdView]:
    counts, prior, posterior, evidence = scores.counts, scores.prior, scores.posterior, scores.evidence
    weight, pull = prior.weight(counts.impressions), prior.pull(counts.clicks, counts.impressions)
    mean, mode, sd, p_above = posterior.mean, posterior.mode, posterior.sd, posterior.above(scores.target)
    return [
        {
            "ad_id": ad_id,
            "campaign": counts.campaigns[counts.campaign[row]] or None,
            "impressions": int(counts.impressions[row]),
            "clicks": int(counts.clicks[row]),
            "first_event": iso(counts.first_ms[row]),
            "last_event": iso(counts.last_ms[row]),
            "prior": {
                "alpha": prior.alpha.item(row),
                "beta": prior.beta.item(row),
                "source": scores.source[row],
                "weight": weight.item(row),
                "pull": pull.item(row),
            },
            "posterior": {
                "alpha": posterior.alpha.item(row),
                "beta": posterior.beta.item(row),
                "mean": mean.item(row),
                "mode": None if math.isnan(mode[row]) else mode.item(row),
                "sd": sd.item(row),
                "lower": scores.lower.item(row),
                "upper": scores.upper.item(row),
                "level": scores.settings.level,
            },
            "flags": scores.flags_of(row),
            "evidence": {
                "reference_rate": evidence.reference_rate.item(row),
                "expected_clicks": evidence.expected_clicks.item(row),
                "impressions_needed": int(evidence.impressions_needed[row]),
                "prior_shift": scores.sensitivity.shift.item(row),
            },
            "target": None
            if math.isnan(scores.target[row])
            else {"ctr": scores.target.item(row), "p_above": p_above.item(row)},
        }
        for row, ad_id in enumerate(counts.ids)
    ]
