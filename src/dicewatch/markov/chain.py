"""Markov chains whose states are seen."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.markov import checks
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed
from dicewatch.markov.checks import MarkovError, Seed, Sequences
from dicewatch.markov.estimation import normalize_rows
from dicewatch.markov.long_run import closed_classes, stationary_within
from dicewatch.markov.sampling import draw_path

MAX_BLOCKS = 4096  # a matrix of 128 MiB


class MarkovChain:
    """A first-order chain. States count from 0, rows are the from-state, and logs are natural."""

    def __init__(self, start: ArrayLike, transition: ArrayLike) -> None:
        self._start = checks.distributions("start", start, (None,))
        self._transition = checks.distributions("transition", transition, (self.n_states, self.n_states))

    @property
    def start(self) -> Floats:
        return self._start

    @property
    def transition(self) -> Floats:
        return self._transition

    @property
    def n_states(self) -> int:
        return len(self._start)

    def __repr__(self) -> str:
        return f"MarkovChain(start={self.start!r}, transition={self.transition!r})"

    @classmethod
    def fit(
        cls,
        sequences: Sequences | Iterable[int | None] | Iterable[Sequence[int | None]],
        n_states: int,
        *,
        order: int = 1,
        prior: ArrayLike = 0,
        start_prior: ArrayLike = 0,
    ) -> Self:
        """The most likely chain for one sequence or many. None in a sequence is a gap in the record.

        The priors are added to the counts: one number for all, or one for each. A state that was never left
        gets a uniform row. With an `order` above 1, the result's states are those of `blocks`.
        """
        n_blocks = _count_blocks(n_states, order)
        packed, begins_sequence = _cut_at_gaps(sequences, n_states)
        lengths = np.diff(packed.offsets)
        # How many states follow each one within its piece.
        room = np.repeat(packed.offsets[1:], lengths) - np.arange(len(packed.values)) - 1
        blocks = _blocks(packed.values, n_states, order)
        firsts = blocks[packed.offsets[:-1][begins_sequence & (lengths >= order)]]
        followed = np.flatnonzero(room >= order)
        steps = blocks[followed] * n_states + packed.values[followed + order]
        start_counts = np.bincount(firsts, minlength=n_blocks)
        counts = np.bincount(steps, minlength=n_blocks * n_states).reshape(n_blocks, n_states)
        start = start_counts + checks.pseudo_counts("start_prior", start_prior, start_counts.shape)
        table = counts + checks.pseudo_counts("prior", prior, counts.shape)
        if not (start.any() or table.any()):
            raise MarkovError(f"sequences hold nothing to fit a chain of order {order} to")
        return cls.of_order(order, normalize_rows(start), normalize_rows(table))

    @classmethod
    def of_order(cls, order: int, start: ArrayLike, table: ArrayLike) -> Self:
        """A chain that remembers `order` states, as a first-order chain over `blocks`.

        `start[block]` is the probability of the first block, and `table[block, state]` of the state after it.
        """
        table = checks.distributions("table", table, (None, None))
        n_states = table.shape[1]
        n_blocks = _count_blocks(n_states, order)
        if len(table) != n_blocks:
            raise MarkovError(f"table has {len(table)} rows, but order {order} needs {n_blocks}")
        blocks = np.arange(n_blocks)[:, None]
        transition = np.zeros((n_blocks, n_blocks))
        transition[blocks, blocks * n_states % n_blocks + np.arange(n_states)] = table
        return cls(start, transition)

    @staticmethod
    def blocks(states: ArrayLike, n_states: int, order: int) -> Integers:
        """Each run of `order` states as one number in base `n_states`, the oldest state its first digit."""
        _count_blocks(n_states, order)
        return _blocks(checks.indices("states", states, n_states), n_states, order)

    def path_probability(self, states: ArrayLike, *, given_first: bool = False) -> float:
        """Underflows to 0 on long paths: use `log_path_probability` for those."""
        return math.exp(self.log_path_probability(states, given_first=given_first))

    def log_path_probability(self, states: ArrayLike, *, given_first: bool = False) -> float:
        return self._log_probability(checks.one_sequence("states", states, self.n_states), given_first)

    def log_likelihood(self, sequences: Sequences, *, given_first: bool = False) -> float:
        """Of one sequence, or of many independent ones together. Minus infinity if any is impossible."""
        return self._log_probability(checks.many_sequences(sequences, self.n_states), given_first)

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
                f"no single stationary distribution: states {first[0]} and {others[0][0]} are in separate "
                "closed classes; stationary_distributions() gives one for each"
            )
        return stationary_within(self.transition, first)

    def stationary_distributions(self) -> Floats:
        """A row for each closed class. Every stationary distribution is a mixture of these."""
        classes = closed_classes(self.transition)
        return np.array([stationary_within(self.transition, states) for states in classes])

    def sample(self, length: int, seed: Seed = None) -> Integers:
        length = checks.whole_number("length", length)
        return draw_path(self.start, self.transition, length, np.random.default_rng(seed))

    def _log_probability(self, sequences: Packed, given_first: bool) -> float:
        states, offsets = sequences
        factors = np.empty(len(states))
        factors[1:] = self.transition[states[:-1], states[1:]]
        firsts = offsets[:-1][np.diff(offsets) > 0]
        factors[firsts] = 1 if given_first else self.start[states[firsts]]
        return log_product(factors)


def log_product(probabilities: Floats) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(probabilities).sum())


def _count_blocks(n_states: int, order: int) -> int:
    n_states, order = checks.whole_number("n_states", n_states, 1), checks.whole_number("order", order, 1)
    if order > MAX_BLOCKS or n_states**order > MAX_BLOCKS:
        raise MarkovError(f"{n_states} states at order {order} make more than {MAX_BLOCKS} blocks")
    return int(n_states**order)


def _blocks(states: Indices, n_states: int, order: int) -> Integers:
    blocks = np.zeros(max(len(states) - order + 1, 0), np.int64)
    for age in range(order):
        blocks *= n_states
        blocks += states[age : age + len(blocks)]
    return blocks


def _cut_at_gaps(sequences: Any, n_states: int) -> tuple[Packed, Any]:
    """The pieces between gaps, and for each whether it begins a sequence."""
    filled: list[Any] = []
    gaps: list[tuple[int, int]] = []
    for number, sequence in enumerate(checks.list_sequences(sequences)):
        if isinstance(sequence, Sequence) or getattr(sequence, "dtype", None) == np.dtype(object):
            gaps += [(number, at) for at, state in enumerate(sequence) if state is None]
            # Filled in for the check, so that an error names the entry by the caller's own count.
            sequence = [0 if state is None else state for state in sequence]
        filled.append(sequence)
    states, offsets = checks.many_sequences(filled, n_states)
    holes = np.array([offsets[number] + at for number, at in gaps], np.int64)
    cuts = np.union1d(offsets, holes + 1)
    begins_sequence = np.isin(cuts[:-1], offsets)
    return Packed(np.delete(states, holes), cuts - np.searchsorted(holes, cuts)), begins_sequence
