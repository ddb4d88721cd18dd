"""Simulated throws as columns, and the same as events in each spelling."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from dicewatch.events.columns import Bytes, Events, Integers, Ragged

HONEST = -1


def gambler_id(number: int) -> str:
    return f"g-{number + 1}"


def table_id(number: int) -> str:
    return f"T{number + 1}"


class _Record(msgspec.Struct, gc=False):
    table_id: str
    gambler_id: str
    face: int | UnsetType
    faces: list[int] | UnsetType
    ts: str | int
    seq: int


@dataclass(frozen=True)
class Throws:
    """One throw a row, in order of time. Gamblers and tables are numbers: see `gambler_id` and `table_id`."""

    gamblers: Integers
    tables: Integers
    faces: Bytes
    """A column a die, counted from 0."""
    times: Integers
    seqs: Integers
    first_rolls: Integers
    """How many rolls the gambler had made before this throw."""
    cheats: Integers
    """The thrower's place in the floor's `cheats`, or HONEST."""
    crooked: NDArray[np.bool_]
    """For each die, whether it was the crooked one."""
    leaves: NDArray[np.bool_]
    """Whether this was the gambler's last throw."""

    def __len__(self) -> int:
        return len(self.times)

    def events(self) -> Events:
        """What reading `payloads` gives, without the JSON."""
        gamblers, gambler_rows = np.unique(self.gamblers, return_inverse=True)
        tables, table_rows = np.unique(self.tables, return_inverse=True)
        return Events(
            Ragged.of_texts(list(map(gambler_id, gamblers.tolist()))).take(gambler_rows),
            Ragged.of_texts(list(map(table_id, tables.tolist()))).take(table_rows),
            Ragged.of_lengths(self.faces.flatten(), np.full(len(self), self.faces.shape[1])),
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
                map(gambler_id, self.gamblers.tolist()),
                (self.faces[:, 0] + 1).tolist() if single else repeat(UNSET),
                repeat(UNSET) if single else (self.faces + 1).tolist(),
                times.tolist(),
                self.seqs.tolist(),
            )
        )

    def payloads(self, iso_times: bool = True) -> list[bytes]:
        """One JSON object a throw."""
        return list(map(msgspec.json.Encoder().encode, self.records(iso_times)))
