"""A text as chunks of numbered lines, without the blank ones."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Bytes, Integers
from dicewatch.offline.formats.source import Source, last_line_end

SPACES = b" \t\r\n"
_MOST_LINES = 1 << 18  # each may be a bad row, which takes far more memory than its text


class Chunk(NamedTuple):
    text: bytes
    bounds: Integers
    """Line i, with its line feed, is `text[bounds[i]:bounds[i + 1]]`."""
    numbers: Integers
    """Each line's in the file, from 1."""

    @property
    def n_lines(self) -> int:
        return len(self.numbers)

    def line(self, index: int) -> bytes:
        return self.text[self.bounds[index] : self.bounds[index + 1]]

    def slice(self, start: int, stop: int) -> Chunk:
        bounds = self.bounds[start : stop + 1]
        return Chunk(self.text[bounds[0] : bounds[-1]], bounds - bounds[0], self.numbers[start:stop])


def bytes_of(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


def positions_of(character: str, text: bytes) -> Integers:
    return np.flatnonzero(bytes_of(text) == ord(character))


def among(characters: bytes, data: Bytes) -> np.ndarray:
    table = np.zeros(256, bool)
    table[bytes_of(characters)] = True
    return table[data]


def numbered(
    source: Source, filler: bytes = SPACES, last_end: Callable[[bytes], int] = last_line_end
) -> Iterator[Chunk]:
    """A line of nothing but `filler` is blank. A chunk ends only where `last_end` allows."""
    line = 1
    for text in source.chunks(last_end):
        ends = positions_of("\n", text) + 1
        chunk = _without_blanks(Chunk(text, np.append(0, ends), np.arange(line, line + len(ends))), filler)
        line += len(ends)
        while chunk.n_lines > _MOST_LINES:
            cut = int(chunk.bounds.searchsorted(last_end(chunk.text[: chunk.bounds[_MOST_LINES]]) + 1))
            yield chunk.slice(0, cut)
            chunk = chunk.slice(cut, chunk.n_lines)
        if chunk.n_lines:
            yield chunk


def _without_blanks(chunk: Chunk, filler: bytes) -> Chunk:
    data, starts = bytes_of(chunk.text), chunk.bounds[:-1]
    if not among(filler, data[starts]).any():
        return chunk
    filled = np.logical_or.reduceat(~among(filler, data), starts)
    if filled.all():
        return chunk
    lengths = np.diff(chunk.bounds)
    text = data[np.repeat(filled, lengths)].tobytes()
    return Chunk(text, np.append(0, np.cumsum(lengths[filled])), chunk.numbers[filled])
