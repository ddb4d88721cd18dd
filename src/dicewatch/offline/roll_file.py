"""A file's rolls as the detector takes them: timed, in order, without resends or void events."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.resends import ResendFilter
from dicewatch.offline.batch import Spelling
from dicewatch.offline.numbering import check_numbering
from dicewatch.offline.ordering import OutOfOrderError, fully_sorted, nearly_ordered
from dicewatch.offline.reading import read_batches
from dicewatch.offline.source import Source
from dicewatch.offline.times import NO_TIME
from dicewatch.offline.voice import Voice

Result = TypeVar("Result")


class RollFile:
    """The counts are those of the last pass."""

    def __init__(self, source: Source, spelling: Spelling, voice: Voice) -> None:
        self.name = source.name
        self._source = source
        self._spelling = spelling
        self.voice = voice
        self._needs_sorting = False
        self._batches_reported = 0
        self.bad_rows = self.rolls = self.resends = self.voids = self.untimed = 0
        self.timed = False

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
            self.voice.clear()

    def conclude(self) -> int:
        """Say what was left out or assumed. Returns the exit status."""
        if self.rolls and not self.timed:
            self.voice.note("no times given: rolls are taken in the file's order, as one visit a gambler")
        elif self.untimed:
            self.voice.note(f"rows without a time, each given that of the row before: {self.untimed:,}")
        if self.bad_rows:
            self.voice.note(f"rows that could not be read and were left out: {self.bad_rows:,}")
        return int(self.bad_rows > 0)

    def _rolls(self, task: str) -> Iterator[Events]:
        self.rolls = self.resends = self.voids = self.untimed = 0
        self.timed = False
        resends = ResendFilter()
        for events in self._ordered(task):
            fresh, thrown = resends.fresh(events), events.faces.lengths() > 0
            if not (wanted := fresh & thrown).all():
                self.resends += int((~fresh).sum())
                self.voids += int((fresh & ~thrown).sum())
                events = events.take(np.flatnonzero(wanted))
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
            self.voice.progress(task, done / total)
            yield events

    def _as_filed(self, task: str) -> Iterator[Events]:
        last_time = 0
        for index, batch in enumerate(read_batches(self._source, self._spelling)):
            if index == self._batches_reported:
                check_numbering(batch, self._spelling.dialect.n_faces)
                self._batches_reported += 1
                self.bad_rows += len(batch.bad_rows)
                for line, reason in batch.bad_rows:
                    self.voice.bad_row(line, reason)
            self.voice.progress(task, self._source.share_read())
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
