"""CSV and its kin. Arrow reads a chunk whose rows are its lines, and the `csv` module any other."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dicewatch.errors import DicewatchError
from dicewatch.events.dialect import Dialect
from dicewatch.offline.formats.arrow import Column, bytes_in, plain
from dicewatch.offline.formats.cells import read_cells
from dicewatch.offline.formats.header import MAX_ROWS_ABOVE_HEADER, Header, find_header
from dicewatch.offline.formats.lines import SPACES, Chunk, numbered, positions_of
from dicewatch.offline.formats.parsed import Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.records import NOT_UTF8, Record, columns_of, read_records
from dicewatch.offline.formats.source import HEAD_BYTES, Source, last_line_end

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class CsvShape:
    separator: str
    header: Header
    width: int
    last_line: int
    """The header's."""


def delimited_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    if b"\0" in source.head[: source.head.find(b"\n") + 2]:
        raise DicewatchError(f"it {NOT_UTF8}")
    chunks = numbered(source, SPACES + _SEPARATORS.encode(), _last_row_end)
    top: list[Chunk] = []
    while sum(chunk.n_lines for chunk in top) <= MAX_ROWS_ABOVE_HEADER and (chunk := next(chunks, None)):
        top.append(chunk)
    layout = _find_layout(top, options.dialect)
    for chunk in chain(top, chunks):
        above = int(chunk.numbers.searchsorted(layout.last_line, "right"))
        if above < chunk.n_lines:
            yield partial(_read_chunk, chunk.slice(above, chunk.n_lines) if above else chunk, layout, options)


def _find_layout(top: list[Chunk], dialect: Dialect) -> CsvShape:
    """The separator is the one that makes a header of one of the first rows."""
    top = [chunk.slice(0, MAX_ROWS_ABOVE_HEADER + 1) for chunk in top]
    lines = _lines_of(b"".join(chunk.text for chunk in top)[:HEAD_BYTES])[: MAX_ROWS_ABOVE_HEADER + 1]
    candidates = [
        (first_line, last_line, separator, cells)
        for separator in _SEPARATORS
        for first_line, last_line, cells in _split(lines, separator)
    ]
    candidates.sort(key=lambda candidate: (candidate[0], -len(candidate[3])))
    index, header = find_header([cells for *_, cells in candidates], dialect)
    _, last_line, separator, cells = candidates[index]
    numbers = np.concatenate([chunk.numbers for chunk in top])
    return CsvShape(separator, header, len(cells), int(numbers[last_line - 1]))


def _last_row_end(text: bytes) -> int:
    """The last line feed outside quotes or, after a stray quote, simply the last."""
    if b'"' in text:
        ends = positions_of("\n", text)
        outside = ends[np.searchsorted(positions_of('"', text), ends) % 2 == 0]
        if len(outside):
            return int(outside[-1])
    return last_line_end(text)


def _read_chunk(chunk: Chunk, layout: CsvShape, options: ReadOptions) -> ParsedRows:
    odd_lines: list[int] = []
    table = _parse(chunk, layout, odd_lines)
    if table is None:
        rows = _split(_lines_of(chunk.text), layout.separator)
        records = ((chunk.numbers.item(first_line - 1), cells) for first_line, _, cells in rows)
        return read_records(records, layout.header, layout.width, options)

    lines = np.delete(chunk.numbers, odd_lines) if odd_lines else chunk.numbers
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
    indexes = chunk.numbers.searchsorted([bad.line for bad in batch.bad_rows]).tolist()
    bad_rows = [
        bad for bad, index in zip(batch.bad_rows, indexes, strict=True) if chunk.line(index).strip(filler)
    ]
    return replace(batch, bad_rows=sorted(bad_rows + misfits))


def _parse(chunk: Chunk, layout: CsvShape, odd_lines: list[int]) -> Any:
    """A row a line, but for those of another width, which go into `odd_lines`. None if that cannot be."""
    if b'"' in chunk.text and f'{layout.separator} "'.encode() in chunk.text:
        return None  # Arrow would keep these quotes as part of the cell

    def set_aside(row: Any) -> str:
        odd_lines.append(row.number - 1)
        return "skip"

    wanted = [str(column) for column in set(layout.header.values())]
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
    except pa.ArrowInvalid, UnicodeError:
        return None
    return table if len(table) + len(odd_lines) == chunk.n_lines else None


def _trimmed(column: Column) -> Column:
    """Looking for a byte that could be a space is much faster than trimming."""
    column = plain(column)
    content = bytes_in(column).view(np.int8)  # past ASCII, bytes are negative
    return pc.utf8_trim_whitespace(column) if content.min(initial=127) <= ord(" ") else column


def _record_at(chunk: Chunk, index: int, layout: CsvShape) -> Record:
    return chunk.numbers.item(index), _cells_of(chunk.line(index).decode(), layout.separator)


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
