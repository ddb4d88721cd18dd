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
from dicewatch.events.decoders.paths import Selection
from dicewatch.events.dialect import Dialect
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.values import Values, packed

NO_ARRAY = -1

_RUN_BYTES = 2**15  # the objects of so much JSON stay in the processor's cache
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
        sizes = np.full(len(bounds) - 1, NO_ARRAY)
        pieces = list(map(packed, self._events(text, bounds, sizes, faults)))
        messages, elements = _places(sizes)
        events = Values.joined(pieces, len(messages))
        if unreadable := [
            messages.searchsorted(fault.message) + fault.element
            for fault in faults
            if fault.element is not None
        ]:
            messages, elements, places = (
                np.delete(it, unreadable) for it in (messages, elements, events.places)
            )
            events = Values(events.data, places)
        skipped = 0
        if self._skips_tombstones:
            skipped = sum(fault.code == "empty" for fault in faults)
            faults = [fault for fault in faults if fault.code != "empty"]
        columns, rolls = self._selection.columns(events)
        if rolls is not None:
            skipped += len(rolls) - int(rolls.sum())
            messages, elements = messages[rolls], elements[rolls]
        return Decoded(columns, messages, elements, faults, skipped)

    def _events(
        self, text: Bytes, bounds: Integers, sizes: Integers, faults: list[Fault]
    ) -> Iterator[list[Any]]:
        """A run of messages at a time. Notes the `sizes` of arrays; a message that is unreadable is an empty one."""
        view, (apart, firsts) = text.data, _stand_apart(text, bounds)
        has_arrays = bool(np.count_nonzero(firsts == ord("[")))
        runs = bounds[:-1] // _RUN_BYTES * 2 + apart
        for start, stop in pairwise([0, *((runs[1:] != runs[:-1]).nonzero()[0] + 1).tolist(), len(apart)]):
            decoded: list[Any] = []
            if start < stop and apart[start]:
                with suppress(*_UNREADABLE):
                    decoded = self._messages.decode_lines(view[bounds[start] : bounds[stop]])
            if len(decoded) != stop - start:
                payloads = [
                    view[first : last - 1] for first, last in pairwise(bounds[start : stop + 1].tolist())
                ]
                decoded = self._one_by_one(payloads, start, apart[start], faults)
            elif not has_arrays:
                yield decoded
                continue
            yield _flattened(decoded, start, sizes, faults)

    def _one_by_one(
        self, payloads: list[memoryview], start: int, apart: bool, faults: list[Fault]
    ) -> list[Any]:
        """For each message an event or a list. What is unreadable is `[]`, or None in an array."""
        decoded: list[Any] = []

        def salvage(_: object) -> Any:
            return self._salvage(bytes(payloads[len(decoded)]), start + len(decoded), faults)

        _extend(decoded, map(self._messages.decode if apart else salvage, payloads), salvage)
        return decoded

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


def _flattened(decoded: list[Any], start: int, sizes: Integers, faults: list[Fault]) -> list[Any]:
    events = []
    for message, item in enumerate(decoded, start):
        if type(item) is not list:
            events.append(item)
        elif len(item) > MAX_EVENTS:
            faults.append(
                Fault(message, None, "too_many_events", f"the array has more than {MAX_EVENTS} events")
            )
            sizes[message] = 0
        else:
            events += item
            sizes[message] = len(item)
    return events


def _places(sizes: Integers) -> tuple[Integers, Integers]:
    """Each event's message, and its place in that."""
    if not np.count_nonzero(in_array := sizes != NO_ARRAY):
        return np.arange(len(sizes)), sizes
    counts = np.abs(sizes)
    messages = np.repeat(np.arange(len(sizes)), counts)
    firsts = np.cumsum(counts) - counts
    return messages, np.where(in_array[messages], np.arange(len(messages)) - firsts[messages], NO_ARRAY)
