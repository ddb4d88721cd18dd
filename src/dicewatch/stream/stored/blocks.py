"""Kept throws, as the topics `throws`, `recent-throws` and `evidence` hold them: in blocks of columns."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dicewatch.events.columns import OFFSET_BITS, Events, Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.stream.kafka.producing import MAX_RECORD_BYTES

_FENCE = 0xFF  # no UTF-8 text holds this byte
_MOST_THROWS = 8192
_MOST_BYTES_BESIDE_TEXT = 34  # of one throw
_ROOM = MAX_RECORD_BYTES - 2000  # for the throw that crosses a cut, and the block's own fields
_WIDTHS = (0, 1, 2, 4, 8)


def fenced(name: str) -> bytes:
    """The bytes that a block's `Ids.names` contain if, and only if, it has this id."""
    return bytes([_FENCE, *name.encode(), _FENCE])


class Numbers(Struct, array_like=True, gc=False):
    """Whole numbers, as their distances from the least, each in as few bytes as the greatest needs."""

    least: int
    width: int
    data: bytes

    @classmethod
    def of(cls, values: NDArray[np.integer]) -> Self:
        least = values.min()
        spread = int(values.max()) - int(least)
        width = next(width for width in _WIDTHS if spread < 256**width)
        return cls(int(least), width, (values - least).astype(f"<u{width}").tobytes() if width else b"")

    def at(self, rows: Integers) -> Integers:
        if not self.width:
            return np.full(len(rows), self.least)
        return np.frombuffer(self.data, f"<u{self.width}")[rows].astype(np.int64) + self.least


class Ids(Struct, array_like=True, gc=False):
    names: bytes
    """Each distinct id once, between fences, so that a search for one needs no decoding."""
    codes: Numbers

    @classmethod
    def of(cls, column: Ragged) -> Self:
        encoder = DictionaryEncoder()
        codes = encoder.codes(column)
        distinct = encoder.column()
        names = distinct.lines()
        names[distinct.offsets[1:] + np.arange(len(distinct))] = _FENCE
        return cls(bytes([_FENCE]) + names.tobytes(), Numbers.of(codes))

    def rows_of(self, name: str, rows: Integers) -> Integers:
        at = self.names.find(fenced(name))
        return rows[self.codes.at(rows) == self.names.count(_FENCE, 0, at)] if at >= 0 else rows[:0]

    def at(self, rows: Integers) -> Ragged:
        names = np.frombuffer(self.names, np.uint8)
        fences = np.flatnonzero(names == _FENCE)
        return Ragged(names[names != _FENCE], fences - np.arange(len(fences))).take(self.codes.at(rows))


class Block(Struct, array_like=True, gc=False):
    """At least one throw. It fits in a Kafka record."""

    lot: int
    """Names the throws that were written together. In `throws`, a lot replaces its blocks in `recent-throws`."""
    count: int
    earliest: int
    latest: int
    tables: Ids
    gamblers: Ids
    dice: Numbers
    faces: bytes
    times: Numbers
    seqs: Numbers
    partitions: Numbers
    offsets: Numbers
    excused: Numbers

    @classmethod
    def split(cls, events: Events, lot: int) -> Iterator[Self]:
        texts = events.gamblers.offsets + events.tables.offsets + events.faces.offsets
        sizes = texts + _MOST_BYTES_BESIDE_TEXT * np.arange(len(texts))
        cuts = [0]
        while cuts[-1] < len(events):
            full = int(sizes.searchsorted(sizes[cuts[-1]] + _ROOM))
            cuts.append(min(full, cuts[-1] + _MOST_THROWS, len(events)))
        return (cls._of(events.slice(start, stop), lot) for start, stop in pairwise(cuts))

    @classmethod
    def _of(cls, events: Events, lot: int) -> Self:
        return cls(
            lot=lot,
            count=len(events),
            earliest=int(events.times.min()),
            latest=int(events.times.max()),
            tables=Ids.of(events.tables),
            gamblers=Ids.of(events.gamblers),
            dice=Numbers.of(events.faces.lengths()),
            faces=events.faces.data.tobytes(),
            times=Numbers.of(events.times),
            seqs=Numbers.of(events.seqs),
            partitions=Numbers.of(events.origins >> OFFSET_BITS),
            offsets=Numbers.of(events.origins & (2**OFFSET_BITS - 1)),
            excused=Numbers.of(events.excused),
        )

    def rows(self) -> Integers:
        return np.arange(self.count)

    def events(self, rows: Integers | None = None) -> Events:
        rows = self.rows() if rows is None else rows
        faces = Ragged.of_lengths(np.frombuffer(bytearray(self.faces), np.uint8), self.dice.at(self.rows()))
        return Events(
            self.gamblers.at(rows),
            self.tables.at(rows),
            faces.take(rows),
            self.times.at(rows),
            seqs=self.seqs.at(rows),
            origins=self.partitions.at(rows) << OFFSET_BITS | self.offsets.at(rows),
            excused=self.excused.at(rows).astype(np.uint8),
        )
