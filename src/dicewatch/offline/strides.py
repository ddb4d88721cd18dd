"""Expected transitions, several rolls at a step.

A stride is a few faces in a row. A table holds each stride's matrix from state to state, and beside it that
matrix with every path weighted by how often it takes each transition. One forward pass then carries the
counts along with the probabilities, and no backward pass is needed.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dicewatch.events.columns import Bytes, Integers, Ragged
from dicewatch.markov.arrays import Floats, Width, width_of
from dicewatch.markov.borrowing import borrowing
from dicewatch.markov.estimation import expected_counts

Counter = Callable[[Ragged], tuple[Floats, Floats]]

_STRIDE = 4
_MOST_ENTRIES = 1 << 15  # of the table, so that it stays in the cache
# While every factor is within this of 1, no state can fall far enough behind to underflow.
_WIDEST_FACTOR = 1e12
_RESCALE_BEYOND = 1e50


def counter_for(start: Floats, transition: Floats, emission: Floats) -> Counter:
    """Gives what `expected_counts` does, for visits that are not empty. `emission` may exceed 1."""
    n_states, n_faces = emission.shape
    factors = np.append(transition, emission)
    if (
        n_faces**_STRIDE * n_states**4 > _MOST_ENTRIES
        or factors.min() < 1 / _WIDEST_FACTOR
        or factors.max() > _WIDEST_FACTOR
    ):
        return partial(_count_roll_by_roll, start, transition, emission)
    table, firsts = _table(transition, emission), np.ascontiguousarray(emission.T * start)

    def count(visits: Ragged) -> tuple[Floats, Floats]:
        logs, counts = np.empty(len(visits)), np.empty((len(visits), n_states**2))
        work = np.empty((2, *table.shape[1:3]))
        _sweep(width_of(n_states), firsts, table, visits.data, visits.offsets, work, logs, counts)
        return logs, counts.reshape(-1, n_states, n_states)

    return count


def _count_roll_by_roll(
    start: Floats, transition: Floats, emission: Floats, visits: Ragged
) -> tuple[Floats, Floats]:
    highest = emission.max()  # forward-backward guards against underflow only
    logs, counts = expected_counts(start, transition, emission / highest, visits.data, visits.offsets)
    return logs + visits.lengths() * math.log(highest), counts


def _table(transition: Floats, emission: Floats) -> Floats:
    """[stride, layer, from, to]. Single faces come first. Layer 0 is plain; then one for each transition."""
    n_states = len(transition)
    masks = np.vstack((np.ones(n_states**2), np.eye(n_states**2))).reshape(-1, n_states, n_states)
    strides = singles = masks * transition * emission.T[:, None, None, :]
    for _ in range(_STRIDE - 1):
        longer = strides[:, None] @ singles[:, :1]
        longer[:, :, 1:] += strides[:, None, :1] @ singles[:, 1:]
        strides = longer.reshape(-1, *masks.shape)
    return np.ascontiguousarray(np.concatenate((singles, strides)))


@borrowing
def _sweep(
    width: Width,
    firsts: Floats,
    table: Floats,
    faces: Bytes,
    offsets: Integers,
    work: Floats,
    logs: Floats,
    counts: Floats,
) -> None:
    n_states, n_faces = len(width), len(firsts)
    n_layers = 1 + n_states * n_states
    for visit in range(len(logs)):
        rolls = faces[offsets[visit] : offsets[visit + 1]]
        old, new = work[0], work[1]
        old[:] = 0.0
        for state in range(n_states):
            old[0, state] = firsts[rolls[0], state]
        log_scale, at = 0.0, 1
        while at < len(rolls):
            stride = np.int64(rolls[at])
            if at + _STRIDE <= len(rolls):
                for later in range(1, _STRIDE):
                    stride = stride * n_faces + rolls[at + later]
                stride += n_faces
                at += _STRIDE
            else:
                at += 1
            matrices = table[stride]
            for layer in range(n_layers):
                for state in range(n_states):
                    carried = added = 0.0
                    for earlier in range(n_states):
                        carried += old[layer, earlier] * matrices[0, earlier, state]
                        added += old[0, earlier] * matrices[layer, earlier, state]
                    new[layer, state] = carried + added if layer else carried
            old, new = new, old
            scale = old[0, 0]
            if not 1 / _RESCALE_BEYOND < scale < _RESCALE_BEYOND:
                log_scale += math.log(scale)
                for layer in range(n_layers):
                    for state in range(n_states):
                        old[layer, state] /= scale
        total = old[0].sum()
        logs[visit] = log_scale + math.log(total)
        for layer in range(1, n_layers):
            counts[visit, layer - 1] = old[layer].sum() / total
