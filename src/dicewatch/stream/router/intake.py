"""One input partition: its records become held events and rejections. No I/O."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import OFFSET_BITS
from dicewatch.events.decoders.json import array_elements
from dicewatch.events.decoders.registered import UnknownSchemasError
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
        return self.cursor.offset < self._restored.read_to

    def position(self) -> Position:
        if self.rereading:
            return self._restored
        return Position(self.cursor.offset, self.window.runs().pack())

    def routed_to(self) -> int:
        """Every event before this offset is released."""
        return self.window.first_offset(self.cursor.offset)

    def read_some(
        self, reader: EventReader, tables: Tables, now: int, clocks: Clocks | None = None
    ) -> Parsed:
        """Parse a slice of what is fetched. After UnknownSchemasError, the slice is still due."""
        records, reading = self._next_slice(reader)
        if not records:
            return Parsed(0, [], now, 0)
        offsets, faults = records.offsets, reading.faults
        # A stray is rejected, and also held: it tells the screen that its table numbers faces another way.
        events, messages, elements = reading.with_strays(reader.dialect)
        keys, sound = event_keys(offsets[messages], elements), events.strays < 0
        events.origins[:] = self.cursor.partition << OFFSET_BITS | offsets[messages]
        if clocks:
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

        if offsets[0] < self._restored.read_to:
            unread = event_keys(np.array([self._restored.read_to]), np.zeros(1, np.int64))
            due = (self._restored_runs.contains(fault_keys) & ~held) | (fault_keys >= unread)
            faults = [fault for fault, is_due in zip(faults, due, strict=True) if is_due]
            done = wanted & ~(self._restored_runs.contains(keys) | (keys >= unread))
            new &= keys >= unread
            passed_over, wanted = np.concatenate((passed_over, keys[done])), wanted & ~done
        if not wanted.all():
            events, keys = events.take(np.flatnonzero(wanted)), keys[wanted]
        self.window.add(events, keys, np.sort(passed_over))
        rejected = list(self._rejections(records, faults))
        skipped = reading.skipped if offsets[-1] >= self._restored.read_to else 0
        return Parsed(
            int(np.count_nonzero(new)) + len(rejected), rejected, int(records.timestamps[0]), skipped
        )

    def _next_slice(self, reader: EventReader) -> tuple[Records, Reading]:
        """One producer's batch can unpack to any size and any number of faults, so a slice may end inside it."""
        taken = records = self.cursor.take(_SLICE_BYTES)
        if len(taken.values.data) > 4 * _SLICE_BYTES:
            records = taken.slice(0, int(taken.values.offsets.searchsorted(_SLICE_BYTES)))
        if len(records) > _SLICE_RECORDS:
            records = taken.slice(0, _SLICE_RECORDS)
        try:
            reading = reader.read(records.values, records.timestamps)
            if len(reading.faults) > MOST_REJECTIONS and (
                fewer := reading.faults[MOST_REJECTIONS].message + 1
            ) < len(records):
                records = taken.slice(0, fewer)
                reading = reader.read(records.values, records.timestamps)
        except UnknownSchemasError:
            self.cursor.put_back(taken)
            raise
        if len(records) < len(taken):
            self.cursor.put_back(taken.slice(len(records), len(taken)))
        return records, reading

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
