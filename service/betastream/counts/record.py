"""Sufficient statistics per ad: what a batch folds into, and what the store keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np

from betastream.settings import Measure
from betastream.stats.arrays import Floats, Ints, Objects, Rows, objects
from betastream.stats.samples import pooled

HALF_LIVES_SECONDS = {"5m": 300, "1h": 3600, "1d": 86_400}
HALF_LIVES_MS = np.array(list(HALF_LIVES_SECONDS.values())) * 1000.0

# The columns of `AdCounts.numbers`, in the order the store packs them. Times are epoch milliseconds, 0 if unknown.
IMPRESSIONS, CLICKS, FIRST, LAST, CAMPAIGN_TIME = range(5)
RECENT_IMPRESSIONS, RECENT_CLICKS = slice(5, 8), slice(8, 11)
WIDTH = 11


@dataclass(frozen=True)
class AdCounts:
    """One row per ad. The recent counts are decayed to the ad's last event."""

    ids: Objects
    campaign: Ints
    """An index into `campaigns`."""
    campaigns: list[str]
    """Distinct names; the empty one stands for no campaign."""
    numbers: Floats
    samples: dict[str, Floats] = field(default_factory=dict)
    """For each measure, rows of (exposure, n, mean, m2)."""

    @classmethod
    def of(cls, ids: list[str], campaigns: list[str], impressions: Floats | float, clicks: Floats | float) -> Self:
        """Ads known only by their totals."""
        numbers = np.zeros((len(ids), WIDTH))
        numbers[:, IMPRESSIONS], numbers[:, CLICKS] = impressions, clicks
        names, index = np.unique(objects(campaigns), return_inverse=True)
        return cls(objects(ids), index, names.tolist(), numbers)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Rows) -> Self:
        used, campaign = np.unique(self.campaign[rows], return_inverse=True)
        samples = {name: table[rows] for name, table in self.samples.items()}
        return type(self)(
            self.ids[rows], campaign, [self.campaigns[index] for index in used], self.numbers[rows], samples
        )

    @property
    def impressions(self) -> Floats:
        return self.numbers[:, IMPRESSIONS]

    @property
    def clicks(self) -> Floats:
        return self.numbers[:, CLICKS]

    @property
    def first_ms(self) -> Floats:
        return self.numbers[:, FIRST]

    @property
    def last_ms(self) -> Floats:
        return self.numbers[:, LAST]

    def recent(self, now_ms: float) -> tuple[Floats, Floats]:
        """Decayed clicks and impressions as of `now_ms`, one column per half-life."""
        decay = np.exp2(np.minimum(self.last_ms - now_ms, 0)[:, None] / HALF_LIVES_MS)
        return self.numbers[:, RECENT_CLICKS] * decay, self.numbers[:, RECENT_IMPRESSIONS] * decay


def merged(parts: Sequence[AdCounts], measures: dict[str, Measure]) -> AdCounts:
    """Counts added up by ad, as the store would add them."""
    parts = [AdCounts.of([], [], 0, 0), *parts]
    index = {ad_id: row for row, ad_id in enumerate(dict.fromkeys(chain.from_iterable(part.ids for part in parts)))}
    ad = np.concatenate([np.fromiter(map(index.__getitem__, part.ids), np.intp, len(part)) for part in parts])
    names = {name: code for code, name in enumerate(sorted({"", *chain.from_iterable(p.campaigns for p in parts)}))}
    named = np.concatenate(
        [np.array([names[name] for name in part.campaigns], np.intp)[part.campaign] for part in parts]
    )
    given, total = np.concatenate([part.numbers for part in parts]).T, np.zeros((WIDTH, len(index)))
    for column in (LAST, CAMPAIGN_TIME):
        np.maximum.at(total[column], ad, given[column])
    total[FIRST] = total[LAST]
    np.minimum.at(total[FIRST], ad, np.where(given[FIRST] > 0, given[FIRST], np.inf))
    decay = np.exp2((given[LAST] - total[LAST][ad]) / HALF_LIVES_MS[:, None])
    given[RECENT_IMPRESSIONS] *= decay
    given[RECENT_CLICKS] *= decay
    for column in (IMPRESSIONS, CLICKS, *range(RECENT_IMPRESSIONS.start, WIDTH)):
        total[column] = np.bincount(ad, given[column], len(index))
    campaign = np.zeros(len(index), dtype=np.intp)
    np.maximum.at(campaign, ad, named * (given[CAMPAIGN_TIME] == total[CAMPAIGN_TIME][ad]))
    samples = {
        name: pooled(
            np.concatenate([np.zeros((0, 4)), *(part.samples[name] for part in parts[1:])]),
            ad,
            len(index),
            bool(each.exposure),
        )
        for name, each in measures.items()
    }
    return AdCounts(objects(list(index)), campaign, list(names), total.T, samples)
