"""A file of any format as batches of events, parsed on other threads while the caller works."""

from collections.abc import Iterator

from dicewatch.offline.formats.delimited import delimited_jobs
from dicewatch.offline.formats.digits import digit_jobs, looks_like_digits
from dicewatch.offline.formats.json_files import json_jobs
from dicewatch.offline.formats.parquet import parquet_jobs
from dicewatch.offline.formats.parsed import Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import Source
from dicewatch.offline.formats.workbook import workbook_jobs
from dicewatch.offline.threads import results_of


def read_batches(source: Source, options: ReadOptions) -> Iterator[ParsedRows]:
    """In the file's order, and the same ones each time."""
    return results_of(_jobs(source, options))


def _jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    n_faces = options.dialect.n_faces
    if source.kind == "text" and looks_like_digits(source.head, n_faces):
        return digit_jobs(source, n_faces)
    formats = {"text": delimited_jobs, "json": json_jobs, "parquet": parquet_jobs, "workbook": workbook_jobs}
    return formats[source.kind](source, options)
