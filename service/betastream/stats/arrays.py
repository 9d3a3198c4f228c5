"""Names for the NumPy arrays that pass between packages."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[np.object_]
Rows: TypeAlias = Ints | Bools | slice


def floats(values: Any) -> Floats:
    """Integers overflow silently in products of large counts, so the statistics work in floats."""
    return np.asarray(values, dtype=np.float64)


def objects(values: list[Any]) -> Objects:
    return np.fromiter(values, dtype=object, count=len(values))


def among(names: Objects, wanted: Collection[str]) -> Bools:
    return np.fromiter(map(wanted.__contains__, names), bool, len(names)) if wanted else np.zeros(len(names), bool)
