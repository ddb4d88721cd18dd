"""The whole numbers in a raw column, however they are written."""

import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.events.columns import Bytes, Integers
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.values import FLOAT, INTEGER

_ZERO = ord("0")
_ROOM_FOR_A_DIGIT = 2**63 // 10


def plain_whole_numbers(column: RawColumn) -> tuple[Integers, Mask]:
    """A new array of the values that are plainly whole numbers, and which rows those are."""
    numbers = np.zeros(len(column), np.int64) if column.integers is None else column.integers.copy()
    settled = column.kinds == INTEGER
    if column.floats is not None:
        whole = (column.kinds == FLOAT) & (np.abs(column.floats) < 2**53)
        whole &= column.floats == np.floor(column.floats)
        numbers[whole] = column.floats[whole]
        settled |= whole
    if column.texts is not None:
        _read_digits(column.texts.data, column.texts.offsets, numbers, settled)
    return numbers, settled


@borrowing
def _read_digits(data: Bytes, offsets: Integers, numbers: Integers, settled: Mask) -> None:
    for row in range(len(numbers)):
        start, stop = int(offsets[row]), int(offsets[row + 1])
        number = digits_at(data, start, stop) if 0 < stop - start < 20 else -1
        if number >= 0:
            numbers[row], settled[row] = number, True


@borrowing
def digits_at(data: Bytes, start: int, stop: int) -> int:
    """Their number, or -1 if they are not all digits or it is too large."""
    number = 0
    for at in range(start, stop):
        digit = int(data[np.uint64(at)]) - _ZERO
        if not 0 <= digit <= 9 or number >= _ROOM_FOR_A_DIGIT:
            return -1
        number = 10 * number + digit
    return number
