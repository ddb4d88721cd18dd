"""Stamps: a roll's table, time and face in 64 bits.

From the top: 32 bits name a place, which is a table during one period of 2**24 ms; 24 bits are the time
within that period; 8 are the face. Place 0 is nowhere, so a stamp of 0 refers to nothing.
"""

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing
from dicewatch.detection.state.rows import blocks, with_room
from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder

PLACE_SHIFT = 32
FACE_MASK = 0xFF
_TIME_SHIFT = 8
PERIOD_BITS = 24
_TIME_MASK = (1 << PERIOD_BITS) - 1
TABLE, PERIOD = 0, 1  # the columns of `Stamps.rows`
_FEWEST_TO_SWEEP = 4096


class Stamps:
    def __init__(self, tables: Ragged | None = None, rows: Integers | None = None) -> None:
        self._adopt(DictionaryEncoder(tables), np.array([[-1, 0]]) if rows is None else rows)

    def _adopt(self, tables: DictionaryEncoder, rows: Integers) -> None:
        self.tables = tables
        self.rows = rows
        self.count = self._kept = len(rows)
        self._latest = np.zeros(len(tables), np.int64)  # by table; a miss only makes a place twice

    def stamps(self, tables: Ragged, times: Integers) -> Integers:
        """Each event's stamp, with no face."""
        stamps = self.tables.codes(tables)
        self._latest = with_room(self._latest, len(self.tables))
        self.rows = with_room(self.rows, self.count + len(times))
        self.count = _stamp(stamps, times, self._latest, self.rows, self.count)
        return stamps

    def table(self, stamp: int) -> str:
        return self.tables.text(self.rows.item(stamp >> PLACE_SHIFT, TABLE))

    def time(self, stamp: int) -> int:
        period = int(self.rows.item(stamp >> PLACE_SHIFT, PERIOD))
        return period << PERIOD_BITS | stamp >> _TIME_SHIFT & _TIME_MASK

    def sweep(self, stamps: Integers, trails: NDArray[np.int32]) -> None:
        """Once enough is new to pay for it, forget what neither array refers to, and renumber both."""
        if self.count - self._kept < max(self._kept, len(stamps), _FEWEST_TO_SWEEP):
            return
        used = np.zeros(self.count, np.bool_)
        used[0] = True
        for block, trail in zip(blocks(stamps, 256), blocks(trails, 256), strict=True):
            used[block >> PLACE_SHIFT] = used[trail] = True
        renumbered = np.cumsum(used) - 1
        for block, trail in zip(blocks(stamps, 256), blocks(trails, 256), strict=True):
            block[:] = renumbered[block >> PLACE_SHIFT] << PLACE_SHIFT | block & (2**PLACE_SHIFT - 1)
            trail[:] = renumbered[trail]
        rows = self.rows[: self.count][used]
        tables, rows[1:, TABLE] = np.unique(rows[1:, TABLE], return_inverse=True)
        self._adopt(DictionaryEncoder(self.tables.column().take(tables)), rows)


@borrowing
def _stamp(stamps: Integers, times: Integers, latest: Integers, rows: Integers, count: int) -> int:
    """`stamps` comes in as table codes."""
    for event in range(len(times)):
        table, period = stamps[event], times[event] >> PERIOD_BITS
        place = latest[table]
        if place == 0 or rows[place, PERIOD] != period:
            latest[table] = place = count
            rows[place, TABLE], rows[place, PERIOD] = table, period
            count += 1
        stamps[event] = place << PLACE_SHIFT | (times[event] & _TIME_MASK) << _TIME_SHIFT
    return count
