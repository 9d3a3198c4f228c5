"""For each kind of measure: its default prior, how far the data break its model, and what counts as evidence.

A default prior is learned by empirical Bayes. It is centred on all ads and counts for a few observations at most.
Its strength comes by the method of moments from the raw spread of the ads' means, sampling noise and all, so it errs
on the weak side. Every figure scales with the unit.

Overdispersion is handled as in quasi-likelihood: the dispersion is the variance of the data over the variance that
the model implies, and each observation counts for 1 / dispersion.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betastream.stats.arrays import Floats, floats
from betastream.stats.families import Family, GammaExponential, GammaPoisson, Normal, NormalInverseGamma
from betastream.stats.samples import Sample

# A default prior's effective sample size lies in this range, unless a model sets its own minimum.
_MIN_PRIOR_SIZE = 0.05
_MAX_PRIOR_SIZE = 4.0
_ADS_PER_PRIOR_OBSERVATION = 4
# A dispersion up to this is taken for 1, however precisely it is known.
_MAX_IGNORED_DISPERSION = 1.2
# One wild value must not widen every other ad, so an ad's dispersion is pooled as at most this many times the median.
_MAX_DISPERSION_OVER_MEDIAN = 5
# This floor keeps a standard error finite where there are no data.
_MIN_PRECISION = 1e-9


class Typical(NamedTuple):
    """What all ads together say about a measure. It is stored in Redis under these field names."""

    centre: float
    """The centre of the default prior."""
    worth: float
    """The default prior's effective sample size, in events."""
    variance: float = 1
    """For a value: the typical variance within one ad."""
    steadiness: float = 1
    """For a value: the shape of the inverse-gamma prior of an ad's variance. It is higher where ads are more alike."""
    dispersion: float = 1
    """The pooled dispersion of all ads, or 1 if it is not significantly above 1."""


def _prior_sample_size(
    within_variance: float, between_variance: float, ads: int, minimum: float = _MIN_PRIOR_SIZE
) -> float:
    """A default prior's effective sample size: the variance of one observation over that between ads, within limits."""
    # A lone ad's default is its own data, so the maximum grows with the number of ads.
    maximum = min(_MAX_PRIOR_SIZE, max(ads / _ADS_PER_PRIOR_OBSERVATION, minimum))
    # Comparing before dividing also covers ads that do not differ at all.
    if within_variance >= maximum * between_variance:
        return maximum
    return max(within_variance / between_variance, minimum)


def _significant_dispersion(dispersion: Floats, standard_error: Floats) -> Floats:
    """The dispersion where it is over two standard errors above 1 and large enough to matter, and 1 elsewhere."""
    threshold = np.maximum(1 + 2 * standard_error, _MAX_IGNORED_DISPERSION)
    return floats(np.where(dispersion > threshold, dispersion, 1))


def _poisson_dispersion_precision(degrees_of_freedom: Floats, events: Floats) -> Floats:
    """The inverse of the variance of a dispersion that is estimated from Poisson counts, 2 / freedom + 1 / events."""
    return degrees_of_freedom * events / np.maximum(2 * events + degrees_of_freedom, 1)


