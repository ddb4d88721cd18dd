"""Lines within a chunk of text that ends with a line feed."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from dicewatch.events.columns import Bytes, Integers


class Chunk:
    def __init__(self, text: bytes, first_line: int) -> None:
        self.text = text
        self.first_line = first_line
        self.n_lines = int(np.count_nonzero(bytes_of(text) == ord("\n")))  # faster than `bytes.count`

    @cached_property
    def bounds(self) -> Integers:
        """Line i, with its line feed, is `text[bounds[i]:bounds[i + 1]]`."""
        return np.append(0, positions_of("\n", self.text) + 1)

    def line(self, index: int) -> bytes:
        if index == 0:  # spares finding all the bounds
            return self.text[: self.text.index(b"\n") + 1]
        return self.text[self.bounds[index] : self.bounds[index + 1]]

    def without(self, n_lines: int) -> "Chunk":
        return Chunk(self.text[self.bounds[n_lines] :], self.first_line + n_lines)


def bytes_of(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


def positions_of(character: str, text: bytes) -> Integers:
    return np.flatnonzero(bytes_of(text) == ord(character))


def numbered(texts: Iterable[bytes]) -> Iterator[Chunk]:
    line = 1
    for text in texts:
        chunk = Chunk(text, line)
        line += chunk.n_lines
        yield chunk
