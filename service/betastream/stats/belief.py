"""What every family of priors and posteriors offers, so that one set of flags serves them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from betastream.stats.arrays import Floats, Rows, floats


@dataclass(frozen=True, init=False)
class Belief(ABC):
    """One distribution, or an array of them. A subclass declares its parameters as fields."""

    def __init__(self, *parameters: ArrayLike) -> None:
        arrays = list(map(floats, parameters))
        if len({array.shape for array in arrays}) > 1:
            arrays = list(np.broadcast_arrays(*arrays))
        vars(self).update(zip(self.__match_args__, arrays, strict=True))

    def __getitem__(self, rows: Rows | int) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    @property
    @abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abstractmethod
    def strength(self) -> Floats:
        """Its worth, in observations or in units of exposure."""

    @abstractmethod
    def update(self, *observed: Any, **named: Any) -> Self:
        """The posterior."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """With the same centre, at another strength."""

    @abstractmethod
    def below(self, value: ArrayLike, /) -> Floats: ...

    @abstractmethod
    def above(self, value: ArrayLike, /) -> Floats: ...

    @abstractmethod
    def quantile(self, probability: ArrayLike) -> Floats: ...

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The equal-tailed credible interval."""
        return self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)

    def weight(self, observations: ArrayLike) -> Floats:
        """This prior's share in the posterior."""
        return self.strength / (self.strength + floats(observations))
