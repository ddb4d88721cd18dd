"""Likelihoods, posteriors and expected counts of many sequences, each by the fastest safe recursion."""

from typing import NamedTuple

import numpy as np

from dicewatch.markov.arrays import Floats, Packed, width_of
from dicewatch.markov.logarithmic import log_backward, log_forward
from dicewatch.markov.scaled import COUNTS, LIKELIHOODS, POSTERIORS, Sums, Tables, sweep
from dicewatch.markov.viterbi import log_tables, new_workspace


class Expectations(NamedTuple):
    """Only the fields that the goal asks for mean anything. An impossible sequence adds to no count."""

    log_likelihoods: Floats
    posteriors: Floats
    start_counts: Floats
    transition_counts: Floats  # [sequence, from, to]; one matrix for all unless asked for apart
    emission_counts: Floats


def forward_backward(
    start: Floats, transition: Floats, emission: Floats, sequences: Packed, goal: int, apart: bool = False
) -> Expectations:
    """`goal` is LIKELIHOODS, POSTERIORS or COUNTS. Nothing is checked."""
    symbols, offsets = sequences
    n_states, n_sequences = len(start), len(offsets) - 1
    n_rows = sequences.longest() if goal == COUNTS else len(symbols) if goal == POSTERIORS else 1
    lattice = np.empty((n_rows, n_states))
    log_likelihoods, start_counts = np.zeros(n_sequences), np.zeros(n_states)
    transition_counts = np.zeros((n_sequences if apart else 1, n_states, n_states))
    emission_counts = np.zeros(emission.T.shape)
    # The copies are writable and contiguous whatever came in, so one compiled version serves all.
    tables = Tables(start.copy(), transition.copy(), transition.T.copy(), emission.T.copy())
    sums = Sums(lattice, log_likelihoods, start_counts, transition_counts, emission_counts)
    sweep(width_of(n_states), tables, symbols, offsets, goal, new_workspace(n_states), sums)
    transition_counts *= transition

    untrusted = np.flatnonzero(np.isnan(log_likelihoods))
    if len(untrusted):
        log_start, log_transition, log_emission = log_tables(start, transition, emission)
        for index in untrusted:
            sequence = symbols[offsets[index] : offsets[index + 1]]
            rows = lattice[offsets[index] if goal == POSTERIORS else 0 :]
            log_likelihoods[index], impossible = log_forward(
                log_start, log_transition, log_emission, sequence, rows
            )
            if goal != LIKELIHOODS and impossible < 0:
                counts = transition_counts[index if apart else 0]
                log_backward(log_transition, sequence, rows, counts, emission_counts)
                start_counts += rows[0]
    return Expectations(log_likelihoods, lattice, start_counts, transition_counts, emission_counts.T)
