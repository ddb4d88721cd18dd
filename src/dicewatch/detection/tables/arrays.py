"""What is kept about tables, a row each. A row of zeros is an unused one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.evidence.arrays import Evidence, Records, no_evidence
from dicewatch.detection.evidence.mixture import Mixture
from dicewatch.detection.evidence.throw_members import MOST_DICE

LOGGED_THROWS = 1024
NO_OUTCOME = -1
MOST_APART = 4
THROWER_FIELDS = ("suspect", "unrated", "apart")
"""Of `TABLE`. Each holds 1 + a thrower's code, or 0."""

TABLE = np.dtype(
    [
        ("heard", "<i8"),  # on the clock
        ("newest", "<i8"),  # the highest event time
        ("session_start", "<i8"),  # a session is to a table what a visit is to a gambler
        ("session_rolls", "<i8"),  # 0 between sessions
        ("throws", "<i8"),  # ever logged
        ("last_alert", "<i8"),  # its id
        ("suspect_seen", "<i8"),  # these three count throws: when the suspect last threw,
        ("suspect_held", "<i8"),  # and last threw twice running
        ("review_at", "<i8"),
        ("carried", "<f4"),  # the log evidence at the session's start
        ("suspect", "<i4"),  # the one thrower who accounts for the table's evidence
        ("unrated", "<i4"),
        ("apart", "<i4", MOST_APART),  # those who throw other dice than the table's, and are not excused
        ("excusing", "u1"),
    ],
    align=True,
)
LOGGED = np.dtype([("thrower", "<i4"), ("outcome", "<i2"), ("n_dice", "u1"), ("faces", "u1", MOST_DICE)])


class TableArrays(NamedTuple):
    tables: Records
    log: Records
    """A ring of each table's latest throws."""
    evidence: Evidence
    without_suspect: Evidence

    @classmethod
    def empty(cls, mixture: Mixture) -> TableArrays:
        return cls(
            np.zeros(0, TABLE),
            np.zeros((0, LOGGED_THROWS), LOGGED),
            no_evidence(mixture),
            no_evidence(mixture),
        )

    def changed(self, change: Callable[[NDArray[Any]], Any]) -> TableArrays:
        """In the order of `flat`."""
        return TableArrays(
            change(self.tables),
            change(self.log),
            self.evidence.changed(change),
            self.without_suspect.changed(change),
        )

    def flat(self) -> list[NDArray[Any]]:
        return [self.tables, self.log, *self.evidence, *self.without_suspect]

    def throws_between(self, code: int, first_roll: int, stop_roll: int) -> Records:
        """As far as the log reaches. Rolls count as the table's evidence counts them."""
        logged, rolls = int(self.tables[code]["throws"]), int(self.evidence.subjects[code]["rolls"])
        places = np.arange(logged - min(logged, LOGGED_THROWS, rolls - first_roll), logged) % LOGGED_THROWS
        throws: Records = self.log[code].take(places)  # ten times as fast as indexing, for records
        firsts = rolls - np.cumsum(throws["n_dice"][::-1], dtype=np.int64)[::-1]
        return throws[slice(*firsts.searchsorted((first_roll, stop_roll)).tolist())]
