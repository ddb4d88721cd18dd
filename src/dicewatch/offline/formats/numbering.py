"""Files that number their faces another way. The rows that happen to be readable would look crooked."""

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.screening.faults import Dice, diagnose
from dicewatch.events.screening.records import NUMBERS
from dicewatch.events.screening.strays import is_misnumbered, strays_are_a_code


class NumberCounts:
    """How often a file holds each number, as written."""

    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._counts = np.zeros(512, np.int64)

    def add(self, events: Events) -> None:
        n_faces, first = self._dice
        self._counts[first : first + n_faces] += np.bincount(events.faces.data, minlength=n_faces)
        self._counts += np.bincount(events.strays[events.strays >= 0], minlength=len(self._counts))

    def look_wrong(self) -> bool:
        return is_misnumbered(self._counts, *self._dice) and not strays_are_a_code(self._counts, *self._dice)

    def refusal(self) -> DicewatchError:
        counts = np.add.reduceat(self._counts, np.arange(NUMBERS))
        return DicewatchError(diagnose(counts, self._dice, "--model "))
