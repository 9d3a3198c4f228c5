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

# This floor keeps a division finite.
_MIN_DIVISOR = 1e-200


def _scipy_stats() -> Any:
    """Import `scipy.stats` on first use, because it is slow to import and only predictions need it."""
    from scipy import stats

    return stats


@dataclass(frozen=True, init=False)
class Family(Belief):
    """A prior or posterior of a measure's mean, which can also predict the observations to come."""

    @abstractmethod
    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """The posterior predictive distribution for one ad, as a frozen SciPy distribution.

        It is that of the total over `amount` units of exposure for a count, and over `amount` events otherwise.
        """


@dataclass(frozen=True, init=False)
class _Gamma(Family):
    shape: Floats
    rate: Floats

    def scaled(self, factor: float) -> Self:
        return type(self)(self.shape * factor, self.rate * factor)


class GammaPoisson(_Gamma):
    """The gamma-Poisson model of counts: the events per unit of exposure are Gamma(shape, rate).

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
        dispersion = floats(dispersion)
        shape = self.shape + sample.n * sample.mean / dispersion
        rate = self.rate + sample.exposure / dispersion
        return type(self)(shape, rate)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.gammainc(self.shape, self.rate * np.maximum(value, 0)))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.gammaincc(self.shape, self.rate * np.maximum(value, 0)))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(special.gammaincinv(self.shape, probability) / self.rate)

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """The negative binomial distribution of the events in `amount` units of exposure."""
        # The excess is the variance over the mean, less 1. Its floor keeps the negative binomial's p apart from 1.
        excess = max(dispersion - 1 + amount / self.rate.item(), 1e-8)
        expected_events = amount * self.mean.item()
        return _scipy_stats().nbinom(expected_events / excess, 1 / (1 + excess))


class GammaExponential(_Gamma):
    """The gamma-exponential model of durations: their rate is Gamma(shape, rate).

    All figures are about the inverse of that rate, the mean duration, which has an inverse-gamma distribution.
    """

    @property
    def mean(self) -> Floats:
        """The expected mean duration. It is NaN where it is infinite."""
        return self.rate / np.where(self.shape > 1, self.shape - 1, np.nan)

    @property
    def strength(self) -> Floats:
        return self.shape

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        effective_n = sample.n / floats(dispersion)
        return type(self)(self.shape + effective_n, self.rate + effective_n * sample.mean)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.gammaincc(self.shape, self.rate / np.maximum(value, _MIN_DIVISOR)))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.gammainc(self.shape, self.rate / np.maximum(value, _MIN_DIVISOR)))

    def quantile(self, probability: ArrayLike) -> Floats:
        inverse = special.gammainccinv(self.shape, probability)
        return floats(self.rate / np.where(inverse > _MIN_DIVISOR, inverse, np.nan))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """The beta prime distribution of the total of `amount` durations. For one, it is the Lomax distribution."""
        return _scipy_stats().betaprime(amount / dispersion, self.shape.item(), scale=dispersion * self.rate.item())


@dataclass(frozen=True, init=False)
class Normal(Family):
    """The normal model of values whose standard deviation `sigma` is known: their mean is Normal(centre, sd²)."""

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
        effective_n = sample.n / floats(dispersion)
        strength = self.strength + effective_n
        centre = self.centre + effective_n / strength * (sample.mean - self.centre)
        sd = self.sigma / np.sqrt(strength)
        return type(self)(centre, sd, self.sigma)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre, self.sd / np.sqrt(factor), self.sigma)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.ndtr((floats(value) - self.centre) / self.sd))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.ndtr((self.centre - floats(value)) / self.sd))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(self.centre + self.sd * special.ndtri(probability))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """The normal distribution of the total of `amount` values."""
        sampling_variance = amount * dispersion * self.sigma.item() ** 2
        posterior_variance = (amount * self.sd.item()) ** 2
        variance = sampling_variance + posterior_variance
        return _scipy_stats().norm(amount * self.centre.item(), variance**0.5)


@dataclass(frozen=True, init=False)
class NormalInverseGamma(Family):
    """The normal-inverse-gamma model of values whose variance is unknown.

    The variance v is InverseGamma(shape, rate), and given v the mean is Normal(centre, v / kappa). With v integrated
    out, the mean has Student's t distribution with 2 · shape degrees of freedom, and all figures are about that.
    """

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
        """The scale of the mean's t distribution."""
        return floats(np.sqrt(self.rate / (self.shape * self.kappa)))

    def update(self, sample: Sample, dispersion: ArrayLike = 1) -> Self:
        """The posterior. The variance is learned, so there is no dispersion to allow for."""
        gap = sample.mean - self.centre
        kappa = self.kappa + sample.n
        rate = self.rate + (sample.m2 + self.kappa * sample.n / kappa * gap**2) / 2
        centre = self.centre + sample.n / kappa * gap
        shape = self.shape + sample.n / 2
        return type(self)(centre, kappa, shape, rate)

    def scaled(self, factor: float) -> Self:
        return type(self)(self.centre, self.kappa * factor, self.shape * factor, self.rate * factor)

    def below(self, value: ArrayLike) -> Floats:
        return floats(special.stdtr(2 * self.shape, (floats(value) - self.centre) / self._scale))

    def above(self, value: ArrayLike) -> Floats:
        return floats(special.stdtr(2 * self.shape, (self.centre - floats(value)) / self._scale))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(self.centre + self._scale * special.stdtrit(2 * self.shape, probability))

    def predictive(self, amount: float = 1, dispersion: float = 1) -> Any:
        """Student's t distribution of the total of `amount` values."""
        scale = self._scale.item() * (amount * (self.kappa.item() + amount)) ** 0.5
        return _scipy_stats().t(2 * self.shape.item(), amount * self.centre.item(), scale)
