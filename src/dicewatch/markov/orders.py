"""Chains that remember more than one state: their blocks, their counts, and which order fits best."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.markov import checks
from dicewatch.markov.arrays import Floats, Indices, Integers, Packed
from dicewatch.markov.checks import MarkovError
from dicewatch.markov.estimation import normalize_rows

MAX_BLOCKS = 4096  # a matrix of 128 MiB


class OrderScores(NamedTuple):
    """Each is indexed by the order, from 0. The lowest AIC or BIC marks the best."""

    log_likelihoods: Floats
    aic: Floats
    bic: Floats


def count_blocks(n_states: int, order: int) -> int:
    order = checks.whole_number("order", order, 1)
    if order > MAX_BLOCKS or n_states**order > MAX_BLOCKS:
        raise MarkovError(f"{n_states} states at order {order} make more than {MAX_BLOCKS} blocks")
    return int(n_states**order)


def blocks_of(states: Indices, n_states: int, order: int) -> Integers:
    blocks = np.zeros(max(len(states) - order + 1, 0), np.int64)
    for age in range(order):
        blocks *= n_states
        blocks += states[age : age + len(blocks)]
    return blocks


def block_counts(sequences: Packed, n_states: int, order: int) -> tuple[Integers, Integers]:
    """How often each block begins a sequence, and how often each state follows it, as [block, state]."""
    n_blocks = count_blocks(n_states, order)
    states, offsets = sequences
    begins = np.zeros(len(states) + 1, bool)
    begins[offsets] = True
    known = states < n_states
    # Whether the run from each position on, as long as a block, lies in one sequence and has no gap.
    continues = np.append(known & ~begins[:-1], np.zeros(order, bool))
    whole = known.copy()
    for age in range(1, order):
        whole &= continues[age : age + len(states)]
    blocks = blocks_of(states, n_states, order)
    firsts, followed = np.flatnonzero(whole & begins[:-1]), np.flatnonzero(whole & continues[order:])
    steps = blocks[followed] * n_states + states[followed + order]
    counts = np.bincount(steps, minlength=n_blocks * n_states).reshape(n_blocks, n_states)
    return np.bincount(blocks[firsts], minlength=n_blocks), counts


def score_orders(sequences: Packed, n_states: int, max_order: int) -> OrderScores:
    """Every order is scored on the same states, those that follow a whole block of the highest."""
    _, counts = block_counts(sequences, n_states, max_order)
    if not counts.any():
        raise MarkovError(f"sequences hold nothing to fit a chain of order {max_order} to")
    # A block's last digits are its newest states, so summing over the others forgets the older ones.
    by_order = [counts.reshape(-1, n_states**order, n_states).sum(axis=0) for order in range(max_order + 1)]
    log_likelihoods = np.array([_best_log_likelihood(table) for table in by_order])
    n_parameters = np.array([len(table) * (n_states - 1) for table in by_order])
    return OrderScores(
        log_likelihoods,
        2 * n_parameters - 2 * log_likelihoods,
        math.log(counts.sum()) * n_parameters - 2 * log_likelihoods,
    )


def _best_log_likelihood(counts: NDArray[Any]) -> float:
    seen = counts > 0
    return float(counts[seen] @ np.log(normalize_rows(counts)[seen]))
