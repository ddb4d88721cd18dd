"""Tells an event that a table sent again from a new one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicewatch.compiling import compiled
from dicewatch.events.columns import NO_SEQ, Bytes, Events, Hashes, Integers, Ragged, hash_bytes, scramble
from dicewatch.events.dictionary import DictionaryEncoder

WINDOW = 1000
_PIECE_EVENTS, _PIECE_TABLES = 48_000, 1000
_COUNT, _TOP_SEQ, _TOP_TIME = range(3)


class Memory(NamedTuple):
    """Events that a filter has passed, in a form that another can learn."""

    tables: Ragged
    tops: Integers
    """Per table, the highest seq and the highest time, flattened."""
    owners: Integers
    """Per fingerprint, its row in `tables`."""
    fingerprints: Hashes

    @classmethod
    def empty(cls) -> "Memory":
        return cls(Ragged.of_texts([]), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.uint64))


class ResendFilter:
    """Keeps a 64-bit fingerprint of each table's last 1,000 events that had both `seq` and `ts`."""

    def __init__(self) -> None:
        self._tables = DictionaryEncoder()
        self._rings = np.zeros((0, WINDOW), np.uint64)
        self._marks = np.zeros((0, 3), np.int64)

    def fresh(self, events: Events) -> NDArray[np.bool_]:
        """Which events are not resends. Remembers those."""
        return self.sift(events, np.arange(len(events)))[0]

    def sift(self, events: Events, order: Integers) -> tuple[NDArray[np.bool_], Iterator[Memory]]:
        """Like `fresh`, taking the rows in the given order, and also what was remembered just now."""
        counted = events.seqs != NO_SEQ
        if not counted.any():
            return np.ones(len(events), bool), iter(())
        codes = self._codes(events.tables)
        gamblers, faces = events.gamblers, events.faces
        prints = _fingerprints(
            gamblers.data, gamblers.offsets, faces.data, faces.offsets, events.times, events.seqs
        )
        fresh = _sift(order, codes, events.seqs, events.times, prints, self._rings, self._marks)
        kept = order[(fresh & counted)[order]]
        return fresh, self._pieces(codes[kept], prints[kept])

    def memories(self, tables: Ragged) -> Iterator[Memory]:
        """All that is remembered of these tables."""
        codes = self._tables.codes(tables, limit=0)
        codes = codes[codes >= 0]
        for start in range(0, len(codes), 256):
            some = codes[start : start + 256]
            positions = self._marks[some, _COUNT, None] + np.arange(-WINDOW, 0)
            rows, columns = np.nonzero(positions >= 0)
            yield from self._pieces(some[rows], self._rings[some[rows], positions[rows, columns] % WINDOW])

    def learn(self, memory: Memory) -> None:
        codes = self._codes(memory.tables)
        _remember(codes[memory.owners], memory.fingerprints, self._rings, self._marks)
        self._marks[codes, _TOP_SEQ:] = memory.tops.reshape(-1, 2)

    def _pieces(self, codes: Integers, fingerprints: Hashes) -> Iterator[Memory]:
        """Each small enough for one Kafka record."""
        if not len(codes):
            return
        present = np.bincount(codes) > 0
        tables = np.flatnonzero(present)
        if len(codes) > _PIECE_EVENTS or len(tables) > _PIECE_TABLES:
            half = len(codes) // 2
            yield from self._pieces(codes[:half], fingerprints[:half])
            yield from self._pieces(codes[half:], fingerprints[half:])
        else:
            tops, owners = self._marks[tables, _TOP_SEQ:].ravel(), (np.cumsum(present) - 1)[codes]
            yield Memory(self._tables.column().take(tables), tops, owners, fingerprints)

    def _codes(self, tables: Ragged) -> Integers:
        codes = self._tables.codes(tables)
        if (known := len(self._marks)) < len(self._tables):
            room = len(self._tables) * 5 // 4
            rings, marks = np.zeros((room, WINDOW), np.uint64), np.zeros((room, 3), np.int64)
            rings[:known], marks[:known] = self._rings, self._marks
            self._rings, self._marks = rings, marks
        return codes


@compiled
def _fingerprints(
    gamblers: Bytes,
    gambler_offsets: Integers,
    faces: Bytes,
    face_offsets: Integers,
    times: Integers,
    seqs: Integers,
) -> Hashes:
    """Stored state depends on these values."""
    prints = np.empty(len(times), np.uint64)
    time_bits, seq_bits = times.view(np.uint64), seqs.view(np.uint64)
    for row in range(len(times)):
        value = scramble(scramble(seq_bits[row]) ^ time_bits[row])
        value = hash_bytes(gamblers, gambler_offsets[row], gambler_offsets[row + 1], value)
        prints[row] = hash_bytes(faces, face_offsets[row], face_offsets[row + 1], value)
    return prints


@compiled
def _sift(
    order: Integers,
    codes: Integers,
    seqs: Integers,
    times: Integers,
    prints: Hashes,
    rings: Hashes,
    marks: Integers,
) -> NDArray[np.bool_]:
    fresh = np.ones(len(codes), np.bool_)
    for row in order:
        if seqs[row] == NO_SEQ:
            continue
        table = codes[row]
        # Nearly every event has a new highest seq or time, and so cannot be in the ring.
        if seqs[row] <= marks[table, _TOP_SEQ] and times[row] <= marks[table, _TOP_TIME]:
            matches = 0
            for position in range(min(marks[table, _COUNT], WINDOW)):
                matches += rings[table, position] == prints[row]
            fresh[row] = matches == 0
        if fresh[row]:
            marks[table, _TOP_SEQ] = max(marks[table, _TOP_SEQ], seqs[row])
            marks[table, _TOP_TIME] = max(marks[table, _TOP_TIME], times[row])
            rings[table, marks[table, _COUNT] % WINDOW] = prints[row]
            marks[table, _COUNT] += 1
    return fresh


@compiled
def _remember(codes: Integers, prints: Hashes, rings: Hashes, marks: Integers) -> None:
    for row in range(len(codes)):
        rings[codes[row], marks[codes[row], _COUNT] % WINDOW] = prints[row]
        marks[codes[row], _COUNT] += 1
