"""Arrow columns as raw ones."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from dicewatch.events.columns import Integers, Ragged
from dicewatch.events.raw import Mask, RawColumn
from dicewatch.events.values import FLOAT, INTEGER, NULL, TEXT

type Column = Any


def plain(column: Column) -> Column:
    """One array, with one type for all text and no dictionary. Bytes are text if they are UTF-8."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if column.type in (pa.null(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary()):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.string())
    return column


def is_text(column: Column) -> bool:
    return bool(column.type == pa.string())


def mask_of(flags: Column) -> Mask:
    """A null is False."""
    mask: Mask = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def integers_of(column: Column) -> Integers:
    """A null is 0."""
    column = column.cast(pa.int64())
    return np.array((column.fill_null(0) if column.null_count else column).to_numpy())


def bytes_in(texts: Column) -> np.ndarray:
    """Those of all the texts, and perhaps more. To look there is much faster than to match each text."""
    return np.frombuffer(texts.buffers()[2] or b"", np.uint8)


def raw_of(column: Column) -> RawColumn:
    """Empty text and NaN are null."""

    def raw(given: Mask, kind: int, **parts: Any) -> RawColumn:
        kinds = np.where(given, np.uint8(kind), np.uint8(NULL))
        return RawColumn(kinds, lambda row: column[row].as_py(), **parts)

    if is_text(column):
        texts = _ragged_of(column)
        return raw(texts.lengths() > 0, TEXT, texts=texts)
    if pa.types.is_floating(column.type):
        floats = np.array(column.cast(pa.float64()).to_numpy(zero_copy_only=False))
        return raw(~np.isnan(floats), FLOAT, floats=floats)
    if pa.types.is_integer(column.type):
        with suppress(pa.ArrowInvalid):
            return raw(mask_of(column.is_valid()), INTEGER, integers=integers_of(column))
    return RawColumn.of([python_value(value) for value in column.to_pylist()])


def python_value(value: Any) -> Any:
    """As JSON would hold it: a decimal, say, as text."""
    if value is None or value != value or value == "":
        return None
    return value if isinstance(value, str | int | float) else str(value)


def by_distinct[Value](column: Column, rule: Callable[[Any], Value]) -> tuple[list[Value], Integers]:
    """The rule's result for each distinct value, and each row's index into them."""
    is_extension = isinstance(column.type, pa.BaseExtensionType)
    encoded = (column.storage if is_extension else column).dictionary_encode(null_encoding="encode")
    distinct = column.type.wrap_array(encoded.dictionary) if is_extension else encoded.dictionary
    return list(map(rule, distinct.to_pylist())), integers_of(encoded.indices)


def _ragged_of(texts: Column) -> Ragged:
    """A null is empty. Copies, because Arrow's buffers are read-only."""
    if not len(texts):
        return Ragged.of_bytes([])
    texts = texts.fill_null("") if texts.null_count else texts
    bounds = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset).astype(np.int64)
    content = bytes_in(texts)[bounds[0] : bounds[-1]].copy()
    bounds -= bounds[0]
    return Ragged(content, bounds)
