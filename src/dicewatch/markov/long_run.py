"""Where a chain ends up: its closed classes and their stationary distributions."""

import numpy as np
from numpy.typing import NDArray

from dicewatch.markov.arrays import Floats, Integers


def closed_classes(transition: Floats) -> list[Integers]:
    """The sets of states that reach each other and nothing else, in order of their lowest states."""
    edges = transition > 0
    unexplained = np.ones(len(edges), bool)  # states that lead to no class found so far
    classes = []
    while unexplained.any():
        state = int(unexplained.argmax())
        while True:
            ahead, behind = _distances(edges, state), _distances(edges.T, state)
            one_way = np.where(behind < 0, ahead, -1)
            if one_way.max() < 0:
                break
            state = int(one_way.argmax())
        classes.append(np.flatnonzero(ahead >= 0))
        unexplained &= behind < 0
    return sorted(classes, key=lambda states: states[0])


def stationary_within(transition: Floats, states: Integers) -> Floats:
    """Of one closed class, by Grassmann, Taksar and Heyman's elimination.

    It never subtracts, so it stays accurate where parts of the chain are all but cut off from each other.
    """
    reduced = transition[np.ix_(states, states)]
    leaving = np.zeros(len(states))
    for last in range(len(states) - 1, 0, -1):
        leaving[last] = reduced[last, :last].sum()
        entering = np.flatnonzero(reduced[:last, last])
        reduced[entering, :last] += np.outer(reduced[entering, last], reduced[last, :last] / leaving[last])
    shares = np.ones(len(states))
    for last in range(1, len(states)):
        shares[last] = shares[:last] @ reduced[:last, last]
        shares[:last] *= leaving[last]
        shares[: last + 1] /= shares[: last + 1].sum()
    distribution = np.zeros(len(transition))
    distribution[states] = shares
    return distribution


def _distances(edges: NDArray[np.bool_], origin: int) -> Integers:
    """Steps from `origin` to each state; -1 where there is no way."""
    distances = np.full(len(edges), -1)
    frontier, steps = np.array([origin]), 0
    while len(frontier):
        distances[frontier] = steps
        frontier, steps = np.flatnonzero(edges[frontier].any(axis=0) & (distances < 0)), steps + 1
    return distances
