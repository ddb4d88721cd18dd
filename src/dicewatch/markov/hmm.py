"""Hidden Markov models over discrete symbols."""

import math
import warnings
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.markov import checks
from dicewatch.markov.alphabet import Alphabet, Labelled, Labels
from dicewatch.markov.arrays import Floats, Packed
from dicewatch.markov.chain import MarkovChain, log_product
from dicewatch.markov.checks import MarkovError, Seed
from dicewatch.markov.filtering import Forecast, advance, filter_sequences
from dicewatch.markov.identical import still_identical
from dicewatch.markov.inference import Inference, Tables
from dicewatch.markov.sampling import draw_path, draw_symbols
from dicewatch.markov.saving import FilePath, loading, save_model
from dicewatch.markov.scaled import POSTERIORS
from dicewatch.markov.sequences import Sequences, many_sequences, one_sequence
from dicewatch.markov.training import TABLES, Method, Prior, Table, Trainer, supervised_tables


class Decoding(NamedTuple):
    path: Labelled
    log_probability: float  # of the symbols and the path together


class Decodings(NamedTuple):
    paths: list[Labelled]
    log_probabilities: Floats


class Sample(NamedTuple):
    symbols: Labelled
    path: Labelled


class Fit(NamedTuple):
    model: HMM
    log_likelihoods: list[float]  # of the model that each iteration began with
    converged: bool


