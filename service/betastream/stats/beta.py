"""Beta distributions over a CTR: priors and posteriors alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from betastream.stats.arrays import Floats, floats
from betastream.stats.belief import Belief


@dataclass(frozen=True, init=False)
class Beta(Belief):
    """One Beta distribution, or an array of them. It is the conjugate prior of binomial clicks.

    >>> round(float(Beta(1, 99).update(clicks=2, impressions=5).mean), 5)
    0.02857
    """

    alpha: Floats
    beta: Floats

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        super().__init__(alpha, beta)

    @property
    def strength(self) -> Floats:
        return self.alpha + self.beta

    @property
    def mean(self) -> Floats:
        return self.alpha / self.strength

    @property
    def sd(self) -> Floats:
        """The standard deviation."""
        return floats(np.sqrt(self.alpha * self.beta / (self.strength + 1)) / self.strength)

    @property
    def mode(self) -> Floats:
        """The most likely CTR. It is NaN where the density has no single peak: flat, or rising at both ends."""
        # If neither shape is above 1, the only possible peak is an end at which the density is infinite.
        infinite_at_0 = self.alpha < 1
        infinite_at_1 = self.beta < 1
        mode = np.full(self.alpha.shape, np.nan)
        mode[infinite_at_0 & ~infinite_at_1] = 0
        mode[infinite_at_1 & ~infinite_at_0] = 1
        # Everywhere else the mode is (alpha - 1) / (alpha + beta - 2), with neither part below 0.
        alpha_excess = np.maximum(self.alpha - 1, 0)
        total_excess = alpha_excess + np.maximum(self.beta - 1, 0)
        return floats(np.divide(alpha_excess, total_excess, out=mode, where=total_excess > 0))

    def update(self, clicks: ArrayLike, impressions: ArrayLike) -> Self:
        """The posterior. Clicks beyond the impressions are not evidence."""
        counted = np.minimum(floats(clicks), floats(impressions))
        return type(self)(self.alpha + counted, self.beta + (floats(impressions) - counted))

    def scaled(self, factor: float) -> Self:
        return type(self)(self.alpha * factor, self.beta * factor)

    def pull(self, clicks: ArrayLike, impressions: ArrayLike) -> Floats:
        """How far this prior moves the estimate from the raw CTR; 0 without impressions."""
        shown = floats(impressions)
        was_shown = shown > 0
        raw_ctr = np.minimum(floats(clicks), shown) / np.where(was_shown, shown, 1)
        raw_ctr = np.where(was_shown, raw_ctr, self.mean)
        return floats(self.weight(shown) * (self.mean - raw_ctr))

    def below(self, rate: ArrayLike) -> Floats:
        return floats(special.betainc(self.alpha, self.beta, rate))

    def above(self, rate: ArrayLike) -> Floats:
        return floats(special.betaincc(self.alpha, self.beta, rate))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(special.betaincinv(self.alpha, self.beta, probability))
