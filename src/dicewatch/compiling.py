"""The one place that hands functions to numba."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
lazy import numba
lazy from numba.core.runtime import rtsys

THREADS = min(os.process_cpu_count() or 1, 4)
"""How many to run kernels on at once."""

_ROOT = Path(__file__).parent
_interpreting = False


def interpret() -> None:
    """Leave every kernel imported from now on as plain Python.

    Loading numba takes longer than a small job does without it. The results are the same.
    """
    global _interpreting
    _interpreting = True
    np.seterr(over="ignore")  # hashes wrap around on purpose


def _imports(source: Path) -> list[Path]:
    """The package's own modules that a file imports. Not the lazy ones, which numba could not call."""
    modules = re.findall(rb"^from %s\.([\w.]+) import" % _ROOT.name.encode(), source.read_bytes(), re.M)
    return [_ROOT / f"{module.decode().replace('.', '/')}.py" for module in modules]


@cache
def _digest_with_imports(source: Path) -> bytes:
    digests = (_digest_with_imports(module) for module in _imports(source) if module.exists())
    return hashlib.sha256(source.read_bytes() + b"".join(digests)).digest()


def _compile[Function: Callable[..., Any]](function: Function, inline: str) -> Function:
    if _interpreting:
        return function

    # No fastmath: a replay on another machine must give the same bits.
    kernel = numba.njit(nogil=True, error_model="numpy", inline=inline, no_cfunc_wrapper=True)(function)
    if kernel is not function:  # as it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no folder is writable, so every start compiles
            kernel.enable_caching()
            # numba watches only a kernel's own file. After an upgrade it would keep old steps from its imports.
            source = Path(function.__code__.co_filename)
            kernel._cache._cache_file._source_stamp = _digest_with_imports(source)
            kernel._cache.load_overload = partial(_load_machine_code, kernel._cache)
    return cast(Function, kernel)


def _load_machine_code(store: Any, signature: Any, context: Any) -> Any:
    """numba would first import all of its compiler, which takes longer than loading every kernel does."""
    rtsys.initialize(context)
    return store._load_overload(signature, context)


def is_yet_to_be_cached(kernel: Any) -> bool:
    """Whether there is a folder for its machine code, and none there."""
    file = getattr(getattr(kernel, "_cache", None), "_cache_file", None)
    return file is not None and not file._load_index()


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, and keep the machine code on disk if any folder for it is writable."""
    return _compile(function, "never")


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a step that a compiled loop calls once a roll."""
    return _compile(function, "always")


def when_interpreted[Function: Callable[..., Any]](plain: Function) -> Callable[[Function], Function]:
    """Puts a slice in place of a loop, which numba wants but plain Python is slow at."""
    return lambda kernel: plain if _interpreting else kernel


def borrowing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a kernel that only reads and writes the arrays it is given, and makes none.

    numba otherwise counts references, atomically, each time an array is passed to an inlined step. That
    takes ten times as long as a Viterbi step.
    """
    kernel = compiled(function)
    getattr(kernel, "targetoptions", {}).update(_nrt=False, forceinline=True)  # a plain function has none
    return kernel
