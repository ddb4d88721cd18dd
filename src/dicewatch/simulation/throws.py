"""Simulated throws as columns, and the same as events in each spelling."""

from dataclasses import dataclass, fields
from itertools import repeat
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from dicewatch.events.columns import Bytes, Events, Integers, Ragged
from dicewatch.events.fields import UNRATED_PREFIX

HONEST = -1
UNRATED = -1
NO_DIE = 255


def gambler_id(number: int) -> str:
    return f"g-{number + 1}"


def machine_number(place: int) -> int:
    """Among tables' numbers, machines have the negative ones."""
    return -1 - place


def table_id(number: int) -> str:
    return f"T{number + 1}" if number >= 0 else f"M{-number}"


class _Record(msgspec.Struct, gc=False):
    table_id: str
    gambler_id: str | None
    face: int | UnsetType
    faces: list[int] | UnsetType
    ts: str | int
    seq: int


@dataclass(frozen=True)
class Throws:
    """One throw a row, in order of time. Gamblers and tables are numbers: see `gambler_id` and `table_id`."""

    gamblers: Integers
    """UNRATED for a player with no card, and at a machine."""
    tables: Integers
    faces: Bytes
    """A column a die, counted from 0. A throw of fewer dice than others ends in NO_DIE."""
    times: Integers
    seqs: Integers
    crooked: NDArray[np.bool_]
    """For each die, whether it was the crooked one. A real floor's plots mark whole throws."""

    def __len__(self) -> int:
        return len(self.times)

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(*(getattr(self, column.name)[start:stop] for column in fields(self)))

    def events(self) -> Events:
        """What reading `payloads` gives, without the JSON."""
        gamblers, gambler_rows = np.unique(self.gamblers, return_inverse=True)
        tables, table_rows = np.unique(self.tables, return_inverse=True)
        table_ids = list(map(table_id, tables.tolist()))
        names = [*map(gambler_id, gamblers.tolist()), *(UNRATED_PREFIX + table for table in table_ids)]
        name_rows = np.where(self.gamblers == UNRATED, len(gamblers) + table_rows, gambler_rows)
        thrown = self.faces != NO_DIE
        return Events(
            Ragged.of_texts(names).take(name_rows),
            Ragged.of_texts(table_ids).take(table_rows),
            Ragged.of_lengths(self.faces[thrown], thrown.sum(axis=1)),
            self.times,
            self.seqs,
        )

    def records(self, iso_times: bool = True) -> list[_Record]:
        single = self.faces.shape[1] == 1
        times: NDArray[Any] = self.times
        if iso_times:
            times = np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC")
        return list(
            map(
                _Record,
                map(table_id, self.tables.tolist()),
                (None if gambler == UNRATED else gambler_id(gambler) for gambler in self.gamblers.tolist()),
                (self.faces[:, 0] + 1).tolist() if single else repeat(UNSET),
                repeat(UNSET) if single else self._face_lists(),
                times.tolist(),
                self.seqs.tolist(),
                strict=False,
            )
        )

    def payloads(self, iso_times: bool = True) -> list[bytes]:
        """One JSON object a throw."""
        return list(map(msgspec.json.Encoder().encode, self.records(iso_times)))

    def _face_lists(self) -> list[list[int]]:
        lists: list[list[int]] = (self.faces + 1).tolist()
        for row in np.nonzero(self.faces == NO_DIE)[0].tolist():
            lists[row].pop()
        return lists


@dataclass(frozen=True)
class SwapperThrows(Throws):
    """With what the truth of a `Floor` needs."""

    first_rolls: Integers
    """How many rolls the gambler had made before this throw."""
    cheats: Integers
    """The thrower's place in the floor's `cheats`, or HONEST."""
    leaves: NDArray[np.bool_]
    """Whether this was the gambler's last throw."""
