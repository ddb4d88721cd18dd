"""Answers that owe nothing to the library's recursions, and models to try them on."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from dicewatch import HMM

ROOT = Path(__file__).parents[2]
CASINO = HMM([0.95, 0.05], [[0.95, 0.05], [0.05, 0.95]], [[1 / 6] * 6, [0.1] * 5 + [0.5]])


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside this checkout")
    return json.loads(path.read_text(encoding="utf-8"))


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
    """All paths, and log P(symbols, path) for each."""
    paths = np.array(list(itertools.product(range(model.n_states), repeat=len(symbols))))
    factors = model.start[paths[:, :1]], model.transition[paths[:, :-1], paths[:, 1:]]
    with np.errstate(divide="ignore"):
        return paths, np.log(np.hstack([*factors, model.emission[paths, symbols]])).sum(axis=1)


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
