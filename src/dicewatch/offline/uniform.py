"""The fast path for text that a program wrote: lines that differ only in their values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicewatch.events.columns import Bytes, Integers, Ragged
from dicewatch.markov.borrowing import borrowing
from dicewatch.offline.arrow import Column, Mask
from dicewatch.offline.lines import Chunk, bytes_of

_MOST_DIGITS = 15
NUMBER = re.compile(rb"0|[1-9][0-9]{0,%d}" % (_MOST_DIGITS - 1))

FEWEST_LINES = 4000  # more than any file whose kernels are interpreted
_MOST_VALUES = 24
_LONGEST_LINE = 4096  # far below any limit on a message
_ZERO, _ONE, _TEN = np.uint64(0), np.uint64(1), np.uint64(10)  # unsigned indexes need no check of sign
_DIGIT_ZERO = np.uint64(ord("0"))


class Form(NamedTuple):
    glue: Sequence[bytes]
    """What stands before each value, and after the last up to the next line."""
    numeric: Sequence[bool]
    """By value: a NUMBER, or else text."""
    reserved: bytes
    """Text is printable ASCII without these."""


def read_uniform(chunk: Chunk, form: Form) -> list[Column] | None:
    """A column a value. None unless every line has the form, and there are enough of them to gain by it."""
    if chunk.n_lines < FEWEST_LINES or len(form.numeric) > _MOST_VALUES:
        return None
    allowed = np.zeros(256, bool)
    allowed[ord(" ") : ord("~") + 1] = True
    allowed[list(form.reserved)] = False
    glue, numeric = Ragged.of_bytes(form.glue), np.array(form.numeric)
    numbers = np.empty((numeric.sum(), chunk.n_lines), np.int64)
    offsets = np.zeros(((~numeric).sum(), chunk.n_lines + 1), np.int32)
    texts = np.empty((len(offsets), len(chunk.text)), np.uint8)
    if not _split(bytes_of(chunk.text), glue.data, glue.offsets, numeric, allowed, numbers, offsets, texts):
        return None
    number_columns = (
        pa.Array.from_buffers(pa.int64(), chunk.n_lines, [None, pa.py_buffer(row)]) for row in numbers
    )
    text_columns = (
        pa.StringArray.from_buffers(chunk.n_lines, pa.py_buffer(ends), pa.py_buffer(text[: ends[-1]]))
        for ends, text in zip(offsets, texts, strict=True)
    )
    return [next(number_columns if is_number else text_columns) for is_number in form.numeric]


@borrowing
def _split(
    lines: Bytes,
    glue: Bytes,
    glue_offsets: Integers,
    numeric: Mask,
    allowed: Mask,
    numbers: Integers,
    offsets: NDArray[np.int32],
    texts: Bytes,
) -> bool:
    """A line feed ends `lines` and the glue, and matches nothing else. So no read passes the end."""
    at = _ZERO
    for line in range(numbers.shape[1]):
        line_start = at
        number_column = text_column = _ZERO
        for value in range(len(numeric) + 1):
            expected, stop = np.uint64(glue_offsets[value]), np.uint64(glue_offsets[value + 1])
            while expected < stop:
                if lines[at] != glue[expected]:
                    return False
                at += _ONE
                expected += _ONE
            if value == len(numeric):
                break
            if numeric[value]:
                first, number = at, _ZERO
                while np.uint64(lines[at]) - _DIGIT_ZERO < _TEN:
                    number = number * _TEN + np.uint64(lines[at]) - _DIGIT_ZERO
                    at += _ONE
                length = np.int64(at - first)
                if length == 0 or length > _MOST_DIGITS or (length > 1 and lines[first] == _DIGIT_ZERO):
                    return False
                numbers[number_column, line] = number
                number_column += _ONE
            else:
                end = np.uint64(offsets[text_column, line])
                while allowed[lines[at]]:
                    texts[text_column, end] = lines[at]
                    end += _ONE
                    at += _ONE
                offsets[text_column, line + 1] = end
                text_column += _ONE
        if np.int64(at - line_start) > _LONGEST_LINE:
            return False
    return True
