"""Roll events as columns, so that nothing after the parser makes an object per roll."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import compiled, inlined

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]

NO_SEQ = -(2**63)


@dataclass(frozen=True, slots=True)
class Ragged:
    """A column of byte strings: row i is `data[offsets[i]:offsets[i + 1]]`, and `offsets[0]` is 0.

    Both arrays are contiguous and writable, because numba compiles anew for any other kind.
    """

    data: Bytes
    offsets: Integers

    @classmethod
    def of_lengths(cls, data: Bytes, lengths: NDArray[np.integer]) -> Self:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(data, offsets)

    @classmethod
    def of_bytes(cls, rows: Sequence[bytes]) -> Self:
        return cls.of_lengths(np.frombuffer(bytearray().join(rows), np.uint8), _lengths(rows))

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> Self:
        """The texts in UTF-8. Raises TypeError if one is not text."""
        data = np.frombuffer(bytearray("".join(texts), "utf-8"), np.uint8)
        column = cls.of_lengths(data, _lengths(texts))
        if column.offsets[-1] == len(data):
            return column
        character_starts = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
        return cls(data, character_starts[column.offsets])

    @classmethod
    def concatenate(cls, columns: Sequence[Self]) -> Self:
        data = np.concatenate([column.data for column in columns])
        return cls.of_lengths(data, np.concatenate([column.lengths() for column in columns]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def text(self, row: int) -> str:
        return self[row].decode()

    def lengths(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Integers) -> Self:
        return type(self)(*_take(self.data, self.offsets, rows))

    def slice(self, start: int, stop: int) -> Self:
        offsets = self.offsets[start : stop + 1]
        return type(self)(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def hashes(self) -> Hashes:
        """The same on every machine and in every release: stored state depends on it."""
        return _hashes(self.data, self.offsets)


@dataclass(frozen=True, slots=True)
class Events:
    """Throws that passed every check, one a row."""

    gamblers: Ragged
    """UTF-8. An unrated player is already `table:<table_id>`."""
    tables: Ragged
    faces: Ragged
    """A byte a die, counted from 0. A void event has none."""
    times: Integers
    """Unix milliseconds."""
    seqs: Integers
    """NO_SEQ unless the event gave both `seq` and `ts`."""

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[str, str, Sequence[int], int]]) -> Self:
        """From (gambler, table, faces counted from 0, time)."""
        return cls(
            Ragged.of_texts([row[0] for row in rows]),
            Ragged.of_texts([row[1] for row in rows]),
            Ragged.of_bytes([bytes(list(row[2])) for row in rows]),
            np.array([row[3] for row in rows], np.int64),
            np.full(len(rows), NO_SEQ),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        return cls(
            Ragged.concatenate([batch.gamblers for batch in batches]),
            Ragged.concatenate([batch.tables for batch in batches]),
            Ragged.concatenate([batch.faces for batch in batches]),
            np.concatenate([batch.times for batch in batches]),
            np.concatenate([batch.seqs for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Integers) -> Self:
        gamblers, tables, faces = (column.take(rows) for column in (self.gamblers, self.tables, self.faces))
        return type(self)(gamblers, tables, faces, self.times[rows], self.seqs[rows])

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(
            self.gamblers.slice(start, stop),
            self.tables.slice(start, stop),
            self.faces.slice(start, stop),
            self.times[start:stop],
            self.seqs[start:stop],
        )


def _lengths(rows: Sequence[bytes] | Sequence[str]) -> Integers:
    return np.fromiter(map(len, rows), np.int64, len(rows))


@compiled
def _take(data: Bytes, offsets: Integers, rows: Integers) -> tuple[Bytes, Integers]:
    new_offsets = np.empty(len(rows) + 1, np.int64)
    new_offsets[0] = size = 0
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        size += offsets[row + np.uint64(1)] - offsets[row]
        new_offsets[i + 1] = size
    new_data = np.empty(size, np.uint8)
    target = np.uint64(0)  # unsigned indexes spare numba's check for negative ones
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        for source in range(offsets[row], offsets[row + np.uint64(1)]):
            new_data[target] = data[np.uint64(source)]
            target += np.uint64(1)
    return new_data, new_offsets


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """Spread every bit of a number over all 64."""
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> np.uint64(32))


@inlined
def hash_bytes(data: Bytes, start: int, stop: int, seed: np.uint64) -> np.uint64:
    """FNV-1a from a chosen basis, scrambled."""
    value = seed ^ np.uint64(0xCBF29CE484222325)
    for position in range(start, stop):
        value = (value ^ np.uint64(data[np.uint64(position)])) * np.uint64(0x100000001B3)
    return scramble(value)


@compiled
def _hashes(data: Bytes, offsets: Integers) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data, offsets[row], offsets[row + 1], np.uint64(0))
    return hashes