class HMM:
    """Rows are the from-state, and logs are natural. It never changes.

    States and symbols count from 0, unless `states` and `symbols` label them. A missing symbol (None, NaN,
    pandas' NA or a masked entry) is a step with no emission.

    Asked for the probability of something impossible, it answers 0, or minus infinity. Asked to decode it or
    to learn from it, it raises ImpossibleSequenceError.
    """

    def __init__(
        self,
        start: ArrayLike,
        transition: ArrayLike,
        emission: ArrayLike,
        *,
        states: Labels | None = None,
        symbols: Labels | None = None,
    ) -> None:
        chain = MarkovChain(start, transition, states=states)
        emission = checks.distributions("emission", emission, (chain.n_states, None))
        self._assemble(chain, emission, Alphabet.of_table("symbols", symbols, emission.shape[1]))

    def _assemble(self, chain: MarkovChain, emission: Floats, symbols: Alphabet) -> None:
        self._chain, self._emission, self._states, self._symbols = chain, emission, chain._states, symbols
        self._tables = Tables(chain.start, chain.transition, emission)

    @classmethod
    def _fitted(cls, tables: Tables, states: Alphabet, symbols: Alphabet) -> Self:
        """Unchecked: on a short sequence, checking the tables takes longer than fitting them."""
        for table in tables:
            table.flags.writeable = False
        model = cls.__new__(cls)
        model._assemble(
            MarkovChain._unchecked(tables.start, tables.transition, states), tables.emission, symbols
        )
        return model

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._tables, self._symbols)

    def __getstate__(self) -> dict[str, Any]:
        return {"_chain": self.chain, "_emission": self.emission, "symbols": self.symbols}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """NumPy's copies are writable, so a copied or unpickled model is made anew."""
        chain, emission, symbols = state["_chain"], state["_emission"], state.get("symbols")
        HMM.__init__(self, chain.start, chain.transition, emission, states=chain.states, symbols=symbols)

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

    @property
    def states(self) -> Labels:
        """The labels, in the tables' order."""
        return self._states.labels

    @property
    def symbols(self) -> Labels:
        """The labels, in the order of the emission table's columns."""
        return self._symbols.labels

    def __repr__(self) -> str:
        labels = self._states.as_argument("states") + self._symbols.as_argument("symbols")
        return (
            f"HMM(start={self.start!r}, transition={self.transition!r}, emission={self.emission!r}{labels})"
        )

    def save(self, path: FilePath) -> None:
        """As a model file: JSON if the name ends in .json, and else TOML."""
        save_model(path, self.states, self.symbols, **self._tables._asdict())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        with loading(path, hidden=True) as file:
            assert file.emission is not None
            symbols: Labels | None = file.symbols
            if symbols is None and file.first_face is not None:
                symbols = range(file.first_face, file.first_face + file.emission.shape[1])
            return cls(file.start, file.transition, file.emission, states=file.states, symbols=symbols)

    def viterbi(self, symbols: Labelled) -> Decoding:
        """The most probable path. Ties go to the lowest state."""
        path, log_probabilities = self._inference.decode("symbols", self._one(symbols))
        return Decoding(self._states.decode(path), float(log_probabilities[0]))

    def viterbi_many(self, sequences: Sequences) -> Decodings:
        packed = self._many(sequences)
        paths, log_probabilities = self._inference.decode("sequences[{}]", packed)
        return Decodings(packed.split(self._states.decode(paths)), log_probabilities)

    def log_likelihood(self, symbols: Labelled) -> float:
        """log P(symbols), over all paths."""
        return float(self._inference.log_likelihoods(self._one(symbols))[0])

    def log_likelihood_many(self, sequences: Sequences) -> Floats:
        """One for each sequence."""
        return self._inference.log_likelihoods(self._many(sequences))

    def log_conditional(self, symbols: Labelled, path: Labelled) -> float:
        """log P(symbols | path)."""
        emitted, states = self._symbols.encode("symbols", symbols), self._states.encode_complete("path", path)
        if len(emitted) != len(states):
            raise MarkovError(f"path has {len(states)} states for {len(emitted)} symbols")
        return log_product(self._inference.tables.emission[states, emitted])

    def log_joint(self, symbols: Labelled, path: Labelled) -> float:
        """log P(symbols, path)."""
        return self.log_conditional(symbols, path) + self.chain.log_path_probability(path)

    def likelihood(self, symbols: Labelled) -> float:
        """P(symbols). Like `conditional` and `joint`, it underflows to 0 after some hundreds of symbols."""
        return math.exp(self.log_likelihood(symbols))

    def conditional(self, symbols: Labelled, path: Labelled) -> float:
        return math.exp(self.log_conditional(symbols, path))

    def joint(self, symbols: Labelled, path: Labelled) -> float:
        return math.exp(self.log_joint(symbols, path))

    def posteriors(self, symbols: Labelled) -> Floats:
        """P(state | all the symbols), a row for each symbol."""
        return self._inference.smooth("symbols", self._one(symbols), POSTERIORS).posteriors

    def posteriors_many(self, sequences: Sequences) -> list[Floats]:
        packed = self._many(sequences)
        return packed.split(self._inference.smooth("sequences[{}]", packed, POSTERIORS).posteriors)

    def filter(self, symbols: Labelled) -> Floats:
        """P(state | the symbols up to and including this one), a row for each symbol."""
        return filter_sequences(self._inference, "symbols", self._one(symbols))

    def filter_many(self, sequences: Sequences) -> list[Floats]:
        packed = self._many(sequences)
        return packed.split(filter_sequences(self._inference, "sequences[{}]", packed))

    def next_symbol(self, symbols: Labelled) -> Floats:
        """The probability of each symbol to come next after these."""
        _, forecast = advance(
            self._inference, Forecast.begin(self._inference), self._one(symbols), keep_rows=False
        )
        return forecast.next_symbol(self.emission)

    def sample(self, length: int, seed: Seed = None) -> Sample:
        generator = np.random.default_rng(seed)
        path = draw_path(self.start, self.transition, length, generator)
        symbols = draw_symbols(self.emission, path, generator)
        return Sample(self._symbols.decode(symbols), self._states.decode(path))

    def aic(self, sequences: Sequences) -> float:
        """Akaike's information criterion. Of models fitted to the same sequences, the lowest is the best."""
        return self._penalized(self._many(sequences), 2)

    def bic(self, sequences: Sequences) -> float:
        """The Bayesian information criterion, which charges more for a parameter than `aic` does."""
        packed = self._many(sequences)
        n_known = int(np.count_nonzero(packed.values != self._symbols.missing))
        return self._penalized(packed, math.log(max(n_known, 1)))

    def fit(
        self,
        sequences: Sequences,
        *,
        iterations: int = 100,
        tolerance: float = 1e-4,
        learn: Table | Collection[Table] = TABLES,
        prior: Prior = 0,
        method: Method = "baum-welch",
    ) -> Fit:
        """Baum-Welch or Viterbi training over one sequence or many, starting from this model.

        It stops once an iteration gains less than `tolerance` in log likelihood. Only the tables named in
        `learn` change; zeros stay zeros, and a state that is never visited keeps its rows. `prior` is added
        to the counts: one number for all, or by table, as in `{"emission": 1}`.
        """
        trainer = Trainer(self._many(sequences), self.n_states, self._symbols, iterations, tolerance, prior)
        run = trainer.run(self._tables, learn, method)
        if pair := still_identical(self._tables, run, method):
            warnings.warn(
                f"states {self.states[pair[0]]!r} and {self.states[pair[1]]!r} are identical in the starting model, "
                "and the fit could not tell them apart: make them differ, or use HMM.fit_random for random starts",
                stacklevel=2,
            )
        model = HMM._fitted(run.tables, self._states, self._symbols)
        return Fit(model, run.log_likelihoods, run.converged and not pair)

    @classmethod
    def fit_random(
        cls,
        sequences: Sequences,
        states: int | Labels,
        symbols: int | Labels,
        *,
        starts: int = 10,
        seed: Seed = 0,
        iterations: int = 1000,
        tolerance: float = 1e-4,
        prior: Prior = 0,
    ) -> Fit:
        """The best of Baum-Welch runs from random models. `states` and `symbols` are numbers, or labels."""
        hidden, seen = Alphabet("states", states), Alphabet("symbols", symbols)
        packed = many_sequences("sequences", sequences, seen)
        trainer = Trainer(packed, hidden.size, seen, iterations, tolerance, prior)
        run = trainer.best_of_random(starts, np.random.default_rng(seed))
        return Fit(cls._fitted(run.tables, hidden, seen), run.log_likelihoods, run.converged)

    @classmethod
    def fit_supervised(
        cls,
        sequences: Sequences,
        paths: Sequences,
        states: int | Labels,
        symbols: int | Labels,
        *,
        prior: Prior = 0,
    ) -> Self:
        """The most likely model for symbols whose states are known, by counts. A row with none is uniform."""
        hidden, seen = Alphabet("states", states), Alphabet("symbols", symbols)
        packed = many_sequences("sequences", sequences, seen), many_sequences("paths", paths, hidden)
        tables = supervised_tables(*packed, hidden.size, seen.size, prior)
        return cls._fitted(tables, hidden, seen)

    def _one(self, symbols: Labelled) -> Packed:
        return one_sequence("symbols", symbols, self._symbols)

    def _many(self, sequences: Sequences) -> Packed:
        return many_sequences("sequences", sequences, self._symbols)

    def _penalized(self, sequences: Packed, cost_of_parameter: float) -> float:
        # A row sums to 1, so all its entries but one are free.
        n_parameters = (self.n_states + 1) * (self.n_states - 1) + self.n_states * (self.n_symbols - 1)
        return cost_of_parameter * n_parameters - 2 * float(self._inference.log_likelihoods(sequences).sum())
