"""The tables that a router hears from. No I/O."""

import numpy as np
from numpy.typing import NDArray

from dicewatch.events.activity import TableActivity
from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder

FORGET_AFTER_MS = 3_600_000
_MOST_REPORTED = 1000


class Tables:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.names = DictionaryEncoder()
        self._heard = np.zeros(limit, np.int64)
        self._unreported: list[tuple[Events, Integers]] = []

    def note(self, tables: Ragged, now: int) -> Integers:
        codes = self.names.codes(tables, self.limit)
        self._heard[codes[codes != UNKNOWN]] = now
        return codes

    def admit(self, events: Events, now: int) -> NDArray[np.bool_]:
        """Which events are from tables within the limit."""
        codes = self.note(events.tables, now)
        self._unreported.append((events, codes))
        return np.asarray(codes != UNKNOWN)

    def make_room(self, now: int) -> bool:
        """Once over half of the limit is in use, forget the tables that have long been silent."""
        if len(self.names) <= self.limit // 2:
            return False
        keep = np.flatnonzero(self._heard[: len(self.names)] > now - FORGET_AFTER_MS)
        if len(keep) == len(self.names):
            return False
        self.names = DictionaryEncoder(self.names.column().take(keep))
        self._heard[: len(keep)] = self._heard[keep]
        self._unreported.clear()
        return True

    def activity(self) -> list[TableActivity]:
        """Since the last call."""
        unreported, self._unreported = self._unreported, []
        if not unreported:
            return []
        codes = np.concatenate([codes for _, codes in unreported]) + 1  # refused tables fall on 0
        rolls = np.bincount(codes, np.concatenate([events.faces.lengths() for events, _ in unreported]))
        last = np.full(len(rolls), -1)
        last[codes] = np.arange(len(codes))
        starts = np.cumsum([0, *(len(events) for events, _ in unreported)])
        activity = []
        for code in np.flatnonzero(last[1:] >= 0)[:_MOST_REPORTED] + 1:
            part = int(starts.searchsorted(last[code], "right")) - 1
            events, row = unreported[part][0], last[code] - starts[part]
            time = int(events.times[row])
            activity.append(
                TableActivity(events.tables.text(row), int(rolls[code]), time, events.gamblers.text(row))
            )
        return activity
