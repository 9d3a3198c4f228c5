"""The conjugate families for counts, durations and values.

Each `update` and `predictive` takes a dispersion: how many times more the data vary than the model says. An
observation then counts for that much less.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.belief import Belief
from betastream.stats.samples import Sample


def _scipy_stats() -> Any:
    """Slow to import, and only predictions need it."""
    from scipy import stats

    return stats


@dataclass(frozen=True, init=False)
class Family(Belief):
    @abstractmethod
    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """For one ad: the total over that much exposure, or that many events, as a frozen SciPy distribution."""


@dataclass(frozen=True, init=False)
class _Gamma(Family):
    shape: Floats
    rate: Floats

    def scaled(self, factor: float) -> Self:
        return type(self)(self.shape * factor, self.rate * factor)


class GammaPoisson(_Gamma):
    """Events per unit of exposure are Gamma(shape, rate).

    >>> GammaPoisson(2, 1).update(Sample.of([1, 2, 3, 4, 4]))
    GammaPoisson(shape=array(16.), rate=array(6.))
    """

    @property
    def mean(self) -> Floats:
        return self.shape / self.rate

    @property
    def strength(self) -> Floats:
        return self.rate

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        phi = floats(dispersion)
        return type(self)(self.shape + sample.n * sample.mean / phi, self.rate + sample.exposure / phi)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.gammainc(self.shape, self.rate * np.maximum(value, 0)))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.gammaincc(self.shape, self.rate * np.maximum(value, 0)))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(special.gammaincinv(self.shape, probability) / self.rate)

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        # Variance over mean, less 1. The floor keeps the negative binomial's p apart from 1.
        excess = max(dispersion - 1 + amount / self.rate.item(), 1e-8)
        return _scipy_stats().nbinom(amount * self.mean.item() / excess, 1 / (1 + excess))


class GammaExponential(_Gamma):
    """The durations' rate is Gamma(shape, rate). All figures are about its inverse, the mean duration."""

    @property
    def mean(self) -> Floats:
        """NaN where it is infinite."""
        return self.rate / np.where(self.shape > 1, self.shape - 1, np.nan)

    @property
    def strength(self) -> Floats:
        return self.shape

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        n = sample.n / floats(dispersion)
        return type(self)(self.shape + n, self.rate + n * sample.mean)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.gammaincc(self.shape, self.rate / np.maximum(value, 1e-200)))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.gammainc(self.shape, self.rate / np.maximum(value, 1e-200)))

    def quantile(self, probability: ArrayLike) -> Floats:
        inverse = special.gammainccinv(self.shape, probability)
        return floats(self.rate / np.where(inverse > 1e-200, inverse, np.nan))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """For one duration this is the Lomax distribution."""
        return _scipy_stats().betaprime(amount / dispersion, self.shape.item(), scale=dispersion * self.rate.item())


@dataclass(frozen=True, init=False)
class Normal(Family):
    """The mean of values with a known `sigma` is Normal(centre, sd²)."""

    centre: Floats
    sd: Floats
    sigma: Floats

    @property
    def mean(self) -> Floats:
        return self.centre

    @property
    def strength(self) -> Floats:
        return (self.sigma / self.sd) ** 2

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        n = sample.n / floats(dispersion)
        worth = self.strength + n
        return type(self)(
            self.centre + n / worth * (sample.mean - self.centre), self.sigma / np.sqrt(worth), self.sigma
        )

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre, self.sd / np.sqrt(factor), self.sigma)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.ndtr((floats(value) - self.centre) / self.sd))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.ndtr((self.centre - floats(value)) / self.sd))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(self.centre + self.sd * special.ndtri(probability))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        variance = amount * dispersion * self.sigma.item() ** 2 + (amount * self.sd.item()) ** 2
        return _scipy_stats().norm(amount * self.centre.item(), variance**0.5)


@dataclass(frozen=True, init=False)
class NormalInverseGamma(Family):
    """The values' variance v is InverseGamma(shape, rate), and their mean is Normal(centre, v / kappa)."""

    centre: Floats
    kappa: Floats
    shape: Floats
    rate: Floats

    @property
    def mean(self) -> Floats:
        return self.centre

    @property
    def strength(self) -> Floats:
        return self.kappa

    @property
    def _scale(self) -> Floats:
        return floats(np.sqrt(self.rate / (self.shape * self.kappa)))

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        """The variance is learned, so there is no dispersion to allow for."""
        kappa, gap = self.kappa + sample.n, sample.mean - self.centre
        rate = self.rate + (sample.m2 + self.kappa * sample.n / kappa * gap**2) / 2
        return type(self)(self.centre + sample.n / kappa * gap, kappa, self.shape + sample.n / 2, rate)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre, self.kappa * factor, self.shape * factor, self.rate * factor)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.stdtr(2 * self.shape, (floats(value) - self.centre) / self._scale))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.stdtr(2 * self.shape, (self.centre - floats(value)) / self._scale))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(self.centre + self._scale * special.stdtrit(2 * self.shape, probability))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        scale = self._scale.item() * (amount * (self.kappa.item() + amount)) ** 0.5
        return _scipy_stats().t(2 * self.shape.item(), amount * self.centre.item(), scale)
