"""A seeded floor that plays fast, where cheats swap a die between any two rolls.

Each table has its seats, and the dice go round them, a hand at a time. When a hand ends, the shooter may
leave, and a newcomer takes the seat; or may change places with somebody. A swapper's successor swaps too.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import compiled
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Bytes, Integers
from dicewatch.events.fields import MAX_DICE, MAX_TIME
from dicewatch.simulation.cheats import CHEATS, Cheat
from dicewatch.simulation.throws import HONEST, SwapperThrows

MAX_GAMBLERS = 10_000_000
OPENING_TIME = 1_767_290_400_000  # 2026-01-01T18:00:00Z

_HAND_THROWS = 8.5  # the mean length of a craps hand
_BATCH_ROLLS = 100_000
_FACES = 6

# The columns of the seats, of the tables and of the log of throws.
_GAMBLER, _ROLLS, _CHEAT, _HOLDS_CROOKED = range(4)
_SHOOTER, _SEQ = range(2)
_LOG_GAMBLER, _LOG_TABLE, _LOG_SEQ, _LOG_ROLLS, _LOG_CHEAT, _LOG_LEAVES = range(6)
# Every throw takes the same number of draws, so a floor does not depend on how it is cut into batches.
_DRAW_TABLE, _DRAW_HAND, _DRAW_FATE, _DRAW_SEAT, _DRAW_DICE = range(5)


class _Habits(NamedTuple):
    leave: float
    move: float
    cumulative: NDArray[np.float64]
    """Each cheat's die, and last the fair one."""
    swap: NDArray[np.float64]
    """Each cheat's chance of a swap with the fair die in hand, and with the crooked one."""


