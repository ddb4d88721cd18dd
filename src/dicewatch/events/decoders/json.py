"""JSON messages to raw columns. A message is one event or an array of them."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dicewatch.events.columns import Bytes, Integers
from dicewatch.events.decoders.faults import MAX_EVENTS, MAX_MESSAGE_BYTES, Fault, too_large
from dicewatch.events.decoders.paths import Selection, kept
from dicewatch.events.dialect import Dialect
from dicewatch.events.raw import Mask, RawColumn, rows_where

NO_ARRAY = -1

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Decoded(NamedTuple):
    columns: dict[str, RawColumn]
    messages: Integers
    """For each row, the message that it came in..."""
    elements: Integers
    """...and its place in that array, or NO_ARRAY."""
    faults: list[Fault]
    skipped: int


def array_elements(payload: bytes) -> list[bytes] | None:
    """The bytes of each element, if the message is an array."""
    payload = payload.removeprefix(codecs.BOM_UTF8)
    return list(map(bytes, _split_array(payload))) if payload.lstrip().startswith(b"[") else None


class JsonDecoder:
    def __init__(self, dialect: Dialect) -> None:
        self._selection = Selection(dialect)
        self._skips_tombstones = bool(dialect.conditions())
        event: Any = self._selection.type
        self._messages = msgspec.json.Decoder(event | list[event])
        # With the hook, a number too large for a float is infinite, and a fault of its own field.
        self._decode_event = msgspec.json.Decoder(event, float_hook=float).decode

    def decode(self, text: Bytes, bounds: Integers) -> Decoded:
        """Message i and a line feed are `text[bounds[i]:bounds[i + 1]]`."""
        faults: list[Fault] = []
        decoded, plural = self._decode_messages(text, bounds, faults)
        events, messages, elements = _flattened(decoded, plural, faults)
        skipped = 0
        if self._skips_tombstones:
            skipped = sum(fault.code == "empty" for fault in faults)
            faults = [fault for fault in faults if fault.code != "empty"]
        if (rolls := self._selection.rolls_among(events)) is not None:
            skipped += len(rolls) - int(rolls.sum())
            events, messages, elements = kept(events, rolls), messages[rolls], elements[rolls]
        return Decoded(self._selection.columns(events), messages, elements, faults, skipped)

    def _decode_messages(
        self, text: Bytes, bounds: Integers, faults: list[Fault]
    ) -> tuple[list[Any], list[int]]:
        """Per message an event or a list, and which are lists. What is unreadable is `[]`, or None in an array."""
        view = text.data
        decoded: list[Any] = []
        apart, firsts = _stand_apart(text, bounds)
        plural = apart & (firsts == ord("["))

        def salvage(_: Exception | None = None) -> Any:
            message = len(decoded)
            item = self._salvage(bytes(view[bounds[message] : bounds[message + 1] - 1]), message, faults)
            plural[message] = type(item) is list
            return item

        for stop in (*rows_where(~apart), len(apart)):
            if (start := len(decoded)) < stop:
                with suppress(*_UNREADABLE):
                    run = self._messages.decode_lines(view[bounds[start] : bounds[stop]])
                    if len(run) == len(apart) == stop - start:
                        return run, rows_where(plural)
                    decoded += run if len(run) == stop - start else ()
            if len(decoded) < stop:
                payloads = [view[first:last] for first, last in pairwise(bounds[start : stop + 1].tolist())]
                _extend(decoded, map(self._messages.decode, payloads), salvage)
            if stop < len(apart):
                decoded.append(salvage())
        return decoded, rows_where(plural)

    def _salvage(self, payload: bytes, message: int, faults: list[Fault]) -> Any:
        if not payload or (self._skips_tombstones and payload.strip() == b"null"):  # as a tool prints one
            faults.append(Fault(message, None, "empty", "the message has no value"))
        elif len(payload) > MAX_MESSAGE_BYTES:
            faults.append(too_large(message, len(payload)))
        else:
            try:
                elements = array_elements(payload)
                if elements is None:
                    return self._decode_event(payload.removeprefix(codecs.BOM_UTF8))
                if len(elements) > MAX_EVENTS:
                    return elements  # to be refused for its length
                events: list[Any] = []
                _extend(
                    events,
                    map(self._decode_event, elements),
                    lambda error: faults.append(_fault(message, len(events), elements[len(events)], error)),
                )
                return events
            except _UNREADABLE as error:
                faults.append(_fault(message, None, payload, error))
        return []


def _fault(message: int, element: int | None, payload: bytes, error: Exception) -> Fault:
    if isinstance(error, RecursionError):
        return Fault(message, element, "too_deep", "the JSON is nested too deeply")
    if isinstance(error, msgspec.ValidationError) and not payload.lstrip().startswith(b"{"):
        return Fault(message, element, "not_an_event", f"an event is a JSON object: {error}")
    if payload.startswith(b"\0"):
        reason = "not JSON, but perhaps written through a Schema Registry: set DICEWATCH_SCHEMA_REGISTRY_URL"
        return Fault(message, element, "not_json", reason)
    return Fault(message, element, "not_json", f"not valid JSON in UTF-8: {error}")


def _extend(items: list[Any], results: Iterator[Any], instead: Callable[[Exception], Any]) -> None:
    """Exhaust a `map`, going on after each item that is unreadable."""
    while True:
        try:
            return items.extend(results)
        except _UNREADABLE as error:
            items.append(instead(error))


def _stand_apart(text: Bytes, bounds: Integers) -> tuple[Mask, Bytes]:
    """Which messages can be decoded together as the lines of one text, and each one's first byte.

    A closing bracket, a line feed and an opening bracket never occur inside a JSON value. So each such message
    yields at least one value of its own, and the count tells whether one yielded more.
    """
    starts, ends = bounds[:-1], np.maximum(bounds[1:] - 2, bounds[:-1])
    firsts, lasts = text[starts], text[ends]
    for _ in range(2):  # a line end of its own
        if np.count_nonzero(spaced := lasts <= ord(" ")):
            ends -= spaced & (ends > starts)
            lasts = text[ends]
    bracketed = ((firsts | 32) == ord("{")) & ((lasts | 32) == ord("}"))  # or "[" and "]"
    return bracketed & (bounds[1:] - starts <= MAX_MESSAGE_BYTES + 1), firsts


def _flattened(
    decoded: list[Any], plural: list[int], faults: list[Fault]
) -> tuple[list[Any], Integers, Integers]:
    """The events, and each one's message and place in it."""
    if not plural:
        return decoded, np.arange(len(decoded)), np.full(len(decoded), NO_ARRAY)
    events: list[Any] = []
    sizes, done = [], 0
    for message in plural:
        if len(array := decoded[message]) > MAX_EVENTS:
            faults.append(
                Fault(message, None, "too_many_events", f"the array has more than {MAX_EVENTS} events")
            )
            array = []
        events += decoded[done:message]
        events += array
        sizes.append(len(array))
        done = message + 1
    events += decoded[done:]
    counts, in_array = np.ones(len(decoded), np.int64), np.zeros(len(decoded), bool)
    counts[plural], in_array[plural] = sizes, True
    messages = np.repeat(np.arange(len(decoded)), counts)
    firsts = np.cumsum(counts) - counts
    elements = np.where(in_array[messages], np.arange(len(events)) - firsts[messages], NO_ARRAY)
    if unreadable := [firsts[fault.message] + fault.element for fault in faults if fault.element is not None]:
        readable = np.ones(len(events), bool)
        readable[unreadable] = False
        return kept(events, readable), messages[readable], elements[readable]
    return events, messages, elements
