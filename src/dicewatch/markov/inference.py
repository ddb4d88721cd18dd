"""Runs the recursions on one hidden model's tables, over symbols that are checked already."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicewatch.markov.alphabet import Alphabet
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed, index_type, width_of
from dicewatch.markov.checks import ImpossibleSequenceError
from dicewatch.markov.forward_backward import Expectations, forward_backward
from dicewatch.markov.logarithmic import log_forward
from dicewatch.markov.scaled import LIKELIHOODS
from dicewatch.markov.viterbi import LogTables, best_paths, log_tables, new_workspace


class Tables(NamedTuple):
    """A hidden model's probabilities, or counts of the same shapes."""

    start: Floats
    transition: Floats
    emission: Floats


class Inference:
    """`name` is what an error calls a sequence; `{}` in it stands for the sequence's number."""

    def __init__(self, tables: Tables, symbols: Alphabet) -> None:
        self.symbols = symbols
        self.n_states = len(tables.start)
        # To the kernels, a missing symbol is one more, which every state emits for certain.
        emission = np.ones((self.n_states, symbols.size + 1))
        emission[:, :-1] = tables.emission
        self.tables = Tables(tables.start, tables.transition, emission)

    @cached_property
    def log_tables(self) -> LogTables:
        return log_tables(*self.tables)

    def log_likelihoods(self, sequences: Packed) -> Floats:
        return forward_backward(*self.tables, sequences, LIKELIHOODS).log_likelihoods

    def smooth(self, name: str, sequences: Packed, goal: int) -> Expectations:
        found = forward_backward(*self.tables, sequences, goal)
        self._refuse_impossible(name, sequences, found.log_likelihoods)
        return found

    def decode(self, name: str, sequences: Packed) -> tuple[Integers, Floats]:
        """The best paths end to end, and the log probability of each."""
        n_states = self.n_states
        pointers: Indices = np.empty((sequences.longest(), n_states), index_type(n_states))
        paths = np.empty(len(sequences.values), np.int64)
        log_probabilities = np.zeros(len(sequences.offsets) - 1)
        width, work, spare = width_of(n_states), new_workspace(n_states), new_workspace(n_states)
        best_paths(width, self.log_tables, *sequences, work, spare, pointers, paths, log_probabilities)
        self._refuse_impossible(name, sequences, log_probabilities)
        return paths, log_probabilities

    def impossible(self, name: str, sequence: Indices, at: int) -> ImpossibleSequenceError:
        label = self.symbols.labels[sequence[at]]
        return ImpossibleSequenceError(
            f"{name}[{at}] is {label!r}, which no state that can be reached there emits"
        )

    def _refuse_impossible(self, name: str, sequences: Packed, log_probabilities: Floats) -> None:
        if len(log_probabilities) == 0 or log_probabilities[index := log_probabilities.argmin()] > -np.inf:
            return
        sequence = sequences.values[sequences.offsets[index] : sequences.offsets[index + 1]]
        _, at = log_forward(*self.log_tables, sequence, np.empty((1, self.n_states)))
        raise self.impossible(name.format(index), sequence, at)
