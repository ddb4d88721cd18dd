"""What every format's reader gives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.events.dialect import Dialect
from dicewatch.events.raw import Coded, RawColumn
from dicewatch.events.validation import Validated
lazy from dicewatch.offline.formats.times import TimeReader

NO_TABLE = "unknown"
ONE_GAMBLER = "gambler"
"""Throws everything in a file that names neither gamblers nor tables."""
BATCH_ROWS = 1 << 17


class BadRow(NamedTuple):
    line: int
    """From 1, as an editor counts them. In Parquet and in a workbook, the row."""
    reason: str
    code: str = "not_an_event"
    """As the daemon would give it."""


@dataclass(frozen=True)
class ParsedRows:
    events: Events
    """In the file's order, void ones included. A row that gave no time has NO_TIME."""
    bad_rows: list[BadRow]
    strays: Events
    """Rows refused only for a number that is no face. Their `faces` are the numbers as written."""
    stray_places: Integers
    """How many good events come before each."""
    skipped: int
    """Rows that are not rolls. They are no fault."""

    @classmethod
    def of(cls, validated: Validated, line_of: Callable[[int], int], skipped: int = 0) -> Self:
        events, rows, refusals, strays, stray_rows = validated
        bad_rows = [BadRow(line_of(row), reason, code) for row, code, reason in refusals]
        return cls(events, bad_rows, strays, rows.searchsorted(stray_rows), skipped)


Job = Callable[[], ParsedRows]
"""Parses a piece that is already in memory. Any thread may run it."""


@dataclass(frozen=True)
class ReadOptions:
    """How one file writes its rolls."""

    dialect: Dialect
    dates: str | None = None
    sheet: str | None = None

    @cached_property
    def times(self) -> TimeReader:
        """For tables alone, since it loads Arrow."""
        return TimeReader(self.dialect.timezone, self.dates)


def constant(value: object, size: int) -> Coded:
    return Coded(RawColumn.of([value]), np.zeros(size, np.int64))
