"""The series that come from a survey. They are rendered once, not at each scrape."""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric

from betastream.scoring.ordering import first_rows
from betastream.scoring.scores import Scores
from betastream.serve.exposition import render
from betastream.settings.schema import Metrics


class AdMetrics:
    def __init__(self, settings: Metrics) -> None:
        self._settings = settings

    def render(self, scores: Scores) -> bytes:
        counts = scores.counts
        rows = first_rows(-counts.impressions, counts.ids, np.arange(len(counts)), self._settings.max_ads)
        return render(self._families(scores[rows]))

    def _families(self, scores: Scores) -> Iterator[Metric]:
        counts = scores.counts
        for name, text, values in [
            ("ctr_mean", "Posterior mean CTR.", scores.posterior.mean),
            ("ctr_lower", "Lower credible bound.", scores.lower),
            ("ctr_upper", "Upper credible bound.", scores.upper),
            *((flag, f"1 if the ad has the flag {flag}.", raised) for flag, raised in scores.flags.items()),
            ("impressions", "Impressions.", counts.impressions),
            ("clicks", "Clicks.", counts.clicks),
        ]:
            family = GaugeMetricFamily(f"betastream_ad_{name}", text, labels=["ad_id", "campaign"])
            for ad_id, campaign, value in zip(counts.ids, counts.campaign, values.tolist(), strict=True):
                family.add_metric([ad_id, counts.campaigns[campaign]], value)
            yield family
