"""The tables that a router hears from. No I/O."""

from collections import deque
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from dicewatch.events.activity import FeedFault, TableActivity
from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.screening.faults import Dice, current_faults
from dicewatch.events.screening.records import Record

FORGET_AFTER_MS = 3_600_000
_MOST_REPORTED = 1000
_SIX_SIDED = Dice()


class Tables:
    def __init__(self, limit: int, dice: Dice = _SIX_SIDED) -> None:
        self.limit = limit
        self._dice = dice
        self.names = DictionaryEncoder()
        self._heard = np.zeros(limit, np.int64)
        self._unreported: list[tuple[Events, Integers]] = []
        self._fault_news: dict[str, tuple[TableActivity, Record]] = {}
        self._faults: dict[str, list[FeedFault]] = {}
        self._notices: deque[tuple[str, FeedFault]] = deque(maxlen=_MOST_REPORTED)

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
        kept = self.names.codes(Ragged.of_texts(list(self._faults)), limit=0) != UNKNOWN
        self._faults = dict(compress(self._faults.items(), kept))
        return True

    def note_faults(self, events: Events, row: int, record: Record) -> None:
        """The record of a table that has a fault or had one, as this event left it. From any one thread."""
        activity = _activity(events, row, 0)
        self._fault_news[activity.table_id] = activity, record

    def faulty(self) -> int:
        """How many tables' rolls count against nobody, as of the last `activity`."""
        return sum(any(fault.excusing for fault in faults) for faults in self._faults.values())

    def take_notices(self) -> list[tuple[str, FeedFault]]:
        """The faults that `activity` has found to be new, each with its table."""
        notices = list(self._notices)
        self._notices.clear()
        return notices

    def activity(self) -> list[TableActivity]:
        """Since the last call."""
        tables = self._read_fault_news() | {table.table_id: table for table in self._rolled()}
        return [replace(table, faults=self._faults.get(name, [])) for name, table in tables.items()]

    def _read_fault_news(self) -> dict[str, TableActivity]:
        changed = {}
        for name in list(self._fault_news)[:_MOST_REPORTED]:
            changed[name], record = self._fault_news.pop(name)
            known = [fault.text for fault in self._faults.pop(name, [])]
            if faults := current_faults(record, self._dice):
                self._faults[name] = faults
                self._notices += [(name, fault) for fault in faults if fault.text not in known]
        return changed

    def _rolled(self) -> list[TableActivity]:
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
            activity.append(_activity(unreported[part][0], last[code] - starts[part], int(rolls[code])))
        return activity


def _activity(events: Events, row: int, rolls: int) -> TableActivity:
    return TableActivity(events.tables.text(row), rolls, int(events.times[row]), events.gamblers.text(row))
