"""Which events of an ordered feed are rolls to decode."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.events.screening.resends import Memory, ResendFilter
from dicewatch.events.screening.tables import Tables


class Screened(NamedTuple):
    events: Events
    order: Integers
    """The rows to decode, in decoding order."""
    resent: int
    void: int


class FeedScreen:
    def __init__(self, max_tables: int = 0) -> None:
        self.tables = Tables(max_tables)
        self._resends = ResendFilter()
        self._changes: Iterator[Memory] = iter(())

    def screen(self, events: Events, order: Integers) -> Screened:
        fresh, self._changes = self._resends.sift(events, order)
        thrown = fresh & (events.faces.lengths() > 0)
        order, n_fresh = order[thrown[order]], int(np.count_nonzero(fresh))
        return Screened(events, order, len(events) - n_fresh, n_fresh - len(order))

    def changes(self) -> Iterator[Memory]:
        """What the last call of `screen` added to its memory."""
        return self._changes

    def contents(self) -> list[Memory]:
        return list(self._resends.memories(self.tables.names.column())) or [Memory.empty()]

    def learn(self, memory: Memory, now: int) -> None:
        self._resends.learn(memory)
        self.tables.note(memory.tables, now)

    def make_room(self, now: int) -> bool:
        """Forget tables that have long been silent, if room is short. Returns whether it did."""
        if not self.tables.make_room(now):
            return False
        kept, self._resends = self.contents(), ResendFilter()
        for memory in kept:
            self._resends.learn(memory)
        return True
