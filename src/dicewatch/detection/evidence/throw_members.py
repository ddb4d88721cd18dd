"""The members of the mixture that score two or three dice together.

An outcome is a throw's faces without their order, since a feed may sort them. Those of two dice come first.
"""

from collections import Counter
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import inlined
from dicewatch.detection.evidence.lanes import Singles
from dicewatch.detection.evidence.roll_members import (
    FaceSets,
    Family,
    halves,
    marks,
    ratios_and_weights,
    singles,
)
from dicewatch.markov.arrays import Bytes, Floats, Integers

MOST_DICE = 3
"""The dice of a larger throw are scored one by one."""
_MOST_FACES = 20
_MOST_CELLS = 64  # that a learner can learn in useful time
LEARNER_WEIGHT, LEARNER_PRIOR, LEARNER_MEMORY = 0.05, 3.0, 30  # the last two are throws a cell
STUCK_WEIGHT, STUCK_SLIPS = 0.02, 0.005


class Outcomes(NamedTuple):
    """Of one number of dice."""

    faces: Integers
    """[outcome, die], ascending."""
    fair: Floats
    of_ordered: Integers
    """The outcome of each ordered throw, read as a number in the base of the faces."""

    @classmethod
    def of(cls, fair_die: Floats, n_dice: int) -> Outcomes:
        shape = (len(fair_die),) * n_dice
        ordered = np.indices(shape).reshape(n_dice, -1)
        numbers, of_ordered = np.unique(
            np.ravel_multi_index(np.sort(ordered, axis=0), shape), return_inverse=True
        )
        fair = np.bincount(of_ordered, fair_die[ordered].prod(axis=0)).astype(np.float64)
        return cls(np.column_stack(np.unravel_index(numbers, shape)), np.maximum(fair, 1e-100), of_ordered)

    @property
    def totals(self) -> Integers:
        return np.asarray(self.faces.sum(axis=1))

    @property
    def doubles(self) -> Floats:
        """1 where any two dice are alike."""
        return np.asarray((np.diff(self.faces) == 0).any(axis=1), np.float64)


class ThrowMembers(NamedTuple):
    """The weights, with the learner's and the stuck reading's, sum to 1. All is empty for very large dice."""

    outcome_of: Integers
    """See `outcome`."""
    swapped_ratios: Singles
    """[outcome, member]."""
    swapped_weights: Singles
    kept_ratios: Singles
    kept_weights: Singles
    inverse_fair: Floats
    highest_ratio: Floats
    cell_of: Integers
    """[outcome]: what the learner counts. It is the outcome, or where those are many, the total."""
    inverse_fair_of_cell: Floats
    first_cells: Integers
    """For two dice and for three; then the number of cells."""


@inlined
def dice_at_a_time(n_dice: int) -> int:
    return n_dice if n_dice <= MOST_DICE else 1


@inlined
def outcome(members: ThrowMembers, n_faces: int, faces: Bytes, first: int, n_dice: int) -> int:
    number = np.int64(faces[first]) * n_faces + np.int64(faces[first + 1])
    if n_dice == MOST_DICE:
        number = (number + n_faces) * n_faces + np.int64(faces[first + 2])
    found: int = members.outcome_of[number]
    return found


