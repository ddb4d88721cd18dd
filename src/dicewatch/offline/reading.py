"""A file of any format as batches of events, parsed on other threads while the caller works."""

from collections.abc import Iterator

from dicewatch.offline.batch import Batch, Job, Spelling
from dicewatch.offline.delimited import delimited_jobs
from dicewatch.offline.digits import digit_jobs, looks_like_digits
from dicewatch.offline.json_files import json_jobs
from dicewatch.offline.parquet import parquet_jobs
from dicewatch.offline.source import Source
from dicewatch.offline.threads import results_of
from dicewatch.offline.workbook import workbook_jobs


def read_batches(source: Source, spelling: Spelling) -> Iterator[Batch]:
    """In the file's order, and the same ones each time."""
    return results_of(_jobs(source, spelling))


def _jobs(source: Source, spelling: Spelling) -> Iterator[Job]:
    n_faces = spelling.dialect.n_faces
    if source.kind == "text" and looks_like_digits(source.head, n_faces):
        return digit_jobs(source, n_faces)
    formats = {"text": delimited_jobs, "json": json_jobs, "parquet": parquet_jobs, "workbook": workbook_jobs}
    return formats[source.kind](source, spelling)
