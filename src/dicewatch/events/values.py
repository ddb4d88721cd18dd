"""Decoded values of any type, held as MessagePack, so that kernels can take them apart.

Making columns of Python objects costs more than parsing JSON does, and holds the interpreter's lock. msgspec packs
them in one call, while they are still in the processor's cache. Only its own output is ever read here.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.events.columns import Bytes, Integers, Ragged

# The kinds of value. An instant is Unix milliseconds, from a format that has a type for times.
ABSENT, NULL, INTEGER, FLOAT, TEXT, BOOLEAN, LIST, INSTANT, OTHER = range(9)
NOWHERE = -1
"""The place of a value that is absent."""

_MAP, _HUGE = OTHER + 1, OTHER + 2  # JSON has no bytes, so those hold an integer of over 64 bits
_DEEPEST = 40
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder().decode


def _marks() -> Integers:
    """By a value's first byte: its kind, the number that the byte holds, and how many bytes of number follow."""
    marks = np.zeros((256, 3), np.int64)
    for first, count, kind in ((0, 128, INTEGER), (0x80, 16, _MAP), (0x90, 16, LIST), (0xA0, 32, TEXT)):
        marks[first : first + count, :2] = [(kind, number) for number in range(count)]
    marks[0xE0:, :2] = [(INTEGER, number) for number in range(-32, 0)]
    marks[[0xC0, 0xC2, 0xC3], :2] = (NULL, 0), (BOOLEAN, 0), (BOOLEAN, 1)
    for first, kind, widths in (
        (0xC4, _HUGE, (1, 2, 4)),
        (0xCB, FLOAT, (8,)),
        (0xCC, INTEGER, (1, 2, 4, 8) * 2),
        (0xD9, TEXT, (1, 2, 4)),
        (0xDC, LIST, (2, 4)),
        (0xDE, _MAP, (2, 4)),
    ):
        marks[first : first + len(widths), ::2] = [(kind, width) for width in widths]
    return marks


_MARKS = _marks()
_UINT64, _INT8, _INT64 = 0xCF, 0xD0, 0xD3


def packed(items: list[Any]) -> memoryview:
    """One after another. They may hold only what JSON can."""
    try:
        data = _encode(items)
    except OverflowError, RecursionError:
        data = _encode(_packable(items, _DEEPEST))
    return memoryview(data)[1 if len(items) < 16 else 3 if len(items) < 2**16 else 5 :]