class Model(ABC):
    """What differs between the kinds of measure. Every `Sample` that it takes has one entry per ad."""

    @abstractmethod
    def _typical(self, sample: Sample) -> Typical:
        """Everything that `learn` returns except the dispersion."""

    @abstractmethod
    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        """Each ad's variance over the model's, and that figure's precision (1 / variance) where the model holds."""

    @abstractmethod
    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        """The prior that all ads share: the one `stated` in the settings, or else the default from `typical`."""

    def size(self, sample: Sample) -> Floats:
        """How much data each ad has, in the unit of a prior's strength."""
        return sample.n

    def scale(self, posterior: Family, typical: Typical) -> Floats:
        """What a shift of each ad's mean is measured against."""
        return np.fmax(posterior.mean, typical.centre)

    def events_per_unit(self, scale: Floats) -> Floats:
        """How many events one unit of `size` is expected to bring."""
        return np.ones_like(scale)

    def learn(self, sample: Sample) -> Typical:
        """Learn the default prior from all ads, and pool their dispersions by inverse-variance weighting."""
        raw, precision = self._raw_dispersion(sample)
        total_precision = max(precision.sum(), _MIN_PRECISION)
        if precision.any():
            median = float(np.median(raw[precision > 0]))
            raw = np.minimum(raw, _MAX_DISPERSION_OVER_MEDIAN * max(median, 1))
        weighted_mean = floats((raw * precision).sum() / total_precision)
        standard_error = floats(total_precision**-0.5)
        dispersion = _significant_dispersion(weighted_mean, standard_error)
        return self._typical(sample)._replace(dispersion=dispersion.item())

    def dispersion(self, sample: Sample, typical: Typical) -> Floats:
        """Each ad's dispersion: its own if significant, and at least that of all ads unless its data rule that out."""
        raw, precision = self._raw_dispersion(sample)
        standard_error = np.maximum(precision, _MIN_PRECISION) ** -0.5
        # The standard error is that at a dispersion of 1, and grows in proportion to the true dispersion.
        typical_is_plausible = raw + 3 * standard_error * typical.dispersion > typical.dispersion
        shared = np.where(typical_is_plausible, typical.dispersion, 1)
        return np.maximum(_significant_dispersion(raw, standard_error), shared)


@dataclass(frozen=True)
class Count(Model):
    """Events per click or per impression, in the gamma-Poisson model."""

    on_exposure: bool = False
    """Whether the counts come on the units of exposure themselves, as a field of each click."""

    def _typical(self, sample: Sample) -> Typical:
        exposed = sample.exposure > 0
        if not exposed.any():
            return Typical(centre=1, worth=0.5)
        dispersion = np.maximum(self._raw_dispersion(sample)[0], 1)
        exposure = (sample.exposure / dispersion)[exposed]
        events = (sample.n * sample.mean / dispersion)[exposed]
        centre = (events.sum() + 0.5) / exposure.sum()
        between_variance = np.average((events / exposure - centre) ** 2, weights=exposure)
        # A Gamma's shape is its squared mean over its variance.
        shape = _prior_sample_size(centre**2, between_variance, len(events), minimum=0.5)
        return Typical(centre=float(centre), worth=shape)

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        events = sample.n * sample.mean
        sum_of_squares = sample.m2 + events * sample.mean
        if self.on_exposure:
            # Each unit of exposure has one count, which may be 0, so the squares are taken around their mean.
            sum_of_squares = sum_of_squares - events**2 / np.maximum(sample.exposure, 1)
            degrees_of_freedom = np.maximum(sample.exposure - 1, 0)
        else:
            degrees_of_freedom = np.maximum(sample.n - 1, 0)
        dispersion = np.maximum(sum_of_squares, 0) / np.maximum(events, 1)
        return dispersion, _poisson_dispersion_precision(degrees_of_freedom, events)

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if stated:
            return GammaPoisson(stated["shape"], stated["rate"])
        return GammaPoisson(typical.worth, typical.worth / typical.centre)

    def size(self, sample: Sample) -> Floats:
        return sample.exposure

    def events_per_unit(self, scale: Floats) -> Floats:
        return scale


class CountPerStatedExposure(Count):
    """A count whose events each state their own exposure, such as errors in a session of so many hours.

    Its stored mean and m2 are those of each event's rate, weighted by its exposure. Use `as_counts` first.
    """

    @staticmethod
    def as_counts(sample: Sample) -> Sample:
        """Turn the stored mean rate into the mean count of an event, so that n · mean is the total as for any count."""
        return sample._replace(mean=sample.mean * sample.exposure / np.maximum(sample.n, 1))

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        events = sample.n * sample.mean
        degrees_of_freedom = np.maximum(sample.n - 1, 0)
        pearson_chi_square = sample.m2 * sample.exposure / np.maximum(events, 1)
        dispersion = pearson_chi_square / np.maximum(degrees_of_freedom, 1)
        return dispersion, _poisson_dispersion_precision(degrees_of_freedom, events)