class Floor:
    """The same arguments give the same throws.

    `gamblers` are on the floor at any time, and `swappers` of them cheat, taking the `cheats` in turn.
    A visit lasts `visit_rolls` on average (infinity: nobody leaves). `move` is the chance of changing places
    after a hand. Event time begins at `start`, in Unix milliseconds, and passes at `rate` rolls a second.
    """

    def __init__(
        self,
        seed: int = 0,
        tables: int = 8,
        gamblers: int = 32,
        swappers: int = 3,
        *,
        cheats: Sequence[Cheat] = CHEATS,
        dice: int = 2,
        visit_rolls: float = 1500,
        move: float = 0.1,
        rate: float = 200,
        start: int = OPENING_TIME,
    ) -> None:
        check_range("seed", seed, 0, math.inf)
        check_range("gamblers", gamblers, 1, MAX_GAMBLERS)
        check_range("tables", tables, 1, MAX_GAMBLERS)
        check_range("swappers", swappers, 0, gamblers if cheats else 0)
        check_range("dice", dice, 1, MAX_DICE)
        check_range("visit rolls", visit_rolls, 1, math.inf)
        check_range("move", move, 0, 1)
        check_range("rate", rate, 0.001, 10**9)
        self.cheats = tuple(cheats)
        self.dice = dice
        self.rate = rate
        self._throw_ms = 1000 * dice / rate
        self._start = start
        self._random = np.random.default_rng(seed)
        self._thrown = 0
        self._next_gambler = gamblers

        # Seat s is at table s % tables, so the swappers begin at different tables, with the dice.
        self._seats = np.zeros((gamblers, 4), np.int64)
        self._seats[:, _GAMBLER] = self._random.permutation(gamblers)
        self._seats[:, _CHEAT] = HONEST
        self._seats[:swappers, _CHEAT] = np.resize(np.arange(len(cheats)), swappers)
        self._seats[:swappers, _HOLDS_CROOKED] = 1
        self._tables = np.zeros((min(tables, gamblers), 2), np.int64)
        self._tables[:, _SHOOTER] = np.arange(len(self._tables))

        cumulative = np.cumsum([*(cheat.chances for cheat in cheats), [1.0] * _FACES], axis=1)
        self._habits = _Habits(
            leave=min(_HAND_THROWS * dice / visit_rolls, 1.0),
            move=float(move),
            cumulative=cumulative / cumulative[:, -1:],
            swap=np.array([*((cheat.swap_in, cheat.swap_out) for cheat in cheats), (0, 0)], np.float64),
        )

    def throw(self, count: int) -> SwapperThrows:
        """The next `count` throws."""
        if self._start + (self._thrown + count) * self._throw_ms >= MAX_TIME:
            raise DicewatchError("the floor's clock would pass the year 3000: raise the rate")
        draws = self._random.random((count, _DRAW_DICE + 2 * self.dice))
        log = np.zeros((6, count), np.int64)
        faces = np.empty((count, self.dice), np.uint8)
        crooked = np.empty((count, self.dice), np.bool_)
        self._next_gambler = _play(
            self._seats, self._tables, self._next_gambler, self._habits, draws, log, faces, crooked
        )
        elapsed = np.arange(self._thrown, self._thrown + count) * self._throw_ms
        self._thrown += count
        return SwapperThrows(
            gamblers=log[_LOG_GAMBLER],
            tables=log[_LOG_TABLE],
            faces=faces,
            times=self._start + elapsed.astype(np.int64),
            seqs=log[_LOG_SEQ],
            first_rolls=log[_LOG_ROLLS],
            cheats=log[_LOG_CHEAT],
            crooked=crooked,
            leaves=log[_LOG_LEAVES] == 1,
        )

    def batches(self, rolls: int) -> Iterator[SwapperThrows]:
        """The next `rolls` rolls, rounded up to a whole throw, in bounded memory."""
        throws, step = -(-rolls // self.dice), _BATCH_ROLLS // self.dice
        return (self.throw(min(step, throws - done)) for done in range(0, throws, step))


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise DicewatchError(f"{name} should be {bounds}, not {value}")


@compiled
def _play(
    seats: Integers,
    tables: Integers,
    next_gambler: int,
    habits: _Habits,
    draws: NDArray[np.float64],
    log: Integers,
    faces: Bytes,
    crooked: NDArray[np.bool_],
) -> int:
    """Fills `log`, `faces` and `crooked`. Returns the next newcomer's number."""
    dice = faces.shape[1]
    for row in range(len(draws)):
        table = int(draws[row, _DRAW_TABLE] * len(tables))
        seat = tables[table, _SHOOTER]
        cheat = seats[seat, _CHEAT]
        tables[table, _SEQ] += 1
        log[_LOG_GAMBLER, row] = seats[seat, _GAMBLER]
        log[_LOG_TABLE, row] = table
        log[_LOG_SEQ, row] = tables[table, _SEQ]
        log[_LOG_ROLLS, row] = seats[seat, _ROLLS]
        log[_LOG_CHEAT, row] = cheat
        seats[seat, _ROLLS] += dice

        for die in range(dice):
            holds_crooked = seats[seat, _HOLDS_CROOKED]
            in_hand = cheat if holds_crooked else HONEST
            face = 0
            for below in range(_FACES - 1):
                face += int(draws[row, _DRAW_DICE + 2 * die] >= habits.cumulative[in_hand, below])
            faces[row, die] = face
            crooked[row, die] = holds_crooked == 1
            if draws[row, _DRAW_DICE + 2 * die + 1] < habits.swap[cheat, holds_crooked]:
                seats[seat, _HOLDS_CROOKED] = 1 - holds_crooked

        if draws[row, _DRAW_HAND] * _HAND_THROWS >= 1:
            continue
        tables[table, _SHOOTER] = seat + len(tables) if seat + len(tables) < len(seats) else table
        if draws[row, _DRAW_FATE] < habits.leave:
            log[_LOG_LEAVES, row] = 1
            seats[seat, _GAMBLER] = next_gambler
            seats[seat, _ROLLS] = 0
            seats[seat, _HOLDS_CROOKED] = cheat != HONEST
            next_gambler += 1
        elif draws[row, _DRAW_FATE] >= 1 - habits.move:
            other = int(draws[row, _DRAW_SEAT] * len(seats))
            if tables[other % len(tables), _SHOOTER] != other:  # nobody gives up the dice in mid-hand
                for column in range(seats.shape[1]):
                    seats[seat, column], seats[other, column] = seats[other, column], seats[seat, column]
    return next_gambler
