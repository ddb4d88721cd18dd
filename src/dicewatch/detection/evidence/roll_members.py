"""The members of the mixture that score each die on its own."""

from itertools import combinations, permutations
from math import comb
from typing import NamedTuple

import numpy as np

from dicewatch.detection.evidence.lanes import Singles
from dicewatch.detection.model import Model
from dicewatch.markov.arrays import Floats

FaceSets = list[list[int]]
Family = tuple[list[Floats], float]
"""Each member's odds by face, against the fair die's; and the weight that the members share."""

# Every factor is shrunk by more than float32 can round it up, so that the bound survives rounding.
SHRINK = 1 - 2.0**-20
MAX_RATIO = 2.0**20
_NEGLIGIBLE = 1e-12
_MOST_SETS = 24  # in one family; beyond that, faces share a member

SWAP_CHANCE = 0.05
CONFIGURED_WEIGHT = 0.11
# Slowest first: (weight, prior rolls a face, rolls a face at which the counts are halved).
LEARNERS = ((0.08, 100.0, 10_000.0), (0.10, 12.0, 200.0), (0.06, 2.0, 15.0))
N_LEARNERS = len(LEARNERS)


class RollMembers(NamedTuple):
    """A ratio is a face's chance on a member's die over its chance on the fair one. The weights sum to 1."""

    kept_ratios: Singles
    """[face, member], for dice that stay in play."""
    kept_weights: Singles
    swapped_ratios: Singles
    """Likewise, for dice that are swapped in and out."""
    swapped_weights: Singles
    configured_ratios: Floats
    """[face, state]."""
    configured_weights: Floats
    configured_transition: Floats
    inverse_fair: Floats
    """[face]: one over its fair chance."""
    highest_ratio: Floats
    """[face]: in any table above."""


def for_gamblers(model: Model) -> RollMembers:
    """A cheat mostly swaps a strong die in and out."""
    n = model.n_faces
    kept = [
        (_odds(n, singles(n), 1.6), 0.16),
        (_odds(n, _opposites(n), 1.45), 0.03),
        (_odds(n, singles(n), 0.4), 0.02),
    ]
    return _members(model, kept, _swapped(n, 0.37, 0.02, 0.05))


def for_tables(model: Model) -> RollMembers:
    """House dice and cameras are mostly wrong all the time."""
    n = model.n_faces
    kept = [
        (_odds(n, singles(n), 1.6), 0.30),
        (_odds(n, singles(n), 2.4), 0.08),
        (_odds(n, _opposites(n), 1.45), 0.04),
        (_odds(n, singles(n), 0.4), 0.04),
        (_misreadings(np.array(model.emission[0])), 0.08),
    ]
    return _members(model, kept, _swapped(n, 0.08, 0.01, 0.02))


def _swapped(n: int, weighted: float, flats: float, mis_spots: float) -> list[Family]:
    return [
        (_odds(n, singles(n), 5.0), weighted),
        (_odds(n, _opposites(n), 4.0), flats),
        (_odds(n, halves(n), 100.0), mis_spots),
    ]


def _members(model: Model, kept: list[Family], swapped: list[Family]) -> RollMembers:
    fair, n_loaded = np.array(model.emission[0]), len(model.states) - 1
    kept_ratios, kept_weights = ratios_and_weights(kept, fair)
    swapped_ratios, swapped_weights = ratios_and_weights(swapped, fair)
    configured = _without_dust(np.minimum(np.array(model.emission) / fair, MAX_RATIO).T)
    return RollMembers(
        kept_ratios,
        kept_weights,
        swapped_ratios,
        swapped_weights,
        np.ascontiguousarray(configured),
        np.array([0.0] + [CONFIGURED_WEIGHT / n_loaded] * n_loaded),
        _without_dust(np.array(model.transition)) * SHRINK,
        1 / np.maximum(fair, 1e-100),
        np.hstack((kept_ratios, swapped_ratios, configured), dtype=np.float64).max(axis=1),
    )


def ratios_and_weights(families: list[Family], fair: Floats) -> tuple[Singles, Singles]:
    """[outcome, member] and [member]. Each member's ratio has a mean of just under 1 on fair dice."""
    odds = np.array([member for members, _ in families for member in members]).reshape(-1, len(fair))
    ratios = np.minimum(odds / np.maximum((odds * fair).sum(axis=1, keepdims=True), 1e-300), MAX_RATIO)
    weights = [weight / len(members) for members, weight in families for _ in members]
    return np.ascontiguousarray(ratios.T * SHRINK, np.float32), (np.array(weights) * SHRINK).astype(
        np.float32
    )


def _odds(n_faces: int, face_sets: FaceSets, factor: float) -> list[Floats]:
    return [np.where(marks(n_faces, faces), factor, 1.0) for faces in face_sets]


def marks(n_faces: int, faces: list[int]) -> Floats:
    return np.bincount(faces, minlength=n_faces).astype(np.float64)


def _misreadings(fair: Floats) -> list[Floats]:
    """One face nearly always read as another: any other on small dice, else the next."""
    n = len(fair)
    mistakes = (
        permutations(range(n), 2) if n <= 6 else [(face, (face + 1) % n) for face in range(n)][:_MOST_SETS]
    )
    members = []
    for thrown, read in mistakes:
        odds = np.ones(n)
        odds[thrown], odds[read] = 0.03, 1 + 0.97 * fair[thrown] / fair[read]
        members.append(odds)
    return members


def singles(n_faces: int) -> FaceSets:
    return _at_most([[face] for face in range(n_faces)])


def _opposites(n_faces: int) -> FaceSets:
    return _at_most([[face, n_faces - 1 - face] for face in range(n_faces // 2)])


def _at_most(face_sets: FaceSets) -> FaceSets:
    firsts = range(min(len(face_sets), _MOST_SETS))
    return [[face for faces in face_sets[first::_MOST_SETS] for face in faces] for first in firsts]


def halves(n_faces: int) -> FaceSets:
    """What a mis-spotted die can show: any half of the faces, or where those are many, the regular halves."""
    faces, half = list(range(n_faces)), n_faces // 2
    if comb(n_faces, half) <= _MOST_SETS:
        return [list(shown) for shown in combinations(faces, half)]
    quarter = half // 2
    middle = faces[quarter:-quarter]
    return [faces[:half], faces[half:], faces[::2], faces[1::2], middle, faces[:quarter] + faces[-quarter:]]


def _without_dust(table: Floats) -> Floats:
    return np.where(table < _NEGLIGIBLE, 0.0, table)
