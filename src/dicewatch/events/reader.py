"""JSON messages to columns.

Each column is first converted whole, by one call that runs in C. Only the values which that cannot
settle go one by one through `fields`, which has the last word and says what is wrong.
"""

import codecs
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from dicewatch.events.columns import NO_SEQ, Events, Integers, Ragged
from dicewatch.events.fields import (
    FIELD_NAMES,
    MAX_DICE,
    MAX_ID_BYTES,
    MAX_TIME,
    MILLISECONDS_FROM,
    UNRATED_PREFIX,
    Dialect,
    FieldError,
    read_face,
    read_seq,
    read_time,
)
from dicewatch.events.names import UNKNOWN, Names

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
_EPOCH, _LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_BEFORE_EPOCH, _NO_TIME = datetime(1969, 1, 1, tzinfo=UTC), timedelta()
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode

Number = int | float | str
Item = TypeVar("Item")
Refuse = Callable[..., None]


class _Event(msgspec.Struct, gc=False):
    table_id: str | int
    gambler_id: str | int | None
    face: Number | None = None
    faces: list[Number] | None = None
    ts: Number | None = None
    seq: Number | None = None
    void: bool | Literal[0, 1] | None = None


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


def array_elements(payload: bytes) -> list[bytes] | None:
    """The bytes of each element, if the message is an array."""
    payload = payload.removeprefix(codecs.BOM_UTF8)
    return list(map(bytes, _split_array(payload))) if payload.lstrip().startswith(b"[") else None


