"""The series of ads and campaigns. They come from a snapshot, and are rendered once for it and not at each scrape."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client.core import Metric

from betastream.counts.record import HALF_LIVES_SECONDS
from betastream.scoring.measure_scores import MeasureScores
from betastream.scoring.scores import Scores
from betastream.scoring.watch_list import recent_traffic
from betastream.serve.metrics.drift_metrics import drift_families
from betastream.serve.metrics.exposition import Series, family, render, single
from betastream.serve.metrics.segment_metrics import ad_segment_families, segment_families
from betastream.serve.metrics.selection import Selection, Urgency
from betastream.serve.survey.snapshot import Snapshot
from betastream.settings.schema import Metrics
from betastream.stats.arrays import Bools, Floats, Ints, floats
from betastream.views.current_view import usual_mix_views

OTHER_CAMPAIGNS = "__other__"
_HOUR = list(HALF_LIVES_SECONDS).index("1h")
# Each of these has series for every segment, so only one in this many of the exported ads gets them.
_ADS_PER_BREAKDOWN = 10
_FLAG_METRICS = {
    "low_evidence": "betastream_ad_low_evidence",
    "prior_sensitive": "betastream_ad_prior_sensitive",
    "prior_conflict": "betastream_ad_prior_conflict",
    "excess_clicks": "betastream_ad_excess_clicks",
    "ctr_drop": "betastream_ad_ctr_drop",
    "ctr_spike": "betastream_ad_ctr_spike",
    "fatigue": "betastream_ad_fatigue",
    "below_target": "betastream_ad_below_target",
}


class AdMetrics:
    """Remembers from one snapshot to the next which ads and campaigns have series of their own."""

    def __init__(self, settings: Metrics) -> None:
        self._ads = Selection(settings.max_ads, settings.pinned_ads)
        breakdowns = max(
            math.ceil(settings.max_ads / _ADS_PER_BREAKDOWN), min(len(settings.pinned_ads), settings.max_ads)
        )
        self._breakdowns = Selection(breakdowns, settings.pinned_ads)
        self._campaigns = Selection(settings.max_campaigns)

    def render(self, snapshot: Snapshot) -> bytes:
        scores, campaigns = snapshot.scores, snapshot.campaigns
        now_ms = scores.moment.now_ms
        is_flagged = np.any(list(scores.flags.values()), axis=0)
        is_alerting = np.any(list(scores.alerting.values()), axis=0)
        traffic = recent_traffic(scores.counts, now_ms)

        ad_urgency = np.select([is_alerting, is_flagged], [Urgency.ALERTING, Urgency.FLAGGED], Urgency.NONE)
        ad_rows = self._ads.choose(scores.counts.ids, traffic, ad_urgency, now_ms)
        campaign_urgency = np.where(campaigns.total(is_alerting) > 0, Urgency.ALERTING, Urgency.NONE)
        campaign_rows = self._campaigns.choose(campaigns.names, campaigns.total(traffic), campaign_urgency, now_ms)

        left_out = single("betastream_unexported_ads", "Ads beyond metrics.max_ads.", len(scores) - len(ad_rows))
        of_campaigns = _campaign_families(snapshot, campaign_rows)
        exported = scores[ad_rows]
        broken_down = self._breakdowns.choose(exported.counts.ids, traffic[ad_rows], ad_urgency[ad_rows], now_ms)
        of_segments = [*segment_families(snapshot.segments), *ad_segment_families(exported[broken_down])]
        return render([*_ad_families(exported), left_out, *of_campaigns, *of_segments, *drift_families(snapshot)])


class _Subjects:
    """Some ads or campaigns. It makes metrics from arrays with a value for each, where NaN leaves a series out."""

    def __init__(self, labels: list[str], label_values: list[list[str]]) -> None:
        self._labels = labels
        self._label_values = label_values

    def metric(self, name: str, text: str, values: Floats | Bools) -> Metric:
        return family(name, text, self._labels, self._series(values))

    def metric_by(self, label: str, name: str, text: str, arrays: Mapping[Any, Floats | Bools]) -> Metric:
        """With one more label, and an array for each of its values."""
        series = [each for label_value, values in arrays.items() for each in self._series(values, label_value)]
        return family(name, text, [*self._labels, label], series)

    def _series(self, values: Floats | Bools, *more: str) -> Iterator[Series]:
        for own, value in zip(self._label_values, values.tolist(), strict=True):
            if not math.isnan(value):
                yield [*own, *more], value


def _ad_families(scores: Scores) -> Iterator[Metric]:
    counts = scores.counts
    campaigns = [counts.campaigns[campaign] for campaign in counts.campaign]
    ads = _Subjects(["ad_id", "campaign"], [list(pair) for pair in zip(counts.ids, campaigns, strict=True)])

    yield ads.metric("betastream_ad_ctr_mean", "Posterior mean CTR.", scores.posterior.mean)
    yield ads.metric("betastream_ad_ctr_lower", "Lower credible bound.", scores.lower)
    yield ads.metric("betastream_ad_ctr_upper", "Upper credible bound.", scores.upper)
    current_lower, current_upper = scores.current_interval
    yield ads.metric("betastream_ad_current_ctr_mean", "Mean of the current CTR.", scores.current.level.mean)
    yield ads.metric("betastream_ad_current_ctr_lower", "Its lower credible bound.", current_lower)
    yield ads.metric("betastream_ad_current_ctr_upper", "Its upper credible bound.", current_upper)
    at_usual_mix = floats([view["mean"] if view else np.nan for view in usual_mix_views(scores)])
    yield ads.metric("betastream_ad_usual_mix_ctr_mean", "The current CTR at the store's usual mix.", at_usual_mix)
    yield ads.metric("betastream_ad_ctr_target", "The ad's target, if it has one.", scores.target)
    prior_weight = scores.prior.weight(counts.impressions)
    yield ads.metric("betastream_ad_prior_weight", "The prior's share in the posterior mean.", prior_weight)
    yield ads.metric("betastream_ad_impressions", "Lifetime impressions.", counts.impressions)
    yield ads.metric("betastream_ad_clicks", "Lifetime clicks.", counts.clicks)
    for flag, raised in scores.flags.items():
        yield ads.metric(_FLAG_METRICS[flag], "1 if the ad has this flag.", raised)

    recent_lower, recent_upper = scores.recent.interval(scores.settings.level)
    recent = {
        "betastream_ad_recent_ctr_mean": scores.recent.mean,
        "betastream_ad_recent_ctr_lower": recent_lower,
        "betastream_ad_recent_ctr_upper": recent_upper,
    }
    for name, table in recent.items():
        by_half_life = dict(zip(HALF_LIVES_SECONDS, table.T, strict=True))
        yield ads.metric_by("half_life", name, "The same from decayed counts.", by_half_life)

    alerting = {flag: np.where(raised, 1, np.nan) for flag, raised in scores.alerting.items()}
    yield ads.metric_by(
        "flag", "betastream_ad_alerting", "1, and only there, while a flag is worth an alert.", alerting
    )

    by_metric: dict[str, dict[str, Floats | Bools]] = {}
    for measure, measure_scores in scores.measures.items():
        for name, values in _measure_figures(measure_scores, scores.settings.level).items():
            by_metric.setdefault(name, {})[measure] = values
    for name, by_measure in by_metric.items():
        yield ads.metric_by("measure", name, "As for the CTR, but of a measure.", by_measure)


def _measure_figures(scores: MeasureScores, level: float) -> dict[str, Floats | Bools]:
    lower, upper = scores.posterior.interval(level)
    return {
        "betastream_ad_measure_mean": scores.posterior.mean,
        "betastream_ad_measure_lower": lower,
        "betastream_ad_measure_upper": upper,
        "betastream_ad_measure_p_above": scores.posterior.above(scores.threshold),
        "betastream_ad_measure_prior_weight": scores.weight,
        "betastream_ad_measure_low_evidence": scores.flags["low_evidence"],
        "betastream_ad_measure_prior_sensitive": scores.flags["prior_sensitive"],
        "betastream_ad_measure_widened": scores.flags["widened"],
    }


def _campaign_families(snapshot: Snapshot, rows: Ints) -> Iterator[Metric]:
    """Campaigns that are not among `rows` are added up under one name, so that every ad is in some series."""
    scores, names = snapshot.scores, snapshot.campaigns.names
    rows = rows[names[rows] != OTHER_CAMPAIGNS]
    left_out = len(names) - len(rows)
    exported = [*names[rows], OTHER_CAMPAIGNS] if left_out else list(names[rows])
    campaigns = _Subjects(["campaign"], [[name] for name in exported])
    series_of_campaign = np.full(len(names), len(rows))
    series_of_campaign[rows] = np.arange(len(rows))
    series_of_ad = series_of_campaign[scores.counts.campaign]

    def total(by_ad: Floats | Bools) -> Floats:
        return floats(np.bincount(series_of_ad, by_ad, len(exported)))

    yield campaigns.metric("betastream_campaign_ads", "Ads in the campaign.", total(np.ones(len(scores))))
    yield campaigns.metric("betastream_campaign_impressions", "Their impressions.", total(scores.counts.impressions))
    yield campaigns.metric("betastream_campaign_clicks", "Their clicks.", total(scores.counts.clicks))

    named = _Subjects(["campaign"], [[name] for name in names[rows]])
    current = snapshot.campaigns.current(rows.tolist())
    mean, lower, upper = floats([(each["mean"], each["lower"], each["upper"]) for each in current]).reshape(-1, 3).T
    yield named.metric("betastream_campaign_current_ctr_mean", "Mean of its current CTR.", mean)
    yield named.metric("betastream_campaign_current_ctr_lower", "Its lower credible bound.", lower)
    yield named.metric("betastream_campaign_current_ctr_upper", "Its upper credible bound.", upper)

    _, recent_impressions = scores.recent_counts
    hourly = recent_impressions[:, _HOUR]
    yield campaigns.metric(
        "betastream_campaign_low_evidence_traffic_ratio",
        "Share of recent impressions on ads low on evidence for too long.",
        total(hourly * scores.alerting["low_evidence"]) / np.maximum(total(hourly), 1),
    )
    yield campaigns.metric(
        "betastream_campaign_low_evidence_impressions",
        "Lifetime impressions of the ads that are low on evidence for too long.",
        total(scores.counts.impressions * scores.alerting["low_evidence"]),
    )
    flagged = {flag: total(raised) for flag, raised in scores.flags.items()}
    yield campaigns.metric_by("flag", "betastream_campaign_flagged_ads", "Ads with this flag.", flagged)
    alerting = {flag: total(raised) for flag, raised in scores.alerting.items()}
    yield campaigns.metric_by(
        "flag", "betastream_campaign_alerting_ads", "Ads on which this flag is worth an alert.", alerting
    )
    yield single("betastream_unexported_campaigns", "Campaigns beyond metrics.max_campaigns.", left_out)
