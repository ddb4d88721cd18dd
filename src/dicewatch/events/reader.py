"""Messages to events, and a fault for each message or element that cannot be read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.decoders.faults import MAX_EVENTS as MAX_EVENTS
from dicewatch.events.decoders.faults import Fault as Fault
from dicewatch.events.decoders.json import NO_ARRAY, Decoded, JsonDecoder
from dicewatch.events.decoders.registered import Schemas, as_json
from dicewatch.events.dialect import Dialect
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.screening.strays import with_strays
from dicewatch.events.validation import validate

REJECTION_CODES = (
    "empty",
    "not_json",
    "unknown_schema",
    "bad_encoding",
    "not_an_event",
    "missing_field",
    "bad_id",
    "bad_face",
    "bad_time",
    "bad_seq",
    "bad_void",
    "too_large",
    "too_deep",
    "too_many_events",
    "too_many_dice",
    "too_many_tables",
    "too_many_gamblers",
)


@dataclass(frozen=True, slots=True)
class Reading:
    events: Events
    messages: Integers
    """For each good event, the message that it came in..."""
    elements: Integers
    """...and its place there."""
    faults: list[Fault]
    """In order."""
    strays: Events
    """Events refused only for a number that is no face. Their `faces` are the numbers as written."""
    stray_places: Integers
    """How many good events come before each."""
    stray_messages: Integers
    stray_elements: Integers
    skipped: int
    """Events that are not rolls. They are no fault."""

    def of_messages(self, first: int, stop: int) -> Reading:
        """As if only these had been read, but that none counts as skipped."""
        good = slice(*self.messages.searchsorted((first, stop)).tolist())
        astray = slice(*self.stray_messages.searchsorted((first, stop)).tolist())
        return Reading(
            self.events.slice(good.start, good.stop),
            self.messages[good] - first,
            self.elements[good],
            [it._replace(message=it.message - first) for it in self.faults if first <= it.message < stop],
            self.strays.slice(astray.start, astray.stop) if len(self.strays) else self.strays,
            self.stray_places[astray] - good.start,
            self.stray_messages[astray] - first,
            self.stray_elements[astray],
            0,
        )

    def with_strays(self, dialect: Dialect) -> tuple[Events, Integers, Integers]:
        """The events and the strays in the order of their arrival, and each one's message and place there."""
        if not len(self.strays):
            return self.events, self.messages, self.elements
        events, rows = with_strays(
            self.events, self.strays, self.stray_places, dialect.n_faces, dialect.first_face
        )
        messages = np.concatenate((self.messages, self.stray_messages))
        return events, messages[rows], np.concatenate((self.elements, self.stray_elements))[rows]


class EventReader:
    """With `schemas`, it also reads the Confluent wire format."""

    def __init__(self, dialect: Dialect, schemas: Schemas | None = None) -> None:
        self.dialect, self._schemas = dialect, schemas
        self._decoder = JsonDecoder(dialect)

    def read(self, payloads: Ragged, fallback_times: Integers) -> Reading:
        """`fallback_times` has a time per message, for events that lack `ts`. May raise UnknownSchemasError."""
        misfits: list[Fault] = []
        if self._schemas is not None:
            payloads, misfits = as_json(payloads, self._schemas)
        decoded = self._decoder.decode(payloads.lines(), payloads.offsets + np.arange(len(payloads) + 1))
        decoded.faults.extend(misfits)
        return judge(decoded, self.dialect, lambda rows: fallback_times[decoded.messages[rows]])


def judge(
    decoded: Decoded, dialect: Dialect, fallback_times: Callable[[Mask], Integers] | None = None
) -> Reading:
    columns, messages, elements, faults, skipped = decoded
    if not dialect.has_gamblers:
        columns = columns | {"gambler_id": RawColumn.of([None] * len(messages))}
    events, rows, refusals, strays, stray_rows = validate(columns, dialect, fallback_times)
    faults = faults + [
        Fault(messages.item(row), None if elements[row] == NO_ARRAY else elements.item(row), code, reason)
        for row, code, reason in refusals
    ]
    faults.sort(key=lambda fault: (fault.message, fault.element or 0))
    elements = np.maximum(elements, 0)
    good = (messages[rows], elements[rows]) if refusals else (messages, elements)
    astray = rows.searchsorted(stray_rows), messages[stray_rows], elements[stray_rows]
    return Reading(events, *good, faults, strays, *astray, skipped)


def compile_kernels() -> None:
    """Those that only some feeds need, so that none compiles in mid-stream."""
    event = '{"table_id": 1, "gambler_id": null, "face": "1", "faces": [1], "ts": "2027-01-02 03:04"}'
    reader = EventReader(Dialect(unrated_ids=frozenset("0"), only={"type": [None]}))
    reader.read(Ragged.of_texts([event, '{"face": 7}']), np.zeros(2, np.int64))
