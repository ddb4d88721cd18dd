"""A file of any format as batches of events, parsed on other threads while the caller works."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from dicewatch.offline.batch import Batch, Job, Spelling
from dicewatch.offline.delimited import delimited_jobs
from dicewatch.offline.digits import digit_jobs, looks_like_digits
from dicewatch.offline.json_files import json_jobs
from dicewatch.offline.parquet import parquet_jobs
from dicewatch.offline.source import Source
from dicewatch.offline.workbook import workbook_jobs

THREADS = min(os.cpu_count() or 1, 4)


def read_batches(source: Source, spelling: Spelling) -> Iterator[Batch]:
    """In the file's order, and the same ones each time."""
    jobs = _jobs(source, spelling)
    for job in islice(jobs, 1):
        yield job()  # alone, because it settles how dates are read
    with ThreadPoolExecutor(THREADS) as pool:
        running: deque[Future[Batch]] = deque()
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _jobs(source: Source, spelling: Spelling) -> Iterator[Job]:
    n_faces = spelling.dialect.n_faces
    if source.kind == "text" and looks_like_digits(source.head, n_faces):
        return digit_jobs(source, n_faces)
    formats = {"text": delimited_jobs, "json": json_jobs, "parquet": parquet_jobs, "workbook": workbook_jobs}
    return formats[source.kind](source, spelling)
