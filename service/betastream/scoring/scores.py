"""Estimates and flags for any number of ads."""

from functools import cached_property
from typing import Literal, get_args

import numpy as np

from betastream.arrays import Bools, Floats, Rows
from betastream.events.counts import AdCounts
from betastream.scoring.priorbook import CONFIGURED, OUTLIER, PriorBook, rows_among
from betastream.settings import Settings
from betastream.stats import flags

Flag = Literal["low_evidence", "prior_sensitive", "prior_conflict", "excess_clicks"]
FLAGS: tuple[Flag, ...] = get_args(Flag)


class Scores:
    """Each figure is worked out when first asked for."""

    def __init__(self, counts: AdCounts, book: PriorBook, settings: Settings) -> None:
        self.counts, self.book, self.settings = counts, book, settings
        self.prior, self.source, self.pooled_ctr = book.of_ads(counts)
        self.posterior = self.prior.update(counts.clicks, counts.impressions)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Rows) -> "Scores":
        return Scores(self.counts[rows], self.book, self.settings)

    @cached_property
    def limits(self) -> flags.Thresholds:
        return flags.Thresholds(**dict(self.settings.flags))

    @cached_property
    def target(self) -> Floats:
        """NaN where there is none."""
        settings, counts = self.settings, self.counts
        target = np.array([settings.target_for(name) or np.nan for name in counts.campaigns])[counts.campaign]
        for row in rows_among(counts, settings.ads):
            target[row] = settings.ads[counts.ids[row]].target or target[row]
        return target

    @cached_property
    def lower(self) -> Floats:
        return self.posterior.quantile((1 - self.settings.level) / 2)

    @cached_property
    def upper(self) -> Floats:
        return self.posterior.quantile((1 + self.settings.level) / 2)

    @cached_property
    def evidence(self) -> flags.Evidence:
        return flags.evidence(self.posterior, self.counts.impressions, self.pooled_ctr, self.limits)

    @cached_property
    def sensitivity(self) -> flags.Sensitivity:
        return flags.sensitivity(
            self.prior,
            self.counts.clicks,
            self.counts.impressions,
            support=self.evidence,
            stated=self.source == CONFIGURED,
            target=self.target,
            level=self.settings.level,
            limits=self.limits,
        )

    @cached_property
    def flags(self) -> dict[Flag, Bools]:
        clicks, impressions = self.counts.clicks, self.counts.impressions
        return {
            "low_evidence": self.evidence.low,
            "prior_sensitive": self.sensitivity.sensitive,
            "prior_conflict": flags.conflicts(self.prior, clicks, impressions, self.limits) | (self.source == OUTLIER),
            "excess_clicks": clicks > impressions,
        }

    def flags_of(self, row: int) -> list[Flag]:
        return [flag for flag, raised in self.flags.items() if raised[row]]
