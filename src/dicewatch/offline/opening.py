"""From a path to its rolls. Import nothing with a kernel before `open_rolls`: it chooses how they run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dicewatch import compiling
from dicewatch.events.fields import Dialect
from dicewatch.offline.source import open_source
from dicewatch.offline.voice import Voice

if TYPE_CHECKING:
    from dicewatch.offline.roll_file import RollFile


@contextmanager
def open_rolls(
    path: str,
    dialect: Dialect,
    *,
    encoding: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    interpret_up_to: int = 0,
) -> Iterator["RollFile"]:
    """With about `interpret_up_to` rolls or fewer, numba is never loaded in this process."""
    with open_source(path, encoding) as source:
        if interpret_up_to and source.holds_at_most(interpret_up_to):
            compiling.interpret()
        from dicewatch.offline.batch import Spelling
        from dicewatch.offline.roll_file import RollFile
        from dicewatch.offline.times import TimeReader

        voice = Voice(source.name, "row" if source.kind in ("parquet", "workbook") else "line")
        yield RollFile(source, Spelling(dialect, TimeReader(dialect.timezone, dates), sheet), voice)
