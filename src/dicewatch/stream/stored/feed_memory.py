"""What a router remembers of its tables' feeds, as entries in its journal."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct

from dicewatch.events.packed import PackedColumn, wrong_length
from dicewatch.events.screening.records import RecordChanges
from dicewatch.events.screening.screen import FeedScreen, Memory
from dicewatch.stream.stored.encoding import dump, load


class JournalEntry(Struct, array_like=True):
    """A piece of a screen's memory. Release 0.1 wrote the first four fields, and no others."""

    tables: PackedColumn
    tops: bytearray
    owners: bytearray
    fingerprints: bytearray
    first_print: int | None = None
    changed: bytes = b""
    words: bytes = b""
    floor_clock: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, memory: Memory) -> Self:
        tables, changed, words = memory.records
        return cls(
            PackedColumn.of(tables),
            bytearray(),
            bytearray(),
            bytearray(memory.fingerprints.data),
            memory.first_print,
            changed.tobytes(),
            words.tobytes(),
            memory.floor_clock,
        )

    def teach(self, screen: FeedScreen, now: int) -> None:
        try:
            tables = self.tables.unpacked(len(self.tables.lengths) // 2)
            prints = np.frombuffer(self.fingerprints, np.uint64)
            if self.first_print is None:
                tops, owners = np.frombuffer(self.tops, np.int64), np.frombuffer(self.owners, "<u4")
                screen.learn_events(tables, tops, owners.astype(np.int64), prints, now)
            else:
                changed, words = np.frombuffer(self.changed, np.uint8), np.frombuffer(self.words, np.uint64)
                records = RecordChanges(tables, changed, words)
                screen.learn(Memory(records, self.first_print, prints, self.floor_clock), now)
        except ValueError, IndexError:
            raise wrong_length() from None


class StoredScreen:
    """A feed screen as a part of the journal."""

    def __init__(self, screen: FeedScreen) -> None:
        self._screen = screen

    def changes(self) -> Iterator[bytes]:
        return (dump(JournalEntry.of(memory)) for memory in self._screen.changes())

    def contents(self) -> Iterator[bytes]:
        return (dump(JournalEntry.of(memory)) for memory in self._screen.contents())

    def learn(self, value: bytes, now: int) -> None:
        load(value, JournalEntry).teach(self._screen, now)
