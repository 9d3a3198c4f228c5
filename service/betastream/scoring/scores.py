"""Estimates and flags for any number of ads."""

from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.measure_scores import MeasureScores
from betastream.scoring.priorbook import CONFIGURED, OUTLIER, PriorBook, rows_among
from betastream.settings import Settings
from betastream.stats import change, flags
from betastream.stats.arrays import Bools, Floats, Rows
from betastream.stats.beta import Beta
from betastream.stats.thresholds import Thresholds

Flag = Literal[
    "low_evidence", "prior_sensitive", "prior_conflict", "excess_clicks", "ctr_drop", "ctr_spike", "below_target"
]
FLAGS: tuple[Flag, ...] = get_args(Flag)
_MOST_AT_ONCE = 50_000


class Moment(NamedTuple):
    """When the counts are judged."""

    now_ms: float
    caught_up: bool = True
    """While some partition is behind, its clicks may only seem to be missing."""


class Scores:
    """Each figure is worked out when first asked for."""

    def __init__(self, counts: AdCounts, book: PriorBook, settings: Settings, moment: Moment) -> None:
        self.counts, self.book, self.settings, self.moment = counts, book, settings, moment
        self.prior, self.source, self.pooled_ctr = book.of_ads(counts)
        self.posterior = self.prior.update(counts.clicks, counts.impressions)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Rows) -> "Scores":
        return Scores(self.counts[rows], self.book, self.settings, self.moment)

    @cached_property
    def limits(self) -> Thresholds:
        return self.settings.flags.thresholds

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
            (self.counts.clicks, self.counts.impressions),
            self.counts.impressions,
            support=self.evidence,
            stated=self.source == CONFIGURED,
            target=self.target,
            level=self.settings.level,
            limits=self.limits,
        )

    @cached_property
    def recent_counts(self) -> tuple[Floats, Floats]:
        """Clicks and impressions, with one column per half-life."""
        return self.counts.recent(self.moment.now_ms)

    @cached_property
    def recent(self) -> Beta:
        """The evidence fades and the prior does not, so an ad that is no longer shown goes back to its prior."""
        return Beta(self.prior.alpha[:, None], self.prior.beta[:, None]).update(*self.recent_counts)

    @cached_property
    def change(self) -> change.Change:
        return change.change(*self.recent_counts, self.counts.clicks, self.counts.impressions)

    @cached_property
    def log_odds_below_target(self) -> Floats:
        return change.log_odds_below(self.counts.clicks, self.counts.impressions, self.target)

    @cached_property
    def flags(self) -> dict[Flag, Bools]:
        if len(self) > _MOST_AT_ONCE:
            # The figures behind the flags take several times the memory of the ads themselves.
            parts = [self[start : start + _MOST_AT_ONCE].flags for start in range(0, len(self), _MOST_AT_ONCE)]
            return {flag: np.concatenate([part[flag] for part in parts]) for flag in FLAGS}
        clicks, impressions = self.counts.clicks, self.counts.impressions
        return {
            "low_evidence": self.evidence.low,
            "prior_sensitive": self.sensitivity.sensitive,
            "prior_conflict": flags.conflicts(self.prior, clicks, impressions, self.limits) | (self.source == OUTLIER),
            "excess_clicks": clicks > impressions,
            "ctr_drop": self.change.drop & self.moment.caught_up,
            "ctr_spike": self.change.spike & self.moment.caught_up,
            "below_target": (self.log_odds_below_target > np.log(self.settings.flags.below_target_odds))
            & self.moment.caught_up,
        }

    @cached_property
    def alerting(self) -> dict[Flag, Bools]:
        """The flags worth an alert: on ads that are still shown and, for those that every new ad has, not new."""
        counts, limits = self.counts, self.settings.flags
        served = self.moment.now_ms - counts.last_ms < limits.served_seconds * 1000
        settled = served & (counts.last_ms - counts.first_ms > limits.grace_seconds * 1000)
        return {
            flag: raised & (settled if flag in ("low_evidence", "prior_sensitive") else served)
            for flag, raised in self.flags.items()
        }

    @cached_property
    def measures(self) -> dict[str, MeasureScores]:
        declared, typical = self.settings.measures, self.book.measures
        return {
            name: MeasureScores(declared[name], table, typical.get(name), self.settings)
            for name, table in self.counts.samples.items()
        }

    def flags_of(self, row: int) -> list[Flag]:
        return [flag for flag, raised in self.flags.items() if raised[row]]
