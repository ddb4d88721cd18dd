"""Values put aside in a temporary file."""

import io
import pickle
from typing import IO, Generic, TypeVar

Value = TypeVar("Value")


class SpillFile(Generic[Value]):
    """The file must be this process's own."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, value: Value) -> int:
        """Returns the position to get it from."""
        position = self._file.seek(0, io.SEEK_END)
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        return position

    def get(self, position: int) -> Value:
        self._file.seek(position)
        value: Value = pickle.load(self._file)
        return value
