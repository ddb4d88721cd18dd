"""The fingerprints of the latest events of all tables, in a ring of fixed size.

Nearly every event is later than all before it at its table, and is only appended. The index is brought up
to date when an event has to be looked for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import borrowing, inlined
from dicewatch.events.columns import Hashes, Integers

GENERATION = 1 << 21
"""The ring holds the generation that is being filled, and the one before. A power of two."""
FACE_BITS = np.uint64(16)
"""Without `seq`, a fingerprint's low bits stand for the faces, and the rest, its key, for all else."""
ABSENT, SAME_KEY, SAME = range(3)

COUNT, _INDEXED, _INDEXED_FROM = range(3)
_MOST_WITH_ONE_KEY = 64


class Fingerprints(NamedTuple):
    ring: Hashes
    slots: NDArray[np.uint32]
    """The index, by key: a place in the ring plus one, or 0."""
    counts: Integers

    @classmethod
    def empty(cls) -> Fingerprints:
        ring = np.zeros(2 * GENERATION, np.uint64)
        return cls(ring, np.zeros(2 * len(ring), np.uint32), np.zeros(3, np.int64))

    def since(self, first: int, stop: int) -> Hashes:
        return self.ring.take(np.arange(first, stop), mode="wrap")

    def put(self, first: int, prints: Hashes) -> None:
        self.ring.put(np.arange(first, first + len(prints)), prints, mode="wrap")
        self.counts[COUNT] = first + len(prints)


@inlined
def generation(log: Fingerprints) -> int:
    return int(log.counts[COUNT] // (len(log.ring) // 2))


@inlined
def oldest(log: Fingerprints) -> int:
    return max(generation(log) - 1, 0) * (len(log.ring) // 2)


@inlined
def append(log: Fingerprints, fingerprint: np.uint64) -> None:
    log.ring[log.counts[COUNT] & (len(log.ring) - 1)] = fingerprint
    log.counts[COUNT] += 1


@borrowing
def find(log: Fingerprints, fingerprint: np.uint64, before: int) -> int:
    """The best match among the first `before` fingerprints."""
    _update_index(log)
    key, mask, found = fingerprint >> FACE_BITS, len(log.slots) - 1, ABSENT
    slot, count = int(key) & mask, log.counts[COUNT]
    while log.slots[slot]:
        place = np.int64(log.slots[slot]) - 1
        age = (count - 1 - place) & (len(log.ring) - 1)
        if log.ring[place] >> FACE_BITS == key and count - 1 - age < before:
            if log.ring[place] == fingerprint:
                return SAME
            found = SAME_KEY
        slot = (slot + 1) & mask
    return found


@inlined
def _update_index(log: Fingerprints) -> None:
    counts, mask = log.counts, len(log.slots) - 1
    if counts[_INDEXED_FROM] != oldest(log):
        log.slots[:] = 0
        counts[_INDEXED] = counts[_INDEXED_FROM] = oldest(log)
    for number in range(counts[_INDEXED], counts[COUNT]):
        place = number & (len(log.ring) - 1)
        key, alike = log.ring[place] >> FACE_BITS, 0
        slot = int(key) & mask
        while log.slots[slot] and alike < _MOST_WITH_ONE_KEY:
            other = log.ring[np.int64(log.slots[slot]) - 1]
            alike += _MOST_WITH_ONE_KEY if other == log.ring[place] else int(other >> FACE_BITS == key)
            slot = (slot + 1) & mask
        if alike < _MOST_WITH_ONE_KEY:
            log.slots[slot] = place + 1
    counts[_INDEXED] = counts[COUNT]
