"""Online Viterbi for many chains at once, in arrays that the caller owns and indexes by slot.

    logs = log_tables(start, transition, emission)  # from `viterbi`
    work = new_workspace(n_states)                  # from `viterbi`
    slots = new_slots(n_slots, n_states, lag)
    decided = np.empty(lag + 1, np.uint8)

    count, forced, restarted = push(n_states, logs, slots, work, slot, symbol, decided)
    count = flush(n_states, slots, work, slot, decided)

After either call, `decided[:count]` are the states of the slot's oldest undecided symbols, oldest first, and
`cursors[slot, PENDING]`, at most the lag, are still undecided. Symbols count from 0 and are not checked.

A slot is its row of `scores`, `ring` and `cursors`, and nothing else: copy those to move or store it. A row
of zeros in `cursors` is an empty slot, and `flush` leaves one. The tables may change between calls.
Both calls run faster where `n_states` is known at compile time, as the `len` of a tuple is. A loop that hands
arrays to `inlined` steps of its own should be `borrowing` too: see there.

A symbol is decided as soon as all survivor paths agree on it, and then equals offline Viterbi's. At the lag
it is forced to the best survivor's state. That prunes only the survivors whose next state cannot follow it,
so the decided path stays possible. If no survivor can emit a symbol, the best one is decided to its end and
the chain restarts at that symbol: from the start distribution, or, if that rules the symbol out too, from
every state that can emit it (from all, if none can). Only there can the path take an impossible step.

Finding the merge costs amortised O(states) a symbol at any lag, by the trick of a queue made of two stacks.
One undecided symbol is the pivot, and the ring's last row maps each survivor to its state there. Rows before
the pivot map a state at the pivot straight to the state at their own symbol; rows from the pivot on hold
plain back-pointers from the symbol after. Once the pivot is decided, the newest symbol becomes the pivot, and
the back-pointers are composed in place, each once.
"""

from typing import NamedTuple

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.markov.arrays import Bytes, Cursors, Floats, Integers, index_type
from dicewatch.markov.viterbi import SCORE, SOURCE, LogTables, best_state, viterbi_step

# The columns of `cursors`.
PENDING = 0  # undecided symbols
_OLDEST = 1  # the ring's row for the oldest of them
_BEFORE_PIVOT = 2  # how many come before the pivot; -1 once the pivot is decided
_LAST = 3  # 1 + the state last decided; 0 before the first decision


class Slots(NamedTuple):
    scores: Floats
    ring: Bytes
    cursors: Cursors


def new_slots(n_slots: int, n_states: int, lag: int) -> Slots:
    """All empty: `(lag + 10) * n_states + 16` bytes a slot, to 256 states."""
    return Slots(
        np.zeros((n_slots, n_states)),
        np.zeros((n_slots, lag + 2, n_states), index_type(n_states)),
        np.zeros((n_slots, 4), np.int32),
    )


@borrowing
def push(
    n_states: int,
    logs: LogTables,
    slots: Slots,
    work: Floats,
    slot: int,
    symbol: int,
    decided: Bytes | Integers,
) -> tuple[int, int, bool]:
    """Returns how many states it put in `decided`, how many were forced (0 or 1), and if it restarted."""
    (log_start, log_transition, log_emission), (scores, ring, cursors) = logs, slots
    lag = ring.shape[1] - 2
    pending, last = int(cursors[slot, PENDING]), int(cursors[slot, _LAST]) - 1
    begun = pending > 0 or last >= 0
    top = -np.inf
    if begun:
        viterbi_step(n_states, log_transition, log_emission, symbol, scores, slot, work)
        for state in range(n_states):
            if pending == 0 and log_transition[last, state] == -np.inf:
                work[SCORE, state] = -np.inf
            top = max(top, work[SCORE, state])
    count = 0
    restarted = begun and top == -np.inf
    if top == -np.inf:
        count = flush(n_states, slots, work, slot, decided)
        top, unlikely = _begin(n_states, log_start, log_emission, symbol, work)
        restarted = restarted or unlikely
    for state in range(n_states):
        scores[slot, state] = work[SCORE, state] - top  # the best stays at 0, so no digits are lost
    _append(n_states, ring, cursors, work, slot)

    forced = 0
    while cursors[slot, PENDING] > 0:
        if cursors[slot, _BEFORE_PIVOT] < 0:
            _move_pivot(n_states, ring, cursors, work, slot)
        choice, merged = -1, True
        for state in range(n_states):
            if scores[slot, state] > -np.inf:
                ancestor = _oldest_state(ring, cursors, slot, state)
                # What a merge decides, each survivor has passed through. Not so what was forced.
                if forced and log_transition[int(cursors[slot, _LAST]) - 1, ancestor] == -np.inf:
                    scores[slot, state] = -np.inf
                else:
                    merged = merged and (choice < 0 or ancestor == choice)
                    choice = ancestor
        if not merged:
            if cursors[slot, PENDING] <= lag:
                break
            choice = _oldest_state(ring, cursors, slot, best_state(n_states, scores, slot))
            forced = 1
        if choice < 0:  # new tables have ruled out every survivor; the next symbol restarts the chain
            break
        decided[count] = choice
        count += 1
        _drop_oldest(ring, cursors, slot, choice)
    return count, forced, restarted


