"""A file of any format as batches of events, parsed on other threads while the caller works."""

from collections.abc import Iterator

from dicewatch.offline.formats.digits import digit_jobs, looks_like_digits, refuse_labelled
from dicewatch.offline.formats.header import NoHeaderError
from dicewatch.offline.formats.json_files import json_jobs
from dicewatch.offline.formats.parsed import Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import Source
from dicewatch.offline.threads import results_of
lazy from dicewatch.offline.formats.delimited import delimited_jobs
lazy from dicewatch.offline.formats.parquet import parquet_jobs
lazy from dicewatch.offline.formats.workbook import workbook_jobs


def read_batches(source: Source, options: ReadOptions) -> Iterator[ParsedRows]:
    """In the file's order, and the same ones each time."""
    return results_of(_jobs(source, options))


def _jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    """A format's libraries are loaded only for a file of that format: they take longer than a small one does."""
    if source.kind == "json":
        yield from json_jobs(source, options)
    elif source.kind == "parquet":
        yield from parquet_jobs(source, options)
    elif source.kind == "workbook":
        yield from workbook_jobs(source, options)
    elif looks_like_digits(source.head, options.dialect):
        yield from digit_jobs(source, options.dialect)
    else:
        try:
            yield from delimited_jobs(source, options)
        except NoHeaderError:
            refuse_labelled(source)
            raise
