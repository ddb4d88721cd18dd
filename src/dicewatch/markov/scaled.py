"""The forward and backward recursions on plain probabilities, rescaled as they shrink.

This is fast, but a state can fall so far behind that it underflows, and later turn out to be the right one.
`forward` notices when that may have happened and gives up; `logarithmic` then takes the sequence. The test:
while each state's predicted probability is either truly 0 or at least `_TRUSTED`, whatever underflowed a
step earlier is less than 2^-100 of it.
"""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.markov.arrays import Floats, Indices, Integers, Width

_RESCALE_BELOW = 2.0**-200
_LEAST_TOTAL = 2.0**-300
_TRUSTED = 2.0**-600
FAINT = 2.0**-400  # a trusted probability times anything larger stays above 0

# How much `sweep` works out.
LIKELIHOODS, POSTERIORS, COUNTS = range(3)


class Tables(NamedTuple):
    start: Floats
    transition: Floats
    transposed: Floats
    emission: Floats
    """[symbol, state], as are its counts."""


class Sums(NamedTuple):
    lattice: Floats
    """One row for LIKELIHOODS, a row a symbol for POSTERIORS, a row a symbol of the longest sequence for COUNTS."""
    log_likelihoods: Floats
    start_counts: Floats
    pair_weights: Floats
    """A matrix for each sequence, or one for all. Times `transition`, those are the expected transitions."""
    emission_counts: Floats


@borrowing
def sweep(
    width: Width, tables: Tables, symbols: Indices, offsets: Integers, goal: int, work: Floats, sums: Sums
) -> None:
    """Run over many sequences. One that cannot be trusted gets a likelihood of NaN and adds to no count."""
    start, transition, transposed, emission = tables
    lattice, log_likelihoods, start_counts, pair_weights, emission_counts = sums
    zeros_are_true = not (has_faint(start) or has_faint(emission))
    for index in range(len(offsets) - 1):
        sequence = symbols[offsets[index] : offsets[index + 1]]
        if len(sequence) == 0:
            continue
        rows = lattice[offsets[index] if goal == POSTERIORS else 0 :]
        log_likelihoods[index] = forward(
            width, start, transition, emission, sequence, zeros_are_true, goal != LIKELIHOODS, work, rows
        )
        if goal == LIKELIHOODS or math.isnan(log_likelihoods[index]):
            continue
        pairs = pair_weights[min(index, len(pair_weights) - 1)]
        _backward(width, transposed, emission, sequence, goal == COUNTS, work, rows, pairs, emission_counts)
        for state in range(len(width)):
            start_counts[state] += rows[0, state]


@inlined
def has_faint(probabilities: Floats) -> bool:
    least = 1.0
    for probability in probabilities.flat:
        if probability > 0:
            least = min(least, float(probability))
    return least < FAINT


@inlined
def _multiply(
    n_states: int, vectors: Floats, row: int, matrix: Floats, products: Floats, to_row: int
) -> None:
    for column in range(n_states):
        total = vectors[row, 0] * matrix[0, column]
        for inner in range(1, n_states):
            total += vectors[row, inner] * matrix[inner, column]
        products[to_row, column] = total


@borrowing
def forward(
    width: Width,
    start: Floats,
    transition: Floats,
    emission: Floats,
    sequence: Indices,
    zeros_are_true: bool,
    keep_rows: bool,
    work: Floats,
    rows: Floats,
) -> float:
    """Leaves P(state, symbols so far) in `rows`, and the next state's in `work[0]`, each on its own scale."""
    n_states = len(width)
    log_scale, total = 0.0, 1.0
    for state in range(n_states):
        work[0, state] = start[state]
    for at in range(len(sequence)):
        row, symbol = at if keep_rows else 0, sequence[at]
        total = 0.0
        for state in range(n_states):
            joint = work[0, state] * emission[symbol, state]
            rows[row, state] = joint
            total += joint
        if total < _RESCALE_BELOW:
            if total < _LEAST_TOTAL:
                return np.nan
            for state in range(n_states):
                rows[row, state] /= total
            log_scale += math.log(total)
            total = 1.0
        _multiply(n_states, rows, row, transition, work, 0)
        doubtful = False
        for state in range(n_states):
            doubtful |= work[0, state] < _TRUSTED
        if doubtful and not (zeros_are_true and _only_true_zeros(transition, rows[row], work[0])):
            return np.nan
    return log_scale + math.log(total)


@borrowing
def _only_true_zeros(transition: Floats, joint: Floats, predicted: Floats) -> bool:
    for state in range(len(predicted)):
        if predicted[state] < _TRUSTED:
            for earlier in range(len(joint)):
                if joint[earlier] > 0 and transition[earlier, state] > 0:
                    return False
    return True


@borrowing
def _backward(
    width: Width,
    transposed: Floats,
    emission: Floats,
    sequence: Indices,
    counting: bool,
    work: Floats,
    rows: Floats,
    pair_weights: Floats,
    emission_counts: Floats,
) -> None:
    """Turns the forward rows into posteriors."""
    n_states = len(width)
    # Up to a scale, P(later symbols | state), and P(the next symbol and later ones | next state).
    future, next_future = 0, 1
    for state in range(n_states):
        work[future, state], work[next_future, state] = 1.0, 0.0
    for at in range(len(sequence) - 1, -1, -1):
        symbol = sequence[at]
        total = 0.0
        for state in range(n_states):
            total += rows[at, state] * work[future, state]
        scale = 1 / total
        if counting:
            for state in range(n_states):
                weight = rows[at, state] * scale
                for later in range(n_states):
                    pair_weights[state, later] += weight * work[next_future, later]
        for state in range(n_states):
            joint, ahead = rows[at, state], work[future, state]
            rows[at, state] = joint * scale * ahead
            # A state that cannot be reached may fit the future ever better, and would overflow.
            work[next_future, state] = ahead * emission[symbol, state] if joint > 0 else 0.0
        if total < 0.5:  # only where the forward pass rescaled, so the division rarely holds up the next step
            for state in range(n_states):
                work[next_future, state] *= scale
        if counting:
            for state in range(n_states):
                emission_counts[symbol, state] += rows[at, state]
        _multiply(n_states, work, next_future, transposed, work, future)
