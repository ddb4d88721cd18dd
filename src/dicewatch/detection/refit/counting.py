"""The refit's statistics: expected transitions, weighted by the chance that the gambler swaps at all.

A visit is smoothed a block at a time, looking a few rolls past the block, so that it counts while it is open.
"""

import math

import numpy as np

from dicewatch.compiling import borrowing, inlined
from dicewatch.detection.evidence.arrays import Record
from dicewatch.detection.refit.other_dice import N_HABITS, best_die
from dicewatch.detection.segments.decoding import Decoder
from dicewatch.detection.state.stamps import FACE_MASK
from dicewatch.detection.state.store import RECENT, Store, stamp_before

_LOOK_AHEAD = 16
SWAPPERS = 0.02  # the share of gamblers taken to swap, before any roll is seen
# A gambler's log odds stay between these, so that a change of habit shows.
_LOWEST_ODDS, _HIGHEST_ODDS = -12.0, 20.0
_LEAST_WEIGHT = 1e-4
_ERA_BITS = 20
_MOST_COUNTED = 60_000
MOST_INFLUENCE = 10_000.0  # weighted rolls of one gambler, in each 2**20 rolls that the detector sees


@borrowing
def count_block(store: Store, decoder: Decoder, code: int, slot: int) -> None:
    """Count all but the newest few of a full block of uncounted rolls, or all that a visit's end leaves."""
    counters, visit, gambler = store.counters[0], store.slots[slot], store.gamblers[code]
    uncounted = int(visit["uncounted"])
    length = uncounted - _LOOK_AHEAD if uncounted == RECENT else uncounted
    visit["uncounted"] = uncounted - length
    counters["counted_rolls"] += length
    if visit["excused_rolls"] > visit["rolls"] - uncounted:  # the table's dice are not the gambler's
        store.beliefs[slot, :, :] = 0
        return

    before, share_before = math.exp(np.float64(gambler["swap_odds"])), _model_share(gambler)
    other_die = _gain_of_best_die(store, decoder, code, uncounted, length)
    ratio = 0.0
    for habit in range(N_HABITS - 1, -1, -1):  # the model's own last: the backward pass needs its trellis
        ratio = _forward(store, decoder, slot, habit, uncounted, length)
        odds = np.float64(gambler["model_odds"][habit]) + math.log(max(ratio, 1e-300)) - other_die
        gambler["model_odds"][habit] = min(max(odds, _LOWEST_ODDS), _HIGHEST_ODDS)
    if ratio == 0:  # the model rules these rolls out; the chain starts again
        return

    after, share = min(before * ratio, 1e300), _model_share(gambler)
    counters["gate_gain"] += math.log(_floor_ratio(after * share) / _floor_ratio(before * share_before))
    gambler["swap_odds"] = min(max(math.log(max(after, 1e-300)), _LOWEST_ODDS), _HIGHEST_ODDS)
    era = (counters["all_rolls"] >> _ERA_BITS) & 0xFFFF
    if gambler["era"] != era:
        gambler["era"], gambler["influence"] = era, 0
    if SWAPPERS * min(after, 1 / SWAPPERS) * share > _LEAST_WEIGHT and gambler["influence"] < MOST_INFLUENCE:
        weight = _add_transitions(store, decoder, slot, uncounted, length, before, share)
        gambler["influence"] = np.float64(gambler["influence"]) + weight * length


@inlined
def _forward(store: Store, decoder: Decoder, slot: int, habit: int, uncounted: int, length: int) -> float:
    """Returns the block's likelihood ratio. Row t + 1 of the trellis is for its roll t.

    Nothing is normalised on the way: a block is too short to overflow.
    """
    n_states, forward = len(decoder.states), decoder.trellis
    beliefs, transition = store.beliefs[slot, habit], decoder.habits[habit]
    believed = 0.0
    for state in range(n_states):
        forward[0, state] = beliefs[state]
        believed += forward[0, state]
    for roll in range(length):
        face = stamp_before(store, slot, uncounted - roll) & FACE_MASK
        for state in range(n_states):
            chance = decoder.start[state] if roll == 0 and believed == 0 else 0.0
            for earlier in range(n_states):
                chance += forward[roll, earlier] * transition[earlier, state]
            forward[roll + 1, state] = chance * decoder.ratios[face, state]
    ratio = 0.0
    for state in range(n_states):
        ratio += forward[length, state]
    for state in range(n_states):
        beliefs[state] = forward[length, state] / ratio if ratio > 0 else 0.0
    return ratio


@inlined
def _model_share(gambler: Record) -> float:
    """The chance that the gambler's dice are the model's, if they are crooked at all."""
    best = _LOWEST_ODDS
    for habit in range(N_HABITS):
        best = max(best, float(gambler["model_odds"][habit]))
    return 1 / (1 + math.exp(-best))


@inlined
def _gain_of_best_die(store: Store, decoder: Decoder, code: int, uncounted: int, length: int) -> float:
    counts, slot = store.counted_faces[code], store.gamblers[code]["slot"] - 1
    for face in range(len(counts)):
        if counts[face] > _MOST_COUNTED:
            for other in range(len(counts)):
                counts[other] >>= 1
    before = best_die(counts, decoder.fair)
    for roll in range(length):
        counts[stamp_before(store, slot, uncounted - roll) & FACE_MASK] += 1
    return best_die(counts, decoder.fair) - before


@inlined
def _floor_ratio(ratio: float) -> float:
    """A gambler's likelihood ratio, "some gamblers swap" against "none does"."""
    return 1 - SWAPPERS + SWAPPERS * ratio


@inlined
def _add_transitions(
    store: Store, decoder: Decoder, slot: int, uncounted: int, length: int, before: float, model_share: float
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
            weight = model_share * SWAPPERS * before * ratio / _floor_ratio(before * ratio)
            share = weight / ratio
        face = stamp_before(store, slot, uncounted - roll) & FACE_MASK
        for state in range(n_states):
            onward[state] = backward[state] * decoder.ratios[face, state]
        for earlier in range(n_states):
            total = 0.0
            for state in range(n_states):
                path = decoder.habits[0, earlier, state] * onward[state]
                total += path
                if roll < length:
                    store.transitions[earlier, state] += forward[roll, earlier] * path * share
            backward[earlier] = total
    return weight
