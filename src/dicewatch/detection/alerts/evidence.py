"""A gambler's evidence: a weighted sum of Shiryaev-Roberts statistics, one a member of the mixture.

Each roll adds a member's weight to its statistic and multiplies that by a ratio whose mean is at most 1 on
fair dice. The sum therefore gains at most 1 a roll on average, which bounds the rate of false alerts.

A gambler's row of evidence holds, in this order: the lasting members; the learners; the swapped members'
parts for "fair die in hand", then those for "crooked die in hand"; the configured model's part for each
state. Beside it stand each learner's counts of the faces, and their total.
"""

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined
from dicewatch.detection.alerts.mixture import (
    LEARNERS,
    MAX_RATIO,
    N_LEARNERS,
    SHRINK,
    SWAP_CHANCE,
    Mixture,
    Singles,
)
from dicewatch.markov.arrays import Floats

Learnt = NDArray[np.uint16]
MOST_LEARNT = 65_000.0

_SWAP = np.float32(SWAP_CHANCE * SHRINK)
_KEEP = np.float32((1 - SWAP_CHANCE) * SHRINK)
DUST = 1e-20  # smaller parts become 0, for arithmetic on denormal numbers is slow


@inlined
def layout(mixture: Mixture) -> tuple[int, int, int]:
    """Where in a row the learners, the swapped members and the configured one begin."""
    learners = mixture.lasting_ratios.shape[1]
    swapped = learners + N_LEARNERS
    return learners, swapped, swapped + 2 * mixture.swapped_ratios.shape[1]


_layout = getattr(layout, "py_func", layout)  # spares compiling it for callers in Python


def no_evidence(mixture: Mixture, n_gamblers: int) -> tuple[Singles, Learnt]:
    length = _layout(mixture)[2] + len(mixture.configured_transition)
    return (
        np.zeros((n_gamblers, length), np.float32),
        np.zeros((n_gamblers, N_LEARNERS, len(mixture.by_face) + 1), np.uint16),
    )


@inlined
def add_roll(mixture: Mixture, n_states: int, row: Singles, learnt: Learnt, face: int, work: Floats) -> float:
    """Returns the highest ratio that any member gave the face."""
    learners_at, swapped_at, configured_at = layout(mixture)
    n_faces = len(mixture.by_face)

    ratios, weights = mixture.lasting_ratios[face], mixture.lasting_ratios[n_faces]
    for member in range(len(ratios)):
        row[member] = (row[member] + weights[member]) * ratios[member]

    ratios, weights = mixture.swapped_ratios[face], mixture.swapped_ratios[n_faces]
    fair, crooked = row[swapped_at:], row[swapped_at + len(ratios) :]
    for member in range(len(ratios)):
        was_fair, was_crooked = fair[member], crooked[member]
        fair[member] = was_fair * _KEEP + was_crooked * _SWAP
        crooked[member] = (was_fair * _SWAP + was_crooked * _KEEP + weights[member]) * ratios[member]

    configured = row[configured_at:]
    for state in range(n_states):
        part = mixture.configured_ratios[n_faces, state]
        for earlier in range(n_states):
            part += configured[earlier] * mixture.configured_transition[earlier, state]
        work[0, state] = part * mixture.configured_ratios[face, state]
    for state in range(n_states):
        configured[state] = work[0, state] if work[0, state] > DUST else 0.0

    highest: float = mixture.by_face[face, 1]
    learners = row[learners_at:]
    for learner in range(N_LEARNERS):
        weight, prior, memory = LEARNERS[learner]
        counts = learnt[learner]
        seen, total = np.float64(counts[face]), np.float64(counts[n_faces])
        # The Dirichlet predictive, from the rolls before this one.
        ratio = min(
            (seen * mixture.by_face[face, 0] + prior * n_faces) / (total + prior * n_faces), MAX_RATIO
        )
        learners[learner] = (np.float64(learners[learner]) + weight) * ratio * SHRINK
        highest = max(highest, ratio)
        counts[face] += 1
        counts[n_faces] += 1
        if total + 1 >= min(memory * n_faces, MOST_LEARNT):
            counts[n_faces] = 0
            for other in range(n_faces):
                counts[other] >>= 1
                counts[n_faces] += counts[other]
    return highest


@inlined
def weigh(mixture: Mixture, row: Singles) -> tuple[float, float]:
    """The evidence, as the sums of the members that gain slowly and of those that gain quickly."""
    last_learner = layout(mixture)[1] - 1
    return _sum(row[:last_learner]), _sum(row[last_learner:])


@inlined
def _sum(parts: Singles) -> float:
    even = odd = np.float64(0)  # two chains of additions overlap
    for pair in range(len(parts) >> 1):
        even += parts[2 * pair]
        odd += parts[2 * pair + 1]
    if len(parts) & 1:
        even += parts[len(parts) - 1]
    return even + odd


@inlined
def rescale(row: Singles, factor: float) -> None:
    for part in range(len(row)):
        scaled = np.float64(row[part]) * factor
        row[part] = scaled if scaled > DUST else 0.0


def strongest_member(mixture: Mixture, row: Singles, learnt: Learnt) -> tuple[Floats, bool]:
    """The ratios, by face, of the die with the most evidence, and whether its member gains quickly."""
    learners_at, swapped_at, configured_at = _layout(mixture)
    crooked_at = (swapped_at + configured_at) // 2
    swapped = row[swapped_at:crooked_at] + row[crooked_at:configured_at]
    member = int(np.concatenate((row[:swapped_at], swapped, row[configured_at:].sum(keepdims=True))).argmax())
    if member < learners_at:
        ratios = mixture.lasting_ratios[:-1, member]
    elif member < swapped_at:
        counts = learnt[member - learners_at]
        prior = np.float64(LEARNERS[member - learners_at][1] * len(mixture.by_face))
        ratios = (counts[:-1] * mixture.by_face[:, 0] + prior) / (counts[-1] + prior)
    elif member < crooked_at:
        ratios = mixture.swapped_ratios[:-1, member - swapped_at]
    else:
        loaded = mixture.configured_ratios[:-1, 1:].T
        ratios = loaded[(np.log(np.maximum(loaded, DUST)) * learnt[-1, :-1]).sum(axis=1).argmax()]
    return ratios.astype(np.float64), member >= swapped_at - 1
