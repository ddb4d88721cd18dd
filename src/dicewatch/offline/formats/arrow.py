"""Arrow columns as numpy ones, with a rule in Python run once per distinct value."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.fields import FieldError

Column: TypeAlias = Any
Mask = NDArray[np.bool_]
Reasons = dict[int, str]
"""Why rows, counted from 0, cannot be read."""
Value = TypeVar("Value")


def plain(column: Column) -> Column:
    """One array, with one type for all text and no dictionary."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.null(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        return column.cast(pa.string())
    return column


def is_text(column: Column) -> bool:
    return bool(column.type == pa.string())


def mask_of(flags: Column) -> Mask:
    """A null is False."""
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def integers_of(column: Column, null: int = 0) -> Integers:
    column = column.cast(pa.int64())
    return np.array((column.fill_null(null) if column.null_count else column).to_numpy())


def ragged_of(texts: Column) -> Ragged:
    """A null is empty. Copies, because Arrow's buffers are read-only."""
    if not len(texts):
        return Ragged.of_bytes([])
    _, offsets, data = (texts := texts.fill_null("") if texts.null_count else texts).buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
    content = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]].copy()
    bounds -= bounds[0]
    return Ragged(content, bounds)


def whole_numbers(column: Column) -> tuple[Integers, Mask]:
    """The values that are plainly whole numbers, and which those are."""
    if pa.types.is_signed_integer(column.type):
        return integers_of(column), mask_of(column.is_valid())
    if not is_text(column):
        return np.zeros(len(column), np.int64), np.zeros(len(column), bool)
    digits = pc.and_(
        pc.ascii_is_decimal(column), pc.less(pc.binary_length(column), pa.scalar(19, pa.int32()))
    )
    settled = mask_of(digits)
    if not settled.any():
        return np.zeros(len(column), np.int64), settled
    return integers_of(column if settled.all() else pc.if_else(digits, column, "0")), settled


def by_distinct(
    column: Column, rule: Callable[[Any], Value], instead: Value
) -> tuple[list[Value], Integers, Reasons]:
    """The rule's results, each row's index into them, and its refusals. Those rows get `instead`."""
    encoded = column.dictionary_encode(null_encoding="encode")
    results: list[Value] = []
    refusals: Reasons = {}
    for value in encoded.dictionary.to_pylist():
        try:
            results.append(rule(value))
        except FieldError as error:
            refusals[len(results)] = str(error)
            results.append(instead)
    indices = integers_of(encoded.indices)
    rows = np.flatnonzero(np.isin(indices, list(refusals))).tolist() if refusals else []
    return results, indices, {row: refusals[indices[row]] for row in rows}


def settle_rest(
    column: Column, values: Integers, settled: Mask, rule: Callable[[Any], int], empty: int
) -> Reasons:
    """Fill in by the rule what is not settled yet."""
    if settled.all():
        return {}
    rows = np.flatnonzero(~settled)
    results, indices, reasons = by_distinct(
        column.take(rows), lambda value: empty if value in (None, "") else rule(value), empty
    )
    values[rows] = np.array(results, np.int64)[indices]
    return {int(rows[row]): reason for row, reason in reasons.items()}
