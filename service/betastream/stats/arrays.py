"""Names for the NumPy arrays that pass between packages."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Objects: TypeAlias = NDArray[np.object_]
Rows: TypeAlias = Ints | Bools | slice
"""Whatever selects rows of an array: their numbers, a mask or a slice."""


def floats(values: Any) -> Floats:
    """The values as 64-bit floats. The statistics use floats, as products of large integers overflow silently."""
    return np.asarray(values, dtype=np.float64)


def objects(values: list[Any]) -> Objects:
    """A one-dimensional array of the Python objects themselves. `np.array` would pad strings to one width."""
    return np.fromiter(values, dtype=object, count=len(values))


def among(names: Objects, wanted: Collection[Any]) -> Bools:
    """For each name, whether it is one of `wanted`."""
    if not wanted:
        return np.zeros(len(names), dtype=bool)
    return np.fromiter(map(wanted.__contains__, names), dtype=bool, count=len(names))


def ranges(starts: Ints | int, sizes: Ints) -> Ints:
    """The numbers of several ranges, one range after another.

    >>> ranges(np.array([10, 0]), np.array([2, 3])).tolist()
    [10, 11, 0, 1, 2]
    """
    first_positions = np.cumsum(sizes) - sizes
    numbers: Ints = np.arange(sizes.sum()) + np.repeat(starts - first_positions, sizes)
    return numbers


def row_numbers(rows: Rows, size: int) -> Ints:
    """The numbers of the rows that `rows` selects among `size`."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(size))
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)


def rows_of_groups(group: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """The rows whose entry in the sorted `group` is among `wanted`, and for each the position of that in `wanted`.

    >>> [each.tolist() for each in rows_of_groups(np.array([0, 0, 2, 5]), np.array([5, 1, 0]))]
    [[3, 0, 1], [0, 2, 2]]
    """
    # With another type of integer, the search would first convert every entry of `group`.
    wanted = wanted.astype(group.dtype)
    starts = np.searchsorted(group, wanted)
    sizes = np.searchsorted(group, wanted, side="right") - starts
    return ranges(starts, sizes), np.repeat(np.arange(len(wanted), dtype=np.int32), sizes)
