"""JSON files, by the daemon's rules but for the table, which a file may leave out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from dicewatch.events.decoders.json import JsonDecoder
from dicewatch.events.dialect import Dialect, die_field
from dicewatch.events.raw import RawColumn, rows_where
from dicewatch.events.reader import judge
from dicewatch.events.values import ABSENT
from dicewatch.offline.formats.json_documents import depth_of_events, elements
from dicewatch.offline.formats.lines import Chunk, bytes_of, numbered
from dicewatch.offline.formats.parsed import NO_TABLE, BadRow, Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import Source


def json_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    reader = _Reader(source.head, options.dialect)
    depth = depth_of_events(source.head, partial(_has_dice, options.dialect))
    if depth is None:
        yield from (partial(reader.read, chunk, None) for chunk in numbered(source))
        return
    done = 0
    for chunk in elements(source, depth):
        yield partial(reader.read, chunk, done)
        done += chunk.n_lines


def _has_dice(dialect: Dialect, text: bytes) -> bool:
    decoded = JsonDecoder(replace(dialect, only={})).decode(
        bytes_of(text + b"\n"), np.array([0, len(text) + 1])
    )
    dice = [decoded.columns.get(field) for field in ("face", "faces", "void", die_field(1))]
    return bool(decoded.skipped or decoded.faults) or any(column and column.given().any() for column in dice)


class _Reader:
    def __init__(self, head: bytes, dialect: Dialect) -> None:
        self._dialect, self._decoder = dialect, JsonDecoder(dialect)
        table = dialect.name("table_id").rpartition(".")[2]
        spellings = (msgspec.json.encode(table)[1:], table.encode("unicode_escape"))
        self._tableless = not any(name in head for name in spellings)

    def read(self, chunk: Chunk, earlier_elements: int | None) -> ParsedRows:
        """The chunk has the file's lines or, given the count of those before, a document's elements."""
        decoded = self._decoder.decode(bytes_of(chunk.text), chunk.bounds)
        if self._tableless:
            tables: list[object] = [NO_TABLE] * len(decoded.messages)
            named = decoded.columns["table_id"]
            for row in rows_where(named.kinds != ABSENT):
                tables[row] = named.value(row)
            decoded.columns["table_id"] = RawColumn.of(tables)
        reading = judge(decoded, self._dialect)
        bad_rows = []
        for message, element, code, reason in reading.faults:
            place = element if earlier_elements is None else earlier_elements + message
            where = "" if place is None else f"event {place + 1}: "
            bad_rows.append(BadRow(chunk.numbers.item(message), where + reason, code))
        return ParsedRows(reading.events, bad_rows, reading.strays, reading.stray_places, reading.skipped)