class Duration(Model):
    """Lengths of time, in the gamma-exponential model. The default prior is centred on the ads' geometric mean."""

    def _typical(self, sample: Sample) -> Typical:
        log_means = np.log(sample.mean[sample.mean > 0])
        if not len(log_means):
            return Typical(centre=1, worth=_MIN_PRIOR_SIZE)
        geometric_mean = float(np.exp(log_means.mean()))
        # Both variances are relative to the squared mean, and that of one exponential observation is 1.
        shape = _prior_sample_size(1, log_means.var(), len(log_means))
        return Typical(centre=geometric_mean, worth=shape)

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        degrees_of_freedom = np.where(sample.mean > 0, np.maximum(sample.n - 1, 0), 0)
        # An exponential distribution's variance is its squared mean. The floor keeps the division finite.
        dispersion = sample.m2 / np.maximum(degrees_of_freedom * sample.mean**2, 1e-200)
        return dispersion, degrees_of_freedom / 4

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if stated:
            return GammaExponential(stated["shape"], stated["rate"])
        return GammaExponential(typical.worth, typical.worth * typical.centre)


@dataclass(frozen=True)
class Value(Model):
    """Numbers of either sign, in the normal model if `sigma` is known and the normal-inverse-gamma model if not."""

    sigma: float | None = None
    """The standard deviation of one value."""

    def _typical(self, sample: Sample) -> Typical:
        means = sample.mean[sample.n > 0]
        if not len(means):
            return Typical(centre=0, worth=_MIN_PRIOR_SIZE, variance=(self.sigma or 1) ** 2, steadiness=_MIN_PRIOR_SIZE)
        varied = (sample.n > 1) & (sample.m2 > 0)
        log_variances = np.log(sample.m2[varied] / (sample.n[varied] - 1))
        if len(log_variances):
            variance = float(np.exp(log_variances.mean()))
            variance_shape = min(_prior_sample_size(1, log_variances.var(), len(log_variances)), 1)
        else:
            # No ad's values vary yet, so the first of these that is not 0 stands in for their variance.
            variance = float(means.var() or means[0] ** 2 or 1)
            variance_shape = _MIN_PRIOR_SIZE
        within_variance = self.sigma**2 if self.sigma else variance
        prior_size = _prior_sample_size(within_variance, means.var(), len(means), minimum=1e-9)
        return Typical(centre=float(means.mean()), worth=prior_size, variance=variance, steadiness=variance_shape)

    def _raw_dispersion(self, sample: Sample) -> tuple[Floats, Floats]:
        if not self.sigma:
            # The model learns the variance, so the data cannot vary more than it says.
            return np.zeros_like(sample.m2), np.zeros_like(sample.m2)
        degrees_of_freedom = np.maximum(sample.n - 1, 0)
        dispersion = sample.m2 / np.maximum(degrees_of_freedom, 1) / self.sigma**2
        return dispersion, degrees_of_freedom / 2

    def prior(self, typical: Typical, stated: dict[str, float] | None) -> Family:
        if self.sigma and stated:
            return Normal(stated["mean"], stated["sd"], self.sigma)
        if self.sigma:
            return Normal(typical.centre, self.sigma / typical.worth**0.5, self.sigma)
        if stated:
            return NormalInverseGamma(stated["mean"], stated["strength"], stated["shape"], stated["rate"])
        variance_shape = typical.steadiness
        return NormalInverseGamma(typical.centre, typical.worth, variance_shape, variance_shape * typical.variance)

    def scale(self, posterior: Family, typical: Typical) -> Floats:
        """The size of the mean or, since a mean may be near 0, the standard deviation if that is larger."""
        sd = self.sigma or typical.variance**0.5
        return np.maximum(np.abs(posterior.mean), sd)
