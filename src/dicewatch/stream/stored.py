"""What the internal topics hold: one byte of format version, then MessagePack."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from dicewatch.detection.model import Model
from dicewatch.detection.refit import Counts, Refit
from dicewatch.detection.rules import Rules
from dicewatch.errors import DicewatchError
from dicewatch.events.columns import NO_SEQ, Events, Ragged
from dicewatch.events.messages import ModelVersion
from dicewatch.events.resends import Memory
from dicewatch.stream.topics import MAX_RECORD_BYTES

FORMAT = 1

Stored = TypeVar("Stored")


def dump(value: Struct) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(value)


def load(data: bytes | None, kind: type[Stored]) -> Stored:
    if not data or data[0] != FORMAT:
        found = data[0] if data else "none"
        raise DicewatchError(f"stored state has format {found}, and this release reads format {FORMAT}")
    try:
        value: Stored = _decoder(kind).decode(memoryview(data)[1:])  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DicewatchError(f"stored state is damaged: {error}") from None
    return value


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind)


class _Column(Struct, array_like=True):
    data: bytearray
    lengths: bytearray

    @classmethod
    def of(cls, column: Ragged) -> Self:
        return cls(bytearray(column.data.data), bytearray(column.lengths().astype("<u2").data))

    def unpacked(self, rows: int) -> Ragged:
        column = Ragged.of_lengths(np.frombuffer(self.data, np.uint8), np.frombuffer(self.lengths, "<u2"))
        if len(column) != rows or column.offsets[-1] != len(self.data):
            raise DicewatchError("stored state is damaged: a column has the wrong length")
        return column


# A shard's log. Its detector is a function of these entries alone, whatever the settings where it runs.


class Rolls(Struct, tag=0, array_like=True):
    now: int
    """The router's clock."""
    sent: int
    """The earliest Kafka timestamp among the messages just read."""
    gamblers: _Column
    tables: _Column
    faces: _Column
    times: bytearray

    @classmethod
    def split(cls, events: Events, now: int, sent: int) -> Iterator[Self]:
        """As few as fit in a record each."""
        sizes = (
            events.gamblers.offsets
            + events.tables.offsets
            + events.faces.offsets
            + 14 * np.arange(len(events) + 1)
        )
        cuts = sizes.searchsorted(np.arange(0, sizes[-1], MAX_RECORD_BYTES)).tolist()
        for start, stop in pairwise([*cuts, len(events)]):
            part = events.slice(start, stop)
            columns = (_Column.of(column) for column in (part.gamblers, part.tables, part.faces))
            yield cls(now, sent, next(columns), next(columns), next(columns), bytearray(part.times.data))

    def events(self) -> Events:
        times = np.frombuffer(self.times, np.int64)
        gamblers, tables, faces = (
            column.unpacked(len(times)) for column in (self.gamblers, self.tables, self.faces)
        )
        return Events(gamblers, tables, faces, times, np.full(len(times), NO_SEQ))


class Tick(Struct, tag=1, array_like=True):
    """This router has passed on everything that reached Kafka before `time`."""

    router: int
    time: int


class Configure(Struct, tag=2, array_like=True):
    rules: Rules
    model: Model
    version: int


class Collect(Struct, tag=3, array_like=True):
    """Asks for the refit's counts."""

    round: int


Entry = Rolls | Tick | Configure | Collect


# The control topic.


class Layout(Struct):
    shards: int
    routers: int
    state_topic_id: str


class Pin(Struct):
    number: int
    """Counts requests, so that each is carried out once."""
    model: ModelVersion | None


class Live(Struct, frozen=True):
    """What the first router has told the shards."""

    rules: Rules
    model: ModelVersion
    latest_version: int
    refit: Refit
    pin_number: int = 0
    round: int = 0
    collecting: bool = False


class Report(Struct):
    round: int
    counts: Counts


class Gap(Struct):
    """Data that is gone."""

    id: str
    unit: str
    description: str
    found: str
    resume_at: int | None = None
    accepted: str | None = None
    cleared: str | None = None
    """When the unit went on without it, because the cause was mended."""

    @property
    def waiting(self) -> bool:
        return not (self.accepted or self.cleared)


# The state and snapshots topics.


class Extent(Struct, array_like=True):
    """Offsets in a unit's partition of the snapshots topic."""

    topic_id: str
    start: int
    end: int | None = None


class ShardCheckpoint(Struct):
    routed_topic_id: str
    position: int
    """Every output of the entries before this offset is committed."""
    detector_version: int
    snapshot: Extent
    snapshot_position: int
    snapshot_ticks: list[int]
    outputs_ahead: int = 0
    """So are this many outputs of the entry at `position`."""


class Place(Struct, array_like=True):
    """How far one input partition is routed: all below `read_to`, but for the events in `held`."""

    read_to: int
    held: bytes = b""


class RouterCheckpoint(Struct):
    rolls_topic: str
    rolls_topic_id: str
    places: dict[int, Place]
    journal: Extent | None
    live: Live | None


class JournalEntry(Struct, array_like=True):
    """Events for the resend filter to learn."""

    tables: _Column
    tops: bytearray
    owners: bytearray
    fingerprints: bytearray

    @classmethod
    def of(cls, memory: Memory) -> Self:
        arrays = (memory.tops, memory.owners.astype("<u4"), memory.fingerprints)
        return cls(_Column.of(memory.tables), *(bytearray(array.data) for array in arrays))

    def memory(self) -> Memory:
        tops, prints = np.frombuffer(self.tops, np.int64), np.frombuffer(self.fingerprints, np.uint64)
        owners = np.frombuffer(self.owners, "<u4").astype(np.int64)
        if len(owners) != len(prints):
            raise DicewatchError("stored state is damaged: a column has the wrong length")
        return Memory(self.tables.unpacked(len(tops) // 2), tops, owners, prints)
