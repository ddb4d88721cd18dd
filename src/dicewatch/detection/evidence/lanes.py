"""Arithmetic on many members at once, written so that it is quick both compiled and in plain Python."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined, when_interpreted

Singles = NDArray[np.float32]
Halves = NDArray[np.uint16]
"""The upper halves of float32s (bfloat16). Rounding is down, so it can only lose evidence."""


def _all_at_once(count: int) -> Any:
    return (slice(count),)


@when_interpreted(_all_at_once)
@inlined
def lanes(count: int) -> Any:
    """In `for member in lanes(n)`, numba makes vector instructions of the loop, and Python runs it once on arrays."""
    return range(count)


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
