"""Estimates and flags for one measure of any number of ads."""

from functools import cached_property

import numpy as np

from betastream.settings import Measure, Settings
from betastream.stats import flags
from betastream.stats.arrays import Bools, Floats
from betastream.stats.models import Count, CountPerStatedExposure, Duration, Model, Typical, Value
from betastream.stats.samples import Sample


def _model_and_sample(measure: Measure, table: Floats) -> tuple[Model, Sample]:
    """The model for this kind of measure, and the stored rows in the form that the model takes."""
    sample = Sample(*table.T)
    if measure.exposure:
        return CountPerStatedExposure(), CountPerStatedExposure.as_counts(sample)
    if measure.kind == "count":
        return Count(on_exposure=measure.event.lower() == measure.counted_per), sample
    if measure.kind == "duration":
        return Duration(), sample
    return Value(measure.sigma), sample


def learn_typical(measure: Measure, table: Floats) -> Typical:
    """Learn a measure's default prior and dispersion. `table` has a row of (exposure, n, mean, m2) for each ad."""
    model, sample = _model_and_sample(measure, table)
    return model.learn(sample)


class MeasureScores:
    """The posteriors and flags of one measure. All ads share the prior, and every array has one entry per ad.

    `table` has a row of (exposure, n, mean, m2) for each ad. `typical` is None until it has been learned from the whole
    store, and the ads in `table` then stand for all.
    """

    def __init__(self, measure: Measure, table: Floats, typical: Typical | None, settings: Settings) -> None:
        self.measure = measure
        self._settings = settings
        self._model, self.sample = _model_and_sample(measure, table)
        self._typical = typical or self._model.learn(self.sample)
        self.prior = self._model.prior(self._typical, measure.prior)
        self.dispersion = self._model.dispersion(self.sample, self._typical)
        self.posterior = self.prior.update(self.sample, self.dispersion)
        self._effective_size = self._model.size(self.sample) / self.dispersion
        self.weight = self.prior.weight(self._effective_size)
        threshold = np.nan if measure.threshold is None else measure.threshold
        self.threshold = np.full(len(table), threshold)

    @cached_property
    def evidence(self) -> flags.Evidence:
        """The figures behind `low_evidence`. `impressions_needed` is in observations, or in exposure for a count."""
        scale = self._model.scale(self.posterior, self._typical)
        size = self._model.size(self.sample)
        effective_events_per_unit = self._model.events_per_unit(scale) / self.dispersion
        return flags.evidence_at(scale, size, effective_events_per_unit, self._settings.flags.thresholds)

    @cached_property
    def sensitivity(self) -> flags.Sensitivity:
        """The figures behind `prior_sensitive`, with the measure's threshold as the target."""
        return flags.sensitivity(
            self.prior,
            (self.sample, self.dispersion),
            self._effective_size,
            support=self.evidence,
            stated=np.full(len(self._effective_size), bool(self.measure.prior)),
            target=self.threshold,
            level=self._settings.level,
            limits=self._settings.flags.thresholds,
        )

    @cached_property
    def flags(self) -> dict[str, Bools]:
        """For each flag, which ads have it."""
        return {
            "low_evidence": self.evidence.low,
            "prior_sensitive": self.sensitivity.sensitive,
            "widened": self.dispersion > 1,
        }
