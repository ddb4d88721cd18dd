"""Arithmetic on many members at once, written so that it is quick both compiled and in plain Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined

Singles = NDArray[np.float32]
Halves = NDArray[np.uint16]
"""The upper halves of float32s (bfloat16). Rounding is down, so it can only lose evidence."""


def _each(count: int) -> Any:
    return range(count)


def _all_at_once(count: int) -> Any:
    return (slice(count),)


# In `for member in lanes(n)`, numba makes vector instructions of the loop, and Python runs it once on arrays.
lanes = _all_at_once if inlined(_each) is _each else inlined(_each)


@inlined
def to_half(value: Any) -> Any:
    return np.uint16(np.float32(value).view(np.uint32) >> np.uint32(16))


@inlined
def from_half(half: Any) -> Any:
    return np.uint32(np.uint32(half) << np.uint32(16)).view(np.float32)


@inlined
def sum_in_place(parts: Singles) -> float:
    """In a fixed order, so that every machine gives the same bits. Overwrites `parts`."""
    count = len(parts)
    while count > 16:
        half = count >> 1
        upper = parts[count - half :]
        for part in lanes(half):
            parts[part] += upper[part]
        count -= half
    total = np.float64(0)
    for part in range(count):
        total += parts[part]
    return total
