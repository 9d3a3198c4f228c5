"""The ad object, as the API and `analyze` show it."""

import math

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.record import HALF_LIVES_SECONDS
from betastream.events.times import iso
from betastream.scoring.scores import Flag, Scores
from betastream.stats.change import against_past
from betastream.views.current_view import ChangeView, CurrentView, change_view, current_views, usual_mix_views
from betastream.views.measure_view import MeasureView, measure_views
from betastream.views.segment_view import AdSegmentView, ad_segment_views


class PriorView(TypedDict):
    """The Beta(`alpha`, `beta`) prior of the ad's CTR.

    `source` says where it comes from: `configured`, `learned`, `all_ads`, `cautious` or `outlier`. `weight` is its
    share in the posterior mean, from 0 to 1, and `pull` is how far it moved the estimate from the raw CTR.
    """

    alpha: float
    beta: float
    source: str
    weight: float
    pull: float


class PosteriorView(TypedDict):
    """The estimate of the ad's CTR over its whole life, as a Beta(`alpha`, `beta`) distribution.

    The CTR lies between `lower` and `upper` with probability `level`. `sd` is the standard deviation, and `mode` is
    null where the distribution has no single peak.
    """

    alpha: float
    beta: float
    mean: float
    mode: float | None
    sd: float
    lower: float
    upper: float
    level: float


class EvidenceView(TypedDict):
    """The figures behind the flags `low_evidence` and `prior_sensitive`.

    `expected_clicks` is the impressions times `reference_rate`, and `impressions_needed` is how many more would clear
    `low_evidence`. `prior_shift` is the furthest that another prior moves the mean, as a share of `reference_rate`.
    """

    reference_rate: float
    expected_clicks: float
    impressions_needed: int
    prior_shift: float


class TargetView(TypedDict):
    """How the ad stands against its target `ctr`.

    `p_above` is the probability that its current CTR is above the target. `log_odds_below` is the log Bayes factor
    behind the flag `below_target`, and is 0 unless the ad's latest counts are below the target.
    """

    ctr: float
    p_above: float
    log_odds_below: float


class RecentView(TypedDict):
    """The estimate from counts that lose half their weight with each half-life, and so need not be whole.

    `ratio` is the recent CTR over the earlier one, or null if either is unknown. `log_odds` is the log likelihood
    ratio of that against no change, if clicks were binomial. Neither allows for drift, segments or the time of day.
    """

    impressions: float
    clicks: float
    mean: float
    lower: float
    upper: float
    ratio: float | None
    log_odds: float


class AdView(TypedDict):
    """One ad: its lifetime counts, the estimate of its CTR, and its flags. Rates are fractions, not percentages.

    `retracted_clicks` were taken back as invalid, and are in no other figure.
    `first_event` and `last_event` are ISO 8601 times, or null if unknown. `target` is null if the ad has none.
    `change` is null unless the ad has the flag `ctr_drop` or `ctr_spike`. `at_usual_mix` is what its current CTR would
    be if it were shown in the store's usual mix of segments, and is null for an ad without `segments`.
    `recent` has an entry for each of the half-lives `5m`, `1h` and `1d`, and `measures` has one for each measure.
    """

    ad_id: str
    campaign: str | None
    impressions: int
    clicks: int
    retracted_clicks: int
    first_event: str | None
    last_event: str | None
    prior: PriorView
    posterior: PosteriorView
    current: CurrentView
    change: ChangeView | None
    at_usual_mix: CurrentView | None
    segments: list[AdSegmentView]
    flags: list[Flag]
    evidence: EvidenceView
    target: TargetView | None
    recent: dict[str, RecentView]
    measures: dict[str, MeasureView]


def _recent_view(figures: list[float]) -> RecentView:
    clicks, impressions, mean, lower, upper, ratio, log_odds = figures
    return {
        "impressions": impressions,
        "clicks": clicks,
        "mean": mean,
        "lower": lower,
        "upper": upper,
        "ratio": None if math.isnan(ratio) else ratio,
        "log_odds": log_odds,
    }


def _recent_views(scores: Scores) -> list[dict[str, RecentView]]:
    """For each ad, its recent figures by half-life."""
    clicks, impressions = scores.recent_counts
    lower, upper = scores.recent.interval(scores.settings.level)
    ratio, log_odds = against_past(clicks, impressions, scores.counts.clicks, scores.counts.impressions)
    arrays = [clicks, impressions, scores.recent.mean, lower, upper, ratio, log_odds]
    # The nested lists are indexed by ad, by half-life and by figure.
    ads = np.stack(arrays, axis=2).tolist()
    return [
        {half_life: _recent_view(figures) for half_life, figures in zip(HALF_LIVES_SECONDS, ad, strict=True)}
        for ad in ads
    ]


def ad_views(scores: Scores) -> list[AdView]:
    """The ad object of every ad in `scores`, in the same order and ready for JSON."""
    counts = scores.counts
    prior = scores.prior
    posterior = scores.posterior
    evidence = scores.evidence
    # These figures are not cached, so they are worked out here for all ads at once.
    weight = prior.weight(counts.impressions)
    pull = prior.pull(counts.clicks, counts.impressions)
    retracted_clicks = counts.retracted_clicks
    mean = posterior.mean
    mode = posterior.mode
    sd = posterior.sd
    p_above = scores.current.level.above(scores.target)
    current = current_views(scores.current.level, scores.settings.level)
    at_usual_mix = usual_mix_views(scores)
    segments = ad_segment_views(scores)
    recent = _recent_views(scores)
    measures = {name: measure_views(each, scores.settings.level) for name, each in scores.measures.items()}

    def target_view(row: int) -> TargetView | None:
        if math.isnan(scores.target[row]):
            return None
        return {
            "ctr": scores.target.item(row),
            "p_above": p_above.item(row),
            "log_odds_below": scores.log_odds_below_target.item(row),
        }

    return [
        {
            "ad_id": ad_id,
            "campaign": counts.campaigns[counts.campaign[row]] or None,
            "impressions": int(counts.impressions[row]),
            "clicks": int(counts.clicks[row]),
            "retracted_clicks": int(retracted_clicks[row]),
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
            "current": current[row],
            "change": change_view(scores, row),
            "at_usual_mix": at_usual_mix[row],
            "segments": segments[row],
            "flags": scores.flags_of(row),
            "evidence": {
                "reference_rate": evidence.reference_rate.item(row),
                "expected_clicks": evidence.expected_clicks.item(row),
                "impressions_needed": int(evidence.impressions_needed[row]),
                "prior_shift": scores.sensitivity.shift.item(row),
            },
            "target": target_view(row),
            "recent": recent[row],
            "measures": {name: views[row] for name, views in measures.items()},
        }
        for row, ad_id in enumerate(counts.ids)
    ]
