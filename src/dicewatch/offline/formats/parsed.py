"""What every format's reader gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.events.fields import Dialect
from dicewatch.offline.formats.times import TimeReader

NO_TABLE = "unknown"
BATCH_ROWS = 1 << 17


class BadRow(NamedTuple):
    line: int
    """From 1, as an editor counts them. In Parquet and in a workbook, the row."""
    reason: str


@dataclass(frozen=True)
class ParsedRows:
    events: Events
    """In the file's order, void ones included. A row that gave no time has NO_TIME."""
    bad_rows: list[BadRow]
    strays: Events = field(default_factory=lambda: Events.of_rows([]))
    """Rows refused only for a number that is no face. Their `faces` are the numbers as written."""
    stray_places: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """How many good events come before each."""
    skipped: int = 0
    """Rows that are not rolls. They are no fault."""


Job = Callable[[], ParsedRows]
"""Parses a piece that is already in memory. Any thread may run it."""


@dataclass(frozen=True)
class ReadOptions:
    """How one file writes its rolls."""

    dialect: Dialect
    times: TimeReader
    sheet: str | None = None
