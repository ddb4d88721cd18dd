"""Work done ahead of its consumer. Arrow, numpy and the kernels release the interpreter's lock."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice, repeat, takewhile
from typing import cast

from dicewatch.compiling import THREADS


def results_of[Item](jobs: Iterator[Callable[[], Item]], threads: int = THREADS) -> Iterator[Item]:
    """In order. The first job runs alone and on this thread, where Ctrl-C reaches it."""
    for job in islice(jobs, 1):
        yield job()
    context = copy_context()  # it holds numpy's error state
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(lambda job: context.copy().run(job), jobs, buffersize=threads + 1)


def ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made on another thread."""
    made = results_of(repeat(partial(next, items, None)), threads=1)
    return cast(Iterator[Item], takewhile(lambda item: item is not None, made))
