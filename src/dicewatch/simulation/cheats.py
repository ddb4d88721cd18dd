"""The crooked dice, and how their owners use them."""

from typing import NamedTuple


class Cheat(NamedTuple):
    """A swapper arrives with the crooked die in hand, and may swap between any two rolls."""

    kind: str
    chances: tuple[float, ...]
    """Of each of the six faces."""
    swap_in: float
    swap_out: float


CHEATS = (
    Cheat("loaded-six", (0.1, 0.1, 0.1, 0.1, 0.1, 0.5), 0.05, 0.05),
    Cheat("mis-spot", (0, 0, 0, 1 / 3, 1 / 3, 1 / 3), 0.02, 0.02),
    Cheat("loaded-one", (0.5, 0.1, 0.1, 0.1, 0.1, 0.1), 0.05, 0.05),
    Cheat("flats", (0.21, 0.145, 0.145, 0.145, 0.145, 0.21), 1, 0),
    Cheat("mild-four", (0.15, 0.15, 0.15, 0.25, 0.15, 0.15), 1, 0),
)
