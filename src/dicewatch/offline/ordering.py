"""Batches in a file's order to batches in decoding order, in bounded memory."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from dicewatch.events.columns import Events, Ragged
from dicewatch.events.order import decoding_order
from dicewatch.offline.shelf import Shelf, Ticket

HELD_ROWS = 1 << 14
RUN_ROWS = 1 << 19
BLOCK_ROWS = 1 << 13
MERGED_RUNS = 64

Run = deque[Ticket]


class OutOfOrderError(Exception):
    """A row belongs before one that was already handed on."""


def nearly_ordered(batches: Iterable[Events]) -> Iterator[Events]:
    """Puts right any row that is at most HELD_ROWS late, in one pass. Raises OutOfOrderError otherwise."""
    held: list[Events] = []
    handed_on = 0  # 1 once the held rows start with the last one handed on, as a marker
    for batch in batches:
        events = Events.concatenate([*held, batch])
        if not _plainly_ordered(events):
            order = decoding_order(events)
            if handed_on and order[0] != 0:
                raise OutOfOrderError
            events = events.take(order) if (order[1:] < order[:-1]).any() else events
        cut = len(events) - HELD_ROWS
        if cut > handed_on:
            yield events.slice(handed_on, cut)
            events, handed_on = events.slice(cut - 1, len(events)), 1
        held = [events]
    for events in held:
        yield events.slice(handed_on, len(events))


def fully_sorted(batches: Iterable[Events]) -> Iterator[Events]:
    """A merge sort through a temporary file."""
    with tempfile.TemporaryFile() as file:
        shelf = Shelf(file)
        runs = [_store([_sorted(events)], shelf) for events in _gathered(batches, RUN_ROWS)]
        while len(runs) > MERGED_RUNS:
            groups = (runs[start : start + MERGED_RUNS] for start in range(0, len(runs), MERGED_RUNS))
            runs = [_store(_merged(group, shelf), shelf) for group in groups]
        if runs:
            yield from _gathered(_merged(runs, shelf), 4 * BLOCK_ROWS)


def _plainly_ordered(events: Events) -> bool:
    return bool((events.times[1:] > events.times[:-1]).all())


def _sorted(events: Events) -> Events:
    return events.take(decoding_order(events))


def _gathered(batches: Iterable[Events], rows: int) -> Iterator[Events]:
    gathered: list[Events] = []
    size = 0
    for batch in batches:
        gathered.append(batch)
        size += len(batch)
        if size >= rows:
            yield Events.concatenate(gathered)
            gathered, size = [], 0
    if size:
        yield Events.concatenate(gathered)


def _store(batches: Iterable[Events], shelf: Shelf) -> Run:
    run: Run = deque()
    for events in batches:
        for start in range(0, len(events), BLOCK_ROWS):
            block = events.slice(start, start + BLOCK_ROWS)
            ragged = (block.gamblers, block.tables, block.faces)
            arrays = [
                array for column in ragged for array in (column.data, column.lengths().astype(np.uint16))
            ]
            run.append(shelf.put([*arrays, block.times, block.seqs]))
    return run


def _load(ticket: Ticket, shelf: Shelf) -> Events:
    *arrays, times, seqs = shelf.get(ticket)
    gamblers, tables, faces = map(Ragged.of_lengths, arrays[::2], arrays[1::2])
    return Events(gamblers, tables, faces, times, seqs)


def _merged(runs: list[Run], shelf: Shelf) -> Iterator[Events]:
    """Each round hands on every loaded row that no row still on the shelf can precede."""
    heads = [Events.of_rows([]) for _ in runs]
    while True:
        for i, run in enumerate(runs):
            if run and len(heads[i]) < BLOCK_ROWS:
                heads[i] = Events.concatenate([heads[i], _load(run.popleft(), shelf)])
        unfinished = [i for i, run in enumerate(runs) if run]
        if not unfinished:
            yield _sorted(Events.concatenate(heads))
            return
        horizon = min(heads[i].times[-1] for i in unfinished)
        sizes = np.array([head.times.searchsorted(horizon, "right") for head in heads])
        events = Events.concatenate([head.slice(0, size) for head, size in zip(heads, sizes, strict=True)])
        order = decoding_order(events)
        # Among rows at the horizon itself, stop at the first that is the last loaded of its run.
        ends = np.cumsum(sizes)
        is_last = np.zeros(len(events), bool)
        is_last[[ends[i] - 1 for i in unfinished if sizes[i] == len(heads[i])]] = True
        order = order[: is_last[order].argmax() + 1]
        yield events.take(order)
        taken = np.bincount(np.repeat(np.arange(len(runs)), sizes)[order], minlength=len(runs))
        heads = [head.slice(count, len(head)) for head, count in zip(heads, taken, strict=True)]
