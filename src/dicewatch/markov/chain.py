"""Markov chains whose states are seen."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.markov import checks
from dicewatch.markov.alphabet import Alphabet, Labelled, Labels
from dicewatch.markov.arrays import Floats, Integers, Packed
from dicewatch.markov.checks import MarkovError, Seed
from dicewatch.markov.estimation import normalize_rows
from dicewatch.markov.long_run import closed_classes, stationary_within
from dicewatch.markov.orders import OrderScores, block_counts, blocks_of, count_blocks, score_orders
from dicewatch.markov.sampling import draw_path
from dicewatch.markov.saving import FilePath, loading, save_model
from dicewatch.markov.sequences import Sequences, many_sequences, one_sequence


class MarkovChain:
    """A first-order chain. Rows are the from-state, and logs are natural. It never changes.

    States count from 0, unless `states` labels them.
    """

    def __init__(self, start: ArrayLike, transition: ArrayLike, *, states: Labels | None = None) -> None:
        self._start = checks.distributions("start", start, (None,))
        self._transition = checks.distributions("transition", transition, (self.n_states, self.n_states))
        self._states = Alphabet.of_table("states", states, self.n_states)

    @classmethod
    def _unchecked(cls, start: Floats, transition: Floats, states: Alphabet) -> Self:
        """From read-only tables that the library made itself."""
        chain = cls.__new__(cls)
        chain._start, chain._transition, chain._states = start, transition, states
        return chain

    def __getstate__(self) -> dict[str, Any]:
        return {"_start": self.start, "_transition": self.transition, "states": self.states}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """NumPy's copies are writable, so a copied or unpickled chain is made anew."""
        MarkovChain.__init__(self, state["_start"], state["_transition"], states=state.get("states"))

    @property
    def start(self) -> Floats:
        return self._start

    @property
    def transition(self) -> Floats:
        return self._transition

    @property
    def n_states(self) -> int:
        return len(self._start)

    @property
    def states(self) -> Labels:
        """The labels, in the tables' order."""
        return self._states.labels

    def __repr__(self) -> str:
        labels = self._states.as_argument("states")
        return f"MarkovChain(start={self.start!r}, transition={self.transition!r}{labels})"

    def save(self, path: FilePath) -> None:
        """As a model file with no `emission`: JSON if the name ends in .json, and else TOML."""
        save_model(path, self.states, start=self.start, transition=self.transition)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        with loading(path, hidden=False) as file:
            return cls(file.start, file.transition, states=file.states)

    @classmethod
    def fit(
        cls,
        sequences: Sequences,
        n_states: int | Labels,
        *,
        order: int = 1,
        prior: ArrayLike = 0,
        start_prior: ArrayLike = 0,
    ) -> Self:
        """The most likely chain for one sequence or many. No step is counted across a missing state.

        The states' labels may stand in place of `n_states`. The priors are added to the counts: one number
        for all, or one for each. A state that was never left gets a uniform row. With an `order` above 1, the
        result's states are those of `blocks`.
        """
        states = Alphabet("n_states", n_states)
        start_counts, counts = block_counts(
            many_sequences("sequences", sequences, states), states.size, order
        )
        start = start_counts + checks.pseudo_counts("start_prior", start_prior, start_counts.shape)
        table = counts + checks.pseudo_counts("prior", prior, counts.shape)
        if not (start.any() or table.any()):
            raise MarkovError(f"sequences hold nothing to fit a chain of order {order} to")
        if order == 1:
            return cls(normalize_rows(start), normalize_rows(table), states=states.labels)
        return cls.of_order(order, normalize_rows(start), normalize_rows(table))

    @staticmethod
    def score_orders(sequences: Sequences, n_states: int | Labels, max_order: int) -> OrderScores:
        """The log likelihood, AIC and BIC of the best chain of each order, from 0 (independent states) up."""
        states = Alphabet("n_states", n_states)
        return score_orders(many_sequences("sequences", sequences, states), states.size, max_order)

    @classmethod
    def of_order(cls, order: int, start: ArrayLike, table: ArrayLike) -> Self:
        """A chain that remembers `order` states, as a first-order chain over `blocks`.

        `start[block]` is the probability of the first block, and `table[block, state]` of the state after it.
        """
        table = checks.distributions("table", table, (None, None))
        n_states = table.shape[1]
        n_blocks = count_blocks(n_states, order)
        if len(table) != n_blocks:
            raise MarkovError(f"table has {len(table)} rows, but order {order} needs {n_blocks}")
        blocks = np.arange(n_blocks)[:, None]
        transition = np.zeros((n_blocks, n_blocks))
        transition[blocks, blocks * n_states % n_blocks + np.arange(n_states)] = table
        return cls(start, transition)

    @staticmethod
    def blocks(states: Labelled, n_states: int | Labels, order: int) -> Integers:
        """Each run of `order` states as one number in base `n_states`, the oldest state its first digit."""
        alphabet = Alphabet("n_states", n_states)
        count_blocks(alphabet.size, order)
        return blocks_of(alphabet.encode_complete("states", states), alphabet.size, order)

    def path_probability(self, states: Labelled, *, given_first: bool = False) -> float:
        """Underflows to 0 on long paths: use `log_path_probability` for those."""
        return math.exp(self.log_path_probability(states, given_first=given_first))

    def log_path_probability(self, states: Labelled, *, given_first: bool = False) -> float:
        """A missing state may be any. `given_first` takes the first known state as given."""
        return self._log_probability(one_sequence("states", states, self._states), given_first)

    def log_likelihood(self, sequences: Sequences, *, given_first: bool = False) -> float:
        """Of one sequence, or of many independent ones together. Minus infinity if any is impossible."""
        return self._log_probability(many_sequences("sequences", sequences, self._states), given_first)

    def step(self, steps: int) -> Floats:
        """The matrix of probabilities of being in each state `steps` steps after each state."""
        steps = checks.whole_number("steps", steps)
        result, power = np.eye(self.n_states), self.transition
        while steps:
            if steps & 1:
                result = result @ power
            steps >>= 1
            if steps:
                power = normalize_rows(power @ power)  # or rounding would double with each squaring
        return result

    def stationary(self) -> Floats:
        """The one distribution that a step leaves unchanged. Raises MarkovError if there are several."""
        first, *others = closed_classes(self.transition)
        if others:
            raise MarkovError(
                f"no single stationary distribution: states {self.states[first[0]]!r} and "
                f"{self.states[others[0][0]]!r} are in separate closed classes; "
                "stationary_distributions() gives one for each"
            )
        return stationary_within(self.transition, first)

    def stationary_distributions(self) -> Floats:
        """A row for each closed class. Every stationary distribution is a mixture of these."""
        classes = closed_classes(self.transition)
        return np.array([stationary_within(self.transition, states) for states in classes])

    def sample(self, length: int, seed: Seed = None) -> Labelled:
        return self._states.decode(
            draw_path(self.start, self.transition, length, np.random.default_rng(seed))
        )

    def _log_probability(self, sequences: Packed, given_first: bool) -> float:
        states, offsets = sequences
        if states.max(initial=0) == self._states.missing:
            return self._log_probability_across_gaps(sequences, given_first)
        factors = np.empty(len(states))
        factors[1:] = self.transition[states[:-1], states[1:]]
        firsts = offsets[:-1][np.diff(offsets) > 0]
        factors[firsts] = 1 if given_first else self.start[states[firsts]]
        return log_product(factors)

    def _log_probability_across_gaps(self, sequences: Packed, given_first: bool) -> float:
        known = np.flatnonzero(sequences.values != self._states.missing)
        states, begins = (
            sequences.values[known],
            sequences.offsets[sequences.offsets.searchsorted(known, "right") - 1],
        )
        previous = np.append(-1, known)[:-1]
        is_first = previous < begins
        # From the known state before, or else from the sequence's beginning.
        distances = known - np.maximum(previous, begins)
        factors = np.ones(len(known))
        for distance in np.unique(distances):
            steps, group = self.step(distance), np.flatnonzero(distances == distance)
            firsts, others = group[is_first[group]], group[~is_first[group]]
            factors[others] = steps[states[others - 1], states[others]]
            factors[firsts] = 1 if given_first else (self.start @ steps)[states[firsts]]
        return log_product(factors)


def log_product(probabilities: Floats) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(probabilities).sum())
