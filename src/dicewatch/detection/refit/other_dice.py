"""Tells the model's loaded dice from others, which would teach it the wrong transitions.

A model that knows only a loaded six explains a 4-5-6 die, or a mild bias that never leaves, as rapid swapping.
So a gambler counts only as far as the model explains the rolls better than a single kept die of any shape.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dicewatch.compiling import compiled, inlined
from dicewatch.markov.arrays import Bytes, Floats, Integers

# Factors on the chances of swapping in and out: as given, for a cheat who seldom does, and for one who mostly does.
_HABITS = ((1, 1), (0.4, 3), (2, 0.4))
N_HABITS = len(_HABITS)


def habits(transition: ArrayLike) -> Floats:
    """[habit, from, to]. The model is given the best of these, so that wrong rates do not count against its dice."""
    variants = np.repeat(np.asarray(transition, np.float64)[None], N_HABITS, axis=0)
    for variant, (swap_in, swap_out) in zip(variants[1:], _HABITS[1:], strict=True):
        variant[0, 1:] *= swap_in
        variant[1:, 0] *= swap_out
        variant /= variant.sum(axis=1, keepdims=True)
    return variants


@inlined
def best_die(counts: NDArray[Any], fair: Floats) -> float:
    """The log likelihood ratio, against the fair die, of the die that fits these counts of faces best.

    Less what fitting it gains by chance alone.
    """
    rolls = 0.0
    for face in range(len(counts)):
        rolls += float(counts[face])
    ratio = 0.0
    for face in range(len(counts)):
        if counts[face]:
            ratio += float(counts[face]) * math.log(float(counts[face]) / (rolls * fair[face]))
    return ratio - (len(counts) - 1) / 2 if rolls else 0.0


@compiled
def best_dice(faces: Bytes, offsets: Integers, owners: Integers, fair: Floats) -> Floats:
    """`best_die` for each gambler. Visit i is `faces[offsets[i]:offsets[i + 1]]`, and gambler `owners[i]`'s."""
    counts = np.zeros((owners.max() + 1 if len(owners) else 0, len(fair)), np.int64)
    for visit in range(len(owners)):
        for face in faces[offsets[visit] : offsets[visit + 1]]:
            counts[owners[visit], face] += 1
    return np.array([best_die(row, fair) for row in counts])
