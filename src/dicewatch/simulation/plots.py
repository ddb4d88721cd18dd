"""What can go wrong on a real floor: cheats who switch the dice, and faults of the house's own."""

from typing import NamedTuple

HOUR_MS = 3_600_000

Die = tuple[float, ...]
"""The chance of each of the six faces."""

FAIR: Die = (1 / 6,) * 6


def spotted(*faces: int) -> Die:
    """A die that shows only these faces."""
    return tuple(faces.count(face) / len(faces) for face in range(1, 7))


def weighted(heavy_face: int, chance: float) -> Die:
    return tuple(chance if face == heavy_face else (1 - chance) / 5 for face in range(1, 7))


class Schedule(NamedTuple):
    first_hour: float
    """After the floor opens."""
    hours: float
    every_days: float

    def covers(self, elapsed_ms: int) -> bool:
        since = elapsed_ms / HOUR_MS - self.first_hour
        return since >= 0 and since % (24 * self.every_days) < self.hours


NIGHTLY = Schedule(first_hour=1, hours=5, every_days=1)
A_SHIFT = Schedule(first_hour=4, hours=8, every_days=10)


class Switch(NamedTuple):
    """Cheats who join a craps table, and begin each of their hands with their own pair."""

    kind: str
    dice: tuple[Die, Die]
    cheats: int = 1
    rated: bool = True
    throws: tuple[int, int] = (6, 14)
    """The least and most throws of a hand with the pair, unless a seven-out comes first."""
    when: Schedule = NIGHTLY


class HouseDice(NamedTuple):
    """Every die at the table is this one, whoever throws."""

    kind: str
    die: Die
    when: Schedule = A_SHIFT
    machine: bool = False


class Misreading(NamedTuple):
    """The game goes by the dice, and the feed by the camera."""

    kind: str
    face: int
    read_as: int
    when: Schedule = A_SHIFT
    machine: bool = False


class StuckReading(NamedTuple):
    """The feed repeats its last reading, with new times and numbers."""

    kind: str
    when: Schedule = A_SHIFT._replace(hours=0.5)
    machine: bool = False


Plot = Switch | HouseDice | Misreading | StuckReading

PLOTS: dict[str, Plot] = {
    plot.kind: plot
    for plot in (
        Misreading("misread", face=2, read_as=3),
        HouseDice("house-dice", weighted(5, 0.3)),
        StuckReading("stuck"),
        Switch("pair", (spotted(1, 3, 5), spotted(2, 4, 6))),
        Switch("one-die", (spotted(4, 5, 6), FAIR)),
        Switch("slide", (spotted(6), FAIR)),
        Switch("team", (spotted(4, 5, 6), spotted(4, 5, 6)), cheats=3, throws=(8, 8)),
        Switch("unrated", (spotted(1, 3, 5), spotted(1, 3, 5)), rated=False),
        HouseDice("machine", weighted(1, 0.3), machine=True),
    )
}
