"""Values put aside in a temporary file."""

import io
import pickle
import tempfile
from typing import IO

from dicewatch.offline.formats.source import temporary_file

_MOST_IN_MEMORY = 1 << 24


class SpooledFile(tempfile.SpooledTemporaryFile[bytes]):
    """In memory while it is small, and then a `temporary_file`."""

    _file: IO[bytes]

    def __init__(self) -> None:
        super().__init__(_MOST_IN_MEMORY)

    def rollover(self) -> None:
        if isinstance(memory := self._file, io.BytesIO):
            self._file = temporary_file()
            self._file.write(memory.getbuffer())
            self._file.seek(memory.tell())


class SpillFile[Value]:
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
