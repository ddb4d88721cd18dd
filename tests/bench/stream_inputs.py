"""The stream benchmark's inputs, each with the segments that it must yield.

Gamblers roll in a shuffled round, which defeats caches more than a real floor does, and keep to one table,
because the peers do not merge partitions by event time. One roll in 50 is a swapper's. A *mark* is a gambler
who rolls sixes and then ones, which surely opens and closes a segment. Marks end each backlog on every
partition, so whoever has emitted all the segments has read all the rolls.
"""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicewatch.events.messages import format_time
from tests.bench.stream_messages import Field, batches_of, values_of
from tests.bench.stream_segments import Visits

SIXES, ONES = [6] * 8, [1] * 15
MARKS = 128

_SWAPPERS_SHARE = 0.02
_MOST_SWAPPERS = 200
_MOST_TABLES = 256
_MOST_MARKS = 10_000
_EVENTS_A_MILLISECOND = 100
_EVENTS_AT_A_TIME = 4_000_000


@dataclass(frozen=True)
class Shape:
    form: str = "plain"
    """`plain` has one face and a Unix time; `documented` and `nested`, two dice and an ISO time; or `avro`."""
    gamblers: int = 10_000
    partitions: int = 4
    events_a_message: int = 1
    messages_a_batch: int = 1000
    codec: str = "none"
    id_length: int = 0
    bad_share: float = 0
    busy_share: float = 0
    """Of all rolls, those of one gambler."""

    @property
    def dice(self):
        return 1 if self.form == "plain" else 2


class Throws(NamedTuple):
    gamblers: np.ndarray
    """The marks come after the crowd."""
    tables: np.ndarray
    faces: np.ndarray
    """[throw, die]"""

    @classmethod
    def joined(cls, *parts):
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows):
        return Throws(*(column[rows] for column in self))


@dataclass
class Part:
    batches: list = field(default_factory=list)
    """(partition, record batch), for a backlog."""
    messages: list = field(default_factory=list)
    """(value, key, partition), to send one by one."""
    segments: dict = field(default_factory=dict)
    """From `identity` to the number of the event that decides it."""
    events: int = 0


class Input:
    """One seeded stream, handed out a part at a time."""

    def __init__(self, shape):
        self.shape = shape
        self._random = np.random.default_rng(1)
        self._round = self._random.permutation(shape.gamblers)
        self._tables = min(shape.gamblers, _MOST_TABLES)
        self._swappers = min(round(_SWAPPERS_SHARE * shape.gamblers), _MOST_SWAPPERS)
        self._turns = self._events = self._marks = 0
        self._seqs = np.zeros(self._tables + _MOST_MARKS, np.int64)
        self._visits = Visits(shape.gamblers + _MOST_MARKS)
        self._start = round(1000 * (time.time() - 600))

    def backlog(self, events):
        return self.part(
            Throws.joined(self.crowd(events), self.throws_of(self.new_marks(MARKS), SIXES + ONES))
        )

    def crowd(self, count):
        shape, random = self.shape, self._random
        kind = random.random(count)
        swaps, busy = kind < _SWAPPERS_SHARE, kind > 1 - shape.busy_share
        turns = self._turns + np.cumsum(~swaps & ~busy)
        self._turns = turns[-1]
        gamblers = self._round[turns % shape.gamblers]
        gamblers[swaps] = random.integers(self._swappers, size=swaps.sum())
        gamblers[busy] = shape.gamblers - 1

        faces = random.integers(1, 7, (count, shape.dice), np.uint8)
        by_swapper = np.flatnonzero(swaps)[np.argsort(gamblers[swaps], kind="stable")]
        loaded = by_swapper[np.cumsum(random.random(len(by_swapper)) < 0.05 * shape.dice) % 2 == 1]
        faces[loaded] = np.minimum(random.integers(1, 11, (len(loaded), shape.dice)), 6)
        faces[random.random(count) < shape.bad_share] = 7
        return Throws(gamblers, gamblers % self._tables, faces)

    def new_marks(self, count):
        self._marks += count
        return np.arange(self._marks - count, self._marks)

    def throws_of(self, marks, faces, apart=False):
        """If `apart`, each has a table of its own, where its sixes excuse nobody else's."""
        marks, thrown = marks.repeat(len(faces)), np.tile(np.uint8(faces), len(marks))
        tables = self._tables + marks if apart else marks % self._tables
        return Throws(self.shape.gamblers + marks, tables, np.tile(thrown[:, None], self.shape.dice))

    def name_of(self, gambler):
        crowd = self.shape.gamblers
        return (
            f"g-{gambler}".ljust(self.shape.id_length, "x") if gambler < crowd else f"mark-{gambler - crowd}"
        )

    def part(self, throws, one_by_one=False):
        shape, count = self.shape, len(throws.tables)
        part = Part(segments=self._visits.segments(throws.gamblers, throws.faces, self.name_of), events=count)
        for first in range(0, count, _EVENTS_AT_A_TIME):
            some = throws.take(slice(first, first + _EVENTS_AT_A_TIME))
            keys, values = self._messages(some)
            if one_by_one:
                partitions = (some.tables % shape.partitions).tolist()
                part.messages += zip(values.to_pylist(), keys.to_pylist(), partitions, strict=True)
                continue
            for partition in range(shape.partitions):
                own = pa.array(some.tables % shape.partitions == partition)
                columns = _in_arrays(keys.filter(own), values.filter(own), shape.events_a_message)
                stamp = round(1000 * time.time())
                part.batches += [(partition, batch) for batch in batches_of(*columns, shape, stamp)]
        return part

    def _messages(self, throws):
        shape, numbers = self.shape, self._events + np.arange(len(throws.tables))
        self._events += len(numbers)
        tables = Field(throws.tables, lambda table: f"T{table}".ljust(shape.id_length, "x"))
        dice = Field(throws.faces @ [1, 10][: shape.dice], int if shape.dice == 1 else _two_faces)
        times = self._start + numbers // _EVENTS_A_MILLISECOND
        fields = [
            tables,
            Field(throws.gamblers, self.name_of),
            dice,
            Field(times, format_time if shape.form in ("documented", "nested") else int),
            Field(self._next_seqs(throws.tables), int),
        ]
        values = values_of(shape.form, fields)
        if shape.bad_share:  # half of the bad events have a face too many, and half are cut short
            cut = (throws.faces[:, 0] == 7) & (numbers % 2 == 0)
            values = pc.if_else(cut, pc.binary_slice(values, 0, -9), values)
        return tables.written(str.encode), values

    def _next_seqs(self, tables):
        order, counts = np.argsort(tables.astype(np.uint16), kind="stable"), np.bincount(tables)
        seqs = np.empty(len(tables), np.int64)
        seqs[order] = np.arange(len(tables)) + (self._seqs[: len(counts)] + counts - counts.cumsum()).repeat(
            counts
        )
        self._seqs[: len(counts)] += counts
        return seqs


def _two_faces(code):
    return [code % 10, code // 10]


def _in_arrays(keys, values, size):
    """Each table's events in arrays of that size."""
    if size == 1:
        return keys, values
    waiting, messages = {}, []
    for key, value in zip(keys.to_pylist(), values.to_pylist(), strict=True):
        waiting.setdefault(key, []).append(value)
        if len(waiting[key]) == size:
            messages.append((key, waiting.pop(key)))
    keys, arrays = zip(*messages, *waiting.items(), strict=True)
    return pa.array(keys), pa.array([b"[" + b",".join(events) + b"]" for events in arrays])
