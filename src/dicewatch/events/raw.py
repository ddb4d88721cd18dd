"""What a decoder yields: for each field a column of values as the feed wrote them, not yet judged."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress, repeat
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from dicewatch.events.columns import Bytes, Integers, Ragged
from dicewatch.events.fields import FieldError

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Refusals = dict[int, FieldError]
"""By row."""

# The kinds of value. An instant is Unix milliseconds, from a format that has a type for times.
ABSENT, NULL, INTEGER, FLOAT, TEXT, BOOLEAN, LIST, INSTANT, OTHER = range(9)

_KIND_OF_TYPE = {
    type(...): ABSENT, type(None): NULL, int: INTEGER, float: FLOAT, str: TEXT, bool: BOOLEAN, list: LIST,
}  # fmt: skip
_pack = msgspec.msgpack.Encoder(enc_hook=lambda absent: None if absent is ... else "").encode
# MessagePack writes a small number as itself, and a list of up to 15 as a mark plus its length, then its items.
_SMALL, _SHORT_LIST, _NIL = 0x80, 0x90, 0xC0


@dataclass(slots=True)
class RawColumn:
    """Each part has an entry for every row, zero or empty in a row of another kind. None if no row needs it."""

    kinds: Bytes
    value: Callable[[int], object]
    """One row's, as Python would hold it."""
    integers: Integers | None = None
    """Booleans and instants too."""
    floats: Floats | None = None
    texts: Ragged | None = None
    items: "RawColumn | None" = None
    """Those of all the lists, end to end."""
    lengths: Integers | None = None
    """Of the lists."""

    def __len__(self) -> int:
        return len(self.kinds)

    def given(self) -> Mask:
        return self.kinds > NULL

    def with_instants(self, times: Integers, rows: Mask) -> Self:
        """With these rows' values known as times."""
        others = 0 if self.integers is None else self.integers
        kinds = np.where(rows, np.uint8(INSTANT), self.kinds)
        texts = self.texts and Ragged.of_lengths(
            self.texts.data[np.repeat(~rows, self.texts.lengths())], self.texts.lengths() * ~rows
        )
        return type(self)(kinds, self.value, np.where(rows, times, others), self.floats, texts)

    @classmethod
    def of(cls, values: list[Any], *, lists: bool = False) -> "RawColumn":
        """An absent value is `...`. The items of lists are taken apart only if `lists`.

        A column of one kind, as most are, is converted whole by one call that runs in C.
        """
        first = values[0] if values else ...

        def all_of(kind: int, **parts: Any) -> RawColumn:
            return cls(np.full(len(values), kind, np.uint8), values.__getitem__, **parts)

        if first is ... or first is None:
            if values.count(first) == len(values):
                return all_of(_KIND_OF_TYPE[type(first)])
        elif type(first) is str:
            with suppress(TypeError):
                return all_of(TEXT, texts=Ragged.of_texts(values))
        elif type(first) is int:
            small = _message_packed(values) if 0 <= first < _SMALL else None
            if small is not None and not np.count_nonzero(small >= _SMALL):
                return all_of(INTEGER, integers=small.astype(np.int64))
            with suppress(struct.error):
                integers = _packed(values, np.int64)
                if bool not in {type(values[row]) for row in rows_where(integers <= 1)}:
                    return all_of(INTEGER, integers=integers)
        return (cls._of_short_lists(values) if lists else None) or cls._of_any(values, lists)

    @classmethod
    def _of_short_lists(cls, values: list[Any]) -> Self | None:
        """None unless each value is missing or a short list of small numbers, as a throw is."""
        if (data := _message_packed(values)) is None:
            return None
        is_number = data < _SMALL
        places = (~is_number).nonzero()[0]
        marks = data[places]
        lengths = np.append(places[1:], len(data))[: len(places)] - places - 1
        listed = marks == _SHORT_LIST + lengths
        if (
            len(places) != len(values)
            or not ((listed & (lengths < 16)) | (marks == _NIL) & (lengths == 0)).all()
        ):
            return None
        numbers = data[is_number].astype(np.int64)
        if len(numbers) != lengths.sum():
            return None
        items = cls(np.full(len(numbers), INTEGER, np.uint8), numbers.item, numbers)
        kinds = np.where(listed, np.uint8(LIST), np.uint8(NULL))
        return cls(kinds, values.__getitem__, items=items, lengths=lengths)

    @classmethod
    def _of_any(cls, values: list[Any], lists: bool) -> Self:
        kinds = np.frombuffer(bytearray(map(_KIND_OF_TYPE.get, map(type, values), repeat(OTHER))), np.uint8)
        column = cls(kinds, values.__getitem__)

        def those(wanted: Mask) -> list[Any]:
            return list(compress(values, wanted.tobytes()))

        def spread(part: NDArray[Any], wanted: Mask) -> NDArray[Any]:
            whole = np.zeros(len(values), part.dtype)
            whole[wanted] = part
            return whole

        if (wanted := (kinds == INTEGER) | (kinds == BOOLEAN)).any():
            try:
                column.integers = spread(_packed(those(wanted), np.int64), wanted)
            except struct.error:
                kinds[[row for row in rows_where(wanted) if abs(values[row]) >= 2**63]] = OTHER
                wanted &= kinds != OTHER
                column.integers = spread(_packed(those(wanted), np.int64), wanted)
        if (wanted := kinds == FLOAT).any():
            column.floats = spread(_packed(those(wanted), np.float64), wanted)
        if (wanted := kinds == TEXT).any():
            texts = Ragged.of_texts(those(wanted))
            column.texts = Ragged.of_lengths(texts.data, spread(texts.lengths(), wanted))
        if lists and (wanted := kinds == LIST).any():
            listed = those(wanted)
            column.lengths = spread(np.fromiter(map(len, listed), np.int64, len(listed)), wanted)
            column.items = cls.of(list(chain.from_iterable(listed)))
        return column


class Coded(NamedTuple):
    """A column as its distinct values, and each row's index into them. Each is judged once."""

    distinct: RawColumn
    codes: Integers


def rows_where(mask: Mask) -> list[int]:
    rows: list[int] = mask.nonzero()[0].tolist()
    return rows


def settle_rest(
    column: RawColumn, results: NDArray[Any], settled: Mask, rule: Callable[[object], object]
) -> Refusals:
    """Put the rule's result in each row that has a value and is not settled."""
    refusals: Refusals = {}
    if np.count_nonzero(settled) < len(settled):
        for row in rows_where(column.given() & ~settled):
            try:
                results[row] = rule(column.value(row))
            except FieldError as error:
                refusals[row] = error.with_traceback(None)
    return refusals


def _message_packed(values: list[Any]) -> Bytes | None:
    """The quickest way from small numbers to bytes that also tells `true` from 1."""
    try:
        return np.frombuffer(_pack(values), np.uint8)[
            1 if len(values) < 16 else 3 if len(values) < 2**16 else 5 :
        ]
    except (OverflowError, RecursionError):
        return None


def _packed(numbers: Sequence[Any], kind: type[np.generic]) -> NDArray[Any]:
    array = np.empty(len(numbers), kind)
    struct.Struct(f"{len(numbers)}{array.dtype.char}").pack_into(array.data, 0, *numbers)
    return array
