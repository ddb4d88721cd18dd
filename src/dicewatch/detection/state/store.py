"""What is kept about gamblers, in arrays.

Every tracked gambler has a row in the `GAMBLER_ARRAYS`, numbered by the code of the id. One who is in a visit
also holds a slot: a row in the larger `SLOT_ARRAYS`. A row of zeros is an unused one. Codes and slots change
when the arrays are compacted, so nothing that the detector says may depend on them: `serial` is the number
that stays.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import inlined
from dicewatch.detection.alerts.evidence import Learnt, no_evidence
from dicewatch.detection.alerts.mixture import Mixture, Singles
from dicewatch.detection.rules import Rules
from dicewatch.markov.arrays import Bytes, Cursors, Floats, Integers
from dicewatch.markov.fixed_lag import new_slots

Records = NDArray[Any]
Record = Any

GAMBLER = np.dtype(
    [
        ("serial", "<i8"),  # counts from 1 in the order of arrival
        ("last_time", "<i8"),  # the highest event time of the latest visit
        ("newest_ever", "<i8"),  # and of any visit
        ("heard", "<i8"),  # on the clock
        ("last_alert", "<i8"),  # its id
        ("slot", "<i4"),  # plus 1
        ("repeats", "<i4"),  # visits that began no later than `newest_ever`
        ("ceiling", "<f4"),  # the evidence is no more than this
        ("swap_odds", "<f4"),  # log likelihood ratio of "swaps" against "honest", for the refit
        ("era", "<i4"),
        ("influence", "<f4"),  # weighted rolls given to the refit in that era
    ]
)
SLOT = np.dtype(
    [
        ("rolls", "<i8"),
        ("fingerprint", "<i8"),  # of the visit so far; ids derive from it
        ("stays", "<i4"),
        ("head", "<i2"),  # the ring's column for the next roll
        ("uncounted", "<i2"),  # rolls that the refit has yet to see
        ("segment_state", "<i2"),  # 0 if no segment is open
        ("alert", "<i2"),  # one of the three below
        ("scale", "<i4"),  # how often the evidence has been scaled down
        ("stretch_rolls", "<f4", 2),  # by stretch: its length so far,
        ("mark_stay", "<i4", 2),  # the stay that it began in,
        ("mark_level", "<f4", 2),  # and its members' evidence then
        ("start", "<i8"),
        ("peak", "<f8"),  # these three are logs
        ("reported_peak", "<f4"),
        ("carried", "<f4"),
    ]
)
NO_ALERT, RISING, FADED = 0, 1, 2
COUNTERS = np.dtype(
    [
        *((name, "<i8") for name in ("active", "tracked", "serial", "slots", "all_rolls", "counted_rolls")),
        ("gate_gain", "<f8"),
        *((name, "<i8") for name in ("notes", "late", "forced")),  # 0 between calls
    ]
)

# The rows of a slot's `face_counts`. A stretch is the rolls over which slow, or quick, members have gained.
SLOW, QUICK, VISIT, SEGMENT = range(4)
# The columns of a slot's `stamps`: each stretch's first roll, then these.
SEGMENT_END = 2
SPANS_AT = 3  # first and last roll of each of the latest stays
SPANS = 6
RING_AT = SPANS_AT + 2 * SPANS  # the latest rolls
RECENT = 64
TRAIL = 20  # the latest stays whose place is kept

GAMBLER_ARRAYS = ("gamblers", "evidence", "learnt")
SLOT_ARRAYS = (
    "slots",
    "stamps",
    "trails",
    "face_counts",
    "beliefs",
    "scores",
    "pointers",
    "cursors",
    "vacant",
)


class Store(NamedTuple):
    counters: Records
    transitions: Floats
    """Expected counts since they were last taken."""
    gamblers: Records
    evidence: Singles
    learnt: Learnt
    slots: Records
    stamps: Integers
    trails: NDArray[np.int32]
    face_counts: NDArray[np.uint32]
    beliefs: Singles
    """The refit's forward probabilities."""
    scores: Floats
    pointers: Bytes
    cursors: Cursors
    vacant: NDArray[np.int32]
    """A stack of the `counters.slots - counters.active` slots that were used and are free."""


def empty_store(rules: Rules, mixture: Mixture) -> Store:
    n_states = len(rules.model.states)
    evidence, learnt = no_evidence(mixture, 0)
    return Store(
        np.zeros(1, COUNTERS),
        np.zeros((n_states, n_states)),
        np.zeros(0, GAMBLER),
        evidence,
        learnt,
        np.zeros(0, SLOT),
        np.zeros((0, RING_AT + max(rules.lag + 1, RECENT)), np.int64),
        np.zeros((0, TRAIL), np.int32),
        np.zeros((0, 4, rules.model.n_faces), np.uint32),
        np.zeros((0, n_states), np.float32),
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
def fetch(store: Store, codes: Integers) -> float:
    """Read a number from each cache line that these gamblers' rolls will need, so that the misses overlap.

    The sum means nothing, but must be stored, or the compiler drops the reads.
    """
    total = np.int64(0)
    for code in codes:
        total += store.gamblers[code]["slot"]
        total += store.learnt[code, 1, 0]
        total += store.evidence[code, -1] > 0
        for part in range(0, store.evidence.shape[1], 16):
            total += store.evidence[code, part] > 0
    for code in codes:
        slot = store.gamblers[code]["slot"] - 1
        if slot >= 0:
            total += store.slots[slot]["rolls"] + (store.slots[slot]["mark_stay"][QUICK] & 1)
            total += store.stamps[slot, SPANS_AT] & store.face_counts[slot, SLOW, 0] & 1
            total += store.face_counts[slot, VISIT, -1] & store.cursors[slot, 0]
            total += (store.pointers[slot, 0, 0] & store.pointers[slot, -1, 0]) + (store.scores[slot, 0] < 0)
    for code in codes:
        slot = store.gamblers[code]["slot"] - 1
        if slot >= 0:
            total += store.stamps[slot, RING_AT + store.slots[slot]["head"]] & 1
    return float(total)


def recent_faces(store: Store, slot: int) -> Bytes:
    """Oldest first, counted from 1."""
    record = store.slots[slot]
    columns = np.arange(-min(record["rolls"], RECENT), 0) + record["head"]
    faces: Bytes = store.stamps[slot, RING_AT:][columns].astype(np.uint8) + 1
    return faces