@borrowing
def flush(
    n_states: int,
    slots: Slots,
    work: Floats,
    slot: int,
    decided: Bytes | Integers,
) -> int:
    """End the chain: decide what is left by the best survivor, and empty the slot. Returns the count."""
    scores, ring, cursors = slots
    size = ring.shape[1] - 1
    count, before_pivot = int(cursors[slot, PENDING]), int(cursors[slot, _BEFORE_PIVOT])
    state = best_state(n_states, scores, slot)
    for age in range(count - 1, -1, -1):
        row = _wrap(int(cursors[slot, _OLDEST]) + age, size)
        if age < before_pivot:
            decided[age] = ring[slot, row, state]
        else:
            if age < count - 1:
                state = int(ring[slot, row, state])
            decided[age] = state
    for column in range(4):
        cursors[slot, column] = 0
    return count


@inlined
def _wrap(row: int, size: int) -> int:
    return row - size if row >= size else row


@inlined
def _begin(
    n_states: int, log_start: Floats, log_emission: Floats, symbol: int, work: Floats
) -> tuple[float, bool]:
    """Score a chain's first symbol. Returns the top score, and whether the start had to be set aside."""
    top, attempt = -np.inf, 0
    while top == -np.inf:
        for state in range(n_states):
            score = log_emission[symbol, state] if attempt < 2 else 0.0
            work[SCORE, state] = score + log_start[state] if attempt == 0 else score
            top = max(top, work[SCORE, state])
        attempt += 1
    return top, attempt > 1


@inlined
def _append(n_states: int, ring: Bytes, cursors: Cursors, work: Floats, slot: int) -> None:
    size = ring.shape[1] - 1
    pending = int(cursors[slot, PENDING])
    if pending == 0:
        cursors[slot, _OLDEST] = 0  # short waits then stay within one cache line
        cursors[slot, _BEFORE_PIVOT] = -1
    else:
        row = _wrap(int(cursors[slot, _OLDEST]) + pending - 1, size)
        for state in range(n_states):
            source = int(work[SOURCE, state])
            ring[slot, row, state] = source
            work[SOURCE, state] = ring[slot, size, source]
        for state in range(n_states):
            ring[slot, size, state] = int(work[SOURCE, state])
    cursors[slot, PENDING] = pending + 1


@inlined
def _move_pivot(n_states: int, ring: Bytes, cursors: Cursors, work: Floats, slot: int) -> None:
    size = ring.shape[1] - 1
    before_pivot = int(cursors[slot, PENDING]) - 1
    for state in range(n_states):
        ring[slot, size, state] = state
    later = size
    for age in range(before_pivot - 1, -1, -1):
        row = _wrap(int(cursors[slot, _OLDEST]) + age, size)
        for state in range(n_states):
            work[SOURCE, state] = ring[slot, row, ring[slot, later, state]]
        for state in range(n_states):
            ring[slot, row, state] = int(work[SOURCE, state])
        later = row
    cursors[slot, _BEFORE_PIVOT] = before_pivot


@inlined
def _oldest_state(ring: Bytes, cursors: Cursors, slot: int, survivor: int) -> int:
    at_pivot = ring[slot, ring.shape[1] - 1, survivor]
    return int(ring[slot, cursors[slot, _OLDEST], at_pivot] if cursors[slot, _BEFORE_PIVOT] > 0 else at_pivot)


@inlined
def _drop_oldest(ring: Bytes, cursors: Cursors, slot: int, state: int) -> None:
    cursors[slot, PENDING] -= 1
    cursors[slot, _OLDEST] = _wrap(int(cursors[slot, _OLDEST]) + 1, ring.shape[1] - 1)
    cursors[slot, _BEFORE_PIVOT] -= 1
    cursors[slot, _LAST] = state + 1
