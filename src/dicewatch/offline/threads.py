"""Work done ahead of its consumer. Arrow, numpy and the kernels release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from itertools import islice, repeat, takewhile
from typing import TypeVar, cast

from dicewatch.compiling import THREADS

Item = TypeVar("Item")


def results_of(jobs: Iterator[Callable[[], Item]], threads: int = THREADS) -> Iterator[Item]:
    """In order. The first job runs alone and on this thread, where Ctrl-C reaches it."""
    for job in islice(jobs, 1):
        yield job()
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Item]] = deque()
        for job in jobs:
            running.append(pool.submit(copy_context().run, job))  # the context holds numpy's error state
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, made on another thread."""
    made = results_of(repeat(partial(next, items, None)), threads=1)
    return cast(Iterator[Item], takewhile(lambda item: item is not None, made))
