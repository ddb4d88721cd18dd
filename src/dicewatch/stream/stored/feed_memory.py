"""What a router remembers of its tables' feeds, as entries in its journal."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct

from dicewatch.events.packed import PackedColumn, wrong_length
from dicewatch.events.screening.resends import Memory
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.stream.stored.encoding import dump, load


class JournalEntry(Struct, array_like=True):
    """Events for the resend filter to learn."""

    tables: PackedColumn
    tops: bytearray
    owners: bytearray
    fingerprints: bytearray

    @classmethod
    def of(cls, memory: Memory) -> Self:
        arrays = (memory.tops, memory.owners.astype("<u4"), memory.fingerprints)
        return cls(PackedColumn.of(memory.tables), *(bytearray(array.data) for array in arrays))

    def memory(self) -> Memory:
        tops, prints = np.frombuffer(self.tops, np.int64), np.frombuffer(self.fingerprints, np.uint64)
        owners = np.frombuffer(self.owners, "<u4").astype(np.int64)
        if len(owners) != len(prints):
            raise wrong_length()
        return Memory(self.tables.unpacked(len(tops) // 2), tops, owners, prints)


class StoredScreen:
    """A feed screen as a part of the journal."""

    def __init__(self, screen: FeedScreen) -> None:
        self._screen = screen

    def changes(self) -> Iterator[bytes]:
        return (dump(JournalEntry.of(memory)) for memory in self._screen.changes())

    def contents(self) -> Iterator[bytes]:
        return (dump(JournalEntry.of(memory)) for memory in self._screen.contents())

    def learn(self, value: bytes, now: int) -> None:
        self._screen.learn(load(value, JournalEntry).memory(), now)
