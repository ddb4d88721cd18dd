"""From sequences to counts, and from counts to probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.markov.arrays import Bytes, Floats, Integers, Packed
from dicewatch.markov.forward_backward import forward_backward
from dicewatch.markov.scaled import COUNTS


def normalize_rows(counts: ArrayLike, unseen: ArrayLike | None = None) -> Floats:
    """a_ij = n_ij / sum_j n_ij. A row with no counts is taken from `unseen`, or else is uniform."""
    counts = np.asarray(counts, np.float64)
    totals = counts.sum(axis=-1, keepdims=True)
    rows = np.full(counts.shape, 1 / counts.shape[-1] if unseen is None else unseen, np.float64)
    np.divide(counts, totals, out=rows, where=totals > 0)
    return rows


def expected_counts(
    start: ArrayLike, transition: ArrayLike, emission: ArrayLike, symbols: Bytes, offsets: Integers
) -> tuple[Floats, Floats]:
    """Each sequence's log likelihood, and its expected transitions as [sequence, from, to].

    Sequence `k` is `symbols[offsets[k] : offsets[k + 1]]`; symbols count from 0, and nothing is checked.
    `emission` is [state, symbol]. An impossible sequence gets minus infinity and no counts.
    """
    start, transition, emission = (np.asarray(table, np.float64) for table in (start, transition, emission))
    found = forward_backward(start, transition, emission, Packed(symbols, offsets), COUNTS, apart=True)
    return found.log_likelihoods, found.transition_counts
