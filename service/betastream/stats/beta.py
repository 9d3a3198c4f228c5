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
    """One distribution, or an array of them.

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
        return floats(np.sqrt(self.alpha * self.beta / (self.strength + 1)) / self.strength)

    @property
    def mode(self) -> Floats:
        """NaN where the density has no single peak: flat, or rising at both ends."""
        rise, fall = np.maximum(self.alpha - 1, 0), np.maximum(self.beta - 1, 0)
        edge = np.where(self.alpha < 1, np.where(self.beta < 1, np.nan, 0), np.where(self.beta < 1, 1, np.nan))
        return floats(np.divide(rise, rise + fall, out=edge, where=rise + fall > 0))

    def update(self, clicks: ArrayLike, impressions: ArrayLike) -> Self:
        """The posterior. Clicks beyond the impressions are not evidence."""
        counted = np.minimum(floats(clicks), floats(impressions))
        return type(self)(self.alpha + counted, self.beta + (floats(impressions) - counted))

    def scaled(self, factor: float) -> Self:
        return type(self)(self.alpha * factor, self.beta * factor)

    def pull(self, clicks: ArrayLike, impressions: ArrayLike) -> Floats:
        """How far this prior moves the estimate from the raw CTR; 0 without impressions."""
        shown = floats(impressions)
        raw = np.where(shown > 0, np.minimum(floats(clicks), shown) / np.where(shown > 0, shown, 1), self.mean)
        return floats(self.weight(shown) * (self.mean - raw))

    def below(self, rate: ArrayLike) -> Floats:
        return floats(special.betainc(self.alpha, self.beta, rate))

    def above(self, rate: ArrayLike) -> Floats:
        return floats(special.betaincc(self.alpha, self.beta, rate))

    def quantile(self, probability: ArrayLike) -> Floats:
        return floats(special.betaincinv(self.alpha, self.beta, probability))
