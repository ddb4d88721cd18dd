"""The crooked dice that a gambler's evidence is kept against, and the weight of each."""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.detection.model import Model
from dicewatch.markov.arrays import Floats

Singles = NDArray[np.float32]
FaceSets = list[list[int]]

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


class Mixture(NamedTuple):
    """A ratio is a face's chance on a member's die over its chance on the fair one. The weights sum to 1."""

    lasting_ratios: Singles
    """[face, member], with the members' weights as an extra last row."""
    swapped_ratios: Singles
    """Likewise, for dice that are swapped in and out."""
    configured_ratios: Floats
    """[face, state], and the weights."""
    configured_transition: Floats
    by_face: Floats
    """[face]: one over its fair chance, and its highest ratio in any table above."""
    lasting_weight: float
    """Of the members that gain slowly: the lasting dice, and all learners but the last."""


def mixture_for(model: Model) -> Mixture:
    fair = np.array(model.emission[0])
    faces = list(range(model.n_faces))
    singles = _at_most([[face] for face in faces])
    opposites = _at_most([[face, faces[-1 - face]] for face in faces[: len(faces) // 2]])
    # (sets of faces, the factor on their odds, the family's weight)
    lasting = _members(fair, (singles, 1.6, 0.16), (opposites, 1.45, 0.03), (singles, 0.4, 0.02))
    swapped = _members(fair, (singles, 5.0, 0.37), (opposites, 4.0, 0.02), (_halves(faces), 100.0, 0.05))

    n_loaded = len(model.states) - 1
    ratios = _without_dust(np.minimum(np.array(model.emission) / fair, MAX_RATIO).T)
    configured = np.vstack((ratios, [0.0] + [CONFIGURED_WEIGHT / n_loaded] * n_loaded))
    highest = np.hstack((lasting, swapped, configured))[:-1].max(axis=1)
    return Mixture(
        lasting,
        swapped,
        np.ascontiguousarray(configured),
        _without_dust(np.array(model.transition)) * SHRINK,
        np.column_stack((1 / np.maximum(fair, 1e-100), highest)),
        float(lasting[-1].sum()) + sum(weight for weight, _, _ in LEARNERS[:-1]),
    )


def _members(fair: Floats, *families: tuple[FaceSets, float, float]) -> Singles:
    columns = []
    for face_sets, factor, weight in families:
        for faces in face_sets:
            odds = np.ones(len(fair))
            odds[faces] = factor
            columns.append([*(odds / (odds * fair).sum()), weight / len(face_sets)])
    return np.ascontiguousarray(np.transpose(columns) * SHRINK, np.float32)


def _at_most(face_sets: FaceSets) -> FaceSets:
    firsts = range(min(len(face_sets), _MOST_SETS))
    return [[face for faces in face_sets[first::_MOST_SETS] for face in faces] for first in firsts]


def _halves(faces: list[int]) -> FaceSets:
    """What a mis-spotted die can show: any half of the faces, or where those are many, the regular halves."""
    half = len(faces) // 2
    if comb(len(faces), half) <= _MOST_SETS:
        return [list(shown) for shown in combinations(faces, half)]
    quarter = half // 2
    middle = faces[quarter:-quarter]
    return [faces[:half], faces[half:], faces[::2], faces[1::2], middle, faces[:quarter] + faces[-quarter:]]


def _without_dust(table: Floats) -> Floats:
    return np.where(table < _NEGLIGIBLE, 0.0, table)
