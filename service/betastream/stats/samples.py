"""The sufficient statistics of a measure, kept as a mean and squared deviations so that large values lose nothing."""

from typing import NamedTuple, Self

import numpy as np

from betastream.stats.arrays import Floats, Ints, floats


class Sample(NamedTuple):
    exposure: Floats
    n: Floats
    mean: Floats
    m2: Floats
    """The sum of squared deviations from the mean."""

    @classmethod
    def of(cls, values: list[float]) -> Self:
        """Of one ad, with one unit of exposure for each value."""
        each = floats(values)
        return cls(*floats([len(each), len(each), each.mean(), ((each - each.mean()) ** 2).sum()]))


def pooled(parts: Floats, group: Ints, groups: int, by_exposure: bool = False) -> Floats:
    """Rows of (exposure, n, mean, m2), combined by group. Means are weighted by n, or else by exposure."""
    exposure, n, mean, m2 = parts.T
    weight = exposure if by_exposure else n
    total = np.bincount(group, weight, groups)
    # Sums are taken around one of the group's own means.
    pivot = np.zeros(groups)
    pivot[group[weight > 0]] = mean[weight > 0]
    offset = mean - pivot[group]
    shift = np.bincount(group, weight * offset, groups) / np.where(total > 0, total, 1)
    spread = np.bincount(group, m2 + weight * (offset - shift[group]) ** 2, groups)
    return floats(
        np.column_stack([np.bincount(group, exposure, groups), np.bincount(group, n, groups), pivot + shift, spread])
    )
