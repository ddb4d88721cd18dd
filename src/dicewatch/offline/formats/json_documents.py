"""JSON that is not a message a line, cut into its events a block at a time. Only brackets and quotes are looked at."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers
from dicewatch.events.fields import shown
from dicewatch.events.raw import Mask
from dicewatch.offline.formats.lines import SPACES, Chunk, among, bytes_of, positions_of
from dicewatch.offline.formats.source import MAX_LINE_BYTES, Source

Spans = list[tuple[int, int]]

# How many brackets stand around an event.
_ONE_AFTER_ANOTHER, _IN_AN_ARRAY, _WRAPPED = range(3)
_BETWEEN_EVENTS = SPACES + b",[]"
_FIRST_OF_JSON = re.compile(rb"^[ \t]*[\[{]", re.MULTILINE)
_OPEN_LIST = re.compile(rb"\[$|\[\s*\{[^\n]*\},$")
_BARE_NUMBERS = re.compile(rb'"([^"]*)"\s*:\s*\[[\s\[]*[0-9]')


class _Brackets(NamedTuple):
    """Those outside strings."""

    places: Integers
    opening: Mask
    depths: Integers
    """How many are open after each."""

    @classmethod
    def of(cls, text: bytes) -> Self:
        data = bytes_of(text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text)
        places = np.flatnonzero(among(b'"[]{}', data))
        quotes = data[places] == ord('"')
        places = places[~(quotes | np.logical_xor.accumulate(quotes))]
        opening = data[places] | 32 == ord("{")  # or "["
        return cls(places, opening, np.cumsum(2 * opening - 1))

    def starts(self, depth: int) -> Integers:
        return self.places.compress(self.opening & (self.depths == depth + 1))

    def stops(self, depth: int) -> Integers:
        return (self.places + np.int64(1)).compress(~self.opening & (self.depths == depth))


def depth_of_events(head: bytes, has_dice: Callable[[bytes], bool]) -> int | None:
    """For `elements`, or None if each line is a message."""
    head = head[start.start() :] if (start := _FIRST_OF_JSON.search(head)) else head
    first, _, rest = head.strip().partition(b"\n")
    first = first.rstrip()
    if first.startswith(b"["):
        return None if rest and first.endswith(b"]") else _IN_AN_ARRAY
    if not first.startswith(b"{") or (rest.lstrip().startswith(b"{") and not _OPEN_LIST.search(first)):
        return None
    brackets = _Brackets.of(head)
    if len(brackets.starts(0)) == 1 and ord("[") in bytes_of(head)[brackets.starts(1)]:
        stops = brackets.stops(0)
        is_wrapper = not has_dice(head[: stops[0]]) if len(stops) else len(brackets.starts(2)) > 1
        if is_wrapper and ord("{") in bytes_of(head)[brackets.starts(2)]:
            return _WRAPPED
        if (is_wrapper or not len(stops)) and (bare := _BARE_NUMBERS.search(head)):
            raise DicewatchError(
                f"it is one object, with bare numbers under {shown(bare[1].decode(errors='replace'))}: "
                "save that list alone, or give each throw as an event"
            )
    return None if first.endswith(b"}") else _ONE_AFTER_ANOTHER


def elements(source: Source, depth: int) -> Iterator[Chunk]:
    """Each element as one of a chunk's lines, with the number of the line that it starts on."""
    line, text = 1, b""
    for block in source.blocks():
        text += block
        brackets = _Brackets.of(text)
        if (brackets.depths < 0).any():
            raise _invalid(
                text, line, int(brackets.places[np.argmax(brackets.depths < 0)]), "nothing is open here"
            )
        stops = brackets.stops(depth)
        starts = brackets.starts(depth)[: len(stops)]
        if len(stops):
            if depth == _WRAPPED:
                spans, reopening = _wrapped(text, brackets, starts, stops)
            else:
                spans, reopening = _with_strangers(text, starts, stops), b"[" * depth
            if spans:
                yield _chunk(text, spans, line)
            line += text.count(b"\n", 0, stops[-1])
            text = reopening + text[stops[-1] :]
        if len(text) > MAX_LINE_BYTES:
            raise _invalid(
                text, line, _next_start(text, depth), f"this is not closed in {MAX_LINE_BYTES >> 20} MiB"
            )
    depths = _Brackets.of(text).depths
    if len(depths) and depths[-1]:
        raise _invalid(text, line, _next_start(text, depth), "the file ends before this is closed")
    if depth != _WRAPPED and (spans := _strangers_in(text, 0, len(text))):
        yield _chunk(text, spans, line)


def _wrapped(text: bytes, brackets: _Brackets, starts: Integers, stops: Integers) -> tuple[Spans, bytes]:
    """Those that are in an array, and the brackets that are open after the last."""
    parents = brackets.starts(1)
    around = bytes_of(text)[parents[parents.searchsorted(starts) - 1]]
    listed = around == ord("[")
    return list(zip(starts[listed].tolist(), stops[listed].tolist(), strict=True)), b"{" + around[
        -1:
    ].tobytes()


def _with_strangers(text: bytes, starts: Integers, stops: Integers) -> Spans:
    """Whatever else stands between the events is an element too, to be refused."""
    spans = list(zip(starts.tolist(), stops.tolist(), strict=True))
    gaps = list(zip([0, *stops[:-1].tolist()], starts.tolist(), strict=True))
    if not b"".join([text[start:stop] for start, stop in gaps]).translate(None, _BETWEEN_EVENTS):
        return spans
    return sorted(spans + [span for gap in gaps for span in _strangers_in(text, *gap)])


def _strangers_in(text: bytes, start: int, stop: int) -> Spans:
    gap = text[start:stop]
    content = gap.strip(_BETWEEN_EVENTS)
    start += len(gap) - len(gap.lstrip(_BETWEEN_EVENTS))
    return [(start, start + len(content))] if content else []


def _chunk(text: bytes, spans: Spans, first_line: int) -> Chunk:
    starts, stops = np.array(spans, np.int64).T
    lines = b"\n".join([text[start:stop] for start, stop in spans]) + b"\n"
    numbers = first_line + np.asarray(positions_of("\n", text).searchsorted(starts))
    return Chunk(lines, np.append(0, np.cumsum(stops - starts + 1)), numbers)


def _next_start(text: bytes, depth: int) -> int:
    return int(next(iter(_Brackets.of(text).starts(depth)), len(text.rstrip())))


def _invalid(text: bytes, first_line: int, place: int, reason: str) -> DicewatchError:
    line = first_line + text.count(b"\n", 0, place)
    return DicewatchError(f"line {line}: not valid JSON: {reason}")
