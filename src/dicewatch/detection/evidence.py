"""A gambler's evidence: a weighted sum of Shiryaev-Roberts statistics, one a member of the mixture.

Each roll adds a member's weight to its statistic and multiplies that by a ratio whose mean is at most 1 on
fair dice. The sum therefore gains at most 1 a roll on average, which bounds the rate of false alerts.

A gambler's row of float32 holds, in this order: each learner's face counts and their total; the lasting
members; the learners; the swapped members' parts for "fair die in hand", then those for "crooked die in
hand"; the configured model's part for each state.
"""

import numpy as np

from dicewatch.compiling import inlined
from dicewatch.detection.mixture import (
    LEARNERS,
    MAX_RATIO,
    N_LEARNERS,
    SHRINK,
    SWAP_CHANCE,
    Mixture,
    Singles,
)
from dicewatch.markov.arrays import Floats

_SWAP = np.float32(SWAP_CHANCE * SHRINK)
_KEEP = np.float32((1 - SWAP_CHANCE) * SHRINK)
DUST = 1e-20  # smaller parts become 0, for arithmetic on denormal numbers is slow


@inlined
def layout(mixture: Mixture) -> tuple[int, int, int, int]:
    """Where in a row the lasting members, the learners, the swapped members and the configured one begin."""
    lasting = N_LEARNERS * mixture.lasting_ratios.shape[0]
    learners = lasting + mixture.lasting_ratios.shape[1]
    swapped = learners + N_LEARNERS
    return lasting, learners, swapped, swapped + 2 * mixture.swapped_ratios.shape[1]


def row_length(mixture: Mixture) -> int:
    return _layout(mixture)[3] + len(mixture.configured_transition)


@inlined
def add_roll(mixture: Mixture, n_states: int, row: Singles, face: int, work: Floats) -> float:
    """Returns a factor that no part of the evidence grew by more than."""
    lasting_at, learners_at, swapped_at, configured_at = layout(mixture)
    n_faces = len(mixture.by_face)

    ratios, weights = mixture.lasting_ratios[face], mixture.lasting_ratios[n_faces]
    lasting = row[lasting_at:]
    for member in range(len(ratios)):
        lasting[member] = (lasting[member] + weights[member]) * ratios[member]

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
        counts = row[learner * (n_faces + 1) :]
        seen, total = np.float64(counts[face]), np.float64(counts[n_faces])
        # The Dirichlet predictive, from the rolls before this one.
        ratio = min(
            (seen * mixture.by_face[face, 0] + prior * n_faces) / (total + prior * n_faces), MAX_RATIO
        )
        learners[learner] = (np.float64(learners[learner]) + weight) * ratio * SHRINK
        highest = max(highest, ratio)
        counts[face], counts[n_faces] = seen + 1, total + 1
        if total + 1 >= memory * n_faces:
            counts[n_faces] = 0
            for other in range(n_faces):
                counts[other] = int(counts[other]) >> 1
                counts[n_faces] += counts[other]
    return highest


@inlined
def weigh(mixture: Mixture, row: Singles) -> tuple[float, float]:
    """The evidence, as the sums of the members that gain slowly and of those that gain quickly."""
    lasting_at, _, swapped_at, _ = layout(mixture)
    return _sum(row[lasting_at : swapped_at - 1]), _sum(row[swapped_at - 1 :])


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
def rescale(mixture: Mixture, row: Singles, factor: float) -> None:
    for part in range(layout(mixture)[0], len(row)):
        scaled = np.float64(row[part]) * factor
        row[part] = scaled if scaled > DUST else 0.0


def statistics(mixture: Mixture, rows: Singles) -> Singles:
    """A view of the parts that sum to the evidence."""
    return rows[..., _layout(mixture)[0] :]


def strongest_member(mixture: Mixture, row: Singles) -> tuple[Floats, bool]:
    """The ratios, by face, of the die with the most evidence, and whether its member gains quickly."""
    lasting_at, learners_at, swapped_at, configured_at = _layout(mixture)
    counts = row[:lasting_at].reshape(N_LEARNERS, -1)
    priors = np.array([[prior * len(mixture.by_face)] for _, prior, _ in LEARNERS])
    learnt = (counts[:, :-1] * mixture.by_face[:, 0] + priors) / (counts[:, -1:] + priors)
    loaded = mixture.configured_ratios[:-1, 1:].T
    fits = (np.log(np.maximum(loaded, DUST)) * counts[-1, :-1]).sum(axis=1)
    dice = np.vstack(
        (mixture.lasting_ratios[:-1].T, learnt, mixture.swapped_ratios[:-1].T, loaded[fits.argmax()])
    )
    swapped = row[swapped_at:configured_at].reshape(2, -1).sum(axis=0)
    member = int(np.hstack((row[lasting_at:swapped_at], swapped, row[configured_at:].sum())).argmax())
    return dice[member], member >= learners_at - lasting_at + N_LEARNERS - 1


_layout = getattr(layout, "py_func", layout)  # spares compiling it for callers in Python