def throw_members(fair_die: Floats) -> ThrowMembers:
    if len(fair_die) > _MOST_FACES:
        table, row, reals, numbers = (
            np.zeros((0, 0), np.float32),
            np.zeros(0, np.float32),
            np.zeros(0),
            np.zeros(0, np.int64),
        )
        return ThrowMembers(
            numbers, table, row, table, row, reals, reals, numbers, reals, np.zeros(3, np.int64)
        )
    two, three = sizes = Outcomes.of(fair_die, 2), Outcomes.of(fair_die, 3)
    swapped = [ratios_and_weights(_swapped(fair_die, size), size.fair) for size in sizes]
    kept = [ratios_and_weights(_kept(len(fair_die), size), size.fair) for size in sizes]
    swapped_ratios, kept_ratios = (np.vstack([ratios for ratios, _ in group]) for group in (swapped, kept))
    cells = [np.arange(len(size.fair)) if len(size.fair) <= _MOST_CELLS else size.totals for size in sizes]
    first_cells = np.cumsum([0, *(cell.max() + 1 for cell in cells)])
    cell_of, fair = (
        np.concatenate((cells[0], cells[1] + first_cells[1])),
        np.concatenate((two.fair, three.fair)),
    )
    return ThrowMembers(
        np.concatenate((two.of_ordered, three.of_ordered + len(two.fair))),
        swapped_ratios,
        swapped[0][1],
        kept_ratios,
        kept[0][1],
        1 / fair,
        np.hstack((swapped_ratios, kept_ratios)).max(axis=1).astype(np.float64),
        cell_of,
        1 / np.bincount(cell_of, fair),
        first_cells,
    )


def crooked_pairs(n_faces: int) -> list[tuple[FaceSets, float]]:
    """The faces that each of two dice shows, and the pair's weight. These are the first swapped members."""
    every = list(range(n_faces))
    pairs = [(pair, _kind_of_pair(*pair)) for pair in combinations_with_replacement(halves(n_faces), 2)]
    pairs += [((shown, every), "beside a fair die") for shown in halves(n_faces)]
    pairs += [((shown, every), "slid") for shown in singles(n_faces)]
    # Complementary pairs weigh most, since nothing else can see them.
    weights = {
        "complementary": 0.25,
        "overlapping": 0.23,
        "alike": 0.08,
        "beside a fair die": 0.20,
        "slid": 0.04,
    }
    members = Counter(kind for _, kind in pairs)
    return [(list(pair), weights[kind] / members[kind]) for pair, kind in pairs]


def _kind_of_pair(one: list[int], other: list[int]) -> str:
    return "alike" if one == other else "overlapping" if set(one) & set(other) else "complementary"


def _swapped(fair_die: Floats, outcomes: Outcomes) -> list[Family]:
    pairs = crooked_pairs(len(fair_die))
    shown = np.array([[marks(len(fair_die), faces) for faces in dice] for dice, _ in pairs])
    # Either die may be any one of the throw's; a third is fair.
    n_dice = outcomes.faces.shape[1]
    seats = [(one, other) for one in range(n_dice) for other in range(n_dice) if one != other]
    odds = sum(
        shown[:, 0, outcomes.faces[:, one]] * shown[:, 1, outcomes.faces[:, other]] for one, other in seats
    )
    patterns = [
        _factor(chosen, factor) for chosen in _patterns(len(fair_die), outcomes) for factor in (0.02, 50)
    ]
    return [
        *(([member], weight) for member, (_, weight) in zip(np.asarray(odds), pairs, strict=True)),
        (patterns, 0.04),
    ]


def _kept(n_faces: int, outcomes: Outcomes) -> list[Family]:
    patterns = [
        _factor(chosen, factor) for chosen in _patterns(n_faces, outcomes) for factor in (0.25, 0.6, 1.6, 3)
    ]
    n_totals = min(MOST_DICE * (n_faces - 1) + 1, 16)
    return [
        (patterns, 0.06),
        ([_factor(outcomes.totals % n_totals == total, 2.5) for total in range(n_totals)], 0.03),
    ]


def _patterns(n_faces: int, outcomes: Outcomes) -> list[np.ndarray]:
    """What can be off while the faces look even: the middle total (seven), doubles, odd totals, the extremes."""
    highest = outcomes.faces.shape[1] * (n_faces - 1)
    off_middle = np.abs(outcomes.totals - highest / 2)
    return [off_middle < 1, outcomes.doubles, outcomes.totals % 2 == 1, off_middle > highest / 4]


def _factor(chosen: np.ndarray, factor: float) -> Floats:
    return np.where(chosen, factor, 1.0)
