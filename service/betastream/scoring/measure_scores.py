"""Estimates and flags for one measure of any number of ads."""

from functools import cached_property

import numpy as np

from betastream.settings import Measure, Settings
from betastream.stats import flags
from betastream.stats.arrays import Bools, Floats
from betastream.stats.models import Count, CountPerStatedExposure, Duration, Model, Typical, Value
from betastream.stats.samples import Sample


def _modelled(measure: Measure, table: Floats) -> tuple[Model, Sample]:
    sample = Sample(*table.T)
    if measure.exposure:
        return CountPerStatedExposure(), CountPerStatedExposure.as_counts(sample)
    if measure.kind == "count":
        return Count(on_exposure=measure.event.lower() == measure.counted_per), sample
    return Duration() if measure.kind == "duration" else Value(measure.sigma), sample


def learn_typical(measure: Measure, table: Floats) -> Typical:
    model, sample = _modelled(measure, table)
    return model.learn(sample)


class MeasureScores:
    """Until a survey has learned what is typical, the ads at hand stand for all."""

    def __init__(self, measure: Measure, table: Floats, typical: Typical | None, settings: Settings) -> None:
        self.measure, self._settings = measure, settings
        self._model, self.sample = _modelled(measure, table)
        self._typical = typical or self._model.learn(self.sample)
        self.prior = self._model.prior(self._typical, measure.prior)
        self.dispersion = self._model.dispersion(self.sample, self._typical)
        self.posterior = self.prior.update(self.sample, self.dispersion)
        self._size = self._model.size(self.sample) / self.dispersion
        self.weight = self.prior.weight(self._size)
        self.threshold = np.full(len(table), np.nan if measure.threshold is None else measure.threshold)

    @cached_property
    def evidence(self) -> flags.Evidence:
        """`impressions_needed` is in observations, or in exposure for a count."""
        model, limits = self._model, self._settings.flags.thresholds
        scale = model.scale(self.posterior, self._typical)
        return flags.evidence_at(scale, model.size(self.sample), model.events_per_unit(scale) / self.dispersion, limits)

    @cached_property
    def sensitivity(self) -> flags.Sensitivity:
        return flags.sensitivity(
            self.prior,
            (self.sample, self.dispersion),
            self._size,
            support=self.evidence,
            stated=np.full(len(self._size), bool(self.measure.prior)),
            target=self.threshold,
            level=self._settings.level,
            limits=self._settings.flags.thresholds,
        )

    @cached_property
    def flags(self) -> dict[str, Bools]:
        return {
            "low_evidence": self.evidence.low,
            "prior_sensitive": self.sensitivity.sensitive,
            "widened": self.dispersion > 1,
        }
