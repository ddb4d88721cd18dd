"""Recorded rolls as the detector takes them: timed, screened and in order."""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from itertools import chain, pairwise
from typing import IO, Protocol

import numpy as np

from dicewatch.errors import DicewatchError
from dicewatch.events.columns import Events
from dicewatch.events.screening.clocks import Clocks
from dicewatch.events.screening.faults import Dice
from dicewatch.events.screening.rejections import Causes
from dicewatch.events.screening.screen import FileScreen
from dicewatch.events.screening.strays import with_strays
from dicewatch.events.times import NO_TIME
from dicewatch.offline.formats.numbering import NumberCounts
from dicewatch.offline.formats.parsed import BadRow, ReadOptions
from dicewatch.offline.formats.reading import read_batches
from dicewatch.offline.formats.source import Source
from dicewatch.offline.ordering import OutOfOrderError, fully_sorted, nearly_ordered
from dicewatch.offline.progress import Progress
from dicewatch.offline.spill import SpillFile

_MOST_FAULTS_SHOWN = 20


class _RepeatsCountedError(Exception):
    """A table repeats each throw at once, and its first copies were handed on."""


class Recording(Protocol):
    """A file, or what was read from a topic."""

    dice: Dice
    timed: bool
    """Whether any event so far gave a time."""
    needs_sorting: bool
    numbers: NumberCounts
    causes: Causes
    """Of the events that could not be read."""
    skipped: int
    """Events that are not rolls."""

    def batches(self, task: str) -> Iterator[Events]:
        """In the order of arrival, with their strays, and with wild times replaced."""

    def list_bad_events(self) -> None:
        """Those that it has kept back in case the whole is refused."""

    def remarks(self) -> Iterator[str]: ...


class RollFile:
    """The counts are those of the last pass."""

    def __init__(self, name: str, recording: Recording, timezone: tzinfo, progress: Progress) -> None:
        self.name = name
        self.progress = progress
        self.timezone = timezone
        self.since = 0
        """Rolls before this time only warm the evidence up."""
        self.rolls = self.resends = self.voids = 0
        self._recording = recording
        self._dice = recording.dice
        self._screens: list[FileScreen] = []
        self._lessons: list[FileScreen] = []

    @property
    def timed(self) -> bool:
        return self._recording.timed

    @property
    def bad_rows(self) -> int:
        return self._recording.causes.total()

    def process[Result](self, task: str, consume: Callable[[Iterator[Events]], Result]) -> Result:
        """Hand the rolls to `consume`; and again from the start if they prove out of order or repeated."""
        try:
            while True:
                try:
                    return consume(self._rolls(task))
                except OutOfOrderError:
                    self._recording.needs_sorting = True
                except _RepeatsCountedError:
                    self._lessons = self._screens
        finally:
            self.progress.clear()

    def faults(self) -> list[str]:
        """What is wrong with any table's feed, a line each, the gravest first."""
        found = {(table, fault.kind): fault for screen in self._screens for table, fault in screen.faults()}
        ranked = sorted(found.items(), key=lambda item: (not item[1].excusing, item[0]))
        lines = [
            f"table {table}, {fault.events:,} of its events: {fault.text}"
            for (table, _), fault in ranked[:_MOST_FAULTS_SHOWN]
        ]
        return lines + [f"faults not shown: {len(found) - len(lines):,}"] * (len(found) > len(lines))

    def conclude(self) -> int:
        """Say what was left out or assumed. Returns the exit status."""
        for line in (*self.faults(), *self._recording.remarks()):
            self.progress.note(line)
        return int(self.bad_rows > 0)

    def _rolls(self, task: str) -> Iterator[Events]:
        self.rolls = self.resends = self.voids = 0
        self._screens = []
        screen = self._new_screen()
        for events in self._ordered(task, screen):
            self.rolls += len(events.faces.data)
            yield events
        if self._recording.numbers.look_wrong() and not screen.has_a_sound_table():
            raise self._recording.numbers.refusal()
        if not self._lessons and any(one.repeats_at_once() for one in self._screens):
            raise _RepeatsCountedError
        self._recording.list_bad_events()
        if not self.rolls:
            raise DicewatchError(self._why_no_rolls())

    def _new_screen(self) -> FileScreen:
        self._screens.append(screen := FileScreen(self._dice))
        for earlier in self._lessons:
            screen.expect_repeats(earlier)
        return screen

    def _why_no_rolls(self) -> str:
        if causes := self._recording.causes.commonest():
            ((_, reason, count),) = causes
            return f"no row could be read; the commonest fault ({count:,}) is {reason}"
        if skipped := self._recording.skipped:
            return f"it holds no rolls, and events that were skipped: {skipped:,}; check --only"
        return "it holds no rolls"

    def _ordered(self, task: str, screen: FileScreen) -> Iterator[Events]:
        sorting = self._recording.needs_sorting
        batches = self._recording.batches("sorting" if sorting else task)
        for first in batches:
            if self.timed:
                rest = chain([first], batches)
                if sorting:
                    yield from self._screened(self._sorted(rest, task), screen)
                else:
                    yield from nearly_ordered(self._screened(rest, screen))
                return
            # With no times, sorting would shuffle a gambler's rolls by table.
            yield from self._screened(iter([first]), screen)

    def _sorted(self, batches: Iterator[Events], task: str) -> Iterator[Events]:
        """A replay with no `seq` is plainest in the order of arrival, so that is looked at first."""
        screen = self._new_screen()
        total = done = 0

        def fresh() -> Iterator[Events]:
            nonlocal total
            for batch in batches:
                events, tally = screen.without_resends(batch)
                self.resends += tally.resent
                total += len(events)
                yield events

        for events in fully_sorted(fresh()):
            done += len(events)
            self.progress.show(task, done / total)
            yield events

    def _screened(self, batches: Iterator[Events], screen: FileScreen) -> Iterator[Events]:
        for batch in batches:
            events, kept, tally = screen.screen(batch, self.timed)
            self.resends += tally.resent
            self.voids += tally.void
            if len(kept):
                yield events.take(kept) if len(kept) < len(events) else events


