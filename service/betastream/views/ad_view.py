"""The ad object, as the API and `analyze` show it."""

import math

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.record import HALF_LIVES_SECONDS
from betastream.events.times import iso
from betastream.scoring.scores import Flag, Scores
from betastream.views.measure_view import MeasureView, measure_views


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
    log_odds_below: float


class RecentView(TypedDict):
    impressions: float
    clicks: float
    mean: float
    lower: float
    upper: float
    ratio: float | None
    log_odds: float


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
    recent: dict[str, RecentView]
    measures: dict[str, MeasureView]


def _recent_views(scores: Scores) -> list[dict[str, RecentView]]:
    recent, change = scores.recent, scores.change
    figures = [
        *scores.recent_counts,
        recent.mean,
        *recent.interval(scores.settings.level),
        change.ratio,
        change.log_odds,
    ]
    return [
        {
            half_life: {
                "impressions": impressions,
                "clicks": clicks,
                "mean": mean,
                "lower": lower,
                "upper": upper,
                "ratio": None if math.isnan(ratio) else ratio,
                "log_odds": log_odds,
            }
            for half_life, (clicks, impressions, mean, lower, upper, ratio, log_odds) in zip(
                HALF_LIVES_SECONDS, ad, strict=True
            )
        }
        for ad in np.stack(figures, axis=2).tolist()
    ]


def ad_views(scores: Scores) -> list[AdView]:
    counts, prior, posterior, evidence = scores.counts, scores.prior, scores.posterior, scores.evidence
    weight, pull = prior.weight(counts.impressions), prior.pull(counts.clicks, counts.impressions)
    mean, mode, sd, p_above = posterior.mean, posterior.mode, posterior.sd, posterior.above(scores.target)
    recent = _recent_views(scores)
    measures = {name: measure_views(each, scores.settings.level) for name, each in scores.measures.items()}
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
            else {
                "ctr": scores.target.item(row),
                "p_above": p_above.item(row),
                "log_odds_below": scores.log_odds_below_target.item(row),
            },
            "recent": recent[row],
            "measures": {name: views[row] for name, views in measures.items()},
        }
        for row, ad_id in enumerate(counts.ids)
    ]
