"""Input partitions, whose records become held events and rejections. No I/O."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import OFFSET_BITS
from dicewatch.events.decoders.json import array_elements
from dicewatch.events.decoders.registered import UnknownSchemasError
from dicewatch.events.dialect import Dialect
from dicewatch.events.messages import Rejected
from dicewatch.events.reader import EventReader, Fault, Reading
from dicewatch.events.screening.clocks import Clocks
from dicewatch.events.screening.tables import Tables
from dicewatch.stream.kafka.batches import Records
from dicewatch.stream.kafka.cursor import Cursor
from dicewatch.stream.router.merge import HeldRuns, Window, event_keys
from dicewatch.stream.stored.checkpoints import Position

MAX_COPIED_BYTES = 65_536
MOST_REJECTIONS = 5000  # at a time, and one message's more: a transaction has to stay short
_SLICE_BYTES = 2**20  # holds the event loop for some 5 ms
_SLICE_RECORDS = 20_000  # of tiny ones, which would otherwise be parsed again for each 5,000 rejections


class Parsed(NamedTuple):
    events: int
    """How many are new, rejected ones included."""
    rejected: list[Rejected]
    timestamp: int
    """The earliest of the partitions' first."""
    skipped: int
    """Events that are not rolls."""


def rejection(
    cursor: Cursor, offset: int, index: int | None, code: str, reason: str, value: bytes
) -> Rejected:
    copied = value[:MAX_COPIED_BYTES]
    return Rejected(
        topic=cursor.topic,
        partition=cursor.partition,
        offset=offset,
        index=index,
        code=code,
        reason=reason,
        value=copied.decode(errors="replace"),
        value_base64=copied,
        size=len(value),
        truncated=len(copied) < len(value),
    )


def first_unrouted(position: Position) -> int:
    return min(HeldRuns.unpack(position.held).first_offset(position.read_to), position.read_to)


class Intake:
    def __init__(self, topic: str, partition: int, position: Position) -> None:
        self._restored = position
        self._restored_runs = HeldRuns.unpack(position.held)
        self.cursor = Cursor(topic, partition, first_unrouted(position))
        self.window = Window()

    @property
    def rereading(self) -> bool:
        """Whether the window of the last run is still being filled again."""
        return not self.is_new(self.cursor.offset)

    def is_new(self, offset: int) -> bool:
        return offset >= self._restored.read_to

    def position(self) -> Position:
        if self.rereading:
            return self._restored
        return Position(self.cursor.offset, self.window.runs().pack())

    def routed_to(self) -> int:
        """Every event before this offset is released."""
        return self.window.first_offset(self.cursor.offset)

    def admit(
        self, records: Records, reading: Reading, dialect: Dialect, tables: Tables, now: int, clocks: Clocks
    ) -> tuple[int, list[Rejected]]:
        """Hold the events of the last records taken. Returns how many are new, and the rejections."""
        offsets, faults = records.offsets, reading.faults
        # A stray is rejected, and also held: it tells the screen that its table numbers faces another way.
        events, messages, elements = reading.with_strays(dialect)
        keys, sound = event_keys(offsets[messages], elements), events.strays < 0
        events.origins[:] = self.cursor.partition << OFFSET_BITS | offsets[messages]
        clocks.mend(self.cursor.partition, events, np.minimum(records.timestamps[messages], now))

        wanted = tables.admit(events, now)
        reason = f"table_id: the limit of {tables.limit} tables is reached (DICEWATCH_MAX_TABLES)"
        for row in np.flatnonzero(sound & ~wanted):
            faults.append(Fault(int(messages[row]), int(elements[row]), "too_many_tables", reason))
        places = np.array([(fault.message, fault.element or 0) for fault in faults], np.int64).reshape(-1, 2)
        fault_keys = event_keys(offsets[places[:, 0]], places[:, 1])
        held = (
            np.isin(fault_keys, keys[wanted & ~sound]) if len(reading.strays) else np.zeros(len(faults), bool)
        )
        passed_over, new = fault_keys[~held], wanted & sound

        if not self.is_new(offsets[0]):
            unread = event_keys(np.array([self._restored.read_to]), np.zeros(1, np.int64))
            due = (self._restored_runs.contains(fault_keys) & ~held) | (fault_keys >= unread)
            faults = [fault for fault, is_due in zip(faults, due, strict=True) if is_due]
            done = wanted & ~(self._restored_runs.contains(keys) | (keys >= unread))
            new &= keys >= unread
            passed_over, wanted = np.concatenate((passed_over, keys[done])), wanted & ~done
        if not wanted.all():
            events, keys = events.take(np.flatnonzero(wanted)), keys[wanted]
        self.window.add(events, keys, np.sort(passed_over))
        return int(np.count_nonzero(new)), list(self._rejections(records, faults))

    def _rejections(self, records: Records, faults: list[Fault]) -> Iterator[Rejected]:
        for message, own in groupby(faults, lambda fault: fault.message):
            offset, value, elements = int(records.offsets[message]), records.values[message], None
            for _, element, code, reason in own:
                if element is not None:
                    elements = elements or array_elements(value)
                if element is not None and elements:
                    yield rejection(self.cursor, offset, element, code, reason, elements[element])
                else:
                    yield rejection(self.cursor, offset, None, code, reason, value)


