"""Arrays that gain rows."""

from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = TypeVar("Array", bound=NDArray[Any])


def with_room(array: Array, n_rows: int) -> Array:
    """The array, or a longer copy that ends in zeros. Those take no memory until they are written."""
    if n_rows <= len(array):
        return array
    longer = np.zeros((max(n_rows, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return cast(Array, longer)


def blocks(array: Array, n_rows: int) -> Iterator[Array]:
    """Views, so that work on a large array needs no large temporary one."""
    return (cast(Array, array[first : first + n_rows]) for first in range(0, len(array), n_rows))
