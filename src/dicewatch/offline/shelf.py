"""Arrays put aside in a temporary file."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Ticket = tuple[int, list[tuple[np.dtype[Any], int]]]


class Shelf:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, arrays: Sequence[NDArray[Any]]) -> Ticket:
        start = self._file.seek(0, io.SEEK_END)
        for array in arrays:
            self._file.write(array.data)
        return start, [(array.dtype, array.nbytes) for array in arrays]

    def get(self, ticket: Ticket) -> list[NDArray[Any]]:
        start, shapes = ticket
        self._file.seek(start)
        return [np.frombuffer(bytearray(self._file.read(size)), dtype) for dtype, size in shapes]
