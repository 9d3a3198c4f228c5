"""The drift, and how well it predicted the store's latest days."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from betastream.serve.metrics.exposition import by_label, family, single
from betastream.serve.survey.snapshot import Snapshot


def drift_families(snapshot: Snapshot) -> Iterator[Metric]:
    """The series on predictions are absent until some ad has two days."""
    drift, daily_noise, clumping = snapshot.scores.book.drift.values
    yield single("betastream_drift", "The variance that an ad's logit CTR gains each day.", drift)
    yield single("betastream_daily_noise", "The variance of one day's logit CTR around its level.", daily_noise)
    yield single("betastream_clumping", "Clicks vary 1 + this many times as much as binomial ones.", clumping)

    predictions = {band["expected_clicks"]: band["predictions"] for band in snapshot.accuracy}
    yield by_label("betastream_checked_predictions", "Past days of ads predicted.", "expected_clicks", predictions)
    coverage = [
        ([band["expected_clicks"], level], share)
        for band in snapshot.accuracy
        for level, share in (("0.5", band["current"]["inside_50"]), ("0.95", band["current"]["inside_95"]))
    ]
    yield family(
        "betastream_interval_coverage_ratio",
        "The share of those days whose clicks fell inside the predicted interval.",
        ["expected_clicks", "level"],
        coverage,
    )
