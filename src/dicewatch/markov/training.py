"""Fits a hidden model's tables: by counts along known paths, by Baum-Welch and by Viterbi training."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.compiling import borrowing
from dicewatch.markov import checks
from dicewatch.markov.alphabet import Alphabet
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed
from dicewatch.markov.checks import MarkovError
from dicewatch.markov.estimation import normalize_rows
from dicewatch.markov.inference import Inference, Tables
from dicewatch.markov.scaled import COUNTS

Table = Literal["start", "transition", "emission"]
TABLES: tuple[Table, ...] = ("start", "transition", "emission")
Method = Literal["baum-welch", "viterbi"]
Prior = float | Mapping[Table, ArrayLike]

# Random starts take turns: states that last are rarely found from ones that alternate, and the reverse.
_PERSISTENCES = (0.9, 0.0)


class Run(NamedTuple):
    tables: Tables
    log_likelihoods: list[float]
    converged: bool
    objective: float
    """What the iterations raise: the last log likelihood, plus the prior's log density."""


class Trainer:
    """One fit's data and options, which may be run from many starting models."""

    def __init__(
        self,
        sequences: Packed,
        n_states: int,
        symbols: Alphabet,
        iterations: int,
        tolerance: float,
        prior: Prior,
    ) -> None:
        if sequences.values.min(initial=symbols.missing) == symbols.missing:
            raise MarkovError("sequences hold no symbols to fit to")
        self._sequences, self._n_states, self._symbols = sequences, n_states, symbols
        self._iterations, self._tolerance = checks.whole_number("iterations", iterations, 1), tolerance
        self._priors = _priors(prior, n_states, symbols.size)

    def run(
        self, tables: Tables, learn: Table | Collection[Table] = TABLES, method: Method = "baum-welch"
    ) -> Run:
        learned = _table_names("learn", [learn] if isinstance(learn, str) else learn)
        if method not in _COUNTERS:
            raise MarkovError(f"method is {method!r}, not one of {', '.join(_COUNTERS)}")
        history: list[float] = []
        objective = np.nan
        for _ in range(self._iterations):
            counts, log_likelihood = _COUNTERS[method](Inference(tables, self._symbols), self._sequences)
            history.append(log_likelihood)
            tables, log_prior = self._improve(tables, counts, learned)
            before, objective = objective, log_likelihood + log_prior
            if abs(objective - before) < self._tolerance:
                return Run(tables, history, True, objective)
        return Run(tables, history, False, objective)

    def best_of_random(self, starts: int, generator: np.random.Generator) -> Run:
        # One more of each symbol, or one that was never seen would stay impossible whatever the prior.
        counts = np.bincount(self._sequences.values, minlength=self._symbols.size + 1)[:-1] + 1
        runs = (
            self.run(
                _random_tables(self._n_states, counts, _PERSISTENCES[start % len(_PERSISTENCES)], generator)
            )
            for start in range(checks.whole_number("starts", starts, 1))
        )
        return max(runs, key=lambda run: run.objective)

    def _improve(self, tables: Tables, counts: Tables, learned: Collection[str]) -> tuple[Tables, float]:
        """The next tables, and the prior's log density at the present ones."""
        improved, log_prior = [], 0.0
        for name, table, count in zip(TABLES, tables, counts, strict=True):
            if name in learned and name in self._priors:
                possible = table > 0
                count = count + self._priors[name] * possible
                log_prior += float((self._priors[name] * np.log(np.where(possible, table, 1))).sum())
            improved.append(normalize_rows(count, unseen=table) if name in learned else table)
        return Tables(*improved), log_prior


def supervised_tables(
    sequences: Packed, paths: Packed, n_states: int, n_symbols: int, prior: Prior
) -> Tables:
    lengths, path_lengths = np.diff(sequences.offsets), np.diff(paths.offsets)
    if len(lengths) != len(path_lengths):
        raise MarkovError(f"there are {len(path_lengths)} paths for {len(lengths)} sequences")
    if len(unequal := np.flatnonzero(lengths != path_lengths)):
        at = unequal[0]
        raise MarkovError(f"paths[{at}] has {path_lengths[at]} states for {lengths[at]} symbols")
    counts = _counts_along(sequences, paths.values, n_states, n_symbols)
    if not counts.emission.any():
        raise MarkovError("sequences hold no symbols with known states to fit to")
    priors = _priors(prior, n_states, n_symbols)
    return Tables(
        *(normalize_rows(count + priors.get(name, 0)) for name, count in zip(TABLES, counts, strict=True))
    )


def _random_tables(
    n_states: int, counts: Integers, persistence: float, generator: np.random.Generator
) -> Tables:
    """Its states emit each symbol about as often as it was seen, give or take a random factor."""
    moves = generator.dirichlet(np.ones(n_states), n_states)
    return Tables(
        np.full(n_states, 1 / n_states),
        persistence * np.eye(n_states) + (1 - persistence) * moves,
        normalize_rows(counts * generator.exponential(size=(n_states, len(counts)))),
    )


def _table_names(name: str, given: Collection[str]) -> set[str]:
    names = set(given)
    if unknown := names - set(TABLES):
        raise MarkovError(f"{name} has {unknown.pop()!r}, not one of {', '.join(TABLES)}")
    return names


def _priors(prior: Prior, n_states: int, n_symbols: int) -> dict[Table, Floats]:
    if isinstance(prior, Mapping):
        _table_names("prior", prior)
        shapes = dict(zip(TABLES, [(n_states,), (n_states, n_states), (n_states, n_symbols)], strict=True))
        return {name: checks.pseudo_counts(f"prior[{name!r}]", prior[name], shapes[name]) for name in prior}
    count = checks.weights("prior", prior)
    if count.ndim:
        raise MarkovError("prior should be one number, or a dict such as {'emission': counts}")
    return dict.fromkeys(TABLES, count) if count else {}


def _expected_counts(inference: Inference, sequences: Packed) -> tuple[Tables, float]:
    found = inference.smooth("sequences[{}]", sequences, COUNTS)
    counts = Tables(found.start_counts, found.transition_counts[0], found.emission_counts[:, :-1])
    return counts, float(found.log_likelihoods.sum())


def _best_path_counts(inference: Inference, sequences: Packed) -> tuple[Tables, float]:
    paths, log_probabilities = inference.decode("sequences[{}]", sequences)
    counts = _counts_along(sequences, paths, inference.n_states, inference.symbols.size)
    return counts, float(log_probabilities.sum())


_COUNTERS: dict[Method, Callable[[Inference, Packed], tuple[Tables, float]]] = {
    "baum-welch": _expected_counts,
    "viterbi": _best_path_counts,
}


def _counts_along(sequences: Packed, paths: Indices | Integers, n_states: int, n_symbols: int) -> Tables:
    # What is missing is counted in a last row and column, which are then dropped.
    start, transition, emission = (
        np.zeros(shape)
        for shape in (n_states + 1, (n_states + 1, n_states + 1), (n_states + 1, n_symbols + 1))
    )
    _count_steps(*sequences, paths, start, transition, emission)
    return Tables(start[:-1], transition[:-1, :-1], emission[:-1, :-1])


@borrowing
def _count_steps(
    symbols: Indices,
    offsets: Integers,
    paths: Indices | Integers,
    start: Floats,
    transition: Floats,
    emission: Floats,
) -> None:
    for index in range(len(offsets) - 1):
        for at in range(offsets[index], offsets[index + 1]):
            if at == offsets[index]:
                start[paths[at]] += 1
            else:
                transition[paths[at - 1], paths[at]] += 1
            emission[paths[at], symbols[at]] += 1
