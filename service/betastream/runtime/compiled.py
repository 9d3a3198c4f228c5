"""Compiles a Python function to machine code, for the few loops that touch every byte."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """It is compiled at its first call, and kept on disk where that is possible. Its indexes are not checked.

    The copy on disk is renewed only when the function's own file changes, so it may use nothing from another file.
    """
    try:
        return cast(F, njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)(function))
    except RuntimeError:
        # No folder can be written, as in a container with a read-only file system.
        return cast(F, njit(nogil=True, _nrt=False, no_cfunc_wrapper=True)(function))
