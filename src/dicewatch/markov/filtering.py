"""The forward recursion alone, which can stop after any symbol and go on later."""

import math
from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed, Width, width_of
from dicewatch.markov.inference import Inference
from dicewatch.markov.logarithmic import log_forward
from dicewatch.markov.scaled import FAINT, forward, has_faint
from dicewatch.markov.viterbi import new_workspace


class Forecast(NamedTuple):
    """All that the future needs of the symbols so far."""

    log_next_state: Floats
    """In logs, because a state that has fallen below the smallest float may yet come back."""
    log_likelihood: float

    @classmethod
    def begin(cls, inference: Inference) -> Forecast:
        return cls(inference.log_tables[0], 0.0)

    def next_symbol(self, emission: Floats) -> Floats:
        return np.exp(self.log_next_state) @ emission


def filter_sequences(inference: Inference, name: str, sequences: Packed) -> Floats:
    """P(state | its sequence's symbols so far), a row for each symbol. `name` is as for `Inference`."""
    symbols, offsets = sequences
    rows = np.empty((len(symbols), inference.n_states))
    log_likelihoods, _ = _filter_scaled(inference, inference.tables.start.copy(), sequences, rows)
    for index in np.isnan(log_likelihoods).nonzero()[0]:
        part = slice(offsets[index], offsets[index + 1])
        _filter_in_logs(inference, name.format(index), inference.log_tables[0], symbols[part], rows[part])
    return rows


def advance(
    inference: Inference, before: Forecast, piece: Packed, *, keep_rows: bool = True
) -> tuple[Floats, Forecast]:
    """P(state | symbols so far) for each of one piece's symbols, or for its last, and the forecast after it."""
    log_start = before.log_next_state
    rows = np.empty((len(piece.values) if keep_rows else 1, inference.n_states))
    if len(piece.values) == 0:
        return rows[:0], before
    if log_start.min(where=log_start > -np.inf, initial=0) >= math.log(FAINT):
        gains, next_state = _filter_scaled(inference, np.exp(log_start), piece, rows)
        if not math.isnan(gain := float(gains[0])):
            with np.errstate(divide="ignore"):
                return rows, Forecast(np.log(next_state / next_state.sum()), before.log_likelihood + gain)
    gain, log_next_state = _filter_in_logs(inference, "symbols", log_start, piece.values, rows)
    return rows, Forecast(log_next_state, before.log_likelihood + gain)


def _filter_scaled(
    inference: Inference, start: Floats, sequences: Packed, rows: Floats
) -> tuple[Floats, Floats]:
    """Fills `rows`. Returns the log likelihoods, NaN where untrusted, and the odds of the very next state."""
    _, transition, emission = inference.tables
    work, log_likelihoods = new_workspace(inference.n_states), np.zeros(len(sequences.offsets) - 1)
    tables = start, transition.copy(), emission.T.copy()
    _filter(width_of(inference.n_states), *tables, *sequences, work, rows, log_likelihoods)
    return log_likelihoods, work[0]


def _filter_in_logs(
    inference: Inference, name: str, log_start: Floats, symbols: Indices, rows: Floats
) -> tuple[float, Floats]:
    """Fills `rows`. Returns the log likelihood, and the next state's log probabilities."""
    _, log_transition, log_emission = inference.log_tables
    log_likelihood, impossible = log_forward(log_start, log_transition, log_emission, symbols, rows)
    if impossible >= 0:
        raise inference.impossible(name, symbols, impossible)
    log_next_state = np.logaddexp.reduce(rows[-1][:, None] + log_transition, axis=0)
    np.exp(rows, out=rows)
    return log_likelihood, log_next_state


@borrowing
def _filter(
    width: Width,
    start: Floats,
    transition: Floats,
    emission: Floats,
    symbols: Indices,
    offsets: Integers,
    work: Floats,
    rows: Floats,
    log_likelihoods: Floats,
) -> None:
    """`forward` on each sequence, with each row then scaled to sum to 1. One row may serve one sequence."""
    zeros_are_true, keep_rows = not (has_faint(start) or has_faint(emission)), len(rows) == len(symbols)
    for index in range(len(offsets) - 1):
        sequence, own = (
            symbols[offsets[index] : offsets[index + 1]],
            rows[offsets[index] : offsets[index + 1]],
        )
        log_likelihoods[index] = forward(
            width, start, transition, emission, sequence, zeros_are_true, keep_rows, work, own
        )
        for at in range(len(own)):
            total = 0.0
            for state in range(len(width)):
                total += own[at, state]
            for state in range(len(width)):
                own[at, state] /= total
