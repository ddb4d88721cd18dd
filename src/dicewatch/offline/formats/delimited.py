"""CSV and its kin. Arrow reads a chunk whose rows are its lines, and the `csv` module any other."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dicewatch.errors import DicewatchError
from dicewatch.events.fields import Dialect
from dicewatch.offline.formats.arrow import Column, plain
from dicewatch.offline.formats.cells import read_cells
from dicewatch.offline.formats.header import MAX_ROWS_ABOVE_HEADER, Header, find_header
from dicewatch.offline.formats.lines import Chunk, numbered, positions_of
from dicewatch.offline.formats.parsed import Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.records import NOT_UTF8, Record, columns_of, read_records
from dicewatch.offline.formats.source import Source

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class CsvShape:
    separator: str
    header: Header
    width: int
    header_lines: int
    """The header's own and those above it."""


def delimited_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    layout = _find_layout(source.head, options.dialect)
    for chunk in numbered(source.chunks(_last_row_end)):
        skipped = min(max(layout.header_lines + 1 - chunk.first_line, 0), chunk.n_lines)
        if skipped < chunk.n_lines:
            yield partial(_read_chunk, chunk.without(skipped) if skipped else chunk, layout, options)


def _find_layout(head: bytes, dialect: Dialect) -> CsvShape:
    """The separator is the one that makes a header of one of the first rows."""
    if b"\0" in head[: head.find(b"\n") + 2]:
        raise DicewatchError(f"it {NOT_UTF8}")
    lines = _lines_of(head)[: MAX_ROWS_ABOVE_HEADER + 1]
    candidates = [
        (first_line, last_line, separator, cells)
        for separator in _SEPARATORS
        for first_line, last_line, cells in _split(lines, separator)
    ]
    candidates.sort(key=lambda candidate: (candidate[0], -len(candidate[3])))
    rows = [cells for *_, cells in candidates]
    index, header = find_header(rows, dialect)
    _, last_line, separator, cells = candidates[index]
    return CsvShape(separator, header, len(cells), last_line)


def _last_row_end(text: bytes) -> int:
    """The last line feed outside quotes or, after a stray quote, simply the last."""
    if b'"' in text:
        ends = positions_of("\n", text)
        outside = ends[np.searchsorted(positions_of('"', text), ends) % 2 == 0]
        if len(outside):
            return int(outside[-1])
    return text.rfind(b"\n")


def _read_chunk(chunk: Chunk, layout: CsvShape, options: ReadOptions) -> ParsedRows:
    odd_lines: list[int] = []
    table = _parse(chunk, layout, odd_lines)
    if table is None:
        rows = _split(_lines_of(chunk.text), layout.separator)
        records = ((chunk.first_line + first_line - 1, cells) for first_line, _, cells in rows)
        return read_records(records, layout.header, layout.width, options)

    lines = chunk.first_line + np.delete(np.arange(chunk.n_lines), odd_lines)
    columns = {field: _trimmed(table[str(column)]) for field, column in layout.header.items()}
    odd_records = (_record_at(chunk, index, layout) for index in odd_lines)
    mended, mended_lines, misfits = columns_of(odd_records, layout.header, layout.width)
    if len(mended_lines):
        lines = np.concatenate((lines, mended_lines))
        order = np.argsort(lines, kind="stable")
        lines = lines[order]
        columns = {
            field: pa.chunked_array([column, mended[field]]).take(order) for field, column in columns.items()
        }
    batch = read_cells(columns, lines, options)
    filler = f' \t\r\n"{layout.separator}'.encode()
    bad_rows = [bad for bad in batch.bad_rows if chunk.line(bad.line - chunk.first_line).strip(filler)]
    return ParsedRows(batch.events, sorted(bad_rows + misfits))


def _parse(chunk: Chunk, layout: CsvShape, odd_lines: list[int]) -> Any:
    """A row a line, but for those of another width, which go into `odd_lines`. None if that cannot be."""
    if b'"' in chunk.text and f'{layout.separator} "'.encode() in chunk.text:
        return None  # Arrow would keep these quotes as part of the cell

    def set_aside(row: Any) -> str:
        odd_lines.append(row.number - 1)
        return "skip"

    wanted = [str(column) for column in layout.header.values()]
    try:
        if not chunk.text.isascii():
            chunk.text.decode()  # Arrow cannot hand over an odd line that is not UTF-8
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk.text),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(chunk.text) + 1,
                column_names=[str(column) for column in range(layout.width)],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    return table if len(table) + len(odd_lines) == chunk.n_lines else None


def _trimmed(column: Column) -> Column:
    """Looking for a byte that could be a space is much faster than trimming."""
    column = plain(column)
    content = np.frombuffer(column.buffers()[2] or b"", np.int8)  # past ASCII, bytes are negative
    return pc.utf8_trim_whitespace(column) if content.min(initial=127) <= ord(" ") else column


def _record_at(chunk: Chunk, index: int, layout: CsvShape) -> Record:
    return chunk.first_line + index, _cells_of(chunk.line(index).decode(), layout.separator)


def _lines_of(text: bytes) -> list[str]:
    return [line + "\n" for line in text.decode(errors="surrogateescape").removesuffix("\n").split("\n")]


def _split(lines: list[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first and last line, from 1, and its cells. A quote left open costs only its own line."""
    done = 0
    while done < len(lines):
        start = done
        rest = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield done + 1, start + reader.line_num, cells
                done = start + reader.line_num
        except csv.Error:
            done += 1
            yield done, done, _cells_of(lines[done - 1], separator)


def _cells_of(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]
