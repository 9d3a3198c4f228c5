"""Estimates and flags for any number of ads."""

from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from betastream.counts.record import AdCounts
from betastream.scoring.ad_changes import AdChanges, Change, ChangeFlags
from betastream.scoring.daily import current_of
from betastream.scoring.measure_scores import MeasureScores
from betastream.scoring.mix import at_usual_mix
from betastream.scoring.periods import periods_until
from betastream.scoring.priorbook import CONFIGURED, OUTLIER, DriftEntry, PriorBook, rows_among
from betastream.settings import Settings
from betastream.stats import change, flags
from betastream.stats.arrays import Bools, Floats, Rows
from betastream.stats.beta import Beta
from betastream.stats.current import Current, after_drop, widened
from betastream.stats.drift import STEADY
from betastream.stats.thresholds import Thresholds

Flag = Literal[
    "low_evidence",
    "prior_sensitive",
    "prior_conflict",
    "excess_clicks",
    "ctr_drop",
    "ctr_spike",
    "fatigue",
    "below_target",
]
FLAGS: tuple[Flag, ...] = get_args(Flag)
CtrModel = Literal["current", "steady"]
# Every new ad has these flags, so they alert only after a grace period.
_FLAGS_OF_NEW_ADS: tuple[Flag, ...] = ("low_evidence", "prior_sensitive")
# The figures behind the flags take several times the memory of the ads themselves, so flags are worked out in chunks.
_ADS_PER_CHUNK = 50_000


class Moment(NamedTuple):
    """When the counts are judged."""

    now_ms: float
    caught_up: bool = True
    """While some partition is behind, its clicks may only seem to be missing."""


