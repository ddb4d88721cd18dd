"""A file of any format as batches of events, parsed on other threads while the caller works."""

from collections.abc import Iterator

from dicewatch.offline.formats.delimited import delimited_jobs
from dicewatch.offline.formats.digits import digit_jobs, looks_like_digits, refuse_labelled
from dicewatch.offline.formats.header import NoHeaderError
from dicewatch.offline.formats.json_files import json_jobs
from dicewatch.offline.formats.parquet import parquet_jobs
from dicewatch.offline.formats.parsed import Job, ParsedRows, ReadOptions
from dicewatch.offline.formats.source import Source
from dicewatch.offline.formats.workbook import workbook_jobs
from dicewatch.offline.threads import results_of


def read_batches(source: Source, options: ReadOptions) -> Iterator[ParsedRows]:
    """In the file's order, and the same ones each time."""
    formats = {"text": _text_jobs, "json": json_jobs, "parquet": parquet_jobs, "workbook": workbook_jobs}
    return results_of(formats[source.kind](source, options))


def _text_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    if looks_like_digits(source.head, options.dialect):
        yield from digit_jobs(source, options.dialect)
        return
    try:
        yield from delimited_jobs(source, options)
    except NoHeaderError:
        refuse_labelled(source)
        raise
