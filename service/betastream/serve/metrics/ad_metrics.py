"""The series that come from a survey. They are rendered once, not at each scrape."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from prometheus_client.core import Metric

from betastream.counts.record import HALF_LIVES_SECONDS
from betastream.scoring.measure_scores import MeasureScores
from betastream.scoring.scores import Scores
from betastream.serve.metrics.exposition import family, render, single
from betastream.serve.metrics.selection import Selection
from betastream.serve.survey.snapshot import Survey
from betastream.settings.schema import Metrics
from betastream.stats.arrays import Bools, Floats, Ints, floats

OTHER_CAMPAIGNS = "__other__"
_AD = ["ad_id", "campaign"]
_HOUR, _DAY = 1, 2


def _labelled(labels: list[list[str]], values: Floats | Bools, *more: str) -> Iterator[tuple[list[str], float]]:
    """NaN leaves a series out."""
    return (([*own, *more], value) for own, value in zip(labels, values.tolist(), strict=True) if value == value)


def _ad_families(scores: Scores) -> Iterator[Metric]:
    counts = scores.counts
    labels = [[ad_id, counts.campaigns[campaign]] for ad_id, campaign in zip(counts.ids, counts.campaign, strict=True)]
    figures: list[tuple[str, str, Floats | Bools]] = [
        ("ctr_mean", "Posterior mean CTR.", scores.posterior.mean),
        ("ctr_lower", "Lower credible bound.", scores.lower),
        ("ctr_upper", "Upper credible bound.", scores.upper),
        ("ctr_target", "The ad's target, if it has one.", scores.target),
        ("prior_weight", "The prior's share in the posterior mean.", scores.prior.weight(counts.impressions)),
        ("impressions", "Lifetime impressions.", counts.impressions),
        ("clicks", "Lifetime clicks.", counts.clicks),
        *((flag, "1 if the ad has this flag.", raised) for flag, raised in scores.flags.items()),
    ]
    for name, text, values in figures:
        yield family(f"ad_{name}", text, _AD, _labelled(labels, values))
    recent = (scores.recent.mean, *scores.recent.interval(scores.settings.level))
    for name, columns in zip(("mean", "lower", "upper"), recent, strict=True):
        samples = (_labelled(labels, column, life) for life, column in zip(HALF_LIVES_SECONDS, columns.T, strict=True))
        yield family(f"ad_recent_ctr_{name}", "The same from decayed counts.", [*_AD, "half_life"], chain(*samples))
    alerts = (_labelled(labels, np.where(raised, 1, np.nan), flag) for flag, raised in scores.alerting.items())
    yield family("ad_alerting", "1, and only there, while a flag is worth an alert.", [*_AD, "flag"], chain(*alerts))
    figures_by_measure = {name: _measure_figures(each, scores.settings.level) for name, each in scores.measures.items()}
    for figure in next(iter(figures_by_measure.values()), ()):
        samples = (_labelled(labels, own[figure], name) for name, own in figures_by_measure.items())
        yield family(f"ad_measure_{figure}", "As for the CTR, but of a measure.", [*_AD, "measure"], chain(*samples))


def _measure_figures(scores: MeasureScores, level: float) -> dict[str, Floats | Bools]:
    posterior = scores.posterior
    lower, upper = posterior.interval(level)
    own: dict[str, Floats | Bools] = {"mean": posterior.mean, "lower": lower, "upper": upper}
    return own | {"p_above": posterior.above(scores.threshold), "prior_weight": scores.weight} | scores.flags


def _campaign_families(survey: Survey, rows: Ints) -> Iterator[Metric]:
    """Campaigns beyond the cap are added up under one name, so that every ad is in some series."""
    scores, campaigns = survey.scores, survey.campaigns
    rows = rows[campaigns.names[rows] != OTHER_CAMPAIGNS]
    labels = [[name] for name in campaigns.names[rows]] + [[OTHER_CAMPAIGNS]] * (len(rows) < len(campaigns.names))
    place = np.full(len(campaigns.names), len(rows))
    place[rows] = np.arange(len(rows))
    place = place[scores.counts.campaign]

    def total(by_ad: Floats | Bools) -> Floats:
        return floats(np.bincount(place, by_ad, len(labels)))

    hourly = scores.recent_counts[1][:, _HOUR]
    starved = total(hourly * scores.alerting["low_evidence"]) / np.maximum(total(hourly), 1)
    for name, text, values in [
        ("ads", "Ads in the campaign.", total(np.ones(len(scores)))),
        ("impressions", "Their impressions.", total(scores.counts.impressions)),
        ("clicks", "Their clicks.", total(scores.counts.clicks)),
        ("low_evidence_traffic_ratio", "Share of recent impressions on ads low on evidence for too long.", starved),
    ]:
        yield family(f"campaign_{name}", text, ["campaign"], _labelled(labels, values))
    for name, text, flags in [
        ("flagged_ads", "Ads with this flag.", scores.flags),
        ("alerting_ads", "Ads on which this flag is worth an alert.", scores.alerting),
    ]:
        samples = (_labelled(labels, total(raised), flag) for flag, raised in flags.items())
        yield family(f"campaign_{name}", text, ["campaign", "flag"], chain(*samples))
    yield single("unexported_campaigns", "Campaigns beyond metrics.max_campaigns.", len(campaigns.names) - len(rows))


class SurveyMetrics:
    def __init__(self, settings: Metrics) -> None:
        self._ads = Selection(settings.max_ads, settings.pinned_ads)
        self._campaigns = Selection(settings.max_campaigns)

    def render(self, survey: Survey) -> bytes:
        scores, campaigns, now_ms = survey.scores, survey.campaigns, survey.scores.moment.now_ms
        flagged, alerting = (np.any(list(flags.values()), axis=0) for flags in (scores.flags, scores.alerting))
        # Lifetime traffic only orders the ads that have no recent traffic.
        traffic = scores.recent_counts[1][:, _DAY] + np.log1p(scores.counts.impressions) / 100
        ad_rows = self._ads.choose(scores.counts.ids, traffic, flagged + alerting.astype(np.intp), now_ms)
        urgency = 2 * (campaigns.total(alerting) > 0)
        campaign_rows = self._campaigns.choose(campaigns.names, campaigns.total(traffic), urgency, now_ms)
        left_out = single("unexported_ads", "Ads beyond metrics.max_ads.", len(scores) - len(ad_rows))
        return render([*_ad_families(scores[ad_rows]), left_out, *_campaign_families(survey, campaign_rows)])
