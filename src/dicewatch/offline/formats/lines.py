"""Lines within a chunk of text that ends with a line feed."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Bytes, Integers


class Chunk(NamedTuple):
    text: bytes
    first_line: int
    bounds: Integers
    """Line i, with its line feed, is `text[bounds[i]:bounds[i + 1]]`."""

    @property
    def n_lines(self) -> int:
        return len(self.bounds) - 1

    def line(self, index: int) -> bytes:
        return self.text[self.bounds[index] : self.bounds[index + 1]]

    def without(self, n_lines: int) -> "Chunk":
        start = self.bounds[n_lines]
        return Chunk(self.text[start:], self.first_line + n_lines, self.bounds[n_lines:] - start)


def bytes_of(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


def positions_of(character: str, text: bytes) -> Integers:
    return np.flatnonzero(bytes_of(text) == ord(character))


def numbered(texts: Iterable[bytes]) -> Iterator[Chunk]:
    line = 1
    for text in texts:
        chunk = Chunk(text, line, np.append(0, positions_of("\n", text) + 1))
        line += chunk.n_lines
        yield chunk
