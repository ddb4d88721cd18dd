"""The fields of decoded events to columns.

Each column is first converted whole, by one call that runs in C. Only the values which that cannot
settle go one by one through `fields`, which has the last word and says what is wrong.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import chain, repeat
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from dicewatch.events.columns import NO_SEQ, Integers, Ragged
from dicewatch.events.fields import (
    MAX_DICE,
    MAX_ID_BYTES,
    MAX_TIME,
    MILLISECONDS_FROM,
    Dialect,
    FieldError,
    read_face,
    read_seq,
    read_time,
)

_EPOCH, _LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_BEFORE_EPOCH, _NO_TIME = datetime(1969, 1, 1, tzinfo=UTC), timedelta()

Number = int | float | str
Item = TypeVar("Item")
Refuse = Callable[..., None]


class Event(msgspec.Struct, gc=False):
    table_id: str | int
    gambler_id: str | int | None
    face: Number | None = None
    faces: list[Number] | None = None
    ts: Number | None = None
    seq: Number | None = None
    void: bool | Literal[0, 1] | None = None


class Converter:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        faces = range(1, dialect.n_faces + 1)
        self._spellings: dict[object, int] = {spelt: face for face in faces for spelt in (face, str(face))}

    def faces(self, rows: list[Event], refuse: Refuse) -> Ragged:
        dice: list[Any] = [row.face for row in rows]
        throws: list[Any] = [row.faces for row in rows]
        voids = [row.void for row in rows]
        if throws.count(None) == len(rows) and not any(voids):
            lengths = np.ones(len(rows), np.int64)
        else:
            if dice.count(None) < len(rows) or None in throws or any(voids):
                throws = list(map(_throw, dice, throws, voids, range(len(rows)), repeat(refuse)))
            lengths = np.fromiter(map(len, throws), np.int64, len(rows))
            dice = list(chain.from_iterable(throws))
            for row in np.flatnonzero((lengths == 0) | (lengths > MAX_DICE)).tolist():
                if lengths[row]:
                    refuse(row, "faces", f"has {lengths[row]} dice; the limit is {MAX_DICE}", "too_many_dice")
                elif not voids[row]:
                    refuse(row, "faces", "is empty")
        try:
            numbers = bytearray(dice)
        except (TypeError, ValueError):
            numbers = bytearray(map(self._spellings.get, dice, repeat(0)))
        faces = Ragged.of_lengths(np.frombuffer(numbers, np.uint8) - np.uint8(1), lengths)
        for die in np.flatnonzero(faces.data >= self._dialect.n_faces).tolist():
            try:
                faces.data[die] = read_face(dice[die], self._dialect.n_faces)
            except FieldError as error:
                row = int(faces.offsets.searchsorted(die, "right")) - 1
                if dice[die] is None:
                    refuse(
                        row, "face", f"is missing, and so is {self._dialect.name('faces')}", "missing_field"
                    )
                else:
                    refuse(row, "face" if rows[row].faces is None else "faces", error)
        return faces

    def times(self, values: list[Any], refuse: Refuse) -> tuple[Integers, Integers]:
        """The times, and the rows that give none."""
        try:
            numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
            milliseconds = np.where(numbers < MILLISECONDS_FROM, numbers.clip(-1, MAX_TIME) * 1000, numbers)
        except (struct.error, OverflowError):
            if values.count(None) == len(values):
                return np.empty(len(values), np.int64), np.arange(len(values))
            milliseconds = _iso_seconds(values, self._dialect.timezone) * 1000
        unsettled = np.flatnonzero(~((milliseconds >= 0) & (milliseconds < MAX_TIME - 1)))
        milliseconds[unsettled] = 0
        times = (milliseconds + 0.0005).astype(np.int64)  # to the microsecond, then down
        untimed = []
        for row in unsettled.tolist():
            try:
                if values[row] is None:
                    untimed.append(row)
                else:
                    times[row] = read_time(values[row], self._dialect.timezone)
            except FieldError as error:
                refuse(row, "ts", error)
        return times, np.array(untimed, np.int64)


def resumed(
    results: Iterator[Item], errors: tuple[type[Exception], ...], instead: Callable[[int, Exception], Item]
) -> list[Item]:
    """Exhaust a `map`, going on after each item that raises."""
    items: list[Item] = []
    while True:
        try:
            items.extend(results)
        except errors as error:
            items.append(instead(len(items), error))
        else:
            return items


def id_column(values: list[Any], field: str, refuse: Refuse) -> Ragged:
    try:
        ids = Ragged.of_texts(values)
    except TypeError:
        ids = Ragged.of_texts(["" if value is None else str(value) for value in values])
    for row in np.flatnonzero(ids.lengths() > MAX_ID_BYTES).tolist():
        refuse(row, field, f"has {len(ids[row])} bytes; the limit is {MAX_ID_BYTES}")
    return ids


def _throw(
    face: object, faces: list[Number] | None, void: object, row: int, refuse: Refuse
) -> Sequence[object]:
    if void:
        return ()
    if faces is None:
        return (face,)
    if face is not None and faces != [face]:
        refuse(row, "faces", "is given along with a single face that differs")
    return faces


def _iso_seconds(values: list[Any], timezone: tzinfo) -> NDArray[np.float64]:
    """Negative for what is not plainly ISO 8601. Digits alone, which may pass for it, are a Unix time."""
    moments = resumed(map(datetime.fromisoformat, values), (TypeError, ValueError), lambda *_: _BEFORE_EPOCH)
    spans = [
        moment - _EPOCH
        if moment.tzinfo
        else moment - _LOCAL_EPOCH - (timezone.utcoffset(moment) or _NO_TIME)
        if ":" in text
        else timedelta.min
        for moment, text in zip(moments, values, strict=True)
    ]
    return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(spans))


def seq_column(values: list[Any], refuse: Refuse) -> Integers:
    try:
        return np.frombuffer(bytearray(struct.Struct(f"{len(values)}q").pack(*values)), np.int64)
    except struct.error:
        seqs = np.full(len(values), NO_SEQ)
    if values.count(None) < len(values):
        for row, value in enumerate(values):
            try:
                if value is not None:
                    seqs[row] = read_seq(value)
            except FieldError as error:
                refuse(row, "seq", error)
    return seqs
