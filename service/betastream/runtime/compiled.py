"""Compiles a Python function to machine code, for the few loops that touch every byte."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])
# Without its runtime, Numba keeps no count of references to arrays, which would take four fifths of the time.
_OPTIONS: dict[str, Any] = {"nogil": True, "_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}


def compiled(function: F) -> F:
    """It is compiled at its first call, and kept on disk where that is possible.

    It cannot make arrays, and its indexes are not checked. The copy on disk is renewed only when the function's own
    file changes, so it may use nothing from another file.
    """
    try:
        return cast(F, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # No folder can be written, as in a container with a read-only file system.
        return cast(F, njit(**_OPTIONS)(function))
