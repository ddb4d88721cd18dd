"""Finds states that a fit could not tell apart because it started with them identical."""

import numpy as np

from dicewatch.markov.arrays import Floats, Integers
from dicewatch.markov.inference import Tables
from dicewatch.markov.training import Method, Run

_DECIMALS = 9
# Unequal start probabilities part two such states a little, at which Baum-Welch may well stall.
_BARELY_APART = 0.01


def still_identical(before: Tables, run: Run, method: Method) -> tuple[int, int] | None:
    """Two states that no symbols could tell apart before the fit, and that hardly differ after it."""
    emission = before.emission.round(_DECIMALS)
    if len({row.tobytes() for row in emission}) == len(emission):
        return None
    classes = _classes(emission, before.transition)
    behaviour = np.hstack([run.tables.emission, _moves_by_class(run.tables.transition, classes)])
    limit = _BARELY_APART if run.converged else 10.0**-_DECIMALS
    if method == "viterbi":
        limit = np.inf  # the best path gives one of them all the symbols, so they differ but mean nothing
    for state in range(len(classes)):
        alike = state + 1 + np.flatnonzero(classes[state + 1 :] == classes[state])
        close = alike[abs(behaviour[alike] - behaviour[state]).sum(axis=1) / 2 < limit]
        if len(close):
            return state, int(close[0])
    return None


def _classes(emission: Floats, transition: Floats) -> Integers:
    """States share a class if they emit alike, and move alike into every class."""
    classes = _number_rows(emission)
    while True:
        finer = _number_rows(
            np.column_stack([classes, _moves_by_class(transition, classes).round(_DECIMALS)])
        )
        if finer.max() == classes.max():
            return classes
        classes = finer


def _moves_by_class(transition: Floats, classes: Integers) -> Floats:
    return transition @ np.eye(classes.max() + 1)[classes]


def _number_rows(rows: Floats) -> Integers:
    return np.unique(rows, axis=0, return_inverse=True)[1]
