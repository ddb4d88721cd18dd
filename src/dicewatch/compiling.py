"""The one place that hands functions to numba."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

THREADS = min(os.cpu_count() or 1, 4)
"""How many to run kernels on at once."""

_interpreting = False


def interpret() -> None:
    """Leave every kernel imported from now on as plain Python.

    Loading numba takes longer than a small job does without it. The results are the same.
    """
    global _interpreting
    _interpreting = True
    np.seterr(over="ignore")  # hashes wrap around on purpose


@cache
def _digest_of_sources() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


def _compile(function: Function, inline: str) -> Function:
    if _interpreting:
        return function
    import numba

    # No fastmath: a replay on another machine must give the same bits.
    kernel = numba.njit(cache=True, nogil=True, error_model="numpy", inline=inline)(function)
    if kernel is not function:  # as it is under NUMBA_DISABLE_JIT
        # numba watches only a kernel's own file. After an upgrade it would keep old steps from the others.
        kernel._cache._cache_file._source_stamp = _digest_of_sources()
    return cast(Function, kernel)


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
