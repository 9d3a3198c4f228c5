"""Segments, of the whole store and of one ad, as the API and `analyze` show them."""

from dataclasses import replace

import numpy as np
from typing_extensions import TypedDict

from betastream.counts.merge import in_segments
from betastream.counts.record import AdCounts
from betastream.scoring.priorbook import PriorBook
from betastream.scoring.scores import Scores
from betastream.stats.arrays import Floats, floats
from betastream.stats.beta import Beta
from betastream.stats.current import capped
from betastream.stats.effects import SHRINKAGE_CLICKS
from betastream.stats.windows import ratio_of
from betastream.views.current_view import CurrentView, current_views


class AdSegmentView(TypedDict):
    """Lifetime counts in the segment with this `name`, such as `placement=footer`, and the CTR with its interval."""

    name: str
    impressions: int
    clicks: int
    mean: float
    lower: float
    upper: float


class SegmentView(AdSegmentView):
    """One segment of the store. `current` is the CTR of its traffic now.

    `effect` is what the segment does to an ad's CTR, beside the other values of its `dimension`: at 0.5 an ad gets
    half its usual CTR there. It does not depend on which ads run there, as the CTR does.
    """

    dimension: str
    value: str
    current: CurrentView
    effect: float


def segment_scores(segments: AdCounts, of_ads: Scores) -> Scores:
    """Each segment's record, scored as if it were an ad with a weak prior."""
    default = of_ads.book.default
    weak = capped(default.prior, 1)
    book = PriorBook(default._replace(alpha=weak.alpha.item(), beta=weak.beta.item()), {}, {})
    book = replace(book, drift=of_ads.book.drift, patterns=of_ads.book.patterns)
    return Scores(segments, book, of_ads.settings, of_ads.moment)


def segment_views(segments: AdCounts, of_ads: Scores) -> list[SegmentView]:
    """`segments` has a record for each. They come by dimension, and the busiest first."""
    scores = segment_scores(segments, of_ads)
    level = scores.settings.level
    lifetime = _views(segments.ids.tolist(), segments.clicks, segments.impressions, scores.prior, level)

    views: list[SegmentView] = []
    for view, current in zip(lifetime, current_views(scores.current.level, level), strict=True):
        dimension, _, value = view["name"].partition("=")
        effect = of_ads.book.patterns.mix.effects.get(view["name"], 1)
        if view["impressions"] or view["clicks"]:
            views.append({**view, "dimension": dimension, "value": value, "current": current, "effect": effect})
    return sorted(views, key=lambda each: (each["dimension"], -each["impressions"], each["value"]))


def ad_segment_views(scores: Scores) -> list[list[AdSegmentView]]:
    """For each ad, its segments by name. Each CTR is shrunk towards the ad's own, times the segment's effect."""
    views: list[list[AdSegmentView]] = [[] for _ in range(len(scores))]
    cells = scores.counts.cells
    if not cells:
        return views
    counts = cells.counts
    weighted = counts.impressions * scores.book.patterns.mix.of_combinations(counts.campaigns)[counts.campaign]
    at_mean = scores.posterior.mean * np.bincount(cells.ad, counts.impressions, len(scores))
    of_cells = weighted * ratio_of(at_mean, floats(np.bincount(cells.ad, weighted, len(scores))))[cells.ad]

    cell, segment, names = in_segments(counts)
    pairs, pair = np.unique(cells.ad[cell].astype(np.intp) * len(names) + segment, return_inverse=True)
    ad, segment = np.divmod(pairs, len(names))
    clicks, impressions, expected = (
        floats(np.bincount(pair, each[cell])) for each in (counts.clicks, counts.impressions, of_cells)
    )
    centre = np.where(impressions > 0, ratio_of(expected, impressions), scores.posterior.mean[ad]).clip(1e-12, 0.99)
    worth = np.minimum(scores.posterior.alpha[ad], SHRINKAGE_CLICKS)
    prior = Beta(worth, worth * (1 - centre) / centre)
    own_names = [names[number] for number in segment]
    for row, view in zip(ad, _views(own_names, clicks, impressions, prior, scores.settings.level), strict=True):
        if view["impressions"] or view["clicks"]:
            views[row].append(view)
    return views


def _views(names: list[str], clicks: Floats, impressions: Floats, prior: Beta, level: float) -> list[AdSegmentView]:
    posterior = prior.update(clicks, impressions)
    figures = np.column_stack([impressions, clicks, posterior.mean, *posterior.interval(level)]).tolist()
    return [
        {"name": name, "impressions": int(shown), "clicks": int(clicked), "mean": mean, "lower": lower, "upper": upper}
        for name, (shown, clicked, mean, lower, upper) in zip(names, figures, strict=True)
    ]
