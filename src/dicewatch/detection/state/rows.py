"""Arrays that gain rows."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

# From 32 MiB on, glibc always maps fresh pages. A smaller array may be cut from the heap, where its spare
# rows are resident and it leaves a hole once outgrown.
_SMALL_BYTES, _MAPPED_BYTES = 2**20, 2**25
_LEAP_BYTES = 2**29  # up to here growth is steep, since a copy costs more than untouched address space


def with_room[Array: NDArray[Any]](array: Array, n_rows: int) -> Array:
    """The array, or a longer copy that ends in zeros. Those take no memory until they are written."""
    if n_rows <= len(array):
        return array
    n_rows, row_bytes = max(n_rows, len(array) * 3 // 2), array.itemsize * math.prod(array.shape[1:])
    if n_rows * row_bytes > _SMALL_BYTES:
        size = min(max(8 * array.nbytes, _MAPPED_BYTES), _LEAP_BYTES)
        n_rows = max(n_rows, size // row_bytes + 1)
    longer = np.zeros((n_rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(Array, longer)


def blocks[Array: NDArray[Any]](array: Array, n_rows: int) -> Iterator[Array]:
    """Views, so that work on a large array needs no large temporary one."""
    return (cast(Array, array[first : first + n_rows]) for first in range(0, len(array), n_rows))
