"""The forward and backward recursions in log space: slow, but safe from underflow."""

import math

import numpy as np

from dicewatch.compiling import borrowing, compiled
from dicewatch.markov.arrays import Floats, Indices


@borrowing
def _log_dot(left: Floats, right: Floats) -> float:
    top = -np.inf
    for index in range(len(left)):
        top = max(top, left[index] + right[index])
    if top == -np.inf:
        return top
    total = 0.0
    for index in range(len(left)):
        total += math.exp(left[index] + right[index] - top)
    return top + math.log(total)


@compiled
def log_forward(
    log_start: Floats, log_transition: Floats, log_emission: Floats, sequence: Indices, rows: Floats
) -> tuple[float, int]:
    """Returns the log likelihood, and the index of the first impossible symbol or -1.

    Leaves log P(state | symbols so far) in `rows`, which may be a single row if only the result is wanted.
    """
    predicted, log_likelihood = log_start.copy(), 0.0
    for at in range(len(sequence)):
        row, emitted = rows[min(at, len(rows) - 1)], log_emission[sequence[at]]
        log_total = _log_dot(predicted, emitted)
        if log_total == -np.inf:
            return log_total, at
        log_likelihood += log_total
        for state in range(len(row)):
            row[state] = predicted[state] + emitted[state] - log_total
        for state in range(len(row)):
            predicted[state] = _log_dot(row, log_transition[:, state])
    return log_likelihood, -1


@compiled
def log_backward(
    log_transition: Floats,
    sequence: Indices,
    rows: Floats,
    transition_counts: Floats,
    emission_counts: Floats,
) -> None:
    """Turns the rows of `log_forward` into posteriors, and adds to the expected counts."""
    n_states, last = len(log_transition), len(sequence) - 1
    posterior = np.zeros(n_states)
    for at in range(last, -1, -1):
        for state in range(n_states):
            posterior[state] = math.exp(rows[at, state]) if at == last else 0.0
        for later in range(n_states):
            if at < last and rows[at + 1, later] > 0:
                predicted = _log_dot(rows[at], log_transition[:, later])
                for state in range(n_states):
                    came_from = math.exp(rows[at, state] + log_transition[state, later] - predicted)
                    posterior[state] += came_from * rows[at + 1, later]
                    transition_counts[state, later] += came_from * rows[at + 1, later]
        total = posterior.sum()
        for state in range(n_states):
            rows[at, state] = posterior[state] / total
            emission_counts[sequence[at], state] += rows[at, state]
