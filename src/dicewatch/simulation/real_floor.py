"""A seeded floor of craps tables and sic bo machines, as a surveillance room would see it."""

import heapq
import math
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.simulation.floor import OPENING_TIME, check_range
from dicewatch.simulation.games import Craps, Lobby, SicBo, Throw
from dicewatch.simulation.plots import PLOTS, Plot, Switch
from dicewatch.simulation.throws import NO_DIE, Throws, machine_number

MAX_TABLES = 10_000

_BATCH_THROWS = 20_000


class RealFloor:
    """The same arguments give the same throws.

    Each plot has a table or a machine to itself: the first ones, in order. `players` are the least and most
    that a craps table fills up to. Event time begins at `start`, in Unix milliseconds.
    """

    def __init__(
        self,
        seed: int = 0,
        tables: int = 12,
        machines: int = 2,
        *,
        plots: Sequence[Plot] = tuple(PLOTS.values()),
        players: tuple[int, int] = (8, 12),
        start: int = OPENING_TIME,
    ) -> None:
        check_range("seed", seed, 0, math.inf)
        check_range("machines", machines, 0, MAX_TABLES)
        check_range("tables", tables, 0 if machines else 1, MAX_TABLES)
        check_range("players", players[0], 1, players[1])
        at_machines = [plot for plot in plots if not isinstance(plot, Switch) and plot.machine]
        at_tables = [plot for plot in plots if plot not in at_machines]
        for name, placed, room in (("tables", at_tables, tables), ("machines", at_machines, machines)):
            if len(placed) > room:
                raise DicewatchError(
                    f"{name} should be at least {len(placed)}, one for each plot, not {room}"
                )
        self.plots: dict[int, Plot] = dict(enumerate(at_tables))
        """By the table's number."""
        self.plots |= {machine_number(place): plot for place, plot in enumerate(at_machines)}
        self._start = start
        self._most_dice = 3 if machines else 2

        lobby = Lobby(Random(f"{seed} lobby"))
        games: list[Craps | SicBo] = [
            Craps(table, self.plots.get(table), Random(f"{seed} {table}"), lobby, players)
            for table in range(tables)
        ]
        for table in map(machine_number, range(machines)):
            games.append(SicBo(table, self.plots.get(table), Random(f"{seed} {table}")))
        self._throws = heapq.merge(*games)
        self._next = next(self._throws)

    def batches(self, rolls: float = math.inf, seconds: float = math.inf) -> Iterator[Throws]:
        """The next `rolls` rolls, rounded up to a whole throw, but none from `seconds` after the opening on."""
        batch: list[Throw] = []
        while rolls > 0 and self._next.elapsed_ms < 1000 * seconds:
            batch.append(self._next)
            rolls -= len(self._next.faces)
            self._next = next(self._throws)
            if len(batch) == _BATCH_THROWS:
                yield self._columns(batch)
                batch = []
        if batch:
            yield self._columns(batch)

    def _columns(self, batch: list[Throw]) -> Throws:
        elapsed, tables, seqs, gamblers, faces, crooked = zip(*batch, strict=True)
        padded = bytearray().join(throw.ljust(self._most_dice, bytes([NO_DIE])) for throw in faces)
        return Throws(
            gamblers=np.array(gamblers),
            tables=np.array(tables),
            faces=np.frombuffer(padded, np.uint8).reshape(len(batch), -1),
            times=self._start + np.array(elapsed),
            seqs=np.array(seqs),
            crooked=np.array(crooked)[:, None].repeat(self._most_dice, axis=1),
        )
