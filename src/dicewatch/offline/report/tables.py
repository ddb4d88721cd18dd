"""Each table's throws, counted for the test of fairness."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dicewatch.detection.model import Model
from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import MAX_DICE
from dicewatch.events.messages import format_time
from dicewatch.fairness import Fairness, Tally

MOST_TABLES = 2000


class JudgedTable(NamedTuple):
    table_id: str
    start: str
    end: str
    fairness: Fairness


@dataclass
class _Table:
    tally: Tally
    start: int
    end: int


class TableTallies:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = DictionaryEncoder()
        self._tables: dict[int, _Table] = {}
        self.overflowed = False
        """Whether there were tables beyond the first `MOST_TABLES`."""

    def follow(self, events: Events) -> None:
        """The file's next throws, in order of time."""
        codes, sizes = self._names.codes(events.tables, MOST_TABLES), events.faces.lengths()
        groups = codes * (MAX_DICE + 1) + sizes
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if codes[rows[0]] == UNKNOWN:
                self.overflowed = True
            else:
                self._count(int(codes[rows[0]]), events.faces.take(rows), events.times[rows])

    def finish(self) -> list[JudgedTable]:
        """The uneven ones first, then by id."""
        judged = [
            JudgedTable(
                self._names.text(code),
                format_time(table.start),
                format_time(table.end),
                table.tally.fairness(len(self._tables)),
            )
            for code, table in self._tables.items()
        ]
        return sorted(judged, key=lambda t: (t.fairness.verdict != "uneven", len(t.table_id), t.table_id))

    def _count(self, code: int, faces: Ragged, times: Integers) -> None:
        """One table's throws of one size."""
        start, end = int(times[0]), int(times[-1])
        if code not in self._tables:
            self._tables[code] = _Table(Tally(self._model.emission[0], self._model.first_face), start, end)
        table = self._tables[code]
        table.tally.add(faces.data.reshape(len(faces), -1))
        table.start, table.end = min(table.start, start), max(table.end, end)
