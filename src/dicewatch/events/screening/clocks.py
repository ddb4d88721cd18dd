"""Replaces times that cannot be right. Events come in the order of their arrival, before any sorting.

A time is wild if it comes from a clock that was never set, or if it leaps ahead of a floor that does not
follow. A time that is merely old is believed: it may be a late upload. No rule here looks at the faces.
"""

from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.events.columns import Bytes, Events, Integers, Ragged, hash_bytes
from dicewatch.events.screening.records import Record, Records

LOOK_AHEAD = 512

_MINUTE = 60_000
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_UNSET_BEFORE = 980_985_600_000  # February 2001: clocks start at 1970, 1980, 2000 or 2001
_UNSET_BY = 3650 * _DAY
_JITTER = 5000
_ENOUGH_RETURNS = 32
_FEWEST_STEPS = 12
_NONE = np.empty(0, np.int64)

# Of one source: a partition or a file. An arrival is a Kafka timestamp, or 0.
_CLOCK = np.dtype(
    [
        ("top", "i8"),  # the highest time believed
        ("top_arrival", "i8"),
        ("latest", "i8"),  # the last time believed
        ("latest_arrival", "i8"),
        ("steps", "i8"),
        ("steps_back", "i8"),
        ("wild_table", "u8"),  # of the last wild time
        ("wild_stated", "i8"),
        ("wild_given", "i8"),
    ]
)


class _Rows(NamedTuple):
    times: Integers
    tables: Bytes
    table_offsets: Integers


class Clocks:
    def __init__(self) -> None:
        self._sources: dict[int, Records] = {}
        self.floor = (0, 0)
        """A recent time that was believed, and its arrival. It speaks for a source that has been quiet."""

    def mend(
        self, source: int, events: Events, arrivals: Integers = _NONE, upcoming: Events | None = None
    ) -> None:
        """Changes `times` and `stated_times` in place. `upcoming` are the source's next events, if known."""
        clock = self._sources.setdefault(source, np.zeros(1, _CLOCK))
        times, tables = events.times, events.tables
        if upcoming is not None:
            ahead = upcoming.slice(0, min(len(upcoming), LOOK_AHEAD))
            times, tables = np.concatenate((times, ahead.times)), Ragged.concatenate([tables, ahead.tables])
        rows, steps = _Rows(times, tables.data, tables.offsets), int(clock["steps"][0])
        _mend(rows, arrivals, clock, *self.floor, events.times, events.stated_times)
        if clock["steps"][0] > steps:
            self.floor = int(clock["top"][0]), int(clock["top_arrival"][0])


@borrowing
def _mend(
    rows: _Rows,
    arrivals: Integers,
    clocks: Records,
    floor: int,
    floor_arrival: int,
    times: Integers,
    stated_times: Integers,
) -> None:
    clock, first_set = clocks[0], _next_set(rows, 0)
    for row in range(len(times)):
        time = times[row]
        arrival = arrivals[row] if len(arrivals) and arrivals[row] >= _UNSET_BEFORE else 0
        if not clock["top"] and first_set < len(rows.times):
            _begin(rows, first_set, clock, arrival, floor, floor_arrival)

        if time < _UNSET_BEFORE:
            given = _floor_time(clock, arrival, floor, floor_arrival)
            if given - time <= _UNSET_BY:
                continue
        elif time > clock["top"] + _HOUR and _is_wild_leap(rows, row, clock, arrival, floor):
            given = _floor_time(clock, arrival, floor, floor_arrival)
        else:
            _believe(clock, time, arrival)
            continue

        # A wrong clock still keeps its pace, which matters while no other table throws.
        table = _table(rows, row)
        if table == clock["wild_table"] and 0 <= time - clock["wild_stated"] <= _HOUR:
            paced = clock["wild_given"] + time - clock["wild_stated"]
            given = max(given, min(paced, arrival) if arrival else paced)
        clock["wild_table"], clock["wild_stated"], clock["wild_given"] = table, time, given
        stated_times[row], times[row] = time, given


@inlined
def _next_set(rows: _Rows, row: int) -> int:
    while row < len(rows.times) and rows.times[row] < _UNSET_BEFORE:
        row += 1
    return row


@inlined
def _table(rows: _Rows, row: int) -> np.uint64:
    return hash_bytes(rows.tables, rows.table_offsets[row], rows.table_offsets[row + 1], np.uint64(0))


