"""The kinds of array that the kernels pass around."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Cursors = NDArray[np.int32]
# Symbols and back-pointers, in the smallest unsigned type that holds them.
Indices = NDArray[np.unsignedinteger[Any]]
# Only its length counts: the number of states.
Width = tuple[int, ...] | Bytes

_MOST_UNROLLED = 64


def width_of(n_states: int) -> Width:
    """A tuple's length is part of its type, so a kernel is compiled for it with its loops unrolled."""
    return (0,) * n_states if n_states <= _MOST_UNROLLED else np.zeros(n_states, np.uint8)


def index_type(count: int) -> np.dtype[Any]:
    return np.min_scalar_type(count - 1)


class Packed(NamedTuple):
    """Many sequences end to end: number `k` is `values[offsets[k] : offsets[k + 1]]`."""

    values: Indices
    offsets: Integers

    def longest(self) -> int:
        return int((self.offsets[1:] - self.offsets[:-1]).max(initial=0))

    def split(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Cut an array that has a row for each value into a view for each sequence."""
        return [rows[first:end] for first, end in pairwise(self.offsets.tolist())]
