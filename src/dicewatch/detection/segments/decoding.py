"""From a visit's decided states to notes on where its segments open, move and close."""

from decimal import Context, Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dicewatch.compiling import inlined
from dicewatch.detection.evidence.arrays import Records
from dicewatch.detection.model import Model
from dicewatch.detection.refit.other_dice import habits
from dicewatch.detection.state.stamps import FACE_MASK, PLACE_SHIFT, TABLE
from dicewatch.detection.state.store import RECENT, SEGMENT, SEGMENT_END, Store, stamp_before
from dicewatch.markov.arrays import Bytes, Floats, Integers
from dicewatch.markov.viterbi import LogTables, new_workspace

OPENED, MOVED, CLOSED = range(3)
# The last four are only for OPENED. For CLOSED, the same row of `noted_counts` has the segment's faces.
NOTE = np.dtype(
    [(name, "<i8") for name in ("kind", "gambler", "stamp", "state", "roll", "visit_start", "fingerprint")]
)
_MAX_RATIO = 1e4  # so that the product over `RECENT` rolls is a float


class Decoder(NamedTuple):
    """The live model's tables, and scratch space."""

    states: tuple[int, ...]
    """Its length is known at compile time, which unrolls the loops over states."""
    logs: LogTables
    start: Floats
    habits: Floats
    """[habit, from, to]. The first is the model's own."""
    fair: Floats
    ratios: Floats
    """[face, state]: against the fair die."""
    work: Floats
    trellis: Floats
    decided: Bytes
    notes: Records
    noted_counts: Integers


def decoder_for(model: Model, lag: int) -> Decoder:
    n_states, n_notes = len(model.states), 4 * (lag + 2) + 1024
    emission = np.array(model.emission, np.float64)
    return Decoder(
        tuple(range(n_states)),
        LogTables(exact_logs(model.start), exact_logs(model.transition), exact_logs(emission.T)),
        np.array(model.start, np.float64),
        habits(model.transition),
        emission[0],
        np.ascontiguousarray(np.minimum(emission / np.maximum(emission[0], 1e-100), _MAX_RATIO).T),
        new_workspace(n_states),
        np.zeros((RECENT + 1, n_states)),
        np.zeros(lag + 1, np.uint8),
        np.zeros(n_notes, NOTE),
        np.zeros((n_notes, model.n_faces), np.int64),
    )


def exact_logs(chances: ArrayLike) -> Floats:
    """`np.log` can differ in the last bit from one processor to another, and so would a replay."""
    table, context = np.asarray(chances, np.float64), Context(prec=25)
    return np.array([float(context.ln(Decimal(chance))) for chance in table.flat]).reshape(table.shape)


@inlined
def notes_are_full(store: Store, decoder: Decoder) -> bool:
    """Whether ending a visit and then decoding a throw might not fit."""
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
            note = decoder.notes[_note(store, decoder, OPENED, gambler, stamp)]
            note["state"], note["roll"] = state, visit["rolls"] - age
            note["visit_start"], note["fingerprint"] = visit["start"], visit["fingerprint"]
        elif not same_table(places, stamp, store.stamps[slot, SEGMENT_END]):
            _note(store, decoder, MOVED, gambler, stamp)
        store.stamps[slot, SEGMENT_END] = stamp
        store.face_counts[slot, SEGMENT, stamp & FACE_MASK] += 1


@inlined
def close_segment(store: Store, decoder: Decoder, gambler: int, slot: int) -> None:
    if store.slots[slot]["segment_state"] != 0:
        store.slots[slot]["segment_state"] = 0
        note = _note(store, decoder, CLOSED, gambler, store.stamps[slot, SEGMENT_END])
        for face in range(store.face_counts.shape[2]):
            decoder.noted_counts[note, face] = store.face_counts[slot, SEGMENT, face]
            store.face_counts[slot, SEGMENT, face] = 0


@inlined
def same_table(places: Integers, stamp: int, other: int) -> bool:
    same: bool = places[stamp >> PLACE_SHIFT, TABLE] == places[other >> PLACE_SHIFT, TABLE]
    return same


@inlined
def _note(store: Store, decoder: Decoder, kind: int, gambler: int, stamp: int) -> int:
    index: int = store.counters[0]["notes"]
    store.counters[0]["notes"] += 1
    note = decoder.notes[index]
    note["kind"], note["gambler"], note["stamp"] = kind, gambler, stamp
    return index
