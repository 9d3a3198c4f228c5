"""What every family of priors and posteriors offers, so that one set of flags serves them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from betastream.stats.arrays import Floats, Rows, floats


@dataclass(frozen=True, init=False)
class Belief(ABC):
    """A conjugate prior or posterior of one quantity, such as a CTR, for one ad or for an array of ads.

    A subclass declares its parameters as fields, and they are broadcast to one shape.
    """

    def __init__(self, *parameters: ArrayLike) -> None:
        arrays = [floats(parameter) for parameter in parameters]
        shapes = {array.shape for array in arrays}
        if len(shapes) > 1:
            arrays = list(np.broadcast_arrays(*arrays))
        field_names = self.__match_args__
        # A frozen dataclass refuses ordinary assignment, so the fields go straight into the instance's dictionary.
        vars(self).update(zip(field_names, arrays, strict=True))

    def __getitem__(self, rows: Rows | int) -> Self:
        """The distributions in these rows."""
        parameters = [array[rows] for array in vars(self).values()]
        return type(self)(*parameters)

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def strength(self) -> Floats:
        """The effective sample size: how many observations, or units of exposure, it counts for."""

    @abstractmethod
    def update(self, *observed: Any, **named: Any) -> Self:
        """The posterior after these observations, with this distribution as the prior."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """The distribution with the same centre and `factor` times the strength."""

    @abstractmethod
    def below(self, value: ArrayLike, /) -> Floats:
        """The probability that the quantity is below `value`: the cumulative distribution function."""

    @abstractmethod
    def above(self, value: ArrayLike, /) -> Floats:
        """The probability that it is above `value`: the survival function. A tiny one keeps its digits."""

    @abstractmethod
    def quantile(self, probability: ArrayLike) -> Floats:
        """The value that the quantity is below with this probability."""

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The equal-tailed credible interval."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def weight(self, observations: ArrayLike) -> Floats:
        """This prior's share in the posterior after that many observations: the shrinkage factor."""
        return self.strength / (self.strength + floats(observations))