def read_some(
    intakes: Iterable[Intake], reader: EventReader, tables: Tables, now: int, clocks: Clocks
) -> Parsed:
    """Parse a slice of what these have fetched. After UnknownSchemasError, the slice is still due.

    A read costs as much as a thousand events do, so partitions that have few are read as one.
    """
    taken = _take(intakes)
    if not taken:
        return Parsed(0, [], now, 0)
    try:
        count, reading = _read_first(Records.concatenate(list(taken.values())), reader)
    except UnknownSchemasError:
        for intake, records in taken.items():
            intake.cursor.put_back(records)
        raise
    events, rejected, timestamp, skipped, first = 0, list[Rejected](), now, 0, 0
    for intake, records in taken.items():
        if (own := min(len(records), count - first)) < len(records):
            intake.cursor.put_back(records.slice(own, len(records)))
        if own:
            share = reading if own == count else reading.of_messages(first, first + own)
            new, refused = intake.admit(records, share, reader.dialect, tables, now, clocks)
            events, rejected, first = events + new, rejected + refused, first + own
            timestamp = min(timestamp, stamp) if (stamp := int(records.timestamps[0])) > 0 else timestamp
            skipped = reading.skipped if intake.is_new(records.offsets[own - 1]) else 0
    return Parsed(events + len(rejected), rejected, timestamp, skipped)


def _take(intakes: Iterable[Intake]) -> dict[Intake, Records]:
    """One that is read again goes alone, since what it skips has been counted."""
    taken, room = dict[Intake, Records](), _SLICE_BYTES
    for intake in intakes:
        if (alone := intake.rereading) and taken:
            continue
        if len(records := intake.cursor.take(room)):
            taken[intake] = records
        if (room := room - len(records.values.data)) < _SLICE_BYTES // 2 or (alone and taken):
            break
    return taken


def _read_first(records: Records, reader: EventReader) -> tuple[int, Reading]:
    """One producer's batch can unpack to any size and any number of faults, so a slice may end inside it."""
    count = min(len(records), _SLICE_RECORDS)
    if len(records.values.data) > 4 * _SLICE_BYTES:
        count = min(count, int(records.values.offsets.searchsorted(_SLICE_BYTES)))
    while True:
        values = records.values if count == len(records) else records.values.slice(0, count)
        reading = reader.read(values, records.timestamps)
        if len(reading.faults) <= MOST_REJECTIONS or reading.faults[MOST_REJECTIONS].message + 1 == count:
            return count, reading
        count = reading.faults[MOST_REJECTIONS].message + 1
