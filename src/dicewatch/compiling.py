"""The one place that hands functions to numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_interpreting = False


def interpret() -> None:
    """Leave every kernel imported from now on as plain Python.

    Loading numba takes longer than a small job does without it. The results are the same.
    """
    global _interpreting
    _interpreting = True
    np.seterr(over="ignore")  # hashes wrap around on purpose


def _compile(function: Function, inline: str) -> Function:
    if _interpreting:
        return function
    import numba

    # No fastmath: a replay on another machine must give the same bits.
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", inline=inline)(function))


def compiled(function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk."""
    return _compile(function, "never")


def inlined(function: Function) -> Function:
    """Like `compiled`, for a step that a compiled loop calls once a roll."""
    return _compile(function, "always")


def borrowing(function: Function) -> Function:
    """Like `compiled`, for a kernel that only reads and writes the arrays it is given, and makes none.

    numba otherwise counts references, atomically, each time an array is passed to an inlined step. That
    takes ten times as long as a Viterbi step.
    """
    kernel = compiled(function)
    getattr(kernel, "targetoptions", {}).update(_nrt=False, forceinline=True)  # a plain function has none
    return kernel