def _packable(value: Any, depth: int) -> Any:
    """No field lies as deep as what this leaves out."""
    if isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        value = {key: inner for key, inner in fields if inner is not msgspec.UNSET}
    if isinstance(value, dict):
        return {key: _packable(inner, depth - 1) for key, inner in value.items() if depth}
    if isinstance(value, list):
        return [_packable(inner, depth - 1) for inner in value if depth]
    is_huge = isinstance(value, int) and not -(2**63) <= value < 2**63
    return value.to_bytes(value.bit_length() // 8 + 1, signed=True) if is_huge else value


class Heads(NamedTuple):
    kinds: Bytes
    numbers: Integers
    """An integer, a float's bits, or the length of a text or a list."""
    contents: Integers
    """The places at which texts and items begin."""
    kinds_seen: int
    """A bit for each."""


class Values(NamedTuple):
    data: Bytes
    places: Integers

    @classmethod
    def joined(cls, pieces: Iterable[memoryview], count: int) -> Self:
        """From `packed` pieces that have that many in all."""
        data = np.frombuffer(bytearray().join(pieces), np.uint8)
        return cls(data, np.empty(0, np.int64)).items(np.zeros(1, np.int64), np.array([count]))

    def items(self, firsts: Integers, lengths: Integers) -> Self:
        """Of the lists with these contents, end to end."""
        places = np.empty(lengths.sum(), np.int64)
        _find_items(self.data, firsts, lengths, places)
        return type(self)(self.data, places)

    def members(self, keys: Ragged) -> list[Self]:
        """For each key, what the structs have under it. These are their fields, in order. Inside a null is null."""
        places = np.full((len(keys), len(self.places)), NOWHERE)
        _find_members(self.data, self.places, keys.data, keys.offsets, places)
        return [type(self)(self.data, row) for row in places]

    def heads(self) -> Heads:
        kinds = np.empty(len(self.places), np.uint8)
        numbers, contents = np.empty((2, len(kinds)), np.int64)
        return Heads(kinds, numbers, contents, _read_heads(*self, kinds, numbers, contents))

    def each(self) -> Ragged:
        """For `unpacked`."""
        sizes = np.empty(len(self.places), np.int64)
        _measure(*self, sizes)
        return Ragged.of_spans(self.data, self.places, sizes)

    def value(self, row: int) -> object:
        place = self.places.item(row)
        return unpacked(self.data.data[place : _skip(self.data, place)] if place != NOWHERE else b"")


def unpacked(data: bytes | memoryview) -> object:
    """`...` if it is absent. A list or an object comes empty: it may be nested too deeply to print."""
    if not data:
        return ...
    if (kind := _MARKS[data[0], 0]) in (LIST, _MAP):
        return [] if kind == LIST else {}
    return int.from_bytes(_decode(data), signed=True) if kind == _HUGE else _decode(data)


@borrowing
def _head(data: Bytes, at: int) -> tuple[int, int, int]:
    """The kind, the number, and the place after them."""
    mark = int(data[np.uint64(at)]) + 0
    # These branches are foreseen, so the processor reads on without waiting for the table.
    if mark < 0x80:
        return INTEGER, mark, at + 1
    if 0xA0 <= mark < 0xC0:
        return TEXT, mark - 0xA0, at + 1
    kind, number, width = int(_MARKS[mark, 0]), int(_MARKS[mark, 1]), int(_MARKS[mark, 2])
    if width:
        number += int(data[np.uint64(at + 1)])
        if number >= 128 and (width == 8 or _INT8 <= mark <= _INT64):
            number, kind = number - 256, OTHER if mark == _UINT64 else kind
        for byte in range(2, width + 1):
            number = 256 * number + int(data[np.uint64(at + byte)])
    return kind, number, at + 1 + width


@borrowing
def _skip(data: Bytes, at: int) -> int:
    left = 1
    while left:
        kind, number, at = _head(data, at)
        left -= 1
        if kind == TEXT or kind == _HUGE:  # noqa: SIM109 (numba would make a loop of `in`)
            at += number
        elif kind == LIST or kind == _MAP:  # noqa: SIM109
            left += number if kind == LIST else 2 * number
    return at


@borrowing
def _find_items(data: Bytes, firsts: Integers, lengths: Integers, places: Integers) -> None:
    item = 0
    for row in range(len(firsts)):
        at = int(firsts[row])
        for _ in range(lengths[row]):
            places[item], item, at = at, item + 1, _skip(data, at)


@borrowing
def _find_members(
    data: Bytes, structs: Integers, keys: Bytes, key_offsets: Integers, places: Integers
) -> None:
    for row in range(len(structs)):
        kind, count, at = _head(data, int(structs[row])) if structs[row] != NOWHERE else (ABSENT, 0, 0)
        for key in range(len(places) if kind == NULL else 0):
            places[key, row] = structs[row]
        key = 0
        for _ in range(count if kind == _MAP else 0):
            kind, length, at = _head(data, at)
            while not _is_key(data, at, length, keys, key_offsets, key):
                key += 1
            places[key, row], key, at = at + length, key + 1, _skip(data, at + length)


@borrowing
def _is_key(data: Bytes, at: int, length: int, keys: Bytes, key_offsets: Integers, key: int) -> bool:
    start, same = int(key_offsets[key]), 0
    if key_offsets[key + 1] - start != length:
        return False
    while same < length and data[np.uint64(at + same)] == keys[np.uint64(start + same)]:
        same += 1
    return same == length


@borrowing
def _read_heads(data: Bytes, places: Integers, kinds: Bytes, numbers: Integers, contents: Integers) -> int:
    seen = 0
    for row in range(len(places)):
        kind, number, at = _head(data, int(places[row])) if places[row] != NOWHERE else (ABSENT, 0, 0)
        kinds[row], numbers[row], contents[row] = min(kind, OTHER), number, at
        seen |= 1 << min(kind, OTHER)
    return seen


@borrowing
def _measure(data: Bytes, places: Integers, sizes: Integers) -> None:
    for row in range(len(places)):
        sizes[row] = _skip(data, int(places[row])) - places[row] if places[row] != NOWHERE else 0
