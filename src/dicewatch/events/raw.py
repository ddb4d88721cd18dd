"""What a decoder yields: for each field a column of values as the feed wrote them, not yet judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dicewatch.events.columns import Bytes, Integers, Ragged
from dicewatch.events.fields import FieldError
from dicewatch.events.values import BOOLEAN, FLOAT, INSTANT, INTEGER, LIST, NULL, TEXT, Values, packed

Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]
Refusals = dict[int, FieldError]
"""By row."""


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
    items: RawColumn | None = None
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
    def of(cls, values: list[Any], *, lists: bool = False) -> Self:
        """From such values as JSON can hold."""
        return cls.of_values(Values.joined([packed(values)], len(values)), lists=lists)

    @classmethod
    def of_values(cls, values: Values, *, lists: bool = False) -> Self:
        """The items of lists are taken apart only if `lists`."""
        kinds, numbers, contents, seen = values.heads()

        def numbers_of(*wanted: int) -> Integers | None:
            bits = sum(1 << kind for kind in wanted)
            if not seen & bits:
                return None
            others_have_none = seen & ~bits < 2 << NULL
            return numbers if others_have_none else numbers * (np.int16(bits) >> kinds & 1)

        column = cls(kinds, values.value, numbers_of(INTEGER, BOOLEAN))
        if (float_bits := numbers_of(FLOAT)) is not None:
            column.floats = float_bits.view(np.float64)
        if (sizes := numbers_of(TEXT)) is not None:
            column.texts = Ragged.of_spans(values.data, contents, sizes)
        if lists and (lengths := numbers_of(LIST)) is not None:
            column.items, column.lengths = cls.of_values(values.items(contents, lengths)), lengths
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
