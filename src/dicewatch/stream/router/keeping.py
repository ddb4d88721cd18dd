"""Keeps every throw that a router passes on, in that router's transaction. No I/O.

At a real floor's pace a transaction has one throw, and a month of such records would be slow to read and twenty
times the size. So a throw goes at once to `recent-throws`, which is short-lived, and waits in the journal until
there is a lot of them for `throws`.
"""

import secrets
from collections.abc import Iterator

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.settings import Settings
from dicewatch.stream.kafka.producing import Outgoing
from dicewatch.stream.stored.blocks import Block
from dicewatch.stream.stored.encoding import dump, load

LOT_THROWS = 8192
"""A lot is written once it has this many throws, so it never has more records in `recent-throws`."""

_LOT_MS = 3_600_000
_MOST_LOOSE_BATCHES = 64
_LOT_WRITTEN = b"\0"  # in the journal


class Keeper:
    """A part of the router's journal."""

    def __init__(self, settings: Settings, router: int) -> None:
        self._settings = settings
        self._router = router
        self._changes: list[bytes] = []
        self._count = 0
        self._begin_lot()

    def keep(self, events: Events, now: int) -> list[Outgoing]:
        """In decoding order."""
        if not len(events):
            return self.flush_if_due(now)
        self._hold(events, now)
        if self._is_due(now):
            return self._flush()
        blocks = [dump(block) for block in Block.split(events, self._lot)]
        self._changes += blocks
        return [Outgoing(self._settings.topic("recent-throws"), self._router, None, each) for each in blocks]

    def flush_if_due(self, now: int) -> list[Outgoing]:
        return self._flush() if self._is_due(now) else []

    def changes(self) -> Iterator[bytes]:
        changes, self._changes = self._changes, []
        return iter(changes)

    def contents(self) -> Iterator[bytes]:
        if self._count:
            yield from map(dump, Block.split(self._held(), self._lot))

    def learn(self, value: bytes, now: int) -> None:
        if value == _LOT_WRITTEN:
            self._begin_lot()
        else:
            # Most of a journal's blocks are of lots that were written since, so none is unpacked yet.
            block = load(value, Block)
            self._restored.append(block)
            self._lot, self._count, self._began = block.lot, self._count + block.count, 0

    def _begin_lot(self) -> None:
        self._lot = secrets.randbits(63)
        self._restored: list[Block] = []
        self._batches: list[Events] = []
        self._count = self._began = 0

    def _hold(self, events: Events, now: int) -> None:
        if not self._count:
            self._began = now
        self._count += len(events)
        self._batches.append(events)
        if len(self._batches) > _MOST_LOOSE_BATCHES:
            self._batches = [Events.concatenate(self._batches)]

    def _is_due(self, now: int) -> bool:
        """A restored lot is due at once: its recent blocks may have aged out while no router ran."""
        return self._count >= LOT_THROWS or (self._count > 0 and abs(now - self._began) >= _LOT_MS)

    def _held(self) -> Events:
        return Events.concatenate([*(block.events() for block in self._restored), *self._batches])

    def _flush(self) -> list[Outgoing]:
        events = self._held()
        if len(events) > 2 * LOT_THROWS:
            events = events.take(_tables_together(events))
        topic = self._settings.topic("throws")
        records = [Outgoing(topic, 0, None, dump(block)) for block in Block.split(events, self._lot)]
        self._changes.append(_LOT_WRITTEN)
        self._begin_lot()
        return records


def _tables_together(events: Events) -> Integers:
    """An order in which each block has few tables, and so few gamblers to name."""
    return np.argsort(events.tables.hashes().astype(np.uint8), kind="stable")