class Scores:
    """The posteriors and flags of the ads in `counts`, as arrays with one entry per ad.

    The API, the metrics and `analyze` all read their figures from here. The prior and the posterior are worked out at
    once, and every other figure when it is first asked for.
    """

    def __init__(self, counts: AdCounts, book: PriorBook, settings: Settings, moment: Moment) -> None:
        self.counts = counts
        self.book = book
        self.settings = settings
        self.moment = moment
        self.prior, self.source, self.pooled_ctr = book.of_ads(counts)
        self.posterior = self.prior.update(counts.clicks, counts.impressions)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Rows) -> "Scores":
        """The scores of the ads in these rows. Figures that were already worked out are not carried over."""
        return Scores(self.counts[rows], self.book, self.settings, self.moment)

    def under(self, model: CtrModel) -> "Scores":
        """The same ads under that model. The steady one has no drift, so its current CTR is the lifetime posterior."""
        if model == "current":
            return self
        book = replace(self.book, drift=DriftEntry(STEADY, CONFIGURED))
        return Scores(self.counts, book, self.settings, self.moment)

    @cached_property
    def today(self) -> int:
        return int(self.counts.calendar.day(self.moment.now_ms))

    @cached_property
    def current(self) -> Current:
        """The CTR as it is now. Everything that looks ahead starts from it."""
        return self._after_drop(self._by_days)

    @cached_property
    def _by_days(self) -> Current:
        return current_of(self.counts, self.prior, self.book.drift, self.today)

    def _after_drop(self, current: Current) -> Current:
        """`current` may be at another mix of segments than the ads' own."""
        if self.book.drift.is_off or not self.moment.caught_up:
            return current
        impressions = self._changed.impressions_in_drop * self._by_days.level.mean / current.level.mean
        return after_drop(current, self.prior, self._changed.clicks_in_drop, impressions)

    @cached_property
    def _changed(self) -> ChangeFlags:
        return self._judge.flags(self.counts)

    @cached_property
    def current_interval(self) -> tuple[Floats, Floats]:
        """Its credible interval, at the level in the settings."""
        return self.current.level.interval(self.settings.level)

    @cached_property
    def thresholds(self) -> Thresholds:
        """The thresholds at which flags are raised."""
        return self.settings.flags.thresholds

    @cached_property
    def target(self) -> Floats:
        """Each ad's target CTR: its own, or else its campaign's or the global one. It is NaN where there is none."""
        campaign_targets = np.array([self.settings.target_for(name) or np.nan for name in self.counts.campaigns])
        target = campaign_targets[self.counts.campaign]
        for row in rows_among(self.counts, self.settings.ads):
            own_target = self.settings.ads[self.counts.ids[row]].target
            if own_target:
                target[row] = own_target
        return target

    @cached_property
    def lower(self) -> Floats:
        """The lower bound of the equal-tailed credible interval, at the level in the settings."""
        return self.posterior.quantile((1 - self.settings.level) / 2)

    @cached_property
    def upper(self) -> Floats:
        """The upper bound of that interval."""
        return self.posterior.quantile((1 + self.settings.level) / 2)

    @cached_property
    def evidence(self) -> flags.Evidence:
        """The figures behind `low_evidence`."""
        return flags.evidence(self.posterior, self.counts.impressions, self.pooled_ctr, self.thresholds)

    @cached_property
    def sensitivity(self) -> flags.Sensitivity:
        """The figures behind `prior_sensitive`."""
        return flags.sensitivity(
            self.prior,
            (self.counts.clicks, self.counts.impressions),
            self.counts.impressions,
            support=self.evidence,
            stated=self.source == CONFIGURED,
            target=self.target,
            level=self.settings.level,
            limits=self.thresholds,
        )

    @cached_property
    def recent_counts(self) -> tuple[Floats, Floats]:
        """The exponentially decayed clicks and impressions as of the moment, with one column per half-life."""
        return self.counts.recent(self.moment.now_ms)

    @cached_property
    def recent(self) -> Beta:
        """The posteriors from the decayed counts, with one column per half-life.

        The evidence fades and the prior does not, so an ad that is no longer shown goes back to its prior.
        """
        clicks, impressions = self.recent_counts
        prior_as_column = Beta(self.prior.alpha[:, None], self.prior.beta[:, None])
        return prior_as_column.update(clicks, impressions)

    @cached_property
    def changes(self) -> dict[int, Change]:
        """By row, the onset and size of each `ctr_drop` and `ctr_spike`. Ask it only of a few thousand ads."""
        rows = np.flatnonzero(self.flags["ctr_drop"] | self.flags["ctr_spike"])
        return dict(zip(rows.tolist(), self._judge.changes(self.counts[rows]), strict=True)) if len(rows) else {}

    @property
    def _judge(self) -> AdChanges:
        return AdChanges(periods_until(self.counts.calendar, self.moment.now_ms), self.book.patterns)

    @cached_property
    def at_usual_mix(self) -> Current:
        """The current CTR as it would be if the ad were shown at the store's usual mix of segments."""
        if not self.counts.cells:
            return self.current
        counts, variance = at_usual_mix(self.counts, self.book.patterns.mix)
        current = self._after_drop(current_of(counts, self.prior, self.book.drift, self.today))
        return replace(current, level=widened(current.level, variance))

    @cached_property
    def log_odds_below_target(self) -> Floats:
        """The log Bayes factor behind `below_target`, from the lifetime or the working counts, whichever say more.

        It is 0 unless the working counts are below a target, so an ad that has recovered is not flagged for its past.
        """
        if np.isnan(self.target).all():
            return np.zeros(len(self))
        current = self.current
        lifetime = change.log_odds_below(self.counts.clicks, self.counts.impressions, self.target)
        working = change.log_odds_below(current.clicks, current.impressions, self.target)
        return np.where(current.clicks < current.impressions * self.target, np.maximum(lifetime, working), 0)

    @cached_property
    def flags(self) -> dict[Flag, Bools]:
        """For each flag, which ads have it. docs/statistics.md gives the rules."""
        if len(self) > _ADS_PER_CHUNK:
            starts = range(0, len(self), _ADS_PER_CHUNK)
            chunks = [self[start : start + _ADS_PER_CHUNK].flags for start in starts]
            return {flag: np.concatenate([chunk[flag] for chunk in chunks]) for flag in FLAGS}
        clicks = self.counts.clicks
        impressions = self.counts.impressions
        caught_up = self.moment.caught_up
        changed = self._changed
        log_odds_limit = np.log(self.settings.flags.below_target_odds)
        return {
            "low_evidence": self.evidence.low,
            "prior_sensitive": self.sensitivity.sensitive,
            "prior_conflict": flags.conflicts(self.prior, clicks, impressions, self.thresholds)
            | (self.source == OUTLIER),
            "excess_clicks": clicks > impressions,
            # These are withheld while a partition is behind, since its clicks would only seem to be missing.
            "ctr_drop": changed.drop & caught_up,
            "ctr_spike": changed.spike & caught_up,
            "fatigue": changed.fatigue & caught_up,
            "below_target": (self.log_odds_below_target > log_odds_limit) & caught_up,
        }

    @cached_property
    def alerting(self) -> dict[Flag, Bools]:
        """For each flag, which ads should raise an alert: those that have the flag and are still being served.

        For the flags that every new ad has, the ad's events must also span more than the grace period.
        """
        served_ms = self.settings.flags.served_seconds * 1000
        grace_ms = self.settings.flags.grace_seconds * 1000
        served = self.moment.now_ms - self.counts.last_ms < served_ms
        past_grace = self.counts.last_ms - self.counts.first_ms > grace_ms
        alerting: dict[Flag, Bools] = {}
        for flag, raised in self.flags.items():
            alerting[flag] = raised & served
            if flag in _FLAGS_OF_NEW_ADS:
                alerting[flag] &= past_grace
        return alerting

    @cached_property
    def measures(self) -> dict[str, MeasureScores]:
        """The scores of each measure that the counts hold, by the measure's name."""
        return {
            name: MeasureScores(self.settings.measures[name], table, self.book.measures.get(name), self.settings)
            for name, table in self.counts.samples.items()
        }

    def flags_of(self, row: int) -> list[Flag]:
        """The flags that the ad in this row has."""
        return [flag for flag, raised in self.flags.items() if raised[row]]
