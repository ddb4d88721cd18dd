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
TABLE, PERIOD = 0, 1  # the columns of `Stamps.places`
_FEWEST_TO_SWEEP = 4096


class Stamps:
    def __init__(self, tables: DictionaryEncoder | None = None, places: Integers | None = None) -> None:
        self._adopt(tables or DictionaryEncoder(), np.array([[-1, 0]]) if places is None else places)

    def _adopt(self, tables: DictionaryEncoder, places: Integers) -> None:
        self.tables = tables
        self.places = places
        self.count = self._kept = len(places)
        self._latest = np.zeros(len(tables), np.int64)  # by table; a miss only makes a place twice

    def of(self, tables: Ragged, times: Integers) -> Integers:
        """Each event's stamp, with no face."""
        stamps = self.tables.codes(tables)
        self._latest = with_room(self._latest, len(self.tables))
        self.places = with_room(self.places, self.count + len(times))
        self.count = _stamp(stamps, times, self._latest, self.places, self.count)
        return stamps

    def table(self, stamp: int) -> str:
        return self.tables.text(self.places.item(stamp >> PLACE_SHIFT, TABLE))

    def time(self, stamp: int) -> int:
        period = int(self.places.item(stamp >> PLACE_SHIFT, PERIOD))
        return period << PERIOD_BITS | stamp >> _TIME_SHIFT & _TIME_MASK

    def sweep(self, stamps: Integers, *table_codes: NDArray[np.int32]) -> None:
        """Once enough is new to pay for it, forget what no array refers to, and renumber them all."""
        if self.count - self._kept < max(self._kept, len(stamps), len(table_codes[0]), _FEWEST_TO_SWEEP):
            return
        used = np.zeros(self.count, np.bool_)
        used[0] = True
        for block in blocks(stamps, 256):
            used[block >> PLACE_SHIFT] = True
        renumbered = np.cumsum(used) - 1
        for block in blocks(stamps, 256):
            block[:] = renumbered[block >> PLACE_SHIFT] << PLACE_SHIFT | block & (2**PLACE_SHIFT - 1)
        places = self.places[: self.count][used]
        self._adopt(self.tables.swept(places[1:, TABLE], *table_codes), places)


@borrowing
def _stamp(stamps: Integers, times: Integers, latest: Integers, places: Integers, count: int) -> int:
    """`stamps` comes in as table codes."""
    for event in range(len(times)):
        table, period = stamps[event], times[event] >> PERIOD_BITS
        place = latest[table]
        if place == 0 or places[place, PERIOD] != period:
            latest[table] = place = count
            places[place, TABLE], places[place, PERIOD] = table, period
            count += 1
        stamps[event] = place << PLACE_SHIFT | (times[event] & _TIME_MASK) << _TIME_SHIFT
    return count
