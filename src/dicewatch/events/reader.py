"""JSON messages to events, and a fault for each message or element that cannot be read."""

import codecs
import dataclasses
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dicewatch.events.columns import NO_SEQ, Events, Integers, Ragged
from dicewatch.events.converting import Converter, Event, id_column, resumed, seq_column
from dicewatch.events.dictionary import UNKNOWN, DictionaryEncoder
from dicewatch.events.fields import (
    FIELD_NAMES,
    MAX_TIME,
    UNRATED_PREFIX,
    Dialect,
)

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_EVENTS = 50_000

REJECTION_CODES = (
    "empty",
    "not_json",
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
_CODE_OF_FIELD = dict(
    zip(
        FIELD_NAMES,
        ("bad_id", "bad_id", "bad_face", "bad_face", "bad_time", "bad_seq", "bad_void"),
        strict=True,
    )
)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_WRONG_TYPE = re.compile(r"(?P<fault>.*) - at `\$\.(?P<name>.*?)(\[\d+\])?`")
_MISSING = re.compile(r"Object missing required field `(?P<name>.*)`")
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Fault(NamedTuple):
    message: int
    element: int | None
    """The event's place in its array; None if the fault is the whole message's."""
    code: str
    reason: str


@dataclass(frozen=True, slots=True)
class Reading:
    events: Events
    messages: Integers
    """For each good event, the message that it came in..."""
    elements: Integers
    """...and its place there."""
    faults: list[Fault]
    strays: Events = dataclasses.field(default_factory=lambda: Events.of_rows([]))
    """Events refused only for a number that is no face. Their `faces` are the numbers as written."""
    stray_places: Integers = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    """How many good events come before each."""
    skipped: int = 0
    """Events that are not rolls. They are no fault."""


def array_elements(payload: bytes) -> list[bytes] | None:
    """The bytes of each element, if the message is an array."""
    payload = payload.removeprefix(codecs.BOM_UTF8)
    return list(map(bytes, _split_array(payload))) if payload.lstrip().startswith(b"[") else None


class EventReader:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._converter = dialect, Converter(dialect)
        fields = [
            (field.name, field.type) if field.required else (field.name, field.type, field.default)
            for field in msgspec.structs.fields(Event)
        ]
        event: Any = msgspec.defstruct("Event", fields, rename=dict(dialect.names), gc=False)
        self._decode_event = msgspec.json.Decoder(event).decode
        self._decoder = msgspec.json.Decoder(event | list[event])
        self._code_of_name = {dialect.name(field): code for field, code in _CODE_OF_FIELD.items()}

    def read(self, payloads: Ragged, fallback_times: Integers) -> Reading:
        """`fallback_times` has a time per message, for events that lack `ts`."""
        faults: list[Fault] = []
        decoded = self._decode(payloads, faults)
        if list in set(map(type, decoded)):
            arrays: list[Sequence[Event]] = [item if type(item) is list else (item,) for item in decoded]
            counts = np.fromiter(map(len, arrays), np.int64, len(arrays))
            for message in np.flatnonzero(counts > MAX_EVENTS).tolist():
                faults.append(_too_many_events(message))
                arrays[message], counts[message] = (), 0
            rows: list[Event] = list(chain.from_iterable(arrays))
            messages = np.repeat(np.arange(len(arrays)), counts)
            elements = np.arange(len(rows)) - (np.cumsum(counts) - counts)[messages]
            if any(fault.element is not None for fault in faults):
                readable = np.array([row is not None for row in rows], bool)
                rows, messages, elements = (
                    [row for row in rows if row],
                    messages[readable],
                    elements[readable],
                )
        else:
            rows, messages, elements = decoded, np.arange(len(decoded)), np.zeros(len(decoded), np.int64)

        bad: dict[int, tuple[str, str]] = {}

        def refuse(row: int, field: str, fault: object, code: str | None = None) -> None:
            bad.setdefault(int(row), (code or _CODE_OF_FIELD[field], f"{self._dialect.name(field)}: {fault}"))

        tables = id_column([row.table_id for row in rows], "table_id", refuse)
        for row in np.flatnonzero(tables.lengths() == 0).tolist():
            refuse(row, "table_id", "is empty")
        gamblers = id_column([row.gambler_id for row in rows], "gambler_id", refuse)
        faces = self._converter.faces(rows, refuse)
        times, untimed = self._converter.times([row.ts for row in rows], refuse)
        seqs = seq_column([row.seq for row in rows], refuse)
        if len(untimed):
            times[untimed] = fallback_times[messages[untimed]]
            seqs[untimed] = NO_SEQ
            for row in untimed[(times[untimed] < 0) | (times[untimed] >= MAX_TIME)]:
                refuse(row, "ts", "is missing, and the message has no usable timestamp", "missing_field")

        events = Events(
            resolve_gamblers(gamblers, tables, self._dialect.unrated_ids), tables, faces, times, seqs
        )
        if bad:
            for row, (code, reason) in bad.items():
                message = int(messages[row])
                element = int(elements[row]) if type(decoded[message]) is list else None
                faults.append(Fault(message, element, code, reason))
            good = np.delete(np.arange(len(rows)), list(bad))
            events, messages, elements = events.take(good), messages[good], elements[good]
        faults.sort(key=lambda fault: (fault.message, fault.element or 0))
        return Reading(events, messages, elements, faults)

    def _decode(self, payloads: Ragged, faults: list[Fault]) -> list[Any]:
        """Per message, an event or a list of them. An unreadable one is an empty list, or None in its array."""
        if _stand_apart(payloads):
            with suppress(*_UNREADABLE):
                decoded: list[Any] = self._decoder.decode_lines(payloads.lines().data)
                if len(decoded) == len(payloads):
                    return decoded
        within_limit = [payload if len(payload) <= MAX_MESSAGE_BYTES else b"" for payload in payloads]
        return resumed(
            map(self._decoder.decode, within_limit),
            _UNREADABLE,
            lambda message, _: self._salvage(payloads[message], message, faults),
        )

    def _salvage(self, payload: bytes, message: int, faults: list[Fault]) -> Any:
        def note(element: int | None, error: Exception) -> None:
            faults.append(Fault(message, element, *self._explain(error)))

        if not payload:
            faults.append(Fault(message, None, "empty", "the message has no value"))
        elif len(payload) > MAX_MESSAGE_BYTES:
            reason = f"the message has {len(payload)} bytes; the limit is {MAX_MESSAGE_BYTES}"
            faults.append(Fault(message, None, "too_large", reason))
        else:
            try:
                elements = array_elements(payload)
                if elements is None:
                    return self._decode_event(payload.removeprefix(codecs.BOM_UTF8))
                if len(elements) <= MAX_EVENTS:
                    return resumed(map(self._decode_event, elements), _UNREADABLE, note)
                faults.append(_too_many_events(message))
            except _UNREADABLE as error:
                note(None, error)
        return []

    def _explain(self, error: Exception) -> tuple[str, str]:
        if isinstance(error, RecursionError):
            return "too_deep", "the JSON is nested too deeply"
        if not isinstance(error, msgspec.ValidationError):
            return "not_json", f"not valid JSON in UTF-8: {error}"
        if missing := _MISSING.fullmatch(str(error)):
            return "missing_field", f"{missing['name']}: is missing"
        if wrong := _WRONG_TYPE.fullmatch(str(error)):
            return self._code_of_name.get(wrong["name"], "not_an_event"), f"{wrong['name']}: {wrong['fault']}"
        return "not_an_event", f"an event is a JSON object: {error}"


def resolve_gamblers(gamblers: Ragged, tables: Ragged, unrated_ids: frozenset[str]) -> Ragged:
    """Name each unrated player after the table."""
    unrated = gamblers.lengths() == 0
    if unrated_ids:
        unrated |= DictionaryEncoder(Ragged.of_texts(list(unrated_ids))).codes(gamblers, limit=0) != UNKNOWN
    if not unrated.any():
        return gamblers
    # Every id is two pieces end to end: nothing and the gambler, or the prefix and the table.
    pieces = Ragged.concatenate([Ragged.of_texts(["", UNRATED_PREFIX]), gamblers, tables])
    second = 2 + np.arange(len(gamblers)) + len(gamblers) * unrated
    joined = pieces.take(np.column_stack((unrated, second)).ravel())
    return Ragged(joined.data, joined.offsets[::2].copy())


def _stand_apart(payloads: Ragged) -> bool:
    """Whether the messages can be decoded as the lines of one text.

    A closing bracket, a line feed and an opening bracket never occur inside a JSON value. So each message
    then yields at least one value of its own, and the count tells whether one yielded more.
    """
    lengths = payloads.lengths()
    if lengths.min(initial=1) == 0 or lengths.max(initial=0) > MAX_MESSAGE_BYTES:
        return False
    firsts, lasts = payloads.data[payloads.offsets[:-1]], payloads.data[payloads.offsets[1:] - 1]
    return bool((((firsts | 32) == ord("{")) & ((lasts | 32) == ord("}"))).all())  # or "[" and "]"


def _too_many_events(message: int) -> Fault:
    return Fault(message, None, "too_many_events", f"the array has more than {MAX_EVENTS} events")
