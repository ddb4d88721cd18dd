"""Merging input partitions by event time. No I/O.

Each partition's events wait in a window. A partition that is caught up holds nobody back. One with a
backlog is trusted to bring nothing earlier than the earliest of the last events read from it, and all
events before the earliest such bound are released. That forgives disorder inside a partition (arrays,
batching producers, clocks that differ) up to a quarter of a window.

A window that fills up holds a table whose clock is far off. Its bound is then the time nearest to what
most tables say, and its oldest events are let go regardless: only that table's gamblers are affected.

A window is sized by time too: a quarter of it is at most what was read in the last two seconds. However
slowly a backlog is read, its events therefore move on within seconds.
"""

import math
import zlib
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from dicewatch.events.columns import Events, Integers
from dicewatch.events.dictionary import DictionaryEncoder
from dicewatch.events.reader import MAX_EVENTS

_PATIENCE_SECONDS = 2
_LEAST_TAIL = 16
_ELEMENT_BITS = MAX_EVENTS.bit_length()


def event_keys(offsets: Integers, elements: Integers) -> Integers:
    """One number for an event's position in its partition."""
    return (offsets << _ELEMENT_BITS) + elements


def window_size(partitions: int) -> int:
    return min(2**17, max(2**12, 2**20 // max(partitions, 1)))


@dataclass(frozen=True)
class HeldRuns:
    """The events in a window, as runs of keys. A restart reads them again and skips those between."""

    edges: Integers
    """Each run's first key, and its last plus one."""

    @classmethod
    def unpack(cls, data: bytes) -> HeldRuns:
        return cls(np.cumsum(np.frombuffer(zlib.decompress(data) if data else b"", np.int64)))

    def pack(self) -> bytes:
        return zlib.compress(np.diff(self.edges, prepend=0).tobytes(), 1) if len(self.edges) else b""

    def first_offset(self, otherwise: int) -> int:
        return int(self.edges[0]) >> _ELEMENT_BITS if len(self.edges) else otherwise

    def between(self, first: int, stop: int) -> HeldRuns:
        """Those at the offsets in [first, stop)."""
        runs = self.edges.clip(first << _ELEMENT_BITS, stop << _ELEMENT_BITS).reshape(-1, 2)
        return HeldRuns(runs[runs[:, 0] < runs[:, 1]].ravel())

    def contains(self, keys: Integers) -> np.ndarray:
        return np.asarray(self.edges.searchsorted(keys, "right") % 2 == 1)


@dataclass(frozen=True, slots=True)
class _Part:
    events: Events
    keys: Integers
    ordinals: Integers
    """Consecutive where nothing else lay between two events."""


class Window:
    def __init__(self) -> None:
        self._parts: list[_Part] = []
        self._next_ordinal = self._noted = 0
        self._reads: deque[tuple[float, int]] = deque()
        """When each recent read was noted, and its first ordinal."""

    def __len__(self) -> int:
        return sum(len(part.keys) for part in self._parts)

    def add(self, events: Events, keys: Integers, skipped: Integers) -> None:
        """`skipped` has the sorted keys of what was read along with these, and is not to be held."""
        ordinals = self._next_ordinal + np.arange(len(keys))
        if len(skipped):
            ordinals += skipped.searchsorted(keys)
        self._next_ordinal += len(keys) + len(skipped)
        if len(keys):
            self._parts.append(_Part(events, keys, ordinals))

    def size_at(self, now: float, size: int) -> int:
        """Less than `size` if it is being read too slowly to fill in time. Call it after each round of reading."""
        reads, overdue = self._reads, now - _PATIENCE_SECONDS
        if self._next_ordinal > self._noted:
            reads.append((now, self._noted))
            self._noted = self._next_ordinal
        while len(reads) > 1 and reads[1][0] <= overdue:
            reads.popleft()
        if not reads or reads[0][0] > overdue or self.span() >= size:
            return size
        # With no recent read, the later half of the last one waits for the next.
        recent = self._noted - reads[1][1] if len(reads) > 1 else (self._noted - reads[0][1]) // 2
        return min(size, 4 * max(recent, _LEAST_TAIL))

    def size_in_bytes(self) -> int:
        """About what routing all of it would write."""
        batches = (part.events for part in self._parts)
        return sum(
            len(b.gamblers.data) + len(b.tables.data) + len(b.faces.data) + 26 * len(b) for b in batches
        )

    def span(self) -> int:
        """Events read since the oldest that is held."""
        return self._next_ordinal - int(self._parts[0].ordinals[0]) if self._parts else 0

    def first_offset(self, otherwise: int) -> int:
        return int(self._parts[0].keys[0]) >> _ELEMENT_BITS if self._parts else otherwise

    def runs(self) -> HeldRuns:
        if not self._parts:
            return HeldRuns(np.empty(0, np.int64))
        keys = np.concatenate([part.keys for part in self._parts])
        ends = np.flatnonzero(np.diff(np.concatenate([part.ordinals for part in self._parts])) != 1)
        inner = np.column_stack((keys[ends] + 1, keys[ends + 1])).ravel()
        return HeldRuns(np.concatenate(([keys[0]], inner, [keys[-1] + 1])))

    def last_times(self, count: int) -> Integers:
        return np.concatenate([part.events.times for part in self._parts])[-count:]

    def votes(self, most: int) -> Integers:
        """What time the tables here say it is: each one's first held event, once an event up to `most`."""
        if not self._parts:
            return np.empty(0, np.int64)
        events = Events.concatenate([part.events for part in self._parts])
        _, firsts, counts = np.unique(
            DictionaryEncoder().codes(events.tables), return_index=True, return_counts=True
        )
        return np.repeat(events.times[firsts], np.minimum(counts, most))

    def release(self, before: float, keep_span: float = math.inf) -> list[Events]:
        """Take out the events before a time, and all but the last `keep_span` read."""
        released, kept = [], []
        for part in self._parts:
            due = (part.events.times < before) | (part.ordinals < self._next_ordinal - keep_span)
            if due.all():
                released.append(part.events)
            elif due.any():
                released.append(part.events.take(np.flatnonzero(due)))
                rest = np.flatnonzero(~due)
                kept.append(_Part(part.events.take(rest), part.keys[rest], part.ordinals[rest]))
            else:
                kept.append(part)
        self._parts = kept
        return released


def release(
    windows: Mapping[Window, bool], size: int, most_bytes: int, now: float
) -> tuple[list[Events], bool]:
    """What to route now, and whether more is due. `windows` tells for each whether it has a backlog."""
    sizes = {window: window.size_at(now, size) for window in windows}
    tails = {window: sizes[window] // 4 for window, backlog in windows.items() if backlog}
    bounds = {
        window: int(window.last_times(tail).min()) if len(window) >= tail else -math.inf
        for window, tail in tails.items()
    }
    cap = _time_that_fills(windows, most_bytes)
    watermark = min(bounds.values(), default=math.inf)
    released = _release_before(windows, min(watermark, cap))
    if watermark <= cap and (full := [window for window in tails if window.span() >= sizes[window]]):
        # Neither one busy table nor many stray events should decide.
        floor_time = np.median(np.concatenate([window.votes(size // 512) for window in windows]))
        for window in full:
            times = window.last_times(tails[window])[: tails[window] // 2]
            bounds[window] = times[np.abs(times - floor_time).argmin()]
        watermark = min(bounds.values())
        released += _release_before(windows, min(watermark, cap))
        for window in full:
            if bounds[window] == watermark <= cap:
                released += window.release(watermark, keep_span=sizes[window] // 2)
    return released, watermark > cap


def _time_that_fills(windows: Iterable[Window], most_bytes: int) -> float:
    held = [window for window in windows if len(window)]
    share = most_bytes / max(1, sum(window.size_in_bytes() for window in held))
    if share >= 1:
        return math.inf
    times = np.concatenate([window.last_times(len(window)) for window in held])
    count = int(share * len(times))
    return int(np.partition(times, count)[count]) + 1


def _release_before(windows: Iterable[Window], time: float) -> list[Events]:
    return [events for window in windows for events in window.release(time)]
