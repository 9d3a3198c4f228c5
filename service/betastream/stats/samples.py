"""The sufficient statistics of a measure, kept as a mean and squared deviations so that large values lose nothing."""

from typing import NamedTuple, Self

import numpy as np

from betastream.stats.arrays import Floats, Ints, floats


class Sample(NamedTuple):
    """What is kept of each ad's observations of one measure."""

    exposure: Floats
    """For a count: how much of what it is counted per, such as clicks or hours, the ad has had."""
    n: Floats
    """The number of observations."""
    mean: Floats
    m2: Floats
    """The sum of squared deviations from the mean."""

    @classmethod
    def of(cls, values: list[float]) -> Self:
        """The sample of one ad that has these values, with one unit of exposure for each."""
        observed = floats(values)
        n = len(observed)
        mean = observed.mean()
        m2 = ((observed - mean) ** 2).sum()
        return cls(*floats([n, n, mean, m2]))


def pooled(parts: Floats, group: Ints, groups: int, by_exposure: bool = False) -> Floats:
    """Combine rows of (exposure, n, mean, m2) into one such row for each group.

    `group` gives each row's group as a number from 0. Means are weighted by n, or by exposure if `by_exposure` is set.
    A group's m2 is the sum of squares within its parts plus that between them, as in the analysis of variance.
    """
    exposure, n, mean, m2 = parts.T
    weight = exposure if by_exposure else n
    total_weight = np.bincount(group, weight, groups)
    # Sums are taken around one of the group's own means, so that large values keep their digits.
    pivot = np.zeros(groups)
    pivot[group[weight > 0]] = mean[weight > 0]
    offset = mean - pivot[group]
    mean_offset = np.bincount(group, weight * offset, groups) / np.where(total_weight > 0, total_weight, 1)
    pooled_m2 = np.bincount(group, m2 + weight * (offset - mean_offset[group]) ** 2, groups)
    pooled_exposure = np.bincount(group, exposure, groups)
    pooled_n = np.bincount(group, n, groups)
    return floats(np.column_stack([pooled_exposure, pooled_n, pivot + mean_offset, pooled_m2]))
