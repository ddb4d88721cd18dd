"""A floor's rolls regrouped by visit, in a temporary file."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import compiled
from dicewatch.detection.limits import ends_visit
from dicewatch.events.columns import Bytes, Events, Integers, Ragged
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.offline.formats.source import temporary_file
from dicewatch.offline.spill import SpillFile

LONGEST = 1 << 16
"""A longer visit is cut into pieces, because forward-backward keeps numbers for each roll of one."""

_LAST_TIME, _VISIT = range(2)  # of a gambler; the visit counts from 1, and 0 is none yet
_OWNER, _ROLLS = range(2)  # of a visit


class Visits(NamedTuple):
    faces: Ragged
    owners: Integers
    """Each visit's gambler, counted from 0."""


def gather_visits(batches: Iterator[Events], gap_ms: int) -> Visits:
    names, n_visits = DictionaryEncoder(), 0
    gamblers, visits = np.zeros((0, 2), np.int64), np.zeros((0, 2), np.int64)
    with temporary_file() as file, temporary_file() as regrouped:
        spill, positions = SpillFile[tuple[NDArray[np.uint32], Bytes]](file), []
        for events in batches:
            codes, faces = names.codes(events.gamblers), events.faces
            gamblers, visits = _with_room(gamblers, len(names)), _with_room(visits, n_visits + len(events))
            visit_of = np.empty(len(faces.data), np.uint32)
            n_visits = _assign(
                codes, events.times, faces.offsets, gap_ms, gamblers, visits, n_visits, visit_of
            )
            positions.append(spill.put((visit_of, faces.data)))
        lengths = visits[:n_visits, _ROLLS]
        data = np.asarray(np.memmap(regrouped, np.uint8, "w+", shape=int(lengths.sum())))
        by_visit = Ragged.of_lengths(data, lengths)
        cursors = by_visit.offsets.copy()
        for position in positions:
            visit_of, dice = spill.get(position)
            _scatter(visit_of, dice, cursors, data)
    return Visits(by_visit, visits[:n_visits, _OWNER].copy())


def _with_room(table: Integers, rows: int) -> Integers:
    return table if rows <= len(table) else np.concatenate((table, np.zeros((rows, 2), np.int64)))


@compiled
def _assign(
    codes: Integers,
    times: Integers,
    offsets: Integers,
    gap_ms: int,
    gamblers: Integers,
    visits: Integers,
    n_visits: int,
    visit_of: NDArray[Any],
) -> int:
    for row in range(len(codes)):
        code = codes[row]
        visit = gamblers[code, _VISIT] - 1
        if (
            visit < 0
            or ends_visit(gamblers[code, _LAST_TIME], times[row], gap_ms)
            or visits[visit, _ROLLS] >= LONGEST
        ):
            visit = n_visits
            n_visits += 1
            gamblers[code, _VISIT], visits[visit, _OWNER] = n_visits, code
        gamblers[code, _LAST_TIME] = times[row]
        visits[visit, _ROLLS] += offsets[row + 1] - offsets[row]
        for die in range(offsets[row], offsets[row + 1]):
            visit_of[die] = visit
    return n_visits


@compiled
def _scatter(visit_of: NDArray[Any], dice: Bytes, cursors: Integers, data: Bytes) -> None:
    for die in range(len(dice)):
        data[cursors[visit_of[die]]] = dice[die]
        cursors[visit_of[die]] += 1
