"""Rows of text cells in Python lists: a workbook's, and those of a CSV file that Arrow cannot take."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dicewatch.events.columns import Integers
from dicewatch.offline.formats.arrow import Column
from dicewatch.offline.formats.cells import read_cells
from dicewatch.offline.formats.header import Header
from dicewatch.offline.formats.parsed import BadRow, ParsedRows, ReadOptions

Record = tuple[int, Sequence[str]]
"""A row's first line and its cells."""

NOT_UTF8 = "is not UTF-8 text: name the file's encoding, as in --encoding cp1252 or --encoding utf-16"
_MAY_BE_LEFT_OFF = ("void", "seq")


def columns_of(
    records: Iterable[Record], header: Header, width: int
) -> tuple[dict[str, Column], Integers, list[BadRow]]:
    """The columns and lines of the rows that fit a header of `width` cells. Blank rows are skipped."""
    needed = 1 + max(column for field, column in header.items() if field not in _MAY_BE_LEFT_OFF)
    rows, lines, bad_rows = [], [], []
    for line, cells in records:
        if not "".join(cells).strip():
            continue
        if len(cells) < needed or "".join(cells[width:]).strip():
            bad_rows.append(BadRow(line, f"the header has {width} cells, and this row has {len(cells)}"))
            continue
        row = [cells[column].strip() if column < len(cells) else "" for column in header.values()]
        try:
            "".join(row).encode()
        except UnicodeError:
            bad_rows.append(BadRow(line, NOT_UTF8))
            continue
        rows.append(row)
        lines.append(line)
    columns = {field: pa.array([row[i] for row in rows], pa.string()) for i, field in enumerate(header)}
    return columns, np.array(lines, np.int64), bad_rows


def read_records(records: Iterable[Record], header: Header, width: int, options: ReadOptions) -> ParsedRows:
    columns, lines, misfits = columns_of(records, header, width)
    batch = read_cells(columns, lines, options)
    return replace(batch, bad_rows=sorted(misfits + batch.bad_rows))
