"""From a path to its rolls. Load nothing with a kernel before `open_rolls`: it chooses how they run."""

from collections.abc import Iterator
from contextlib import contextmanager

from dicewatch import compiling
from dicewatch.events.dialect import Dialect
from dicewatch.offline.formats.source import open_source
from dicewatch.offline.progress import Progress
from dicewatch.offline.spill import SpooledFile
lazy from dicewatch.offline.formats.parsed import ReadOptions
lazy from dicewatch.offline.roll_file import FileRecording, RollFile


@contextmanager
def open_rolls(
    path: str,
    dialect: Dialect,
    *,
    encoding: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    interpret_up_to: int = 0,
) -> Iterator[RollFile]:
    """With about `interpret_up_to` rolls or fewer, numba is never loaded in this process."""
    with open_source(path, encoding) as source, SpooledFile() as scratch:
        if interpret_up_to and source.holds_at_most(interpret_up_to):
            compiling.interpret()

        progress = Progress(source.name, "row" if source.kind in ("parquet", "workbook") else "line")
        options = ReadOptions(dialect, dates, sheet)
        yield RollFile(
            source.name, FileRecording(source, options, progress, scratch), dialect.timezone, progress
        )
