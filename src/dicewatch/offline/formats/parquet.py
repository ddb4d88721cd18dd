"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Integers
from dicewatch.offline.formats.cells import read_cells
from dicewatch.offline.formats.header import find_header
from dicewatch.offline.formats.parsed import BATCH_ROWS, Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import CHUNK_BYTES, Source
from dicewatch.printable import printable


def parquet_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    try:
        file = pyarrow.parquet.ParquetFile(source.rewind(), buffer_size=CHUNK_BYTES, pre_buffer=False)
        parents = {
            name: field.name
            for field in file.schema_arrow
            for name in _flattened(pa.schema([field]).empty_table()).column_names
        }
        names = _flattened(file.schema_arrow.empty_table()).column_names
        _, header = find_header([names], options.dialect)
        wanted = {field: names[column] for field, column in header.items()}
        first_row = 1
        for rows in file.iter_batches(
            BATCH_ROWS, columns=[*{parents[n] for n in wanted.values()}], use_threads=False
        ):
            table = _flattened(pa.table(rows))
            columns = {field: table[name] for field, name in wanted.items()}
            yield partial(_read_rows, columns, first_row + np.arange(len(rows)), options)
            first_row += len(rows)
    except pa.ArrowException as error:
        raise DicewatchError(f"cannot be read as Parquet: {printable(str(error))}") from None


def _flattened(table: Any) -> Any:
    """A struct's fields become columns, named by their dotted paths."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _read_rows(columns: dict[str, Any], rows: Integers, options: ReadOptions) -> ParsedRows:
    for field, column in columns.items():
        is_throw = field in ("face", "faces") and hasattr(column.type, "value_field")
        if pa.types.is_nested(column.type.value_type if is_throw else column.type):
            raise DicewatchError(f"{options.dialect.name(field)} cannot be a {printable(str(column.type))}")
    try:
        return read_cells(columns, rows, options)
    except (pa.ArrowException, OverflowError) as error:
        raise DicewatchError(f"a column cannot be read: {printable(str(error))}") from None
