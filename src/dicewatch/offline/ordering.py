"""Batches in a file's order to batches in decoding order, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from dicewatch.events.columns import Events
from dicewatch.events.order import decoding_order
from dicewatch.events.packed import PackedEvents
from dicewatch.offline.spill import SpillFile, SpooledFile

HELD_ROWS = 1 << 14
RUN_ROWS = 1 << 19
BLOCK_ROWS = 1 << 13
MERGED_RUNS = 64

Run = deque[int]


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
    with SpooledFile() as file:
        spill = SpillFile[PackedEvents](file)
        runs = [_store([_sorted(events)], spill) for events in _gathered(batches, RUN_ROWS)]
        while len(runs) > MERGED_RUNS:
            groups = (runs[start : start + MERGED_RUNS] for start in range(0, len(runs), MERGED_RUNS))
            runs = [_store(_merged(group, spill), spill) for group in groups]
        if runs:
            yield from _gathered(_merged(runs, spill), 4 * BLOCK_ROWS)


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


def _store(batches: Iterable[Events], spill: SpillFile[PackedEvents]) -> Run:
    run: Run = deque()
    for events in batches:
        for start in range(0, len(events), BLOCK_ROWS):
            run.append(spill.put(PackedEvents.of(events.slice(start, start + BLOCK_ROWS))))
    return run


def _merged(runs: list[Run], spill: SpillFile[PackedEvents]) -> Iterator[Events]:
    """Each round hands on every loaded row that no row still on the spill can precede."""
    heads = [Events.of_rows([]) for _ in runs]
    while True:
        for i, run in enumerate(runs):
            if run and len(heads[i]) < BLOCK_ROWS:
                heads[i] = Events.concatenate([heads[i], spill.get(run.popleft()).unpacked()])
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
        heads = [head.slice(count, len(head)) for head, count in zip(heads, taken.tolist(), strict=True)]