class FileRecording:
    def __init__(self, source: Source, options: ReadOptions, progress: Progress, scratch: IO[bytes]) -> None:
        self._source, self._options, self._progress = source, options, progress
        self.timed = self.needs_sorting = False
        self.dice = Dice(options.dialect.n_faces, options.dialect.first_face)
        self.numbers = NumberCounts(self.dice)
        self.causes = Causes()
        self._untimed = self.skipped = self._batches_counted = 0
        self._spill = SpillFile[list[BadRow]](scratch)
        self._kept_back: list[int] = []

    def batches(self, task: str) -> Iterator[Events]:
        self.timed, self._untimed = False, 0
        clocks, last_time = Clocks(), 0
        for events, upcoming in pairwise(chain(self._as_filed(task), [None])):
            assert events is not None
            times = events.times
            given = times != NO_TIME
            if not self.timed and given.any():
                self.timed, last_time = True, int(times[given.argmax()])
            if not given.all():
                self._untimed += int((~given & (events.strays < 0)).sum())
                latest_given = np.maximum.accumulate(np.where(given, np.arange(len(times)), -1))
                times[:] = np.append(times, last_time)[latest_given]
            last_time = int(times[-1])
            if self.timed:
                clocks.mend(0, events, upcoming=upcoming)
            yield events

    def list_bad_events(self) -> None:
        while self._kept_back:
            self._list(self._spill.get(self._kept_back.pop(0)))

    def remarks(self) -> Iterator[str]:
        if not self.timed:
            yield "no times given: rolls are taken in the file's order, as one visit a gambler"
        elif self._untimed:
            yield f"rows without a time, each given that of the row before: {self._untimed:,}"
        if self.skipped:
            yield f"rows that are not rolls, and were skipped: {self.skipped:,}"
        if self.causes.total():
            yield f"rows that could not be read and were left out: {self.causes.total():,}"

    def _as_filed(self, task: str) -> Iterator[Events]:
        for index, batch in enumerate(read_batches(self._source, self._options)):
            events, _ = with_strays(batch.events, batch.strays, batch.stray_places, *self.dice)
            if index == self._batches_counted:
                self._batches_counted += 1
                self.skipped += batch.skipped
                self.numbers.add(events)
                self.causes.add(batch.bad_rows)
                if self._kept_back or self.numbers.look_wrong():
                    self._kept_back.append(self._spill.put(batch.bad_rows))
                else:
                    self._list(batch.bad_rows)
            self._progress.show(task, self._source.share_read())
            if len(events):
                yield events

    def _list(self, bad_rows: list[BadRow]) -> None:
        for bad in bad_rows:
            self._progress.bad_row(bad.line, bad.reason)
