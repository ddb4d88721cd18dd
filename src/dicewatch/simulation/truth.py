"""What really happened: every run of crooked rolls."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from dicewatch.events.messages import format_time
from dicewatch.simulation.cheats import Cheat
from dicewatch.simulation.plots import Plot, Switch
from dicewatch.simulation.throws import HONEST, UNRATED, SwapperThrows, Throws, gambler_id, table_id


class Stretch(Struct, frozen=True):
    """What a perfect decoder would call a segment. Rolls count the gambler's from 0, both inclusive."""

    gambler_id: str
    kind: str
    first_roll: int
    last_roll: int
    start: str
    end: str


class _Open(Struct):
    cheat: int
    first_roll: int
    start: int
    last_roll: int
    end: int


class Truth:
    """Give it all of a `Floor`'s throws, in order."""

    def __init__(self, cheats: Sequence[Cheat]) -> None:
        self._cheats = cheats
        self._open: dict[int, _Open] = {}

    def add(self, throws: SwapperThrows) -> list[Stretch]:
        """The stretches that these throws ended."""
        ended = []
        rows = np.flatnonzero(throws.cheats != HONEST)
        columns = (
            throws.gamblers,
            throws.cheats,
            throws.first_rolls,
            throws.times,
            throws.crooked,
            throws.leaves,
        )
        for gambler, cheat, first_roll, time, dice, leaves in zip(
            *(column[rows].tolist() for column in columns), strict=True
        ):
            for roll, crooked in enumerate(dice, first_roll):
                stretch = self._open.get(gambler)
                if crooked and stretch:
                    stretch.last_roll, stretch.end = roll, time
                elif crooked:
                    self._open[gambler] = _Open(cheat, roll, time, roll, time)
                elif stretch:
                    ended.append(self._close(gambler))
            if leaves and gambler in self._open:
                ended.append(self._close(gambler))
        return ended

    def finish(self) -> list[Stretch]:
        """The stretches that are still going on."""
        return [self._close(gambler) for gambler in list(self._open)]

    def _close(self, gambler: int) -> Stretch:
        stretch = self._open.pop(gambler)
        return Stretch(
            gambler_id(gambler),
            self._cheats[stretch.cheat].kind,
            stretch.first_roll,
            stretch.last_roll,
            format_time(stretch.start),
            format_time(stretch.end),
        )


class Spell(Struct):
    """A run of one table's throws under its plot. The seqs are inclusive."""

    kind: str
    table_id: str
    gambler_id: str | None
    """The cheat. None for an unrated one, and for a fault of the house's."""
    first_seq: int
    last_seq: int
    start: str
    end: str


class RealTruth:
    """Give it all of a `RealFloor`'s throws, in order."""

    def __init__(self, plots: Mapping[int, Plot]) -> None:
        self._plots = plots
        self._open: dict[int, Spell] = {}

    def add(self, throws: Throws) -> list[Spell]:
        """The spells that these throws ended."""
        ended = []
        rows = np.flatnonzero(np.isin(throws.tables, list(self._plots)))
        columns = (throws.tables, throws.gamblers, throws.seqs, throws.times, throws.crooked[:, 0])
        for table, gambler, seq, time, crooked in zip(
            *(column[rows].tolist() for column in columns), strict=True
        ):
            plot = self._plots[table]
            cheat = gambler_id(gambler) if isinstance(plot, Switch) and gambler != UNRATED else None
            if table in self._open and not (crooked and self._open[table].gambler_id == cheat):
                ended.append(self._open.pop(table))
            if crooked:
                now = format_time(time)
                spell = self._open.setdefault(
                    table, Spell(plot.kind, table_id(table), cheat, seq, seq, now, now)
                )
                spell.last_seq, spell.end = seq, now
        return ended

    def finish(self) -> list[Spell]:
        """The spells that are still going on."""
        return [self._open.pop(table) for table in list(self._open)]
