"""A file's rolls as the detector takes them: timed, in order, without resends or void events."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.screening.screen import FeedScreen
from dicewatch.offline.formats.numbering import check_numbering
from dicewatch.offline.formats.parsed import ReadOptions
from dicewatch.offline.formats.reading import read_batches
from dicewatch.offline.formats.source import Source
from dicewatch.offline.formats.times import NO_TIME
from dicewatch.offline.ordering import OutOfOrderError, fully_sorted, nearly_ordered
from dicewatch.offline.progress import Progress

Result = TypeVar("Result")


class RollFile:
    """The counts are those of the last pass."""

    def __init__(self, source: Source, options: ReadOptions, progress: Progress) -> None:
        self.name = source.name
        self._source = source
        self._options = options
        self.progress = progress
        self._needs_sorting = False
        self._batches_reported = 0
        self.bad_rows = self.rolls = self.resends = self.voids = self.untimed = 0
        self.timed = False
        self.since = 0
        """Rolls before this time only warm the evidence up."""

    def process(self, task: str, consume: Callable[[Iterator[Events]], Result]) -> Result:
        """Hand the rolls to `consume`; and again from the start, sorted, if they prove to be out of order."""
        try:
            if not self._needs_sorting:
                try:
                    return consume(self._rolls(task))
                except OutOfOrderError:
                    self._needs_sorting = True
            return consume(self._rolls(task))
        finally:
            self.progress.clear()

    def conclude(self) -> int:
        """Say what was left out or assumed. Returns the exit status."""
        if self.rolls and not self.timed:
            self.progress.note("no times given: rolls are taken in the file's order, as one visit a gambler")
        elif self.untimed:
            self.progress.note(f"rows without a time, each given that of the row before: {self.untimed:,}")
        if self.bad_rows:
            self.progress.note(f"rows that could not be read and were left out: {self.bad_rows:,}")
        return int(self.bad_rows > 0)

    def _rolls(self, task: str) -> Iterator[Events]:
        self.rolls = self.resends = self.voids = self.untimed = 0
        self.timed = False
        screen = FeedScreen()
        for ordered in self._ordered(task):
            screened = screen.screen(ordered, np.arange(len(ordered)))
            self.resends += screened.resent
            self.voids += screened.void
            events = screened.events
            if len(screened.order) < len(events):
                events = events.take(screened.order)
            if len(events):
                self.rolls += len(events.faces.data)
                yield events
        if not self.rolls:
            raise DicewatchError("no row could be read" if self.bad_rows else "it holds no rolls")

    def _ordered(self, task: str) -> Iterator[Events]:
        batches = self._as_filed("sorting" if self._needs_sorting else task)
        for first in batches:
            if self.timed:
                break
            yield first  # with no times, sorting would shuffle a gambler's rolls by table
        else:
            return
        total = 0

        def rest() -> Iterator[Events]:
            nonlocal total
            total += len(first)
            yield first
            for events in batches:
                total += len(events)
                yield events

        if not self._needs_sorting:
            yield from nearly_ordered(rest())
            return
        done = 0
        for events in fully_sorted(rest()):
            done += len(events)
            self.progress.show(task, done / total)
            yield events

    def _as_filed(self, task: str) -> Iterator[Events]:
        last_time = 0
        for index, batch in enumerate(read_batches(self._source, self._options)):
            if index == self._batches_reported:
                check_numbering(batch, self._options.dialect.n_faces)
                self._batches_reported += 1
                self.bad_rows += len(batch.bad_rows)
                for bad in batch.bad_rows:
                    self.progress.bad_row(bad.line, bad.reason)
            self.progress.show(task, self._source.share_read())
            times = batch.events.times
            if not len(times):
                continue
            given = times != NO_TIME
            if not self.timed and given.any():
                self.timed, last_time = True, int(times[given.argmax()])
            if not given.all():
                self.untimed += int((~given).sum())
                latest_given = np.maximum.accumulate(np.where(given, np.arange(len(times)), -1))
                times[:] = np.append(times, last_time)[latest_given]
            last_time = int(times[-1])
            yield batch.events
