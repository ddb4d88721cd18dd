"""The stream benchmark's inputs, each with the segments that it must yield.

Gamblers roll in a shuffled round, which defeats caches more than a real floor does, and keep to one table,
because the peers do not merge partitions by event time. One roll in 50 is a swapper's. A *mark* is a gambler
who rolls sixes and then ones, which surely opens and closes a segment. Marks end each backlog on every
partition, so whoever has emitted all the segments has read all the rolls.
"""

import time
from collections import defaultdict
from dataclasses import dataclass, field

import msgspec
import numpy as np

from dicewatch.events.messages import format_time
from tests.bench.peers.viterbi import roll

SIXES, ONES = [6] * 8, [1] * 15
MARKS = 128

_SWAPPERS_SHARE = 0.02
_MOST_SWAPPERS = 200
_MOST_TABLES = 256
_ROLLS_A_MILLISECOND = 100
_encode = msgspec.json.Encoder().encode


@dataclass(frozen=True)
class Shape:
    gamblers: int = 10_000
    partitions: int = 4
    events_a_message: int = 1
    messages_a_batch: int = 1000
    codec: str = "none"
    dice: int = 1
    iso_times: bool = False
    id_length: int = 0
    bad_share: float = 0
    busy_share: float = 0
    """Of all rolls, those of one gambler."""


@dataclass
class Part:
    messages: list = field(default_factory=list)
    """(value, key, partition)"""
    segments: dict = field(default_factory=dict)
    """From `identity` to the number of the event that decides it."""
    rolls: int = 0


def identity(gambler, segment):
    """What all contenders must agree on. An open segment's values so far may differ."""
    so_far = (segment["last_roll"], *segment["face_counts"]) if segment["status"] == "closed" else ()
    return gambler, segment["status"], segment["first_roll"], *so_far


class Input:
    """One seeded stream, handed out a part at a time. A throw here is (gambler, table, faces)."""

    def __init__(self, shape):
        self.shape = shape
        self._random = np.random.default_rng(1)
        self._round = self._random.permutation(shape.gamblers)
        self._tables = min(shape.gamblers, _MOST_TABLES)
        self._swappers = min(round(_SWAPPERS_SHARE * shape.gamblers), _MOST_SWAPPERS)
        self._turns = self._events = self._marks = 0
        self._seqs = [0] * self._tables
        self._visits = {}
        self._start = round(1000 * time.time())

    def backlog(self, rolls):
        return self.part(self.crowd(rolls) + self.throws_of(self.new_marks(MARKS), SIXES + ONES))

    def crowd(self, rolls):
        shape, random = self.shape, self._random
        count = rolls // shape.dice
        kind = random.random(count)
        swaps, busy = kind < _SWAPPERS_SHARE, kind > 1 - shape.busy_share
        turns = self._turns + np.cumsum(~swaps & ~busy)
        self._turns = turns[-1]
        gamblers = self._round[turns % shape.gamblers]
        gamblers[swaps] = random.integers(self._swappers, size=swaps.sum())
        gamblers[busy] = shape.gamblers - 1

        faces = random.integers(1, 7, (count, shape.dice))
        by_swapper = np.flatnonzero(swaps)[np.argsort(gamblers[swaps], kind="stable")]
        loaded = by_swapper[np.cumsum(random.random(len(by_swapper)) < 0.05 * shape.dice) % 2 == 1]
        faces[loaded] = np.minimum(random.integers(1, 11, (len(loaded), shape.dice)), 6)
        faces[random.random(count) < shape.bad_share] = 7
        names = (f"g-{gambler}".ljust(shape.id_length, "x") for gambler in gamblers.tolist())
        return list(zip(names, (gamblers % self._tables).tolist(), faces.tolist(), strict=True))

    def new_marks(self, count):
        self._marks += count
        return range(self._marks - count, self._marks)

    def throws_of(self, marks, faces):
        return [(f"mark-{mark}", mark % self._tables, [face]) for mark in marks for face in faces]

    def part(self, throws):
        shape, part = self.shape, Part()
        tables = [f"T{table}".ljust(shape.id_length, "x") for table in range(self._tables)]
        keys = [table.encode() for table in tables]
        arrays = defaultdict(list)

        def send(table, value):
            part.messages.append((value, keys[table], table % shape.partitions))

        for number, (gambler, table, faces) in enumerate(throws):
            moment = self._start + (self._events + number) // _ROLLS_A_MILLISECOND
            self._seqs[table] += 1
            event = {"table_id": tables[table], "gambler_id": gambler}
            event.update({"faces": faces} if len(faces) > 1 else {"face": faces[0]})
            event.update(ts=format_time(moment) if shape.iso_times else moment, seq=self._seqs[table])
            if faces[0] == 7:  # half of the bad events have a face too many, and half are cut short
                send(table, _encode(event)[: None if number % 2 else -9])
                continue
            self._expect(part, number, gambler, faces, moment)
            if shape.events_a_message == 1:
                send(table, _encode(event))
                continue
            arrays[table].append(event)
            if len(arrays[table]) == shape.events_a_message:
                send(table, _encode(arrays.pop(table)))
        for table, events in arrays.items():
            send(table, _encode(events))
        self._events += len(throws)
        return part

    def _expect(self, part, number, gambler, faces, moment):
        found = []
        for face in faces:
            self._visits[gambler] = roll(self._visits.get(gambler), face, moment, found)
        for segment in found:
            part.segments[identity(gambler, segment)] = number
        part.rolls += len(faces)
