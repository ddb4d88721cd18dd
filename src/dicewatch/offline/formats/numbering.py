"""Files that number their faces another way. The rows that happen to be readable would look crooked."""

import re

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.screening.faults import Dice, diagnose
from dicewatch.events.screening.records import NUMBERS
from dicewatch.events.screening.strays import is_misnumbered
from dicewatch.offline.formats.parsed import ParsedRows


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
        return is_misnumbered(self._counts, *self._dice)

    def refusal(self) -> DicewatchError:
        counts = np.add.reduceat(self._counts, np.arange(NUMBERS))
        return DicewatchError(diagnose(counts, self._dice, "--model "))


_FEWEST_STRAYS = 10
_STRAY_FACE = re.compile(r"(?:^|: )'?([0-9]{1,3})(?:\.0)?'? is not a whole number from 1 to ")


def check_numbering(batch: ParsedRows, n_faces: int) -> None:
    strays = [int(match[1]) for bad in batch.bad_rows if (match := _STRAY_FACE.search(bad.reason))]
    faces, zeros = batch.events.faces.data, strays.count(0)
    totals = sum(n_faces < stray <= 3 * n_faces for stray in strays)
    if zeros >= max(_FEWEST_STRAYS, len(faces) / (2 * n_faces)) and n_faces - 1 not in faces:
        raise DicewatchError(f"its faces run from 0 and never reach {n_faces}: number them from 1")
    if totals >= max(_FEWEST_STRAYS, len(faces) / 2) and 0 not in faces:
        raise DicewatchError(
            f"its faces are often above {n_faces} and never 1, as the totals of throws are: "
            "give each die's face, as in '3 4'"
        )
