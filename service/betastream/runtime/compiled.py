"""Compiles a Python function to machine code, for the few loops that touch every byte."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
# Without its runtime, Numba keeps no count of references to arrays, which would take four fifths of the time.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}
# Numba would compile a function anew for each type of number, and even for each constant, that it is given.
int64: Any = np.int64


def compiled(function: F) -> F:
    """It is compiled at its first call, and kept on disk where that is possible.

    It cannot make arrays, and its indexes are not checked. The copy on disk is renewed only when the function's own
    file changes, so it may use nothing from another file but this one.
    """
    try:
        return cast(F, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # No folder can be written, as in a container with a read-only file system.
        return cast(F, njit(**_OPTIONS)(function))


@compiled
def byte_at(data: NDArray[np.uint8], at: int) -> int:
    """`data[at]`, without the test for a negative index."""
    byte: int = int64(data[np.uint64(at)])
    return byte


@compiled
def word_at(data: NDArray[np.uint8], at: int, length: int) -> int:
    """The next `length` bytes as one number, or the next eight if that is more. It always reads eight, at once."""
    word = 0
    for position in range(8):
        word |= byte_at(data, at + position) << (8 * position)
    return word if length >= 8 else word & ((1 << (8 * length)) - 1)
