"""One craps table or sic bo machine, throw after throw, at its real pace."""

import heapq
from bisect import bisect
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, count
from random import Random
from typing import NamedTuple

from dicewatch.simulation.plots import FAIR, HOUR_MS, Die, HouseDice, Misreading, Plot, StuckReading, Switch
from dicewatch.simulation.throws import UNRATED

_MINUTE_MS = 60_000
_LEAST_PAUSE_MS, _MOST_PAUSE_MS = 12_000, 60_000  # 100 throws an hour
_UNRATED_SHARE = 0.4
_MOVE_TABLES, _COME_BACK = 0.2, 0.5  # of the rated players who leave a table


class Throw(NamedTuple):
    elapsed_ms: int
    table: int
    seq: int
    gambler: int
    faces: bytes
    """As the feed has them, counted from 0."""
    crooked: bool


class _Player(NamedTuple):
    gambler: int
    leaves_at: float
    cheats: bool = False


class Lobby:
    """The rated players who are at no table."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._numbers = count()
        self._due: list[tuple[float, int]] = []

    def newcomer(self) -> int:
        return next(self._numbers)

    def send_player(self, now: int) -> _Player:
        if self._random.random() < _UNRATED_SHARE:
            gambler = UNRATED
        elif self._due and self._due[0][0] <= now:
            gambler = heapq.heappop(self._due)[1]
        else:
            gambler = self.newcomer()
        return _Player(gambler, now + self._random.uniform(0.5, 3.5) * HOUR_MS)

    def take_back(self, gambler: int, now: int) -> None:
        fate = self._random.random()
        if gambler != UNRATED and fate < _MOVE_TABLES + _COME_BACK:
            hours = 0.1 if fate < _MOVE_TABLES else self._random.uniform(20, 7 * 24)
            heapq.heappush(self._due, (now + hours * HOUR_MS, gambler))


class Game:
    """A table's dice and its reader."""

    def __init__(self, table: int, plot: Plot | None, random: Random) -> None:
        self._table = table
        self._plot = plot
        self._random = random
        self._now = 0
        self._seq = 0
        self._reading = b""

    def _throw(self, gambler: int, dice: tuple[Die, ...], switched: bool = False) -> tuple[Throw, int]:
        """The throw as it is reported, and the total that the players saw."""
        plot = self._plot
        fault = plot if plot and not isinstance(plot, Switch) and plot.when.covers(self._now) else None
        if isinstance(fault, HouseDice):
            dice = (fault.die,) * len(dice)
        faces = bytes([bisect(_boundaries(die), self._random.random()) for die in dice])
        if isinstance(fault, Misreading):
            self._reading = faces.replace(bytes([fault.face - 1]), bytes([fault.read_as - 1]))
        elif not (isinstance(fault, StuckReading) and self._reading):
            self._reading = faces
        self._seq += 1
        throw = Throw(self._now, self._table, self._seq, gambler, self._reading, switched or bool(fault))
        return throw, sum(faces) + len(faces)


class SicBo(Game):
    """A machine: three dice a minute, no thrower and no pause."""

    def __iter__(self) -> Iterator[Throw]:
        self._now = self._random.randrange(_MINUTE_MS)
        while True:
            yield self._throw(UNRATED, (FAIR,) * 3)[0]
            self._now += _MINUTE_MS


class Craps(Game):
    """The dice go round the rail, and a shooter keeps them until a seven-out."""

    def __init__(
        self, table: int, plot: Plot | None, random: Random, lobby: Lobby, players: tuple[int, int]
    ) -> None:
        super().__init__(table, plot, random)
        self._lobby = lobby
        self._players = players
        self._rail: deque[_Player] = deque()
        self._switch = switch = plot if isinstance(plot, Switch) else None
        self._crew = [
            _Player(lobby.newcomer() if switch and switch.rated else UNRATED, float("inf"), cheats=True)
            for _ in range(switch.cheats if switch else 0)
        ]

    def __iter__(self) -> Iterator[Throw]:
        while True:
            self._come_and_go()
            self._rail.rotate(-1)
            yield from self._hand(self._rail[-1])

    def _hand(self, shooter: _Player) -> Iterator[Throw]:
        random, switch = self._random, self._switch if shooter.cheats else None
        switched_throws = random.randint(*switch.throws) if switch else 0
        point = None
        for number in count():
            self._now += int(random.uniform(_LEAST_PAUSE_MS, _MOST_PAUSE_MS))
            dice = (FAIR, FAIR)
            if switch and number < switched_throws:
                dice = switch.dice if random.random() < 0.5 else switch.dice[::-1]  # they land in any order
            throw, total = self._throw(shooter.gambler, dice, number < switched_throws)
            yield throw
            if point is None:
                point = None if total in (2, 3, 7, 11, 12) else total
            elif total == point:
                point = None
            elif total == 7:
                return

    def _come_and_go(self) -> None:
        rail, now = self._rail, self._now
        crew_is_due = self._switch is not None and self._switch.when.covers(now)
        leaving = [each for each in rail if each.leaves_at <= now or (each.cheats and not crew_is_due)]
        for player in leaving:
            rail.remove(player)
            if not player.cheats:
                self._lobby.take_back(player.gambler, now)
        if crew_is_due and not any(player.cheats for player in rail):
            rail.extend(self._crew)
        if leaving or len(rail) < self._players[0]:
            for _ in range(self._random.randint(*self._players) - len(rail)):
                rail.insert(self._random.randint(0, len(rail)), self._lobby.send_player(now))


@cache
def _boundaries(die: Die) -> list[float]:
    """Where a uniform draw passes from one face to the next."""
    *sums, whole = accumulate(die)
    return [part / whole for part in sums]
