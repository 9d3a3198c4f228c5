"""For each kind of measure: its default prior, how far the data break its model, and what counts as evidence.

A default prior is centred on all ads and worth a few observations at most. Its strength comes from the raw spread
of the ads' means, sampling noise and all, so it errs on the weak side. Every figure scales with the unit.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Floats, floats
from betastream.stats.families import Family, GammaExponential, GammaPoisson, Normal, NormalInverseGamma
from betastream.stats.samples import Sample

_MOST_WORTH, _LEAST_WORTH = 4.0, 0.05
_PLAINLY_DISPERSED, _WILD = 1.2, 5


class Typical(NamedTuple):
    """What all ads together say about a measure."""

    centre: float
    worth: float
    variance: float = 1
    steadiness: float = 1
    """How alike the ads' variances are: the shape of their prior."""
    dispersion: float = 1


def _worth(noise: float, spread: float, ads: int, least: float = _LEAST_WORTH) -> float:
    """A lone ad's default is its own data, so the most grows with the number of ads."""
    most = min(_MOST_WORTH, max(ads / 4, least))
    return most if noise >= most * spread else max(noise / spread, least)


def _significant(dispersion: Floats, noise: Floats) -> Floats:
    return floats(np.where(dispersion > np.maximum(1 + 2 * noise, _PLAINLY_DISPERSED), dispersion, 1))


class Model(ABC):
    @abstractmethod
    def _typical(self, sample: Sample) -> Typical: ...

    @abstractmethod
    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        """Each ad's variance over the model's, and that figure's precision where the model holds."""

    @abstractmethod
    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family: ...

    def size(self, sample: Sample) -> Floats:
        """In the unit of a prior's strength."""
        return sample.n

    def scale(self, posterior: Family, typical: Typical) -> Floats:
        """What a shift of the mean is measured against."""
        return np.fmax(posterior.mean, typical.centre)

    def events_per_unit(self, scale: Floats) -> Floats:
        return np.ones_like(scale)

    def learn(self, sample: Sample) -> Typical:
        raw, precision = self._raw_dispersion(sample)
        total = max(precision.sum(), 1e-9)
        if precision.any():
            # One wild value must not widen every other ad.
            raw = np.minimum(raw, _WILD * max(float(np.median(raw[precision > 0])), 1))
        dispersion = _significant(floats((raw * precision).sum() / total), floats(total**-0.5))
        return self._typical(sample)._replace(dispersion=dispersion.item())

    def dispersion(self, sample: Sample, typical: Typical) -> Floats:
        """An ad's own where that is plain; at least that of all ads, unless its own data rule that out."""
        raw, precision = self._raw_dispersion(sample)
        noise = np.maximum(precision, 1e-9) ** -0.5
        shared = np.where(raw + 3 * noise * typical.dispersion > typical.dispersion, typical.dispersion, 1)
        return np.maximum(_significant(raw, noise), shared)


@dataclass(frozen=True)
class Count(Model):
    on_exposure: bool = False
    """Whether the counts come on the units of exposure themselves, as a field of each click."""

    def _typical(self, sample: Sample) -> Typical:
        seen = sample.exposure > 0
        if not seen.any():
            return Typical(1, 0.5)
        doubt = np.maximum(self._raw_dispersion(sample)[0], 1)
        exposure, total = (sample.exposure / doubt)[seen], (sample.n * sample.mean / doubt)[seen]
        centre = (total.sum() + 0.5) / exposure.sum()
        spread = np.average((total / exposure - centre) ** 2, weights=exposure)
        return Typical(float(centre), _worth(centre**2, spread, len(total), least=0.5))

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        total, freedom = sample.n * sample.mean, np.maximum((sample.exposure if self.on_exposure else sample.n) - 1, 0)
        squares = sample.m2 + total * sample.mean - self.on_exposure * total**2 / np.maximum(sample.exposure, 1)
        return np.maximum(squares, 0) / np.maximum(total, 1), freedom * total / np.maximum(2 * total + freedom, 1)

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if stated:
            return GammaPoisson(stated["shape"], stated["rate"])
        return GammaPoisson(typical.worth, typical.worth / typical.centre)

    def size(self, sample: Sample) -> Floats:
        return sample.exposure

    def events_per_unit(self, scale: Floats) -> Floats:
        return scale


class CountPerStatedExposure(Count):
    """Its stored mean and m2 are of each event's rate, weighted by its exposure. Use `as_counts` first."""

    @staticmethod
    def as_counts(sample: Sample) -> Sample:
        return sample._replace(mean=sample.mean * sample.exposure / np.maximum(sample.n, 1))

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        total, freedom = sample.n * sample.mean, np.maximum(sample.n - 1, 0)
        pearson = sample.m2 * sample.exposure / np.maximum(total, 1)
        return pearson / np.maximum(freedom, 1), freedom * total / np.maximum(2 * total + freedom, 1)


class Duration(Model):
    def _typical(self, sample: Sample) -> Typical:
        logs = np.log(sample.mean[sample.mean > 0])
        return (
            Typical(float(np.exp(logs.mean())), _worth(1, logs.var(), len(logs)))
            if len(logs)
            else Typical(1, _LEAST_WORTH)
        )

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        freedom = np.maximum(sample.n - 1, 0) * (sample.mean > 0)
        return sample.m2 / np.maximum(freedom * sample.mean**2, 1e-200), freedom / 4

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if stated:
            return GammaExponential(stated["shape"], stated["rate"])
        return GammaExponential(typical.worth, typical.worth * typical.centre)


@dataclass(frozen=True)
class Value(Model):
    sigma: float | None = None

    def _typical(self, sample: Sample) -> Typical:
        means, varied = sample.mean[sample.n > 0], (sample.n > 1) & (sample.m2 > 0)
        if not len(means):
            return Typical(0, _LEAST_WORTH, (self.sigma or 1) ** 2, _LEAST_WORTH)
        logs = np.log(sample.m2[varied] / (sample.n[varied] - 1))
        variance = float(np.exp(logs.mean()) if len(logs) else means.var() or means[0] ** 2 or 1)
        worth = _worth(self.sigma**2 if self.sigma else variance, means.var(), len(means), least=1e-9)
        steadiness = min(_worth(1, logs.var(), len(logs)), 1) if len(logs) else _LEAST_WORTH
        return Typical(float(means.mean()), worth, variance, steadiness)

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        freedom = np.maximum(sample.n - 1, 0) * bool(self.sigma)
        return sample.m2 / np.maximum(freedom, 1) / (self.sigma or np.inf) ** 2, freedom / 2

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if self.sigma:
            centre, sd = (stated["mean"], stated["sd"]) if stated else (typical.centre, self.sigma / typical.worth**0.5)
            return Normal(centre, sd, self.sigma)
        if stated:
            return NormalInverseGamma(stated["mean"], stated["strength"], stated["shape"], stated["rate"])
        return NormalInverseGamma(
            typical.centre, typical.worth, typical.steadiness, typical.steadiness * typical.variance
        )

    def scale(self, posterior: Family, typical: Typical) -> Floats:
        return np.maximum(np.abs(posterior.mean), self.sigma or typical.variance**0.5)
