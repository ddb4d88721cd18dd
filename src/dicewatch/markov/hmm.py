"""Hidden Markov models over discrete symbols."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.markov import checks
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed, index_type, width_of
from dicewatch.markov.chain import MarkovChain, log_product
from dicewatch.markov.checks import ImpossibleSequenceError, MarkovError, Seed, Sequences
from dicewatch.markov.estimation import normalize_rows
from dicewatch.markov.forward_backward import Expectations, forward_backward
from dicewatch.markov.logarithmic import log_forward
from dicewatch.markov.sampling import draw_symbols
from dicewatch.markov.scaled import COUNTS, LIKELIHOODS, POSTERIORS
from dicewatch.markov.viterbi import best_paths, log_tables, new_workspace

Table = Literal["start", "transition", "emission"]
_TABLES: tuple[Table, ...] = ("start", "transition", "emission")


class Decoding(NamedTuple):
    path: Integers
    log_probability: float  # of the symbols and the path together


class Decodings(NamedTuple):
    paths: list[Integers]
    log_probabilities: Floats


class Sample(NamedTuple):
    symbols: Integers
    path: Integers


class Fit(NamedTuple):
    model: "HMM"
    log_likelihoods: list[float]  # of the model that each iteration began with
    converged: bool


class HMM:
    """States and symbols count from 0, rows are the from-state, and logs are natural. It never changes.

    Asked for the probability of something impossible, it answers 0, or minus infinity. Asked to decode it or
    to learn from it, it raises ImpossibleSequenceError.
    """

    def __init__(self, start: ArrayLike, transition: ArrayLike, emission: ArrayLike) -> None:
        self._chain = MarkovChain(start, transition)
        self._emission = checks.distributions("emission", emission, (self.n_states, None))

    @property
    def chain(self) -> MarkovChain:
        """The hidden chain."""
        return self._chain

    @property
    def start(self) -> Floats:
        return self._chain.start

    @property
    def transition(self) -> Floats:
        return self._chain.transition

    @property
    def emission(self) -> Floats:
        return self._emission

    @property
    def n_states(self) -> int:
        return self._chain.n_states

    @property
    def n_symbols(self) -> int:
        return int(self._emission.shape[1])

    def __repr__(self) -> str:
        return f"HMM(start={self.start!r}, transition={self.transition!r}, emission={self.emission!r})"

    def viterbi(self, symbols: ArrayLike) -> Decoding:
        """The most probable path. Ties go to the lowest state."""
        path, log_probabilities = self._decode(self._one(symbols), "symbols")
        return Decoding(path, float(log_probabilities[0]))

    def viterbi_many(self, sequences: Sequences) -> Decodings:
        packed = checks.many_sequences(sequences, self.n_symbols)
        paths, log_probabilities = self._decode(packed, "sequences[{}]")
        return Decodings(packed.split(paths), log_probabilities)

    def log_likelihood(self, symbols: ArrayLike) -> float:
        """log P(symbols), over all paths."""
        return float(self._expect(self._one(symbols), LIKELIHOODS).log_likelihoods[0])

    def log_likelihood_many(self, sequences: Sequences) -> Floats:
        """One for each sequence."""
        return self._expect(checks.many_sequences(sequences, self.n_symbols), LIKELIHOODS).log_likelihoods

    def log_conditional(self, symbols: ArrayLike, path: ArrayLike) -> float:
        """log P(symbols | path)."""
        emitted, states = self._one(symbols).values, checks.indices("path", path, self.n_states)
        if len(emitted) != len(states):
            raise MarkovError(f"path has {len(states)} states for {len(emitted)} symbols")
        return log_product(self.emission[states, emitted])

    def log_joint(self, symbols: ArrayLike, path: ArrayLike) -> float:
        """log P(symbols, path)."""
        return self.log_conditional(symbols, path) + self.chain.log_path_probability(path)

    def likelihood(self, symbols: ArrayLike) -> float:
        """P(symbols). Like `conditional` and `joint`, it underflows to 0 after some hundreds of symbols."""
        return math.exp(self.log_likelihood(symbols))

    def conditional(self, symbols: ArrayLike, path: ArrayLike) -> float:
        return math.exp(self.log_conditional(symbols, path))

    def joint(self, symbols: ArrayLike, path: ArrayLike) -> float:
        return math.exp(self.log_joint(symbols, path))

    def posteriors(self, symbols: ArrayLike) -> Floats:
        """P(state | all the symbols), a row for each symbol."""
        return self._smooth(self._one(symbols), POSTERIORS, "symbols").posteriors

    def posteriors_many(self, sequences: Sequences) -> list[Floats]:
        packed = checks.many_sequences(sequences, self.n_symbols)
        return packed.split(self._smooth(packed, POSTERIORS, "sequences[{}]").posteriors)

    def sample(self, length: int, seed: Seed = None) -> Sample:
        generator = np.random.default_rng(seed)
        path = self.chain.sample(length, generator)
        return Sample(draw_symbols(self.emission, path, generator), path)

    def fit(
        self,
        sequences: Sequences,
        *,
        iterations: int = 100,
        tolerance: float = 1e-4,
        learn: Table | Collection[Table] = _TABLES,
    ) -> Fit:
        """Baum-Welch over one sequence or many, starting from this model. Returns a new one.

        It stops once an iteration gains less than `tolerance` in log likelihood. Only the tables named in
        `learn` change; zeros stay zeros, and a state that is never visited keeps its rows.
        """
        learned = {learn} if isinstance(learn, str) else set(learn)
        if unknown := learned - set(_TABLES):
            raise MarkovError(f"learn has {unknown.pop()!r}, not one of {', '.join(_TABLES)}")
        packed = checks.many_sequences(sequences, self.n_symbols)
        if len(packed.values) == 0:
            raise MarkovError("sequences hold no symbols to fit to")
        model: HMM = self
        history: list[float] = []
        for _ in range(checks.whole_number("iterations", iterations, 1)):
            model, log_likelihood = model._improve(packed, learned)
            history.append(log_likelihood)
            if len(history) > 1 and abs(history[-1] - history[-2]) < tolerance:
                return Fit(model, history, True)
        return Fit(model, history, False)

    def _improve(self, sequences: Packed, learned: Collection[str]) -> tuple["HMM", float]:
        found = self._smooth(sequences, COUNTS, "sequences[{}]")
        tables = self.start, self.transition, self.emission
        counts = found.start_counts, found.transition_counts[0], found.emission_counts
        improved = (
            normalize_rows(count, unseen=table) if name in learned else table
            for name, table, count in zip(_TABLES, tables, counts, strict=True)
        )
        return HMM(*improved), float(found.log_likelihoods.sum())

    @cached_property
    def _log_tables(self) -> tuple[Floats, Floats, Floats]:
        return log_tables(self.start, self.transition, self.emission)

    def _one(self, symbols: ArrayLike) -> Packed:
        return checks.one_sequence("symbols", symbols, self.n_symbols)

    def _decode(self, sequences: Packed, name: str) -> tuple[Integers, Floats]:
        n_states = self.n_states
        pointers: Indices = np.empty((sequences.longest(), n_states), index_type(n_states))
        paths = np.empty(len(sequences.values), np.int64)
        log_probabilities = np.zeros(len(sequences.offsets) - 1)
        width, work, spare = width_of(n_states), new_workspace(n_states), new_workspace(n_states)
        symbols, offsets = sequences
        best_paths(
            width, *self._log_tables, symbols, offsets, work, spare, pointers, paths, log_probabilities
        )
        self._refuse_impossible(sequences, log_probabilities, name)
        return paths, log_probabilities

    def _expect(self, sequences: Packed, goal: int) -> Expectations:
        return forward_backward(self.start, self.transition, self.emission, sequences, goal)

    def _smooth(self, sequences: Packed, goal: int, name: str) -> Expectations:
        found = self._expect(sequences, goal)
        self._refuse_impossible(sequences, found.log_likelihoods, name)
        return found

    def _refuse_impossible(self, sequences: Packed, log_probabilities: Floats, name: str) -> None:
        if len(log_probabilities) == 0 or log_probabilities[index := log_probabilities.argmin()] > -np.inf:
            return
        sequence = sequences.values[sequences.offsets[index] : sequences.offsets[index + 1]]
        _, at = log_forward(*self._log_tables, sequence, np.empty((1, self.n_states)))
        raise ImpossibleSequenceError(
            f"{name.format(index)}[{at}] is {sequence[at]}, which no state that can be reached there emits"
        )
