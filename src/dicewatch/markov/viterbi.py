"""Viterbi's recursion, in log space. Ties go to the lowest state."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.compiling import borrowing, inlined
from dicewatch.markov.arrays import Floats, Indices, Integers, Width

# The rows of a workspace. States are held as floats there, so that both rows fill the same vector lanes.
SCORE, SOURCE = 0, 1


class LogTables(NamedTuple):
    start: Floats
    transition: Floats
    """[from, to]."""
    emission: Floats
    """[symbol, state]: transposed."""


def log_tables(start: ArrayLike, transition: ArrayLike, emission: ArrayLike) -> LogTables:
    with np.errstate(divide="ignore"):
        return LogTables(np.log(start), np.log(transition), np.ascontiguousarray(np.log(emission).T))


def new_workspace(n_states: int) -> Floats:
    """Scratch for one thread. It carries nothing from one call to the next."""
    return np.zeros((2, n_states))


@inlined
def viterbi_step(
    n_states: int,
    log_transition: Floats,
    log_emission: Floats,
    symbol: int,
    scores: Floats,
    slot: int,
    work: Floats,
) -> None:
    """Extend `scores[slot]` by one symbol: each state's new score and its best predecessor go to `work`."""
    for state in range(n_states):
        best, source = scores[slot, 0] + log_transition[0, state], 0.0
        for earlier in range(1, n_states):
            score = scores[slot, earlier] + log_transition[earlier, state]
            source = float(earlier) if score > best else source
            best = score if score > best else best
        work[SCORE, state] = best + log_emission[symbol, state]
        work[SOURCE, state] = source


@inlined
def best_state(n_states: int, scores: Floats, row: int) -> int:
    best, top = 0, scores[row, 0]
    for state in range(1, n_states):
        score = scores[row, state]
        best = state if score > top else best
        top = score if score > top else top
    return best


@borrowing
def best_paths(
    width: Width,
    logs: LogTables,
    symbols: Indices,
    offsets: Integers,
    work: Floats,
    spare: Floats,
    pointers: Indices,
    paths: Integers,
    log_probabilities: Floats,
) -> None:
    """Decode whole sequences. Takes two workspaces, and `pointers` as long as the longest sequence."""
    n_states, (log_start, log_transition, log_emission) = len(width), logs
    for index in range(len(offsets) - 1):
        sequence, path = symbols[offsets[index] : offsets[index + 1]], paths[offsets[index] :]
        if len(sequence) == 0:
            continue
        for state in range(n_states):
            work[SCORE, state] = log_start[state] + log_emission[sequence[0], state]
        for at in range(1, len(sequence)):
            # With few states a copy holds up the next step; with many, a swap stops vectorising.
            if n_states <= 8:
                work, spare = spare, work
            else:
                for state in range(n_states):
                    spare[SCORE, state] = work[SCORE, state]
            viterbi_step(n_states, log_transition, log_emission, sequence[at], spare, SCORE, work)
            for state in range(n_states):
                pointers[at, state] = np.int32(work[SOURCE, state])
        on_path = np.uint32(best_state(n_states, work, SCORE))
        log_probabilities[index] = work[SCORE, on_path]
        for at in range(len(sequence) - 1, 0, -1):
            path[at] = on_path
            on_path = pointers[at, on_path]
        path[0] = on_path
