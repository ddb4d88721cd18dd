"""JSON Lines and JSON arrays, by the daemon's rules but for the table, which a file may leave out.

Arrow reads the lines that are plain events. The daemon's own reader has the last word on all others.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events, Integers, Ragged
from dicewatch.events.fields import FIELD_NAMES, MAX_TIME
from dicewatch.events.reader import MAX_MESSAGE_BYTES, EventReader, array_elements
from dicewatch.offline.formats import arrow
from dicewatch.offline.formats.cells import read_columns
from dicewatch.offline.formats.lines import Chunk, bytes_of, numbered
from dicewatch.offline.formats.parsed import BATCH_ROWS, NO_TABLE, BadRow, Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import Source
from dicewatch.offline.formats.times import NO_TIME, TimeReader

_BLOCK_BYTES = 1 << 18  # Arrow is fastest while a block fits the cache
_STAND_IN_TIME = MAX_TIME - 1
_FIXED_TYPES = {"face": pa.int64(), "faces": pa.list_(pa.int64()), "seq": pa.int64(), "void": pa.bool_()}
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_OBJECT_START = re.compile(rb'\s*\{(?=\s*")')


def json_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    reader = _Reader(source.head, options)
    if _is_one_document(source.head):
        return _document_jobs(b"".join(source.blocks()), reader)
    return (partial(reader.read_lines, chunk) for chunk in numbered(source.chunks()))


def _is_one_document(head: bytes) -> bool:
    """An array, or an object spread over lines; not a value a line."""
    first, _, rest = head.strip().partition(b"\n")
    if first.startswith(b"["):
        return not (rest and first.rstrip().endswith(b"]"))
    return first.rstrip() == b"{"


def _document_jobs(text: bytes, reader: "_Reader") -> Iterator[Job]:
    try:
        elements = array_elements(text)
    except (msgspec.DecodeError, RecursionError) as error:
        where = re.search(r"byte (\d+)", str(error))
        line = 1 + text.count(b"\n", 0, int(where[1]) if where else len(text.rstrip()))
        raise DicewatchError(f"line {line}: not a valid JSON array: {error}") from None
    if elements is None:
        elements = [text.strip()]
    line, position = 1, 0
    for start in range(0, len(elements), BATCH_ROWS):
        some, lines = elements[start : start + BATCH_ROWS], []
        for element in some:
            found = text.index(element, position)
            lines.append(line := line + text.count(b"\n", position, found))
            line += element.count(b"\n")
            position = found + len(element)
        yield partial(reader.read_elements, some, np.array(lines), start)


class _Reader:
    def __init__(self, head: bytes, options: ReadOptions) -> None:
        self._dialect = dialect = options.dialect
        self._options = replace(options, times=TimeReader(dialect.timezone, strict=True))
        self._exact = EventReader(dialect)
        table = dialect.name("table_id")
        spellings = (msgspec.json.encode(table), table.encode("unicode_escape"))
        self._tableless = not any(name in head for name in spellings)
        self._stand_in_table = msgspec.json.encode({table: NO_TABLE})[:-1] + b","

    def read_elements(self, elements: Sequence[bytes], lines: Integers, first_index: int) -> ParsedRows:
        events, _, faults = self._read_exactly(elements)
        bad_rows = [BadRow(int(lines[row]), f"event {first_index + row + 1}: {why}") for row, why in faults]
        return ParsedRows(events, bad_rows)

    def read_lines(self, chunk: Chunk) -> ParsedRows:
        columns = self._parse(chunk)
        if columns is None:
            lines = chunk.text.split(b"\n")
            rows = np.flatnonzero(np.fromiter(map(len, map(bytes.strip, lines)), np.int64, len(lines)))
            events, _, faults = self._read_exactly(list(filter(bytes.strip, lines)))
        else:
            doubtful = self._doubtful(columns)
            events, good, _ = read_columns(columns, self._options)
            rows = np.flatnonzero(doubtful | ~good)
            if not len(rows):
                return ParsedRows(events, [])
            others, messages, faults = self._read_exactly([chunk.line(row) for row in rows.tolist()])
            kept = np.flatnonzero(~doubtful[good])
            places = np.concatenate((np.flatnonzero(good)[kept], rows[messages]))
            events = Events.concatenate([events.take(kept), others]).take(np.argsort(places, kind="stable"))
        return ParsedRows(events, [BadRow(chunk.first_line + int(rows[row]), why) for row, why in faults])

    def _read_exactly(self, payloads: Sequence[bytes]) -> tuple[Events, Integers, list[tuple[int, str]]]:
        """The events, the payload that each came from, and the faults by payload."""
        if self._tableless:
            payloads = [self._with_table(payload) for payload in payloads]
        reading = self._exact.read(Ragged.of_bytes(payloads), np.full(len(payloads), _STAND_IN_TIME))
        times = reading.events.times
        times[times == _STAND_IN_TIME] = NO_TIME
        faults = [
            (fault.message, ("" if fault.element is None else f"event {fault.element + 1}: ") + fault.reason)
            for fault in reading.faults
        ]
        return reading.events, reading.messages, faults

    def _with_table(self, payload: bytes) -> bytes:
        """Of two values for one key the later counts, so an event's own table still wins."""
        if start := _OBJECT_START.match(payload):
            return self._stand_in_table + payload[start.end() :]
        with suppress(msgspec.DecodeError, RecursionError):
            if elements := array_elements(payload):
                mended = (self._with_table(item) if item[:1] == b"{" else item for item in elements)
                return b"[" + b",".join(mended) + b"]"
        return payload

    def _parse(self, chunk: Chunk) -> dict[str, Any] | None:
        """None unless every line is one object, with the types of the first."""
        text, ends, longest = bytes_of(chunk.text), chunk.bounds[1:] - 2, int(np.diff(chunk.bounds).max())
        if (
            (text[chunk.bounds[:-1]] != ord("{")).any()
            or (text[ends - (text[ends] == ord("\r"))] != ord("}")).any()
            or longest > MAX_MESSAGE_BYTES
        ):
            return None
        try:
            first = msgspec.json.decode(chunk.line(0))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        names = {field: self._dialect.name(field) for field in FIELD_NAMES}
        types = {name: _type_of(field, first.get(name)) for field, name in names.items()}
        # Each column of nulls costs time, so first try with only the first line's fields.
        attempts = [({name: types[name] for name in first}, "error")] if first.keys() <= types.keys() else []
        for schema, on_other_fields in [*attempts, (types, "ignore")]:
            with suppress(pa.ArrowException):
                table = pyarrow.json.read_json(
                    pa.BufferReader(chunk.text),
                    pyarrow.json.ReadOptions(use_threads=False, block_size=max(_BLOCK_BYTES, 2 * longest)),
                    pyarrow.json.ParseOptions(
                        explicit_schema=pa.schema(schema), unexpected_field_behavior=on_other_fields
                    ),
                )
                if len(table) == chunk.n_lines:
                    return {
                        field: arrow.plain(table[name])
                        if name in schema
                        else pa.nulls(len(table), types[name])
                        for field, name in names.items()
                    }
        return None

    def _doubtful(self, columns: dict[str, Any]) -> arrow.Mask:
        """Rows that pass as cells but that the daemon may refuse. Arrow's null hides a missing key."""
        tables, times, throws = columns["table_id"], columns["ts"], columns["faces"]
        flags = chain(
            [columns["gambler_id"].is_null()],
            [] if self._tableless else [tables.is_null()],
            [pc.equal(texts, "") for texts in (tables, times) if arrow.is_text(texts)],
            [pc.and_kleene(throws.is_valid(), pc.or_kleene(columns["face"].is_valid(), columns["void"]))],
        )
        return arrow.mask_of(reduce(pc.or_kleene, flags))


def _type_of(field: str, example: object) -> Any:
    if field in _FIXED_TYPES:
        return _FIXED_TYPES[field]
    if isinstance(example, float) and field != "ts":
        return pa.string()  # no id is a float, so let Arrow refuse it
    return _TYPES.get(type(example), pa.string())