@inlined
def _begin(rows: _Rows, first: int, clock: Record, arrival: int, floor: int, floor_arrival: int) -> None:
    """From the lowest of three witnesses, so that a source's first time is judged too."""
    top, second = rows.times[first], _next_set(rows, first + 1)
    if second < len(rows.times) and rows.times[second] < top - _HOUR:
        top = rows.times[second]
    if 0 < floor < top - _HOUR:
        top, arrival = floor, floor_arrival
    clock["top"] = clock["latest"] = top
    clock["top_arrival"] = clock["latest_arrival"] = arrival


@inlined
def _believe(clock: Record, time: int, arrival: int) -> None:
    clock["steps"] += 1
    clock["steps_back"] += time < clock["latest"] - _JITTER
    clock["latest"], clock["latest_arrival"] = time, arrival
    if time >= clock["top"] or (clock["top"] > arrival + _DAY and _is_live(time, arrival)):
        clock["top"], clock["top_arrival"] = time, arrival


@inlined
def _is_live(time: int, arrival: int) -> bool:
    return abs(time - arrival) <= _HOUR


@inlined
def _floor_time(clock: Record, arrival: int, floor: int, floor_arrival: int) -> int:
    """By the best witness: this source if it is live, else the one that was heard from last."""
    if clock["top"] and _is_live(clock["top"], clock["top_arrival"]):
        return _since(clock["top"], clock["top_arrival"], arrival)
    if not clock["top"] or (clock["latest_arrival"] < floor_arrival <= arrival):
        return _since(floor, floor_arrival, arrival)
    return _since(clock["latest"], clock["latest_arrival"], arrival)


@inlined
def _since(time: int, its_arrival: int, arrival: int) -> int:
    """That time, moved on by what has passed since it arrived."""
    if not time:
        return arrival
    return time + arrival - its_arrival if its_arrival and arrival - its_arrival > _JITTER else time


@borrowing
def _is_wild_leap(rows: _Rows, row: int, clock: Record, arrival: int, floor: int) -> bool:
    time, top, table = rows.times[row], clock["top"], _table(rows, row)
    if _is_live(time, arrival) or (arrival and abs(time - floor) <= _HOUR):
        return False
    # A floor may be hours ahead of Kafka by its timezone. One that is days ahead is a simulation.
    lead = max(top - clock["top_arrival"], 0) if clock["top_arrival"] else 0
    early = time - arrival - lead if arrival and lead <= _DAY else 0
    goes_on = table == clock["wild_table"] and abs(time - clock["wild_stated"]) <= _HOUR
    if goes_on and early <= _HOUR and time > top + _DAY:
        return True

    # Returns are later events that carry on from the time before the leap.
    reach, previous, witness = top, top, np.uint64(0)
    returns = steps_back = own_span = 0
    repeated = seconded = outvoted = False
    concurrent = True
    for later in range(row + 1, min(row + 1 + LOOK_AHEAD, len(rows.times))):
        other = rows.times[later]
        if other > reach + _HOUR and _table(rows, later) == table:
            repeated, own_span = True, other - time
        elif other > reach + _HOUR:
            seconded |= abs(other - time) <= _DAY
        elif other >= _UNSET_BEFORE:
            steps_back += other < previous - _JITTER
            previous = other
            if other >= reach - _HOUR:
                if not returns:
                    witness, concurrent = _table(rows, later), own_span <= other - top + _MINUTE
                outvoted |= _table(rows, later) != witness or witness == table
                reach, returns = max(reach, other), returns + 1
                if returns >= _ENOUGH_RETURNS and reach > top:
                    break

    if early > _DAY:
        followed = seconded or abs(time - floor) <= _DAY
        return bool(returns or not followed or _is_live(top, clock["top_arrival"]))
    if early > _HOUR:
        return not (repeated or goes_on or seconded)
    # With no word from Kafka, only a source that is otherwise in order can tell.
    steps = clock["steps"] + returns
    in_order = steps >= _FEWEST_STEPS and 5 * (clock["steps_back"] + steps_back) <= steps
    lasting = time > top + _DAY and concurrent and (outvoted or time > top + 180 * _DAY)
    return bool(in_order and top < reach < time - _HOUR and not seconded and (lasting or not repeated))