class EventReader:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        fields = [
            (field.name, field.type) if field.required else (field.name, field.type, field.default)
            for field in msgspec.structs.fields(_Event)
        ]
        event: Any = msgspec.defstruct("Event", fields, rename=dict(dialect.names), gc=False)
        self._decode_event = msgspec.json.Decoder(event).decode
        self._decoder = msgspec.json.Decoder(event | list[event])
        self._code_of_name = {dialect.name(field): code for field, code in _CODE_OF_FIELD.items()}
        faces = range(1, dialect.n_faces + 1)
        self._spellings: dict[object, int] = {spelt: face for face in faces for spelt in (face, str(face))}

    def read(self, payloads: Ragged, fallback_times: Integers) -> Reading:
        """`fallback_times` has a time per message, for events that lack `ts`."""
        faults: list[Fault] = []
        decoded = self._decode(payloads, faults)
        if list in set(map(type, decoded)):
            arrays: list[Sequence[_Event]] = [item if type(item) is list else (item,) for item in decoded]
            counts = np.fromiter(map(len, arrays), np.int64, len(arrays))
            for message in np.flatnonzero(counts > MAX_EVENTS).tolist():
                faults.append(_too_many_events(message))
                arrays[message], counts[message] = (), 0
            rows: list[_Event] = list(chain.from_iterable(arrays))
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

        tables = _ids([row.table_id for row in rows], "table_id", refuse)
        for row in np.flatnonzero(tables.lengths() == 0).tolist():
            refuse(row, "table_id", "is empty")
        gamblers = _ids([row.gambler_id for row in rows], "gambler_id", refuse)
        faces = self._faces(rows, refuse)
        times, untimed = self._times([row.ts for row in rows], refuse)
        seqs = _seqs([row.seq for row in rows], refuse)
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
        return _resumed(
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
                    return _resumed(map(self._decode_event, elements), _UNREADABLE, note)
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

    def _faces(self, rows: list[_Event], refuse: Refuse) -> Ragged:
        dice: list[Any] = [row.face for row in rows]
        throws: list[Any] = [row.faces for row in rows]
        voids = [row.void for row in rows]
        if throws.count(None) == len(rows) and not any(voids):
            lengths = np.ones(len(rows), np.int64)
        else:
            if dice.count(None) < len(rows) or None in throws or any(voids):
                throws = list(map(_throw, dice, throws, voids, range(len(rows)), repeat(refuse)))
            lengths = np.fromiter(map(len, throws), np.int64, len(rows))
            dice = list(chain.from_iterable(throws))
            for row in np.flatnonzero((lengths == 0) | (lengths > MAX_DICE)).tolist():
                if lengths[row]:
                    refuse(row, "faces", f"has {lengths[row]} dice; the limit is {MAX_DICE}", "too_many_dice")
                elif not voids[row]:
                    refuse(row, "faces", "is empty")
        try:
            numbers = bytearray(dice)
        except (TypeError, ValueError):
            numbers = bytearray(map(self._spellings.get, dice, repeat(0)))
        faces = Ragged.of_lengths(np.frombuffer(numbers, np.uint8) - np.uint8(1), lengths)
        for die in np.flatnonzero(faces.data >= self._dialect.n_faces).tolist():
            try:
                faces.data[die] = read_face(dice[die], self._dialect.n_faces)
            except FieldError as error:
                row = int(faces.offsets.searchsorted(die, "right")) - 1
                if dice[die] is None:
                    refuse(
                        row, "face", f"is missing, and so is {self._dialect.name('faces')}", "missing_field"
                    )
                else:
                    refuse(row, "face" if rows[row].faces is None else "faces", error)
        return faces

    def _times(self, values: list[Any], refuse: Refuse) -> tuple[Integers, Integers]:
        """The times, and the rows that give none."""
        try:
            numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
            milliseconds = np.where(numbers < MILLISECONDS_FROM, numbers.clip(-1, MAX_TIME) * 1000, numbers)
        except (struct.error, OverflowError):
            if values.count(None) == len(values):
                return np.empty(len(values), np.int64), np.arange(len(values))
            milliseconds = _iso_seconds(values, self._dialect.timezone) * 1000
        unsettled = np.flatnonzero(~((milliseconds >= 0) & (milliseconds < MAX_TIME - 1)))
        milliseconds[unsettled] = 0
        times = (milliseconds + 0.0005).astype(np.int64)  # to the microsecond, then down
        untimed = []
        for row in unsettled.tolist():
            try:
                if values[row] is None:
                    untimed.append(row)
                else:
                    times[row] = read_time(values[row], self._dialect.timezone)
            except FieldError as error:
                refuse(row, "ts", error)
        return times, np.array(untimed, np.int64)


def resolve_gamblers(gamblers: Ragged, tables: Ragged, unrated_ids: frozenset[str]) -> Ragged:
    """Name each unrated player after the table."""
    unrated = gamblers.lengths() == 0
    if unrated_ids:
        unrated |= Names(Ragged.of_texts(list(unrated_ids))).codes(gamblers, limit=0) != UNKNOWN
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


def _resumed(
    results: Iterator[Item], errors: tuple[type[Exception], ...], instead: Callable[[int, Exception], Item]
) -> list[Item]:
    """Exhaust a `map`, going on after each item that raises."""
    items: list[Item] = []
    while True:
        try:
            items.extend(results)
        except errors as error:
            items.append(instead(len(items), error))
        else:
            return items


def _ids(values: list[Any], field: str, refuse: Refuse) -> Ragged:
    try:
        ids = Ragged.of_texts(values)
    except TypeError:
        ids = Ragged.of_texts(["" if value is None else str(value) for value in values])
    for row in np.flatnonzero(ids.lengths() > MAX_ID_BYTES).tolist():
        refuse(row, field, f"has {len(ids[row])} bytes; the limit is {MAX_ID_BYTES}")
    return ids


def _throw(
    face: object, faces: list[Number] | None, void: object, row: int, refuse: Refuse
) -> Sequence[object]:
    if void:
        return ()
    if faces is None:
        return (face,)
    if face is not None and faces != [face]:
        refuse(row, "faces", "is given along with a single face that differs")
    return faces


def _iso_seconds(values: list[Any], timezone: tzinfo) -> NDArray[np.float64]:
    """Negative for what is not plainly ISO 8601. Digits alone, which may pass for it, are a Unix time."""
    moments = _resumed(map(datetime.fromisoformat, values), (TypeError, ValueError), lambda *_: _BEFORE_EPOCH)
    spans = [
        moment - _EPOCH
        if moment.tzinfo
        else moment - _LOCAL_EPOCH - (timezone.utcoffset(moment) or _NO_TIME)
        if ":" in text
        else timedelta.min
        for moment, text in zip(moments, values, strict=True)
    ]
    return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(spans))


def _seqs(values: list[Any], refuse: Refuse) -> Integers:
    try:
        return np.frombuffer(bytearray(struct.Struct(f"{len(values)}q").pack(*values)), np.int64)
    except struct.error:
        seqs = np.full(len(values), NO_SEQ)
    if values.count(None) < len(values):
        for row, value in enumerate(values):
            try:
                if value is not None:
                    seqs[row] = read_seq(value)
            except FieldError as error:
                refuse(row, "seq", error)
    return seqs
