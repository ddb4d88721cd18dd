"""Feeds that number their faces another way. Their readable events alone would look crooked.

A stray is a number that is no face. Strays below the lowest face raise one suspicion, which the highest
face lowers: a feed counted from 0 never shows it. Strays above the highest face raise another, which the
lowest face lowers: no total is 1. So a mis-keyed number is soon forgotten, and dice that lack faces, which
give no strays, mark nothing.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing, inlined
from dicewatch.events.columns import Bytes, Events, Integers, Ragged
from dicewatch.events.screening.echoes import EXCUSED, RESENT
from dicewatch.events.screening.records import MISNUMBERED, NUMBERS, Record, Records, note_fault

BELOW, ABOVE = range(2)

_FULL_SUSPICION = 5.0
_SUSPICION_TO_MARK = 2.5
_FADING = 0.1  # of a suspicion, in as many dice as there are faces


def with_strays(
    events: Events, strays: Events, places: Integers, n_faces: int, first_face: int
) -> tuple[Events, Integers]:
    """Both kinds in the order of arrival, and each row's index among `events` followed by `strays`.

    `strays` hold their numbers as written, and `places` says how many events came before each.
    """
    rows = np.arange(len(events))
    if not len(strays):
        return events, rows
    numbers = strays.faces.data.astype(np.int16)
    outside = np.flatnonzero((numbers < first_face) | (numbers >= first_face + n_faces))
    faceless = replace(
        strays,
        faces=Ragged(np.empty(0, np.uint8), np.zeros(len(strays) + 1, np.int64)),
        strays=numbers[outside[outside.searchsorted(strays.faces.offsets[:-1])]],
    )
    rows = np.insert(rows, places, len(events) + np.arange(len(strays)))
    return Events.concatenate([events, faceless]).take(rows), rows


def is_misnumbered(counts: Integers, n_faces: int, first_face: int) -> bool:
    """Whether either suspicion would be full, by how often each number came in all."""
    stop = first_face + n_faces
    below, above = counts[:first_face].sum() - counts[stop - 1], counts[stop:].sum() - counts[first_face]
    return bool(max(below, above) - counts[first_face:stop].sum() * _FADING / n_faces >= _FULL_SUSPICION)


def strays_are_a_code(counts: NDArray[np.integer], n_faces: int, first_face: int) -> bool:
    """Whether they are nearly all one number, as for a no-roll, while the faces at both ends come as usual."""
    faces = counts[first_face : first_face + n_faces]
    strays = np.concatenate((counts[:first_face], counts[first_face + n_faces :]))
    if len(faces) < n_faces or not len(strays):
        return False
    return bool(strays.max() >= 0.9 * strays.sum() and min(faces[0], faces[-1]) > max(faces.mean() / 2, 2))


def is_sound(records: Records) -> NDArray[np.bool_]:
    """Which tables have shown, in all, that they number their faces as configured."""
    return np.asarray((records["balance"].max(1) <= 0) & (records["balance"].min(1) <= -_SUSPICION_TO_MARK))


@borrowing
def excuse_misnumbered(
    codes: Integers,
    faces: Bytes,
    offsets: Integers,
    strays: NDArray[np.int16],
    records: Records,
    n_faces: int,
    first_face: int,
    verdicts: Bytes,
) -> None:
    """Each throw's verdict rests on its table's earlier events alone."""
    for row in range(len(codes)):
        if verdicts[row] == RESENT:
            continue
        feed = records[codes[row]]
        if strays[row] >= 0:
            _note_stray(feed, int(strays[row]), first_face)
            continue
        if feed["misnumbered"]:
            verdicts[row] = EXCUSED
            note_fault(feed, MISNUMBERED)
        for die in range(offsets[row], offsets[row + 1]):
            face = int(faces[die])
            feed["balance"][BELOW] -= face == n_faces - 1
            feed["balance"][ABOVE] -= face == 0
            if feed["suspicion"][BELOW] or feed["suspicion"][ABOVE]:
                _note_face(feed, face, n_faces, first_face)


@inlined
def _note_stray(feed: Record, number: int, first_face: int) -> None:
    side = BELOW if number < first_face else ABOVE
    feed["balance"][side] += 1
    feed["numbers"][min(number, NUMBERS - 1)] += 1
    feed["suspicion"][side] = min(float(feed["suspicion"][side]) + 1, _FULL_SUSPICION)
    if feed["suspicion"][side] >= _SUSPICION_TO_MARK:
        feed["misnumbered"] = 1
    if feed["misnumbered"]:
        note_fault(feed, MISNUMBERED)


@inlined
def _note_face(feed: Record, face: int, n_faces: int, first_face: int) -> None:
    feed["numbers"][min(face + first_face, NUMBERS - 1)] += 1
    for side in range(2):
        refuting = n_faces - 1 if side == BELOW else 0
        fall = 1.0 if face == refuting else _FADING / n_faces
        feed["suspicion"][side] = max(float(feed["suspicion"][side]) - fall, 0.0)
    if feed["suspicion"][BELOW] == 0 and feed["suspicion"][ABOVE] == 0:
        feed["misnumbered"] = 0
        for number in range(0 if feed["fault_events"][MISNUMBERED] else NUMBERS):
            feed["numbers"][number] = 0
