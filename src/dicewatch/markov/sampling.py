"""Draws paths and symbols. What has probability 0 is never drawn."""

import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.markov.arrays import Floats, Integers
from dicewatch.markov.checks import whole_number


def draw_path(start: Floats, transition: Floats, length: int, generator: np.random.Generator) -> Integers:
    length = whole_number("length", length)
    # The start is one more row, which the walk leaves first and never returns to.
    path = np.empty(length + 1, np.int64)
    path[0] = len(start)
    _draw(_cumulative(np.vstack([transition, start])), path, generator.random(length), path[1:])
    return path[1:]


def draw_symbols(emission: Floats, path: Integers, generator: np.random.Generator) -> Integers:
    symbols = np.empty_like(path)
    _draw(_cumulative(emission), path, generator.random(len(path)), symbols)
    return symbols


def _cumulative(rows: Floats) -> Floats:
    sums = rows.cumsum(axis=1)
    sums /= sums[:, -1:]  # ends at exactly 1, above any draw
    return sums


@borrowing
def _draw(cumulative: Floats, rows: Integers, uniforms: Floats, drawn: Integers) -> None:
    """In order, so `drawn` may be a view of `rows` that is one ahead."""
    for at in range(len(uniforms)):
        drawn[at] = np.searchsorted(cumulative[rows[at]], uniforms[at], side="right")
