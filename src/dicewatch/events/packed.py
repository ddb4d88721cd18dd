"""Events as values that MessagePack can write: for the internal topics and for temporary files."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import UNSET, Events, Ragged


class PackedColumn(Struct, array_like=True):
    data: bytearray
    lengths: bytearray

    @classmethod
    def of(cls, column: Ragged) -> Self:
        return cls(bytearray(column.data.data), bytearray(column.lengths().astype("<u2").data))

    def unpacked(self, rows: int) -> Ragged:
        column = Ragged.of_lengths(np.frombuffer(self.data, np.uint8), np.frombuffer(self.lengths, "<u2"))
        if len(column) != rows or column.offsets[-1] != len(self.data):
            raise wrong_length()
        return column


class PackedEvents(NamedTuple):
    gamblers: PackedColumn
    tables: PackedColumn
    faces: PackedColumn
    times: bytearray
    others: dict[str, bytearray]

    @classmethod
    def of(cls, events: Events, others: Collection[str] = UNSET) -> Self:
        """With those of the named further columns that hold anything."""
        columns = ((name, getattr(events, name)) for name in others)
        return cls(
            PackedColumn.of(events.gamblers),
            PackedColumn.of(events.tables),
            PackedColumn.of(events.faces),
            bytearray(events.times.data),
            {name: bytearray(column.data) for name, column in columns if (column != UNSET[name]).any()},
        )

    def unpacked(self) -> Events:
        times = np.frombuffer(self.times, np.int64)
        gamblers, tables, faces = (column.unpacked(len(times)) for column in self[:3])
        others = {name: self.others[name] for name in UNSET if name in self.others}
        if any(len(data) != len(times) * UNSET[name].itemsize for name, data in others.items()):
            raise wrong_length()
        columns = {name: np.frombuffer(data, UNSET[name].dtype) for name, data in others.items()}
        return Events(gamblers, tables, faces, times, **columns)


def wrong_length() -> DicewatchError:
    return DicewatchError("stored state is damaged: a column has the wrong length")
