"""Roll events as columns, so that nothing after the parser makes an object per roll."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing, compiled, inlined, when_interpreted

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Hashes = NDArray[np.uint64]

NO_SEQ = -(2**63)
OFFSET_BITS = 48
UNSET: dict[str, np.generic] = {
    "seqs": np.int64(NO_SEQ),
    "origins": np.int64(-1),
    "excused": np.uint8(0),
    "strays": np.int16(-1),
    "stated_times": np.int64(-1),
}
"""The columns of `Events` that may be left out, and what they then hold."""
_OMITTED: Any = object()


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
        return cls.of_lengths(
            np.frombuffer(bytearray().join(rows), np.uint8), np.fromiter(map(len, rows), np.int64, len(rows))
        )

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> Self:
        return cls.of_bytes([text.encode() for text in texts])

    @classmethod
    def of_spans(cls, data: Bytes, starts: Integers, lengths: Integers) -> Self:
        column = cls.of_lengths(np.empty(lengths.sum(), np.uint8), lengths)
        _copy_spans(data, starts, column.data, column.offsets)
        return column

    @classmethod
    def concatenate(cls, columns: Sequence[Self]) -> Self:
        data = np.concatenate([column.data for column in columns])
        return cls.of_lengths(data, np.concatenate([column.lengths() for column in columns]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> bytes:
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        data = self.data.tobytes()
        return (data[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def text(self, row: int) -> str:
        return self[row].decode()

    def lengths(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: Integers) -> Self:
        return type(self)(*_take(self.data, self.offsets, rows))

    def slice(self, start: int, stop: int) -> Self:
        offsets = self.offsets[start : stop + 1]
        return type(self)(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def lines(self) -> Bytes:
        """Each row and a line feed."""
        return _lines(self.data, self.offsets)

    def hashes(self) -> Hashes:
        """The same on every machine and in every release: stored state depends on it."""
        return _hashes(self.data, self.offsets)


@dataclass(frozen=True, slots=True)
class Events:
    """Throws that passed every check, one a row. A further column needs only a field and an entry in `UNSET`."""

    gamblers: Ragged
    """UTF-8. An unrated player is already `table:<table_id>`."""
    tables: Ragged
    faces: Ragged
    """A byte a die, counted from 0. A void event has none."""
    times: Integers
    """Unix milliseconds."""
    seqs: Integers = _OMITTED
    """NO_SEQ unless the event gave both `seq` and `ts`."""
    origins: Integers = _OMITTED
    """Where in Kafka the event was, or -1: its partition above `OFFSET_BITS` bits of offset."""
    excused: Bytes = _OMITTED
    """1 where the table or its feed is at fault. Such a throw is decoded, and is evidence against no gambler."""
    strays: NDArray[np.int16] = _OMITTED
    """In an event that was rejected for a number that is no face, and so has no faces: that number. Else -1."""
    stated_times: Integers = _OMITTED
    """Where a wild time was replaced, the time that the event gave. Else -1."""

    def __post_init__(self) -> None:
        for name, value in UNSET.items():
            if getattr(self, name) is _OMITTED:
                object.__setattr__(self, name, np.full(len(self.times), value))

    @classmethod
    def of_rows(cls, rows: Sequence[tuple[str, str, Sequence[int], int]]) -> Self:
        """From (gambler, table, faces counted from 0, time)."""
        return cls(
            Ragged.of_texts([row[0] for row in rows]),
            Ragged.of_texts([row[1] for row in rows]),
            Ragged.of_bytes([bytes(list(row[2])) for row in rows]),
            np.array([row[3] for row in rows], np.int64),
        )

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        return cls(*map(_joined, zip(*(batch._columns() for batch in batches), strict=True)))

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Integers) -> Self:
        return type(self)(*(column.take(rows) for column in self._columns()))

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(*(_sliced(column, start, stop) for column in self._columns()))

    def _columns(self) -> list[Any]:
        return [getattr(self, name) for name in self.__match_args__]


def _joined(pieces: Sequence[Any]) -> Any:
    return Ragged.concatenate(pieces) if isinstance(pieces[0], Ragged) else np.concatenate(pieces)


def _sliced(column: Any, start: int, stop: int) -> Any:
    return column.slice(start, stop) if isinstance(column, Ragged) else column[start:stop]


@borrowing
def _copy_spans(source: Bytes, starts: Integers, data: Bytes, offsets: Integers) -> None:
    for row in range(len(starts)):
        length = offsets[row + 1] - offsets[row]
        if length:
            copy_bytes(source, starts[row], data, offsets[row], length)


@compiled
def _take(data: Bytes, offsets: Integers, rows: Integers) -> tuple[Bytes, Integers]:
    new_offsets = np.empty(len(rows) + 1, np.int64)
    new_offsets[0] = size = 0
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        size += offsets[row + np.uint64(1)] - offsets[row]
        new_offsets[i + 1] = size
    new_data = np.empty(size, np.uint8)
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        copy_bytes(data, offsets[row], new_data, new_offsets[i], new_offsets[i + 1] - new_offsets[i])
    return new_data, new_offsets


def _copy_slice(source: Bytes, start: int, target: Bytes, to: int, length: int) -> None:
    target[to : to + length] = source[start : start + length]


@when_interpreted(_copy_slice)
@borrowing
def copy_bytes(source: Bytes, start: int, target: Bytes, to: int, length: int) -> None:
    """May also overwrite what follows in `target`: a whole word is copied faster than a few bytes."""
    if length <= 8 and start + 8 <= len(source) and to + 8 <= len(target):
        word = word_at(source, start)
        for i in range(8):  # unsigned indexes spare numba's check for negative ones
            target[np.uint64(to + i)] = (word >> np.uint64(8 * i)) & np.uint64(255)
    else:
        for i in range(length):
            target[np.uint64(to + i)] = source[np.uint64(start + i)]


@compiled
def _lines(data: Bytes, offsets: Integers) -> Bytes:
    lines = np.empty(len(data) + len(offsets) - 1, np.uint8)
    for row in range(len(offsets) - 1):
        copy_bytes(data, offsets[row], lines, offsets[row] + row, offsets[row + 1] - offsets[row])
        lines[offsets[row + 1] + row] = 10
    return lines


@inlined
def scramble(value: np.uint64) -> np.uint64:
    """Spread every bit of a number over all 64."""
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> np.uint64(32))


def _word_of_slice(data: Bytes, start: int) -> np.uint64:
    return np.uint64(int.from_bytes(data[start : start + 8].tobytes(), "little"))


@when_interpreted(_word_of_slice)
@inlined
def word_at(data: Bytes, start: int) -> np.uint64:
    """Eight bytes, little-endian. The compiler makes one load of it."""
    word = np.uint64(0)
    for i in range(8):
        word |= np.uint64(data[np.uint64(start + i)]) << np.uint64(8 * i)
    return word


@borrowing
def hash_bytes(data: Bytes, start: int, stop: int, seed: np.uint64) -> np.uint64:
    """FNV-1a from a chosen basis, scrambled. A long text goes in a word at a time, but for its end."""
    value = seed ^ np.uint64(0xCBF29CE484222325)
    while stop - start >= 16:
        value = scramble(value ^ word_at(data, start))
        start += 8
    for position in range(start, stop):
        value = (value ^ np.uint64(data[np.uint64(position)])) * np.uint64(0x100000001B3)
    return scramble(value)


@compiled
def _hashes(data: Bytes, offsets: Integers) -> Hashes:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data, offsets[row], offsets[row + 1], np.uint64(0))
    return hashes
