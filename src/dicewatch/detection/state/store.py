"""What is kept about gamblers, in arrays. Their evidence is apart: see `evidence/arrays.py`.

Every tracked gambler has a row in the `GAMBLER_ARRAYS`, numbered by the code of the id. One who is in a visit
also holds a slot: a row in the `SLOT_ARRAYS`. A row of zeros is an unused one. Codes and slots change when the
arrays are compacted, so nothing that the detector says may depend on them: `serial` is the number that stays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined
from dicewatch.detection.evidence.arrays import NOW, Counts, Evidence, Records
from dicewatch.detection.evidence.lanes import Singles
from dicewatch.detection.refit.other_dice import N_HABITS
from dicewatch.detection.rules import Rules
from dicewatch.markov.arrays import Bytes, Cursors, Floats, Integers
from dicewatch.markov.fixed_lag import new_slots

GAMBLER = np.dtype(
    [
        ("serial", "<i8"),  # counts from 1 in the order of arrival
        ("newest_in_visit", "<i8"),  # the highest event time of the latest visit
        ("newest_ever", "<i8"),  # and of the visits that have ended
        ("heard", "<i8"),  # on the clock
        ("last_alert", "<i8"),  # its id
        ("slot", "<i4"),  # plus 1
        ("repeats", "<i4"),  # visits that began no later than `newest_ever`
        # For the refit: log likelihood ratios of its model against fair dice, and against any other die.
        ("swap_odds", "<f4"),
        ("model_odds", "<f4", N_HABITS),
        ("era", "<i4"),
        ("influence", "<f4"),  # weighted rolls given to the refit in that era
    ]
)
SLOT = np.dtype(
    [
        ("rolls", "<i8"),
        ("fingerprint", "<i8"),  # of the visit so far; ids derive from it
        ("start", "<i8"),
        ("carried", "<f4"),  # the log evidence at the start
        ("head", "<i2"),  # the ring's column for the next roll
        ("uncounted", "<i2"),  # rolls that the refit has yet to see
        ("excused_rolls", "<i8"),  # the visit's length at its latest excused roll
        ("segment_state", "<i8"),  # 0 if no segment is open
    ]
)
COUNTERS = np.dtype(
    [
        *((name, "<i8") for name in ("active", "tracked", "serial", "slots", "all_rolls", "counted_rolls")),
        ("gate_gain", "<f8"),
        *((name, "<i8") for name in ("notes", "late", "forced")),  # 0 between calls
    ]
)

VISIT, SEGMENT = range(2)  # the rows of a slot's `face_counts`
SEGMENT_END, RING_AT = range(
    2
)  # in a slot's `stamps`: the open segment's last roll; a ring of the latest rolls
RECENT = 64

GAMBLER_ARRAYS = ("gamblers", "counted_faces")
SLOT_ARRAYS = ("slots", "stamps", "face_counts", "beliefs", "scores", "pointers", "cursors", "vacant")


class Store(NamedTuple):
    counters: Records
    transitions: Floats
    """Expected counts since they were last taken."""
    gamblers: Records
    counted_faces: Counts
    """What the refit has seen of each face."""
    slots: Records
    stamps: Integers
    face_counts: NDArray[np.uint32]
    beliefs: Singles
    """[habit, state]: the refit's forward probabilities."""
    scores: Floats
    pointers: Bytes
    cursors: Cursors
    vacant: NDArray[np.int32]
    """A stack of the `counters.slots - counters.active` slots that were used and are free."""


def empty_store(rules: Rules) -> Store:
    n_states = len(rules.model.states)
    return Store(
        np.zeros(1, COUNTERS),
        np.zeros((n_states, n_states)),
        np.zeros(0, GAMBLER),
        np.zeros((0, rules.model.n_faces), np.uint16),
        np.zeros(0, SLOT),
        np.zeros((0, RING_AT + max(rules.lag + 1, RECENT)), np.int64),
        np.zeros((0, 2, rules.model.n_faces), np.uint32),
        np.zeros((0, N_HABITS, n_states), np.float32),
        *new_slots(0, n_states, rules.lag),
        np.zeros(0, np.int32),
    )


@inlined
def stamp_before(store: Store, slot: int, age: int) -> int:
    """The stamp of a recent roll. The visit's last has age 1."""
    column = store.slots[slot]["head"] - age
    stamp: int = store.stamps[slot, RING_AT + column if column >= 0 else store.stamps.shape[1] + column]
    return stamp


@inlined
def prefetch(store: Store, evidence: Evidence, codes: Integers, rows: Integers) -> float:
    """Read a number from each cache line that these rows' gamblers will need, so that the misses overlap.

    The sum means nothing, but must be stored, or the compiler drops the reads.
    """
    total = np.int64(0)
    for row in rows:
        code = codes[row]
        total += store.gamblers[code]["slot"] + evidence.subjects[code]["n_clips"]
        total += int(evidence.roll_counts[code, 1, 0]) + int(evidence.recent_faces[code, NOW, 0])
        total += evidence.by_roll[code, -1] > 0
        for part in range(0, evidence.by_roll.shape[1], 16):
            total += evidence.by_roll[code, part] > 0
    for row in rows:
        code = codes[row]
        if evidence.subjects[code]["last_outcome"]:
            for member in range(0, evidence.swapped_throws.shape[2], 32):
                total += int(
                    evidence.swapped_throws[code, 0, member] & evidence.swapped_throws[code, 1, member]
                )
            total += int(evidence.throw_counts[code, 0] & evidence.throw_counts[code, -1])
            total += int(evidence.kept_throws[code, 0] > evidence.kept_throws[code, -1])
            total += evidence.kept_throws[code, evidence.kept_throws.shape[1] >> 1] > 0
        clip = max(evidence.subjects[code]["n_clips"] - 1, 0)
        total += int(evidence.clips[code, clip]["rolls"]) + int(evidence.clip_counts[code, clip, 0])
        slot = store.gamblers[code]["slot"] - 1
        if slot >= 0:
            total += store.slots[slot]["rolls"] + (
                store.face_counts[slot, VISIT, -1] & store.cursors[slot, 0]
            )
            total += (store.pointers[slot, 0, 0] & store.pointers[slot, -1, 0]) + (store.scores[slot, 0] < 0)
    for row in rows:
        code = codes[row]
        slot = store.gamblers[code]["slot"] - 1
        if slot >= 0:
            total += store.stamps[slot, RING_AT + store.slots[slot]["head"]] & 1
    return float(total)


def recent_faces(store: Store, slot: int) -> Bytes:
    """Oldest first, counted from 0."""
    record = store.slots[slot]
    columns = np.arange(-min(record["rolls"], RECENT), 0) + record["head"]
    return np.asarray(store.stamps[slot, RING_AT:][columns], np.uint8)
