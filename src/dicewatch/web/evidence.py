"""Throws as people and programs take them away: as rows, and as CSV."""

import csv
import io
from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from dicewatch.events.columns import NO_SEQ, OFFSET_BITS, Events
from dicewatch.events.fields import UNRATED_PREFIX

# A spreadsheet runs a cell that starts with one of these, or trims it until it does.
_UNSAFE_STARTS = (*"=+-@'\t\r\n ", *"\uff1d\uff0b\uff0d\uff20")


class Throw(Struct, gc=False):
    table_id: str
    gambler_id: str | None
    """None for an unrated player."""
    faces: list[int]
    ts: str
    seq: int | None
    partition: int | None
    offset: int | None
    excused: bool
    """It counted against no gambler, because the table or its feed was at fault."""


def rows_of(events: Events, first_face: int) -> list[Throw]:
    times = np.datetime_as_string(events.times.astype("datetime64[ms]"), timezone="UTC").tolist()
    numbers = (column.tolist() for column in (events.seqs, events.origins, events.excused))
    unrated = UNRATED_PREFIX.encode()
    return [
        Throw(
            table.decode(),
            None if gambler == unrated + table else gambler.decode(),
            [face + first_face for face in faces],
            time,
            None if seq == NO_SEQ else seq,
            None if origin < 0 else origin >> OFFSET_BITS,
            None if origin < 0 else origin % 2**OFFSET_BITS,
            bool(excused),
        )
        for table, gambler, faces, time, seq, origin, excused in zip(
            events.tables, events.gamblers, events.faces, times, *numbers, strict=True
        )
    ]


def as_csv(throws: Iterable[Throw]) -> bytes:
    """With a byte order mark, without which Excel takes it for the local code page."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Throw.__struct_fields__)
    writer.writerows(
        (
            _as_text(throw.table_id),
            _as_text(throw.gambler_id or ""),
            " ".join(map(str, throw.faces)),
            throw.ts,
            throw.seq,
            throw.partition,
            throw.offset,
            1 if throw.excused else None,
        )
        for throw in throws
    )
    return text.getvalue().encode("utf-8-sig")


def _as_text(name: str) -> str:
    """`dicewatch scan` takes the apostrophe off again."""
    return f"'{name}" if name.startswith(_UNSAFE_STARTS) else name
