"""The series of segments, and of some ads in them."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from betastream.scoring.scores import Scores
from betastream.serve.metrics.exposition import family
from betastream.views.segment_view import SegmentView, ad_segment_views


def segment_families(segments: list[SegmentView]) -> Iterator[Metric]:
    """They are absent where the store has no segments."""
    labels = [[each["dimension"], each["name"]] for each in segments]

    def metric(name: str, text: str, values: list[float]) -> Metric:
        return family(name, text, ["dimension", "segment"], zip(labels, values, strict=True))

    current = [each["current"] for each in segments]
    yield metric("betastream_segment_impressions", "Lifetime impressions.", [each["impressions"] for each in segments])
    yield metric("betastream_segment_clicks", "Lifetime clicks.", [each["clicks"] for each in segments])
    yield metric("betastream_segment_current_ctr_mean", "Mean of its current CTR.", [each["mean"] for each in current])
    yield metric("betastream_segment_current_ctr_lower", "Its lower bound.", [each["lower"] for each in current])
    yield metric("betastream_segment_current_ctr_upper", "Its upper bound.", [each["upper"] for each in current])
    effects = [each["effect"] for each in segments]
    yield metric("betastream_segment_effect_ratio", "An ad's CTR there, over its CTR across the dimension.", effects)


def ad_segment_families(scores: Scores) -> Iterator[Metric]:
    """A series for each of these ads in each of its segments."""
    counts = scores.counts
    by_ad = ad_segment_views(scores)
    views = [view for own in by_ad for view in own]
    labels = [
        [ad_id, counts.campaigns[campaign], view["name"]]
        for ad_id, campaign, own in zip(counts.ids, counts.campaign, by_ad, strict=True)
        for view in own
    ]

    def metric(name: str, text: str, values: list[float]) -> Metric:
        return family(name, text, ["ad_id", "campaign", "segment"], zip(labels, values, strict=True))

    yield metric("betastream_ad_segment_impressions", "Its impressions there.", [each["impressions"] for each in views])
    yield metric("betastream_ad_segment_clicks", "Its clicks there.", [each["clicks"] for each in views])
    yield metric("betastream_ad_segment_ctr_mean", "Its posterior mean CTR there.", [each["mean"] for each in views])
