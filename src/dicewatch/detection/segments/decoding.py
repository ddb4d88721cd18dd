"""From a visit's decided states to notes on where its segments open, move and close."""

from typing import NamedTuple

import numpy as np

from dicewatch.compiling import inlined
from dicewatch.detection.model import Model
from dicewatch.detection.state.stamps import FACE_MASK, PLACE_SHIFT, TABLE
from dicewatch.detection.state.store import RECENT, SEGMENT, SEGMENT_END, Store, stamp_before
from dicewatch.markov.arrays import Bytes, Floats, Integers
from dicewatch.markov.viterbi import log_tables, new_workspace

# A note is a row: its kind, the gambler's code and a stamp, then what `segments.py` reads for that kind.
OPENED, MOVED, CLOSED = range(3)
_HEAD = 3
_MAX_RATIO = 1e4  # so that the product over `RECENT` rolls is a float


class Decoder(NamedTuple):
    """The live model's tables, and scratch space."""

    states: tuple[int, ...]
    """Its length is known at compile time, which unrolls the loops over states."""
    log_start: Floats
    log_transition: Floats
    log_emission: Floats
    transition: Floats
    """With the start distribution as an extra last row."""
    ratios: Floats
    """[face, state]: against the fair die."""
    work: Floats
    trellis: Floats
    decided: Bytes
    notes: Integers


def decoder_for(model: Model, lag: int) -> Decoder:
    n_states = len(model.states)
    emission = np.array(model.emission)
    return Decoder(
        tuple(range(n_states)),
        *log_tables(model.start, model.transition, model.emission),
        np.array([*model.transition, model.start], np.float64),
        np.ascontiguousarray(np.minimum(emission / np.maximum(emission[0], 1e-100), _MAX_RATIO).T),
        new_workspace(n_states),
        np.zeros((RECENT + 1, n_states)),
        np.zeros(lag + 1, np.uint8),
        np.zeros((4 * (lag + 2) + 1024, _HEAD + max(4, model.n_faces)), np.int64),
    )


@inlined
def notes_are_full(store: Store, decoder: Decoder) -> bool:
    """Whether ending a visit and then decoding a roll might not fit."""
    full: bool = store.counters[0]["notes"] + 4 * (len(decoder.decided) + 1) > len(decoder.notes)
    return full


@inlined
def follow_path(
    store: Store, decoder: Decoder, places: Integers, gambler: int, slot: int, count: int, pending: int
) -> None:
    """Take in `decoder.decided[:count]`, which `pending` undecided rolls follow."""
    visit = store.slots[slot]
    for index in range(count):
        state = decoder.decided[index]
        if state != visit["segment_state"]:
            close_segment(store, decoder, gambler, slot)
        if state == 0:
            continue
        age = pending + count - index
        stamp = stamp_before(store, slot, age)
        if visit["segment_state"] == 0:
            visit["segment_state"] = state
            details = _note(store, decoder, OPENED, gambler, stamp)
            details[0], details[1] = state, visit["rolls"] - age
            details[2], details[3] = visit["start"], visit["fingerprint"]
        elif not same_table(places, stamp, store.stamps[slot, SEGMENT_END]):
            _note(store, decoder, MOVED, gambler, stamp)
        store.stamps[slot, SEGMENT_END] = stamp
        store.face_counts[slot, SEGMENT, stamp & FACE_MASK] += 1


@inlined
def close_segment(store: Store, decoder: Decoder, gambler: int, slot: int) -> None:
    if store.slots[slot]["segment_state"] != 0:
        store.slots[slot]["segment_state"] = 0
        details = _note(store, decoder, CLOSED, gambler, store.stamps[slot, SEGMENT_END])
        for face in range(store.face_counts.shape[2]):
            details[face] = store.face_counts[slot, SEGMENT, face]
            store.face_counts[slot, SEGMENT, face] = 0


@inlined
def same_table(places: Integers, stamp: int, other: int) -> bool:
    same: bool = places[stamp >> PLACE_SHIFT, TABLE] == places[other >> PLACE_SHIFT, TABLE]
    return same


@inlined
def _note(store: Store, decoder: Decoder, kind: int, gambler: int, stamp: int) -> Integers:
    note: Integers = decoder.notes[store.counters[0]["notes"]]
    store.counters[0]["notes"] += 1
    note[0], note[1], note[2] = kind, gambler, stamp
    return note[_HEAD:]
