"""Answers that owe nothing to the library's recursions, and models to try them on."""

import itertools
import json
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from dicewatch import HMM
from dicewatch.markov.estimation import normalize_rows

ROOT = Path(__file__).parents[2]
CASINO = HMM([0.95, 0.05], [[0.95, 0.05], [0.05, 0.95]], [[1 / 6] * 6, [0.1] * 5 + [0.5]])


def _answers(ours, published):
    """Our own known answers, and published ones too where a folder of them lies beside the checkout."""
    own = json.loads((Path(__file__).parent / "known_answers.json").read_text(encoding="utf-8"))[ours]
    path = ROOT.parent / "shared" / "data" / published
    return own, [json.loads(path.read_text(encoding="utf-8"))] if path.exists() else []


def known_cases(kind):
    own, published = _answers("vectors", "known_answers.json")
    return [
        case
        for cases in (own, *(file["vectors"] for file in published))
        for case in cases
        if case["kind"] == kind
    ]


def known_casinos():
    """Each has a `model` as in a model file, 300 `rolls`, and their `viterbi` path in F and L."""
    own, published = _answers("casino", "durbin.json")
    return [own, *published]


def random_rows(generator, n_rows, n_columns, zeros):
    rows = generator.random((n_rows, n_columns)) * (generator.random((n_rows, n_columns)) >= zeros)
    rows[np.arange(n_rows), generator.integers(n_columns, size=n_rows)] += 0.3
    return rows / rows.sum(axis=1, keepdims=True)


def random_model(seed, n_states, zeros=0.0, emission_zeros=None, n_symbols=4):
    generator = np.random.default_rng([seed, n_states])
    return HMM(
        random_rows(generator, 1, n_states, zeros)[0],
        random_rows(generator, n_states, n_states, zeros),
        random_rows(generator, n_states, n_symbols, zeros if emission_zeros is None else emission_zeros),
    )


def every_path(model, symbols):
    """All paths, and log P(symbols, path) for each. A symbol that is None adds no factor."""
    known = [at for at, symbol in enumerate(symbols) if symbol is not None]
    paths = np.array(list(itertools.product(range(model.n_states), repeat=len(symbols))))
    factors = model.start[paths[:, :1]], model.transition[paths[:, :-1], paths[:, 1:]]
    emitted = model.emission[paths[:, known], [symbols[at] for at in known]]
    with np.errstate(divide="ignore"):
        return paths, np.log(np.hstack([*factors, emitted])).sum(axis=1)


def share_of_each_state(model, symbols):
    """P(state | symbols) as [step, state], from every path."""
    paths, logs = every_path(model, symbols)
    return np.einsum("p,pts->ts", np.exp(logs - np.logaddexp.reduce(logs)), np.eye(model.n_states)[paths])


def extreme_model(generator, n_states):
    """Of three symbols, with probabilities down to the smallest floats."""

    def rows(*shape):
        scales = generator.choice([1, 1, 1, 0, 1e-25, 1e-70, 1e-110, 1e-170, 1e-300, 1e-320], shape)
        return normalize_rows(generator.random(shape) * scales)

    return HMM(rows(n_states), rows(n_states, n_states), rows(n_states, 3))


def with_gaps(symbols, seed):
    hidden = np.random.default_rng(seed).random(len(symbols)) < 0.3
    return [None if hide else int(symbol) for symbol, hide in zip(symbols, hidden, strict=True)]


def tables(model):
    """All its probabilities in one array, to compare. It may be hmmlearn's."""
    if isinstance(model, HMM):
        return np.column_stack([model.start, model.transition, model.emission])
    return np.column_stack([model.startprob_, model.transmat_, model.emissionprob_])


def as_hmmlearn(model, **options):
    peer = CategoricalHMM(model.n_states, n_features=model.n_symbols, init_params="", **options)
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transition.copy()
    peer.emissionprob_ = model.emission.copy()
    return peer


def fixed_lag_by_whole_paths(model, symbols, lag):
    """Keeps every survivor's whole path. Returns what each symbol decides, and the forced count."""
    with np.errstate(divide="ignore"):
        start, transition, emission = np.log(model.start), np.log(model.transition), np.log(model.emission)
    states = range(model.n_states)
    survivors, decided, batches, forced = [], [], [], 0

    def possible(score, path):
        follows = (
            not decided or len(path) == len(decided) or model.transition[decided[-1], path[len(decided)]]
        )
        return score > -np.inf and follows

    def best(candidates):
        return max(candidates, key=lambda candidate: candidate[0])

    for at, symbol in enumerate(symbols):
        before = len(decided)
        extended = [
            best((score + transition[path[-1], state], [*path, state]) for score, path in survivors)
            if at
            else (start[state], [state])
            for state in states
        ]
        survivors = [(score + emission[path[-1], symbol], path) for score, path in extended]
        while (survivors := [one for one in survivors if possible(*one)]) and len(decided) <= at:
            if len({path[len(decided)] for _, path in survivors}) > 1:
                if at - len(decided) < lag:
                    break
                forced += 1
            decided.append(best(survivors)[1][len(decided)])
        batches.append(decided[before:])
    return [*batches, best(survivors)[1][len(decided) :]], forced
