"""The refit's statistics: expected transitions, weighted by the chance that the gambler swaps at all.

A visit is smoothed a block at a time, looking a few rolls past the block, so that it counts while it is open.
"""

import math

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.segments.decoding import Decoder
from dicewatch.detection.state.stamps import FACE_MASK
from dicewatch.detection.state.store import RECENT, Record, Store, stamp_before

_LOOK_AHEAD = 16
_SWAPPERS = 0.02  # the share of gamblers taken to swap, before any roll is seen
# A gambler's log odds stay between these, so that a change of habit shows.
_LOWEST_ODDS, _HIGHEST_ODDS = -12.0, 20.0
_LEAST_WEIGHT = 1e-4
_ERA_BITS = 20
MOST_INFLUENCE = 10_000.0  # weighted rolls of one gambler, in each 2**20 rolls that the detector sees


@borrowing
def count_block(store: Store, decoder: Decoder, gambler: Record, slot: int) -> None:
    """Count all but the newest few of a full block of uncounted rolls, or all that a visit's end leaves."""
    n_states = len(decoder.states)
    counters, visit, forward = store.counters[0], store.slots[slot], decoder.trellis
    uncounted = int(visit["uncounted"])
    length = uncounted - _LOOK_AHEAD if uncounted == RECENT else uncounted
    visit["uncounted"] = uncounted - length
    counters["counted_rolls"] += length

    # Row t + 1 is for the block's roll t. Nothing is normalised: a block is too short to overflow.
    believed = 0.0
    for state in range(n_states):
        forward[0, state] = store.beliefs[slot, state]
        believed += forward[0, state]
    for roll in range(length):
        face = stamp_before(store, slot, uncounted - roll) & FACE_MASK
        for state in range(n_states):
            chance = decoder.transition[n_states, state] if roll == 0 and believed == 0 else 0.0
            for earlier in range(n_states):
                chance += forward[roll, earlier] * decoder.transition[earlier, state]
            forward[roll + 1, state] = chance * decoder.ratios[face, state]
    ratio = 0.0
    for state in range(n_states):
        ratio += forward[length, state]
    for state in range(n_states):
        store.beliefs[slot, state] = forward[length, state] / ratio if ratio > 0 else 0.0
    if ratio == 0:  # the model rules these rolls out; the chain starts again
        return

    before = math.exp(np.float64(gambler["swap_odds"]))
    after = min(before * ratio, 1e300)
    counters["gate_gain"] += math.log(_floor_ratio(after) / _floor_ratio(before))
    gambler["swap_odds"] = min(max(math.log(max(after, 1e-300)), _LOWEST_ODDS), _HIGHEST_ODDS)
    era = (counters["all_rolls"] >> _ERA_BITS) & 0xFFFF
    if gambler["era"] != era:
        gambler["era"], gambler["influence"] = era, 0
    if _SWAPPERS * after > _LEAST_WEIGHT and gambler["influence"] < MOST_INFLUENCE:
        weight = _add_transitions(store, decoder, slot, uncounted, length, before)
        gambler["influence"] = np.float64(gambler["influence"]) + weight * length


@inlined
def _floor_ratio(ratio: float) -> float:
    """A gambler's likelihood ratio, "some gamblers swap" against "none does"."""
    return 1 - _SWAPPERS + _SWAPPERS * ratio


@inlined
def _add_transitions(
    store: Store, decoder: Decoder, slot: int, uncounted: int, length: int, before: float
) -> float:
    """The backward pass. Returns the weight that it gave the block."""
    n_states = len(decoder.states)
    forward, backward, onward = decoder.trellis, decoder.work[0], decoder.work[1]
    for state in range(n_states):
        backward[state] = 1.0
    weight = share = 0.0
    for roll in range(uncounted - 1, -1, -1):
        if roll == length - 1:
            ratio = 0.0
            for state in range(n_states):
                ratio += forward[length, state] * backward[state]
            if ratio < 1e-200:
                break
            weight = _SWAPPERS * before * ratio / _floor_ratio(before * ratio)
            share = weight / ratio
        face = stamp_before(store, slot, uncounted - roll) & FACE_MASK
        for state in range(n_states):
            onward[state] = backward[state] * decoder.ratios[face, state]
        for earlier in range(n_states):
            total = 0.0
            for state in range(n_states):
                path = decoder.transition[earlier, state] * onward[state]
                total += path
                if roll < length:
                    store.transitions[earlier, state] += forward[roll, earlier] * path * share
            backward[earlier] = total
    return weight
